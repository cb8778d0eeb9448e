//! How nodes hear of each other's commits: `NOTIFY` for speed, and polling behind it.
//!
//! A notification is sent after its commit and not inside it, because the server lets only one
//! notifying transaction commit at a time.

use std::{
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    time::Duration,
};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use sqlx::postgres::PgListener;
use tokio::{sync::Notify, time::sleep};
use wharfie_model::id::{JobId, QueueId};

use super::{Postgres, dialect::classify};
use crate::{
    Result,
    read::QUEUES_WITH_READY_JOBS,
    rows::{from_json, to_json},
    signals::{Interest, News},
    sql::{Batch, Statement, only},
};

/// The longest that a lost notification delays anything.
const POLL: Duration = Duration::from_millis(500);
/// News is gathered for this long after each notification.
const GATHER: Duration = Duration::from_millis(2);
/// As many queue ids as surely fit in a notification. Polling finds any others.
const QUEUES_PER_NOTIFICATION: usize = 350;

#[derive(Default)]
pub(super) struct Peers {
    unsent: Mutex<News>,
    has_news: Notify,
    /// A node that is alone sends nothing.
    pub exist: AtomicBool,
}

#[derive(Serialize, Deserialize)]
struct Notification {
    from: i64,
    news: News,
}

impl Peers {
    pub fn tell(&self, news: News) {
        if self.exist.load(Relaxed) && (news.finished || news.definitions || !news.ready.is_empty()) {
            let mut unsent = self.unsent.lock();
            unsent.finished |= news.finished;
            unsent.definitions |= news.definitions;
            unsent.ready.extend(news.ready);
            unsent.ready.sort_unstable();
            unsent.ready.dedup();
            unsent.ready.truncate(QUEUES_PER_NOTIFICATION);
            self.has_news.notify_one();
        }
    }
}

impl Postgres {
    pub(super) async fn keep_in_touch(&self) {
        tokio::join!(self.announce(), self.listen(), self.poll());
    }

    fn channel(&self) -> String {
        format!("wharfie_{:x}", self.context.node.installation)
    }

    /// The first notification is empty, and tells the others that they are no longer alone.
    async fn announce(&self) {
        let channel = self.channel();
        loop {
            let news = std::mem::take(&mut *self.peers.unsent.lock());
            let notification = to_json(&Notification { from: self.context.node.id, news });
            let statement = Statement::new("SELECT pg_notify($1, convert_from($2, 'UTF8'))")
                .bind(channel.as_str())
                .bind(notification);
            if let Err(error) = self.sessions.fetch(statement).await {
                tracing::debug!("cannot notify other nodes: {error}");
            }
            sleep(GATHER).await;
            self.peers.has_news.notified().await;
        }
    }

    async fn listen(&self) {
        loop {
            if let Err(error) = self.hear_until_cut_off().await {
                tracing::debug!("cannot listen to other nodes: {error}");
            }
            sleep(POLL).await;
        }
    }

    async fn hear_until_cut_off(&self) -> Result<()> {
        let mut listener = PgListener::connect_with(self.sessions.pool()).await.map_err(classify)?;
        listener.listen(&self.channel()).await.map_err(classify)?;
        loop {
            let mut has_finished = false;
            let first = listener.recv().await.map_err(classify)?;
            for heard in std::iter::once(first).chain(std::iter::from_fn(|| listener.next_buffered())) {
                let Notification { from, news } = from_json(heard.payload().as_bytes())?;
                if from != self.context.node.id {
                    self.peers.exist.store(true, Relaxed);
                    self.context.signals.raise(&news);
                    has_finished |= news.finished;
                }
            }
            if has_finished {
                self.look_for_watched_jobs().await?;
            }
        }
    }

    async fn poll(&self) {
        let mut revision = None;
        loop {
            if let Err(error) = self.look_for_news(&mut revision).await {
                tracing::debug!("cannot poll for other nodes' commits: {error}");
            }
            sleep(POLL).await;
        }
    }

    async fn look_for_news(&self, known_revision: &mut Option<i64>) -> Result<()> {
        let revision = only(self.sessions.fetch(Statement::new("SELECT revision FROM installation")).await?)?.next()?;
        let ready = self.sessions.fetch(Statement::new(QUEUES_WITH_READY_JOBS)).await?;
        let ready = ready.iter().map(|row| Ok(QueueId(row.next()?))).collect::<Result<_>>()?;
        let definitions = known_revision.replace(revision) != Some(revision);
        self.context.signals.raise(&News { ready, definitions, finished: false });
        self.look_for_cancelled_jobs().await?;
        self.look_for_watched_jobs().await
    }

    async fn look_for_cancelled_jobs(&self) -> Result<()> {
        let running = self.context.signals.watched_jobs(Interest::Attempt);
        let sql = "SELECT batch.id FROM batch WHERE (SELECT id FROM pending WHERE pending.id = batch.id) IS NULL";
        if !running.is_empty() {
            for row in self.sessions.fetch(Batch::of(&running).column("id", |id| *id).sql(sql)).await? {
                self.context.signals.gone(JobId(row.next()?));
            }
        }
        Ok(())
    }

    async fn look_for_watched_jobs(&self) -> Result<()> {
        let watched = self.context.signals.watched_jobs(Interest::Result);
        if !watched.is_empty() {
            let statement = Batch::of(&watched).column("id", |id| *id).sql("SELECT id FROM finished WHERE id IN_BATCH");
            for row in self.sessions.fetch(statement).await? {
                self.context.signals.gone(JobId(row.next()?));
            }
        }
        Ok(())
    }
}
