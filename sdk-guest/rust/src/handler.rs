//! The worker's handlers, and the choice of one for a job.

use crate::{Body, Context, Error, Outcome, Result};

/// One use of `#[task]`.
pub struct Handler {
    /// Its queue; none for the fallback.
    pub queue: Option<&'static str>,
    /// The function's path, for messages.
    pub name: &'static str,
    /// Decodes the payload, calls the function and encodes its answer.
    pub run: fn(&Context, Vec<u8>) -> Result<Outcome<Body>>,
}

inventory::collect!(Handler);

/// Runs the handler of `queue`.
pub fn dispatch(context: &Context, queue: &str, payload: Vec<u8>) -> Result<Outcome<Body>> {
    for wanted in [Some(queue), None] {
        let mut handlers = inventory::iter::<Handler>().filter(|handler| handler.queue == wanted);
        match (handlers.next(), handlers.next()) {
            (Some(only), None) => return (only.run)(context, payload),
            (Some(one), Some(other)) => return Err(ambiguous(queue, [one.name, other.name])),
            (None, _) => {}
        }
    }
    Err(unhandled(queue))
}

#[cold]
fn ambiguous(queue: &str, [one, other]: [&str; 2]) -> Error {
    Error::Fatal(format!(
        "queue \"{queue}\" has two handlers, `{}` and `{}`; remove one, or give each a queue of its own \
         with #[wharfie_sdk::task(queue = \"…\")]",
        one.min(other),
        one.max(other)
    ))
}

#[cold]
fn unhandled(queue: &str) -> Error {
    Error::Fatal(format!(
        "the worker has no handler for queue \"{queue}\"; put #[wharfie_sdk::task(queue = \"{queue}\")] on a function"
    ))
}
