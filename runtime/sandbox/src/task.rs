//! A run of the `task` export, from a job to an outcome.

use std::{pin::pin, sync::Arc, time::Duration};

use wasmtime::{Store, component::ResourceTableError};
use wharfie_model::{
    BadInput,
    attempt::Outcome,
    cut,
    id::JobId,
    job::Body,
    limits::{CHECKPOINT_BYTES, ERROR_BYTES, check_size},
};

use crate::{
    Parts, Sandbox,
    capability::{TaskWorker, exports::wharfie::worker::task::Outcome as Answer},
    ending::Stop,
    guest::Guest,
    host::Host,
    program::Program,
    reuse::{Circle, Reusable, Shelf, Used},
    run::{Bounds, Task, TaskRun, conclude, gather},
    slots::Slot,
    ticker::Ticker,
};

pub(crate) async fn run(ticker: &Ticker, slot: &Slot, program: &Program, mut store: Store<Guest>) -> TaskRun {
    let answer = call(ticker, program, &mut store, &mut None).await;
    conclude(store, answer, slot)
}

/// Like [`run`], but in an instance of `circle` if one is idle.
pub(crate) async fn run_reusing(
    sandbox: &Sandbox,
    slot: &Slot,
    program: &Program,
    task: Task,
    host: Arc<dyn Host>,
    circle: Circle,
) -> TaskRun {
    let Parts { ticker, shelf, .. } = &*sandbox.0;
    let (job, most_jobs) = (task.job.id, task.limits.jobs_per_instance);
    let (mut store, mut exports, earlier_jobs) = match shelf.take(circle, job) {
        Some(Used { mut store, exports, jobs, .. }) => {
            slot.last_run.lock().take();
            if let Err(stop) = Guest::occupy(&mut store, task, host) {
                return conclude(store, Err(spare_job(shelf, job, stop.into())), slot);
            }
            (store, Some(exports), jobs)
        }
        None => (sandbox.new_store(slot, program, task, host), None, 0),
    };
    let answer = call(ticker, program, &mut store, &mut exports).await;
    let answer = answer.map_err(|error| if earlier_jobs > 0 { spare_job(shelf, job, error) } else { error });
    let jobs = earlier_jobs + 1;
    match exports {
        Some(exports)
            if matches!(answer, Ok(Outcome::Done(_))) && jobs < most_jobs && store.data_mut().is_reusable() =>
        {
            let run = gather(store.data_mut().vacate(), answer, slot);
            TaskRun { instance: Some(Reusable::new(Used { store, exports, circle, jobs }, shelf)), ..run }
        }
        _ => conclude(store, answer, slot),
    }
}

/// A job that runs out of room in a used instance may not be to blame, so it gets a fresh one.
fn spare_job(shelf: &Shelf, job: JobId, error: wasmtime::Error) -> wasmtime::Error {
    let is_out_of_room = matches!(error.downcast_ref(), Some(Stop::MemoryLimit(_) | Stop::MemoryBudget(_)))
        || matches!(error.downcast_ref(), Some(ResourceTableError::Full));
    if !is_out_of_room {
        return error;
    }
    shelf.demand_fresh(job);
    Stop::Unspent.into()
}

/// Runs the store's job, and first makes the instance unless there are its `exports`.
async fn call(
    ticker: &Ticker,
    program: &Program,
    store: &mut Store<Guest>,
    exports: &mut Option<TaskWorker>,
) -> wasmtime::Result<Outcome> {
    let guest = store.data();
    let (bounds, queue, job) = (Bounds::of(guest), guest.task.queue.clone(), guest.task.job.clone());
    let call = async {
        let instance = match exports {
            Some(instance) => instance,
            None => exports.insert(program.task()?.instantiate_async(&mut *store).await?),
        };
        let answer = instance.wharfie_worker_task().call_run(&mut *store, &queue, &job.payload.bytes).await?;
        if let (Answer::Done(_) | Answer::Again(_), Some(trail)) = (&answer, &store.data().trail) {
            trail.check_closed()?;
        }
        Ok(checked(answer).unwrap_or_else(|fault| Outcome::Fatal(fault.to_string())))
    };
    bounds.drive(ticker, pin!(call)).await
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
