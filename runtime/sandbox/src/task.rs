//! A run of the `task` export, from a job to an outcome.

use std::{pin::pin, time::Duration};

use wasmtime::Store;
use wharfie_model::{
    BadInput,
    attempt::Outcome,
    cut,
    job::Body,
    limits::{CHECKPOINT_BYTES, ERROR_BYTES, check_size},
};

use crate::{
    capability::exports::wharfie::worker::task::Outcome as Answer,
    guest::Guest,
    program::Program,
    run::{Bounds, TaskRun, conclude},
    slots::Slot,
    ticker::Ticker,
};

pub(crate) async fn run(ticker: &Ticker, slot: &Slot, program: &Program, mut store: Store<Guest>) -> TaskRun {
    let guest = store.data();
    let (bounds, queue, job) = (Bounds::of(guest), guest.task.queue.clone(), guest.task.job.clone());
    let call = async {
        let instance = program.task()?.instantiate_async(&mut store).await?;
        let answer = instance.wharfie_worker_task().call_run(&mut store, &queue, &job.payload.bytes).await?;
        Ok(checked(answer).unwrap_or_else(|fault| Outcome::Fatal(fault.to_string())))
    };
    let answer = bounds.drive(ticker, slot, pin!(call)).await;
    conclude(store, answer, slot)
}

fn checked(answer: Answer) -> Result<Outcome, BadInput> {
    Ok(match answer {
        Answer::Done(result) => {
            let result = Body::from(result);
            result.check("the result")?;
            Outcome::Done(result)
        }
        Answer::Again(next) => {
            check_size("the checkpoint", next.checkpoint.len(), CHECKPOINT_BYTES)?;
            Outcome::Again { delay: Duration::from_millis(next.delay), checkpoint: next.checkpoint.into() }
        }
        Answer::Snooze(delay) => Outcome::Snooze(Duration::from_millis(delay)),
        Answer::Abandon(reason) => Outcome::Abandon(cut(reason, ERROR_BYTES)),
        Answer::Retry(error) => Outcome::Retry(cut(error, ERROR_BYTES)),
        Answer::Fatal(error) => Outcome::Fatal(cut(error, ERROR_BYTES)),
    })
}
