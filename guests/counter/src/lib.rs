//! Counts jobs: `{"counter": "a"}` sets state key `a` one higher and gives `{"value": N}`.

use serde::{Deserialize, Serialize};
use wharfie_sdk::{Context, Error, Result};

#[derive(Deserialize)]
struct Request {
    counter: String,
}

#[derive(Serialize)]
struct Count {
    value: i64,
}

// Reading and then writing loses no update: if another job changes the key in between, this one
// runs again. Where the new value is not needed, `state().add` avoids even that.
#[wharfie_sdk::task]
fn count(ctx: &Context, request: Request) -> Result<Count> {
    let before: i64 = ctx.state().get(&request.counter)?.unwrap_or(0);
    let value = before.checked_add(1).ok_or_else(|| Error::fatal("the counter is full; delete it to start over"))?;
    ctx.state().set(&request.counter, &value)?;
    Ok(Count { value })
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use wharfie_sdk::{Error, testing::TestWorker};

    #[test]
    fn each_counter_goes_up_from_its_own_value() {
        let mut worker = TestWorker::new();
        worker.set_state("b", &41);
        for (counter, value) in [("a", 1), ("b", 42), ("a", 2)] {
            assert_eq!(worker.result("counter", json!({"counter": counter})), Ok(json!({"value": value})));
        }
        assert_eq!(worker.state("a"), Some(2));
    }

    #[test]
    fn a_value_that_cannot_go_up_is_left_alone() {
        for value in [json!("text"), json!(i64::MAX)] {
            let mut worker = TestWorker::new();
            worker.set_state("a", &value);
            assert!(matches!(worker.run("counter", json!({"counter": "a"})), Err(Error::Fatal(_))));
            assert_eq!(worker.state("a"), Some(value));
        }
    }
}
