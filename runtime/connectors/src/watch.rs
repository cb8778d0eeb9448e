//! Which job follows a channel, or the list of channels, and how it is woken.
//!
//! To wake is to hand the watch to a new job, which is ready at once. It has the old one's key, so
//! it starts after a page that is being read, and sees what that page missed. The old job ends when
//! it next runs.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use wharfie_model::{content::Channel, id::JobId, job::JobState};

use crate::{
    notes::{CHANNELS, Place},
    step::{Flow, Step, done},
    work::Work,
};

/// How many channels are handled in one go.
pub const CHANNELS_AT_ONCE: usize = 500;

/// This is a stored format.
#[derive(Serialize, Deserialize)]
pub struct Watch {
    /// Absent for discovery.
    pub channel: Option<Channel>,
    /// The job that has the watch.
    pub job: JobId,
    /// The first job that had this one's key.
    line: JobId,
}

/// The only channel of a connector that discovers none.
pub fn only_channel() -> Channel {
    Channel { id: "default".into(), title: "Default".into(), metadata: Vec::new() }
}

impl Step<'_, '_> {
    /// Starts following those of `channels` that are new, and says whether there are any.
    pub async fn watch(&mut self, channels: Vec<Channel>) -> Flow<bool> {
        let channels = BTreeMap::from_iter(channels.into_iter().map(|it| (Place::of(Some(&it.id)).watch, it)));
        let entries = self.connectors.read(&self.notes.scope, &Vec::from_iter(channels.keys())).await?;
        let mut has_news = false;
        for ((key, channel), entry) in channels.into_iter().zip(entries) {
            let channel = Some(channel);
            let known = crate::notes::value::<Watch>(entry.as_ref())?;
            if known.is_some_and(|known| known.channel == channel) {
                continue;
            }
            match self.notes.rely_on::<Watch>(&key, entry.as_ref())? {
                Some(known) => self.notes.set(key, &Watch { channel, ..known }),
                None => {
                    self.hand_over(key, channel, None)?;
                    has_news = true;
                }
            }
        }
        Ok(has_news)
    }

    pub async fn wake_all(&mut self, is_urgent: bool, after: Option<String>) -> Flow {
        let sources = &self.connectors.sources;
        let page = sources.keys(&self.notes.scope, CHANNELS, after.as_deref(), CHANNELS_AT_ONCE).await?;
        let discovery = after.is_none().then(|| Place::of(None).watch);
        self.wake(page.keys.into_iter().chain(discovery).collect(), is_urgent).await?;
        if page.next.is_some() {
            self.enqueue(&Work::Wake { is_urgent, after: page.next })?;
        }
        Ok(done("woken"))
    }

    /// Wakes the watches under `keys`, and discovery if one of them is unknown. If it `is_urgent`,
    /// the new jobs do not wait behind old ones that are between retries.
    pub async fn wake(&mut self, mut keys: BTreeSet<String>, is_urgent: bool) -> Flow<()> {
        let discovery = Place::of(None).watch;
        let mut wakes_discovery = keys.remove(&discovery);
        let keys = Vec::from_iter(keys.into_iter().chain([discovery.clone()]));
        let entries = self.connectors.read(&self.notes.scope, &keys).await?;
        let mut watches = Vec::new();
        for (key, entry) in keys.into_iter().zip(entries) {
            if key != discovery && entry.is_none() {
                wakes_discovery = true;
            } else if key != discovery || wakes_discovery {
                watches.push((self.notes.rely_on::<Watch>(&key, entry.as_ref())?, key));
            }
        }
        let jobs = watches.iter().filter(|_| is_urgent).filter_map(|(watch, _)| Some(watch.as_ref()?.job));
        let jobs = self.connectors.sources.summaries(&Vec::from_iter(jobs)).await?;
        let under_way = jobs.iter().filter(|job| matches!(job.fate.state(), JobState::Ready | JobState::Running));
        let under_way = BTreeSet::from_iter(under_way.map(|summary| summary.job.id));
        for (watch, key) in watches {
            let line = watch.as_ref().filter(|old| !is_urgent || under_way.contains(&old.job)).map(|old| old.line);
            self.hand_over(key, watch.and_then(|old| old.channel), line)?;
        }
        Ok(())
    }

    fn hand_over(&mut self, key: String, channel: Option<Channel>, line: Option<JobId>) -> Flow<()> {
        let job = self.connectors.sources.mint(1).id(0);
        let line = line.unwrap_or(job);
        let work = channel.as_ref().map_or(Work::Discover, |channel| Work::Sync { channel: channel.id.clone() });
        self.notes.jobs.push(self.connectors.job_as(job, Some(line), &self.connection, &work)?);
        self.notes.set(key, &Watch { channel, job, line });
        Ok(())
    }
}
