//! Notifications that start work in the source: disposals and backfills.
//!
//! Each leaves a note in the bridge's state under its id, by which a repeat is known.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use wharfie_connectors::Connectors;
use wharfie_engine::{Error, Result};
use wharfie_model::{
    BadInput,
    change::{Change, Effects, Refusal},
    id::JobId,
    job::JobState,
    life::{Fate, Finished},
    state::{StateChange, Version, Write},
};

use super::{
    Handled, Subject,
    shapes::{self, Notification, Span},
};
use crate::{record, records365::Records365};

const NOTES_KEPT: Duration = Duration::from_secs(30 * 24 * 3600);

#[derive(Serialize, Deserialize)]
struct Note {
    /// The job that sees to it, until it needs no more doing.
    job: Option<JobId>,
}

fn note_key(subject: &Subject, told: &Notification) -> Result<String, BadInput> {
    let id = told.id.as_ref().filter(|id| !id.is_empty());
    let id = id.ok_or_else(|| BadInput::Invalid("the notification has no `id`".into()))?;
    Ok(format!("seen/{}/{}", subject.connector, hex::encode(Sha256::digest(id))))
}

fn note(job: Option<JobId>) -> Write {
    record::write(&Note { job }, Some(NOTES_KEPT))
}

impl Records365 {
    /// Is done only when the record is destroyed, or was gone.
    pub(super) async fn dispose(
        &self,
        subject: &Subject<'_>,
        told: &Notification,
        wait: Option<Duration>,
    ) -> Result<Handled> {
        let (bridges, key) = (&self.engine.bridges, note_key(subject, told)?);
        loop {
            let (noted, version) = record::read(bridges, &self.scope(), &key).await?;
            if let Some(Note { job }) = noted {
                let Some(job) = job else { return Ok(Handled::Done) };
                match self.engine.jobs.get(&self.namespace, job, wait).await.map(|status| status.item.fate) {
                    Ok(Fate::Unfinished(_)) => return Ok(Handled::UnderWay(job)),
                    Ok(Fate::Finished(finished)) => return self.end_disposal(key, job, finished).await,
                    // It was deleted before anyone saw how it ended.
                    Err(Error::NotFound(_)) => {}
                    Err(error) => return Err(error),
                }
            }
            self.start_disposal(subject, told, &key, version).await?;
        }
    }

    /// Starts nothing if someone else has changed the note from what it was `before`.
    async fn start_disposal(
        &self,
        subject: &Subject<'_>,
        told: &Notification,
        key: &str,
        before: Option<Version>,
    ) -> Result<()> {
        let item = told.item.as_ref().ok_or_else(|| BadInput::Invalid("the notification has no `item`".into()))?;
        let job = Connectors::new(&self.engine).disposal(subject.connection()?, item.into())?;
        let reads = vec![(key.to_owned(), before)];
        let state = StateChange { scope: self.scope(), reads, writes: vec![(key.to_owned(), note(Some(job.job.id)))] };
        let effects = Effects { jobs: vec![job], state: Some(state.into()), ..Effects::default() };
        match self.engine.bridges.commit(Change::Apply(effects)).await? {
            Ok(_) | Err(Refusal::Conflict(_)) => Ok(()),
            Err(refusal) => Err(refusal.into()),
        }
    }

    async fn end_disposal(&self, key: String, job: JobId, finished: Finished) -> Result<Handled> {
        if finished.state != JobState::Done {
            let (state, cause) = (finished.state, finished.error.unwrap_or_default());
            return Err(Error::Conflict(format!("the record was not destroyed: {job} is {state}: {cause}")));
        }
        self.finish_note(key).await.map(|()| Handled::Done)
    }

    /// A crash before the note repeats the backfill, which submits nothing new.
    pub(super) async fn backfill(&self, subject: &Subject<'_>, told: &Notification) -> Result<()> {
        let key = note_key(subject, told)?;
        if self.engine.bridges.state(&self.scope(), &key).await?.is_some() {
            return Ok(());
        }
        let spans: Vec<Span> = shapes::read("the list of times to register", told.context.clone())?;
        for Span { start_date, end_date } in spans {
            Connectors::new(&self.engine).backfill(subject.connection()?, start_date, end_date).await?;
        }
        self.finish_note(key).await
    }

    async fn finish_note(&self, key: String) -> Result<()> {
        self.engine.bridges.commit(Change::write(self.scope(), key, note(None))).await??;
        Ok(())
    }
}
