//! Greets whoever a job names: `{"name": "Ada"}` gives `{"greeting": "Hello, Ada!"}`.

use serde::{Deserialize, Serialize};
use wharfie_sdk::Result;

#[derive(Deserialize)]
struct Person {
    name: String,
}

#[derive(Serialize)]
struct Reply {
    greeting: String,
}

// For state, further jobs or the log, take `ctx: &wharfie_sdk::Context` as a first argument.
#[wharfie_sdk::task]
fn greet(person: Person) -> Result<Reply> {
    Ok(Reply { greeting: format!("Hello, {}!", person.name) })
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use wharfie_sdk::{Error, testing::TestWorker};

    #[test]
    fn greets_by_name_and_ignores_other_fields() {
        let result = TestWorker::new().result("any", json!({"name": "Ada", "age": 36}));
        assert_eq!(result, Ok(json!({"greeting": "Hello, Ada!"})));
    }

    #[test]
    fn a_job_with_no_name_is_not_retried() {
        let outcome = TestWorker::new().run("any", json!({}));
        assert!(matches!(outcome, Err(Error::Fatal(cause)) if cause.contains("`name`")));
    }
}
