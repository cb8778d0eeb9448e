//! Single calls to a source: disposals and notifications.

use wharfie_model::content::{Disposal, SourceAnswer, SourceCall};

use crate::{
    notes::{Count, Place},
    step::{Flow, Step, done, misfit},
    work::Work,
};

impl Step<'_, '_> {
    pub async fn dispose(&mut self, record: Disposal) -> Flow {
        let ([], pause) = self.look([]).await?;
        let result = match self.call(SourceCall::Dispose(record), pause).await? {
            SourceAnswer::Disposed => "disposed",
            SourceAnswer::Gone => "gone",
            other => return Err(misfit("dispose of records", &other)),
        };
        self.notes.count(Count::Disposals);
        Ok(done(result))
    }

    pub async fn notify(&mut self) -> Flow {
        let ([], pause) = self.look([]).await?;
        let job = self.run.job().clone();
        match self.call(SourceCall::Notify(job.payload.clone(), job.headers.clone()), pause).await? {
            SourceAnswer::Wake(Some(channels)) => {
                self.wake(channels.iter().map(|channel| Place::of(Some(channel)).watch).collect(), false).await?;
            }
            SourceAnswer::Wake(None) | SourceAnswer::Unsupported => {
                self.enqueue(&Work::Wake { is_urgent: false, after: None })?;
            }
            SourceAnswer::Gone => return Ok(done("ignored")),
            other => return Err(misfit("handle a notification", &other)),
        }
        Ok(done("woken"))
    }
}
