//! Following a channel, or the list of channels, a page at a time.

use std::time::Duration;

use wharfie_model::{
    attempt::Outcome,
    content::{Page, SourceAnswer, SourceCall},
};

use crate::{
    notes::{self, EPOCH},
    progress::{Cursor, Progress},
    step::{Flow, Step, again, done, misfit},
    watch::{Watch, only_channel},
};

/// How often a connector that discovers nothing is asked again, in case a deploy has changed that.
const UNSUPPORTED_DELAY: Duration = Duration::from_secs(3600);

impl Step<'_, '_> {
    pub async fn poll(&mut self) -> Flow {
        let place = &self.place;
        let ([watch, progress, epoch, held], pause) =
            self.look([&place.watch, &place.progress, EPOCH, &place.held]).await?;
        // The commit does not rely on the watch, or a stream of wake-ups would let no page through.
        let watch = notes::value::<Watch>(watch.as_ref())?.filter(|watch| watch.job == self.run.job().id);
        let Some(Watch { channel, .. }) = watch else { return Ok(done("a newer job has taken over")) };
        if !self.policy.submits {
            return Ok(again(self.policy.max_poll_delay));
        }
        let mut progress: Progress = self.notes.rely_on(&self.place.progress, progress.as_ref())?.unwrap_or_default();
        let epoch = self.notes.rely_on(EPOCH, epoch.as_ref())?;
        if progress.epoch != epoch {
            progress = Progress { epoch, window: progress.window, read_at: progress.read_at, ..Progress::default() };
        }
        self.wait_for_room(&mut progress).await?;
        if let Some(held) = held.filter(|_| self.policy.fetches_binaries) {
            self.release_binaries(&held, &mut progress.window).await?;
            self.notes.set(&self.place.progress, &progress);
            return Ok(again(Duration::ZERO));
        }

        let (cursor, is_discovery) = (progress.cursor.value.clone(), channel.is_none());
        let call = match channel {
            Some(channel) => SourceCall::Synchronise { channel, cursor },
            None => SourceCall::Discover { cursor },
        };
        let mut page = match self.call(call, pause).await? {
            SourceAnswer::Page(page) => page,
            SourceAnswer::Unsupported if is_discovery => {
                Page { channels: vec![only_channel()], delay: Some(UNSUPPORTED_DELAY), ..Page::default() }
            }
            SourceAnswer::Gone if !is_discovery => {
                self.notes.delete(&self.place.watch);
                self.notes.delete(&self.place.progress);
                return Ok(done("the channel is gone"));
            }
            other => return Err(misfit(if is_discovery { "discover channels" } else { "synchronise" }, &other)),
        };
        self.advance(&mut progress.cursor, &mut page)?;
        let (has_more, asked_delay) = (page.has_more, page.delay);
        let has_news = self.take_page(page, &mut progress.window).await?;

        let now = self.connectors.now();
        progress.read_at = Some(now);
        if has_news {
            progress.idle_polls = 0;
        }
        let mut delay = Duration::ZERO;
        if !has_more {
            (delay, progress.caught_up_at) = (self.policy.delay_after(progress.idle_polls), Some(now));
            if !has_news {
                progress.idle_polls = progress.idle_polls.saturating_add(1);
                progress.window.recount(&self.connectors.sources).await?;
            }
            if is_discovery {
                progress.cursor = Cursor::default();
            }
        }
        self.notes.set(&self.place.progress, &progress);
        Ok(again(asked_delay.unwrap_or(delay)))
    }

    /// Moves `cursor` past `page`, and stops the job if it would never come to an end.
    pub fn advance(&self, cursor: &mut Cursor, page: &mut Page) -> Flow<()> {
        cursor.advance(page).map_err(|mut stuck| {
            self.run.mask(&mut stuck);
            Outcome::Fatal(stuck).into()
        })
    }

    /// Puts the job off while too much of its channel is still on the way.
    pub async fn wait_for_room(&self, progress: &mut Progress) -> Flow<()> {
        if progress.window.has_room(&self.connectors.sources, self.policy.max_pending).await? {
            return Ok(());
        }
        let created_at = self.run.job().created_at;
        Err(self.bide(progress.read_at.map_or(created_at, |read_at| read_at.max(created_at))))
    }
}
