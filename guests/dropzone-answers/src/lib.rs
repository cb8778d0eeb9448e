//! DropZone's Questions and Answers pattern: takes work from the zone `questions`, and leaves each
//! result in the zone `answers`. Both travel in the C# client's envelope.
//!
//! The question `{"asker": "ada", "number": 84}` gives `{"number": 84, "factors": [2, 2, 3, 7]}`, for
//! the recipient `ada` and with the question's tracking. With no asker it goes to the general queue.

use std::num::NonZeroU32;

use serde::{Deserialize, Serialize};
use wharfie_sdk::{
    Context, Error, Result,
    dropzone::{self, Dropoff, Key, Pickup},
};

#[derive(Deserialize)]
struct Question {
    asker: Option<String>,
    number: NonZeroU32,
}

#[derive(Serialize)]
struct Answer {
    number: NonZeroU32,
    factors: Vec<u64>,
}

#[wharfie_sdk::task]
fn answer(ctx: &Context, pickup: Pickup) -> Result<()> {
    let key = match ctx.config::<Option<String>>("salt")? {
        Some(salt) => Some(Key::new(ctx.secret("DROPZONE_PASSWORD")?, salt)),
        None => None,
    };
    let opened = dropzone::open(&pickup.text, key.as_ref())?;
    if key.is_some() && opened.key.is_none() {
        return Err(Error::fatal("the question is not encrypted; give its sender the password and the salt"));
    }
    let Question { asker, number } = serde_json::from_str(&opened.text)
        .map_err(|error| Error::fatal(format_args!("the envelope holds no question: {error}")))?;

    let answer = serde_json::to_string(&Answer { number, factors: prime_factors(number) })?;
    // The key that opened the question is the one that its sender can read.
    let text = dropzone::seal(&answer, opened.key.as_ref());
    // The dropoff commits with the job, so a question gets one answer however often it is tried.
    Ok(Dropoff { recipient: asker, tracking: pickup.tracking, ..Dropoff::new("answers", text) }.send(ctx)?)
}

fn prime_factors(number: NonZeroU32) -> Vec<u64> {
    let (mut rest, mut divisor, mut factors) = (u64::from(number.get()), 2, Vec::new());
    while divisor * divisor <= rest {
        if rest.is_multiple_of(divisor) {
            factors.push(divisor);
            rest /= divisor;
        } else {
            divisor += 1;
        }
    }
    factors.extend((rest > 1).then_some(rest));
    factors
}

#[cfg(test)]
mod tests {
    use wharfie_sdk::{dropzone::Derivation, testing::TestWorker};

    use super::*;

    fn question(key: Option<&Key>) -> Dropoff {
        let text = dropzone::seal(r#"{"asker": "ada", "number": 84}"#, key);
        Dropoff { tracking: Some("7".into()), ..Dropoff::new("questions", text) }
    }

    #[test]
    fn the_asker_gets_an_answer_under_the_key_of_the_question() {
        let key = Key::new("password", "pepper").with_derivation(Derivation::Since1_11);
        let mut worker = TestWorker::new();
        worker.set_config("salt", "pepper");
        worker.set_secret("DROPZONE_PASSWORD", "password");

        let plain = worker.run_dropoff("any", question(None));
        assert!(matches!(plain, Err(Error::Fatal(cause)) if cause.contains("not encrypted")));
        worker.run_dropoff("any", question(Some(&key))).unwrap();

        let [Dropoff { zone, recipient, tracking, text, .. }] = worker.dropoffs().try_into().unwrap();
        assert_eq!((&*zone, recipient.as_deref(), tracking.as_deref()), ("answers", Some("ada"), Some("7")));
        let opened = dropzone::open(&text, Some(&key)).unwrap();
        assert_eq!((&*opened.text, opened.key), (r#"{"number":84,"factors":[2,2,3,7]}"#, Some(key)));
    }

    #[test]
    fn one_has_no_factors_and_a_prime_has_itself() {
        let factors = [1, 49, 4_294_967_291].map(|number| prime_factors(NonZeroU32::new(number).unwrap()));
        assert_eq!(factors, [vec![], vec![7, 7], vec![4_294_967_291]]);
    }
}
