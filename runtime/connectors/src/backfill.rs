//! Reading what channels had between two times.

use std::time::Duration;

use wharfie_model::{
    attempt::Outcome,
    content::{SourceAnswer, SourceCall},
    time::Time,
};

use crate::{
    notes::{self, CHANNELS, decode, encode},
    progress::{Cursor, Progress},
    step::{Flow, Step, done, misfit},
    watch::{CHANNELS_AT_ONCE, Watch},
    work::Work,
};

impl Step<'_, '_> {
    /// Starts a job for each channel, once discovery has listed them.
    pub async fn backfill_all(&mut self, from: Option<Time>, to: Option<Time>) -> Flow {
        let ([discovery], _) = self.look([&self.place.progress]).await?;
        if notes::value::<Progress>(discovery.as_ref())?.is_none_or(|discovery| discovery.caught_up_at.is_none()) {
            return Err(self.bide(self.run.job().created_at));
        }
        let after: Option<String> = self.run.checkpoint().map(|key| decode(key)).transpose()?;
        let sources = &self.connectors.sources;
        let page = sources.keys(&self.notes.scope, CHANNELS, after.as_deref(), CHANNELS_AT_ONCE).await?;
        for entry in self.connectors.read(&self.notes.scope, &page.keys).await? {
            if let Some(channel) = notes::value::<Watch>(entry.as_ref())?.and_then(|watch| watch.channel) {
                self.enqueue(&Work::Backfill { channel: channel.id, from, to })?;
            }
        }
        Ok(match page.next {
            Some(key) => Outcome::Again { delay: Duration::ZERO, checkpoint: encode(&key) },
            None => done("each channel has a job"),
        })
    }

    /// Reads a page. Its cursor is the job's checkpoint.
    pub async fn backfill(&mut self, from: Option<Time>, to: Option<Time>) -> Flow {
        let ([watch, progress], pause) = self.look([&self.place.watch, &self.place.progress]).await?;
        let Some(channel) = notes::value::<Watch>(watch.as_ref())?.and_then(|watch| watch.channel) else {
            return Ok(done("the channel is gone"));
        };
        if !self.policy.submits {
            return Err(self.bide(self.run.job().created_at));
        }
        let mut progress: Progress = self.notes.rely_on(&self.place.progress, progress.as_ref())?.unwrap_or_default();
        self.wait_for_room(&mut progress).await?;

        let mut cursor: Cursor = self.run.checkpoint().map(|saved| decode(saved)).transpose()?.unwrap_or_default();
        let call = SourceCall::Backfill { channel, from, to, cursor: cursor.value.clone() };
        let mut page = match self.call(call, pause).await? {
            SourceAnswer::Page(page) => page,
            SourceAnswer::Gone => return Ok(done("the channel is gone")),
            other => return Err(misfit("backfill", &other)),
        };
        self.advance(&mut cursor, &mut page)?;
        let delay = page.delay.unwrap_or_default();
        self.take_page(page, &mut progress.window).await?;
        progress.read_at = Some(self.connectors.now());
        self.notes.set(&self.place.progress, &progress);
        Ok(if cursor.has_more() { Outcome::Again { delay, checkpoint: encode(&cursor) } } else { done("backfilled") })
    }
}
