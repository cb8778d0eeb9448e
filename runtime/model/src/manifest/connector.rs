//! The `[connector]` section, and the queues that it gives a worker.

use std::collections::BTreeMap;

use toml::Spanned;

use super::{Fault, Manifest};
use crate::{
    content::{ContentOptions, ContentPolicy},
    name::Name,
    policy::QueueSettings,
};

/// One responsibility of a connector, which has a queue of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    /// Finding channels.
    Discover,
    /// Following a channel's changes.
    Sync,
    /// Reading a channel's past.
    Backfill,
    /// Fetching a binary.
    Fetch,
    /// Destroying a record.
    Dispose,
    /// Making sense of a notification.
    Notify,
}

impl Stage {
    const ALL: [Self; 6] = [Self::Discover, Self::Sync, Self::Backfill, Self::Fetch, Self::Dispose, Self::Notify];

    fn suffix(self) -> &'static str {
        match self {
            Self::Discover => ".discover",
            Self::Sync => ".sync",
            Self::Backfill => ".backfill",
            Self::Fetch => ".fetch",
            Self::Dispose => ".dispose",
            Self::Notify => ".notify",
        }
    }

    /// The name of `connector`'s queue for it.
    pub fn queue(self, connector: &str) -> String {
        [connector, self.suffix()].concat()
    }

    fn of(queue: &str, connector: &str) -> Option<Self> {
        let suffix = queue.strip_prefix(connector)?;
        Self::ALL.into_iter().find(|stage| stage.suffix() == suffix)
    }
}

impl Manifest {
    /// What the `source` export does for the jobs of `queue`, if that is one of a connector's own.
    pub fn stage_of(&self, queue: &str) -> Option<Stage> {
        self.connector.as_ref().and_then(|_| Stage::of(queue, &self.name))
    }
}

/// Adds a connector's queues to those that are `declared`. Gives each under the name that the file,
/// which is `written_as` one name and may be `deployed_as` another, knows it by.
pub(super) fn declare_queues(
    section: Option<&Spanned<ContentOptions>>,
    written_as: &Name,
    deployed_as: &Name,
    declared: &mut BTreeMap<Name, Spanned<QueueSettings>>,
) -> Result<BTreeMap<String, Name>, Fault> {
    let Some(section) = section else { return Ok(BTreeMap::new()) };
    let policy = ContentPolicy::of(&ContentOptions::default(), section.get_ref());
    let queues = Stage::ALL.into_iter().map(|stage| {
        let name: Name = stage.queue(deployed_as).parse().map_err(|_| {
            Fault::new("the worker's name leaves no room for those of its queues", section.span(), "shorten it")
        })?;
        let alias = stage.queue(written_as);
        let given = declared.remove(&*alias).or_else(|| declared.remove(&name));
        let mut settings = given.unwrap_or_else(|| Spanned::new(0..0, QueueSettings::default()));
        let (own, retry) = (&mut settings.get_mut().retry, policy.retry_in(stage));
        own.attempts = own.attempts.or(retry.attempts.try_into().ok());
        own.delay.get_or_insert(retry.delay);
        own.backoff.get_or_insert(retry.backoff);
        own.max_delay.get_or_insert(retry.max_delay);
        declared.insert(name.clone(), settings);
        Ok((alias, name))
    });
    queues.collect()
}
