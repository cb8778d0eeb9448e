//! Flows under `TestWorker`.

use std::time::Duration;

use wharfie_sdk::{Context, Error, Result, testing::TestWorker};

#[wharfie_sdk::task(queue = "ship")]
fn ship(ctx: &Context, parcels: Vec<u32>) -> Result<(u32, Vec<String>)> {
    ctx.state().add("outside", 1)?;
    ctx.sleep("pack", Duration::from_secs(60));
    let weighed = ctx.fan_out("weigh", "scales", parcels)?;
    let failures = weighed.results().filter_map(|result| Some(result.err()?.message)).collect();
    Ok((ctx.call("price", "scales", weighed.counts.done)?, failures))
}

#[wharfie_sdk::task(queue = "pay")]
fn pay(ctx: &Context) -> Result<String> {
    ctx.step("hold", || Ok(ctx.state().add("held", 1)?))?;
    let charged: Result<()> = ctx.step("charge", || {
        ctx.state().add("charged", 1)?;
        Err(Error::retry("the bank is down"))
    });
    let Err(failure) = charged else { return Ok("paid".into()) };
    ctx.step("release", || Ok(ctx.state().add("held", -1)?))?;
    Ok(failure.to_string())
}

#[wharfie_sdk::task(queue = "twice")]
fn twice(ctx: &Context) -> Result<()> {
    (0..2).try_for_each(|_| ctx.step("same", || Ok(())))
}

#[wharfie_sdk::task(queue = "vote")]
fn vote(ctx: &Context) -> Result<Vec<u32>> {
    let mut votes = Vec::new();
    while let Some(vote) = ctx.wait_for_signal("vote", Duration::from_secs(60)) {
        votes.push(vote.json()?);
    }
    Ok(votes)
}

#[test]
fn each_wait_for_one_signal_takes_the_oldest_that_is_left() {
    let mut worker = TestWorker::new();
    worker.signal("vote", 1);
    worker.signal("vote", 2);
    assert_eq!(worker.result("vote", ()), Ok(vec![1, 2]));
    assert_eq!(worker.steps(), ["vote", "vote #2", "vote #3"]);
}

#[test]
fn a_flow_runs_through_its_waits_and_commits_each_effect_once() {
    let mut worker = TestWorker::new();
    worker.on_child(|child| match child.payload.json::<u32>()? {
        0 => Err(Error::fatal("empty")),
        weight => Ok(10 * weight),
    });
    assert_eq!(worker.result("ship", [4, 0, 5]), Ok((20, vec!["empty".to_owned()])));
    assert_eq!((worker.state("outside"), worker.enqueued().len()), (Some(1), 4));
    assert_eq!(worker.waited(), Duration::from_secs(60));
    assert!(matches!(worker.run("ship", [0]), Err(Error::Fatal(cause)) if cause.contains("is dead: empty")));
}

#[test]
fn a_handler_sees_a_steps_failure_only_once_it_is_final() {
    let mut worker = TestWorker::new();
    assert_eq!(worker.run("pay", ()), Err(Error::retry("the bank is down")));
    assert_eq!(worker.state("held"), Some(1));

    worker.job.attempt = worker.job.max_attempts;
    assert_eq!(worker.result("pay", ()), Ok("the bank is down".to_owned()));
    assert_eq!((worker.state("held"), worker.state::<u32>("charged")), (Some(0), None));
}

#[test]
fn two_steps_cannot_have_one_name() {
    assert!(matches!(TestWorker::new().run("twice", ()), Err(Error::Fatal(cause)) if cause.contains("two steps")));
}
