//! A worker with a plain handler. Handlers belong to a whole binary, so this has a file to itself.

use wharfie_sdk::{Context, Result, task, testing::TestWorker};

#[task]
fn rest(ctx: &Context) -> Result<String> {
    Ok(ctx.job().queue())
}

#[task(queue = "named")]
fn named() -> Result<&'static str> {
    Ok("own handler")
}

#[test]
fn the_plain_handler_takes_only_queues_with_none_of_their_own() {
    let mut worker = TestWorker::new();
    assert_eq!(worker.result("named", ()), Ok("own handler".to_owned()));
    assert_eq!(worker.result("other", ()), Ok("other".to_owned()));
}
