//! The payloads of the pipeline's own jobs. They are a stored format.

use serde::{Deserialize, Serialize};
use wharfie_engine::{Connection, Result};
use wharfie_model::{
    content::{BadItem, Binary, Disposal},
    id::JobId,
    job::{Body, JobOptions, NewJob},
    manifest::Stage,
    time::Time,
};

use crate::{Connectors, notes::encode};

/// What a job is to do.
#[derive(Serialize, Deserialize)]
#[serde(tag = "work", rename_all = "kebab-case")]
pub enum Work {
    /// Have discovery and every channel read now, or only the channels whose keys come `after` one.
    Wake {
        /// Whether to pass by jobs that wait for a retry.
        is_urgent: bool,
        after: Option<String>,
    },
    /// Follow the list of channels.
    Discover,
    /// Follow a channel.
    Sync {
        channel: String,
    },
    /// Start a backfill of each channel.
    BackfillAll {
        from: Option<Time>,
        to: Option<Time>,
    },
    Backfill {
        channel: String,
        from: Option<Time>,
        to: Option<Time>,
    },
    Fetch {
        channel: Option<String>,
        binary: Box<Binary>,
    },
    Dispose {
        record: Disposal,
    },
    /// Die, and so be the dead letter of an item.
    Reject {
        channel: Option<String>,
        item: BadItem,
    },
}

impl Work {
    pub const WAKE_NOW: Self = Self::Wake { is_urgent: true, after: None };

    fn stage(&self) -> Stage {
        match self {
            Self::Wake { .. } | Self::Discover => Stage::Discover,
            Self::Sync { .. } | Self::Reject { .. } => Stage::Sync,
            Self::BackfillAll { .. } | Self::Backfill { .. } => Stage::Backfill,
            Self::Fetch { .. } => Stage::Fetch,
            Self::Dispose { .. } => Stage::Dispose,
        }
    }

    pub fn channel(&self) -> Option<&str> {
        match self {
            Self::Sync { channel } | Self::Backfill { channel, .. } => Some(channel),
            Self::Fetch { channel, .. } | Self::Reject { channel, .. } => channel.as_deref(),
            _ => None,
        }
    }
}

impl Connectors {
    pub(crate) fn job(&self, connection: &Connection, work: &Work) -> Result<NewJob> {
        self.job_as(self.sources.mint(1).id(0), None, connection, work)
    }

    /// The same with a given id, and in the line of the key that `line` has given its name to.
    pub(crate) fn job_as(
        &self,
        id: JobId,
        line: Option<JobId>,
        connection: &Connection,
        work: &Work,
    ) -> Result<NewJob> {
        let queue = work.stage().queue(&self.connector(connection)?.manifest.name);
        let queue = self.sources.queue(&connection.namespace, &queue)?;
        // Wake-ups that have not begun are one. One that comes while another runs follows it.
        let unique = match work {
            Work::Wake { is_urgent, after: None } => Some(if *is_urgent { "sync" } else { "wake" }.to_owned()),
            _ => None,
        };
        let options = JobOptions {
            connection: Some(connection.name.clone()),
            key: line.map(|line| line.to_string()),
            replace: unique.is_some(),
            unique,
            ..JobOptions::default()
        };
        Ok(NewJob::new(id, queue.id(), Body::json(encode(work)), options, None, self.now())?)
    }
}
