//! Holding a job's payload against its queue's schema, before its consumer sees it.

use wharfie_model::{BadInput, job::Job, limits::check_size, schema::Schema, text};

use crate::Queue;

/// A payload is checked as a tree, which takes many times its size.
const MOST_BYTES: usize = 8 << 20;
/// A larger one would keep other jobs off this thread for too long.
const INLINE_BYTES: usize = 16 << 10;

impl Queue {
    /// What its worker's manifest asks of its payloads.
    pub fn input_schema(&self) -> Option<&Schema> {
        self.worker.as_ref()?.manifest.input_schemas.get(&self.name)
    }

    /// Refuses a job that does not fit the schema, if there is one. No retry can mend that.
    pub(crate) async fn check_input(&self, job: &Job) -> Result<(), BadInput> {
        let Some(schema) = self.input_schema() else { return Ok(()) };
        let payload = &job.payload.bytes;
        if payload.len() <= INLINE_BYTES {
            return check(schema, payload);
        }
        check_size("a payload that has a schema", payload.len(), MOST_BYTES)?;
        let (schema, payload) = (schema.clone(), payload.clone());
        let checked = tokio::task::spawn_blocking(move || check(&schema, &payload)).await;
        checked.unwrap_or_else(|error| Err(BadInput::Invalid(format!("cannot check the input: {error}"))))
    }
}

fn check(schema: &Schema, payload: &[u8]) -> Result<(), BadInput> {
    let input = serde_json::from_str(text::read("the input, which has a schema,", payload)?).map_err(|error| {
        BadInput::Invalid(format!("the input has a schema, so it must be JSON, and is not: {error}"))
    })?;
    schema.check("the input", &input)
}
