//! Putting a recorder between a guest and its host, and keeping what it has if the run fails.

use std::sync::Arc;

use wharfie_model::{
    attempt::{LogLine, Outcome},
    change::Change,
    id::JobId,
    life::Standing,
    time::Time,
};
use wharfie_outbound::Mask;
use wharfie_replay::{Masking, Origin, Recorder};
use wharfie_sandbox::{Host, Task};

use super::host::AttemptHost;
use crate::{Error, Result};

/// A run's outcome and its log.
type Ran<'a> = (&'a Option<Outcome>, &'a [LogLine]);

/// The recorder of one run, if it has one.
#[derive(Default)]
pub(super) struct Recording(Option<Arc<Recorder>>);

impl Recording {
    /// Gives the host that the guest is to have.
    pub fn begin(&mut self, host: &Arc<AttemptHost>, standing: &Standing, task: &Task) -> Arc<dyn Host> {
        let rules = host.resident.worker.manifest.recording;
        if !rules.is_on && !standing.tally.is_recorded {
            return host.clone();
        }
        let allowance = host.dispatch.world.recordings.clone();
        self.0.insert(Recorder::new(host.clone(), task.clone(), rules.max_size, allowance)).clone()
    }

    /// Commits the recording of a failed run ahead of its outcome, so that whoever sees the one finds
    /// the other. `ran` must have been masked.
    pub async fn keep_if_failed(self, host: &AttemptHost, task: &Task, ran: Ran<'_>, started_at: Time) {
        if let Some(recorder) = self.0
            && let (Some(outcome @ (Outcome::Retry(_) | Outcome::Fatal(_))), logs) = ran
            && let Err(error) = Box::pin(keep(&recorder, host, task, (outcome, logs), started_at)).await
        {
            tracing::warn!(namespace = %host.scope.namespace, job = %task.job.id, "cannot keep the recording of a failed attempt: {error}");
        }
    }
}

async fn keep(
    recorder: &Recorder,
    host: &AttemptHost,
    task: &Task,
    (outcome, logs): (&Outcome, &[LogLine]),
    started_at: Time,
) -> Result<()> {
    let (store, worker, job @ JobId(id)) = (&host.dispatch.store, &host.resident.worker, task.job.id);
    let cipher = host.dispatch.world.secrets.recording_cipher()?;
    let origin = Origin {
        job: id,
        queue: task.queue.to_string(),
        worker: worker.manifest.name.to_string(),
        version: worker.version.number,
        component: worker.version.component.clone(),
        manifest: worker.version.manifest.clone(),
        started_at: started_at.0,
    };
    let (recording, masks) = (recorder.finish(origin, outcome.into(), logs).await, Masks(host.masks()));
    let (queue, expires_at) = (task.job.queue, store.now() + worker.manifest.recording.keep);
    let seal = move || cipher.seal(job, queue, &recording.encode(&masks).map_err(Error::internal)?, expires_at);
    let sealed = tokio::task::spawn_blocking(seal).await.map_err(Error::internal)??;
    // The outcome could overtake a large recording, and a job that has ended takes none.
    _ = store.commit(Change::KeepRecording(Box::new(sealed))).await?;
    Ok(())
}

struct Masks(Vec<Mask>);

impl Masks {
    fn each(&self, bytes: &[u8], apply: fn(&Mask, &[u8]) -> Option<Vec<u8>>) -> Option<Vec<u8>> {
        self.0
            .iter()
            .fold(None, |masked: Option<Vec<u8>>, mask| apply(mask, masked.as_deref().unwrap_or(bytes)).or(masked))
    }
}

impl Masking for Masks {
    fn whole(&self, bytes: &[u8]) -> Option<Vec<u8>> {
        self.each(bytes, Mask::masked)
    }

    fn start(&self, bytes: &[u8]) -> Option<Vec<u8>> {
        self.each(bytes, Mask::masked_part)
    }
}
