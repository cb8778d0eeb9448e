//! Wakes the parts of this node that wait for a commit's effects.

use std::sync::{
    Arc,
    atomic::{AtomicI64, AtomicU64, Ordering::SeqCst},
};

use foldhash::HashMap;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::{Notify, oneshot};
use wharfie_model::{
    attempt::Attempt,
    id::{JobId, QueueId},
    job::JobState,
    ledger::Writes,
    life::Finished,
    policy::Rulebook,
    time::Time,
};

/// A job's end as this node committed it, with the attempt that ended it.
pub type Ended = (Finished, Option<Attempt>);

struct Watcher {
    number: u64,
    interest: Interest,
    sender: oneshot::Sender<Option<Ended>>,
}

/// Why a job's end is watched for, which decides how hard other nodes' commits are searched for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Interest {
    /// Someone awaits the result, of a job that may not be stored yet.
    Result,
    /// An attempt of the job is running here, and must stop if it is cancelled or deleted.
    Attempt,
}

/// The wake-ups of one node. Each is a hint to look, and none is lost if nobody is waiting yet.
#[derive(Default)]
pub struct Signals {
    ready: Mutex<HashMap<QueueId, Arc<Notify>>>,
    definitions: Notify,
    strays: Notify,
    alarm: Notify,
    alarm_at: AtomicI64,
    watchers: Mutex<HashMap<JobId, Vec<Watcher>>>,
    last_watcher: AtomicU64,
}

/// What a commit did that other nodes may be waiting for.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct News {
    pub ready: Vec<QueueId>,
    pub finished: bool,
    pub definitions: bool,
}

impl Signals {
    /// Is notified when `queue` may have a job to claim.
    pub fn ready(&self, queue: QueueId) -> Arc<Notify> {
        self.ready.lock().entry(queue).or_default().clone()
    }

    pub(crate) fn forget_queues_outside(&self, rules: &Rulebook) {
        self.ready.lock().retain(|queue, signal| rules.contains_key(queue) || Arc::strong_count(signal) > 1);
    }

    /// Waits until definitions may have changed.
    pub async fn definitions_changed(&self) {
        self.definitions.notified().await;
    }

    /// Waits until this node has cancelled a job whose children must follow.
    pub async fn new_strays(&self) {
        self.strays.notified().await;
    }

    /// Asks for [`Self::earlier_timer`] to end if a commit sets a timer before `time`.
    pub fn set_alarm(&self, time: Time) {
        self.alarm_at.store(time.0, SeqCst);
    }

    /// Waits for a timer earlier than the last [`Self::set_alarm`].
    pub async fn earlier_timer(&self) {
        self.alarm.notified().await;
    }

    /// Starts watching for the end of a job. To miss nothing, call this before looking at the job.
    pub fn watch(&self, job: JobId, interest: Interest) -> Watch<'_> {
        let (sender, receiver) = oneshot::channel();
        let number = self.last_watcher.fetch_add(1, SeqCst);
        self.watchers.lock().entry(job).or_default().push(Watcher { number, interest, sender });
        Watch { signals: self, job, number, receiver }
    }

    pub(crate) fn watched_jobs(&self, interest: Interest) -> Vec<JobId> {
        let all = self.watchers.lock();
        all.iter()
            .filter(|(_, watchers)| watchers.iter().any(|watcher| watcher.interest == interest))
            .map(|(job, _)| *job)
            .collect()
    }

    /// Tells the watchers of a job that is deleted, or that another node has finished.
    pub(crate) fn gone(&self, job: JobId) {
        for watcher in self.watchers.lock().remove(&job).unwrap_or_default() {
            _ = watcher.sender.send(None);
        }
    }

    pub(crate) fn committed(&self, writes: &Writes<'_>, rules: &Rulebook) -> News {
        let mut news = News {
            finished: !writes.finished.is_empty(),
            definitions: writes.definitions.is_some(),
            ..News::default()
        };
        let mut earliest = Time::LATEST;
        for job in writes.added.iter().map(|(_, job)| job).chain(writes.moved.values()) {
            if job.state == JobState::Ready && news.ready.last() != Some(&job.queue) {
                news.ready.push(job.queue);
            }
            earliest = earliest.min(job.wake_at().unwrap_or(Time::LATEST));
        }
        let has_shared_limit = |queue: &QueueId| rules.get(queue).is_some_and(|rules| rules.has_shared_limit);
        let touched = writes.counts.keys().filter(|(_, state)| *state == JobState::Ready).map(|(queue, _)| *queue);
        news.ready.extend(touched.filter(has_shared_limit));
        news.ready.sort_unstable();
        news.ready.dedup();
        self.raise(&news);
        if earliest.0 < self.alarm_at.fetch_min(earliest.0, SeqCst) {
            self.alarm.notify_one();
        }
        if !writes.flows.deserting.is_empty() {
            self.strays.notify_one();
        }
        writes.removed.iter().for_each(|job| self.gone(*job));
        let mut watchers = self.watchers.lock();
        if !watchers.is_empty() {
            for ended in &writes.finished {
                for watcher in watchers.remove(&ended.0.id).unwrap_or_default() {
                    _ = watcher.sender.send(Some(ended.clone()));
                }
            }
        }
        news
    }

    pub(crate) fn raise(&self, news: &News) {
        for queue in &news.ready {
            self.ready(*queue).notify_one();
        }
        if news.definitions {
            self.definitions.notify_one();
        }
    }
}

/// A wait for the end of one job.
pub struct Watch<'a> {
    signals: &'a Signals,
    job: JobId,
    number: u64,
    receiver: oneshot::Receiver<Option<Ended>>,
}

impl Watch<'_> {
    /// Waits until the job has ended. Gives the end itself if this node committed it.
    pub async fn ended(mut self) -> Option<Ended> {
        (&mut self.receiver).await.ok().flatten()
    }
}

impl Drop for Watch<'_> {
    fn drop(&mut self) {
        let mut all = self.signals.watchers.lock();
        if let Some(watchers) = all.get_mut(&self.job) {
            watchers.retain(|watcher| watcher.number != self.number);
            if watchers.is_empty() {
                all.remove(&self.job);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use wharfie_model::policy::{KeyRules, QueueRules};

    use super::*;

    #[test]
    fn a_deleted_queues_signal_goes_unless_it_is_awaited() {
        let (signals, [declared, awaited, deleted]) = (Signals::default(), [1, 2, 3].map(QueueId));
        let _waiter = signals.ready(awaited);
        signals.raise(&News { ready: vec![declared, awaited, deleted], ..News::default() });
        let (name, keys) = ("declared".parse().unwrap(), KeyRules::default());
        let rules = QueueRules { name, keys, on_dead: None, has_shared_limit: false };
        signals.forget_queues_outside(&Rulebook::from_iter([(declared, rules)]));
        let kept = [declared, awaited, deleted].map(|queue| signals.ready.lock().contains_key(&queue));
        assert_eq!(kept, [true, true, false]);
    }
}
