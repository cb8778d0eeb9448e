//! One subscription: messages are received, committed as jobs in batches, and only then acknowledged.

use std::{
    collections::HashSet,
    future::pending,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use futures_util::StreamExt;
use lapin::{
    Channel, Consumer,
    message::Delivery,
    options::{BasicAckOptions, BasicConsumeOptions, BasicQosOptions, BasicRejectOptions},
    types::{FieldTable, ShortString},
};
use tokio::{
    sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel},
    task::JoinHandle,
    time::{Instant, sleep},
};
use tokio_util::sync::CancellationToken;
use wharfie_engine::{Bridges, Error, Queue, StoreError, keys::delivery_key};
use wharfie_model::{
    change::{Change, Effects, Once, Receipt},
    quoted,
};

use super::{
    broker::{Brokers, Link, explain},
    message,
    section::Source,
    window::Window,
};
use crate::{foreign::pause_after_errors, part::Part};

/// The store lets lighter changes overtake a heavy one, so a job of this weight is committed apart.
const LARGE: usize = 512 << 10;
/// After a connection has lasted this long, its loss is not counted with those before.
const STEADY: Duration = Duration::from_secs(10);

pub(super) struct Subscription {
    pub bridges: Bridges,
    pub brokers: Brokers,
    pub part: Arc<Part>,
    pub source: Source,
    pub queue: Arc<Queue>,
    pub until: CancellationToken,
}

/// A message that the broker awaits an answer for.
struct Arrival {
    tag: u64,
    weight: usize,
    /// What stores its job, or why it can never be one.
    change: Result<Change, String>,
}

impl Subscription {
    /// Works until it is cancelled. It starts once the task that it replaces has ended, which keeps the order.
    pub async fn run_after(self, earlier: Option<JoinHandle<()>>) {
        if let Some(earlier) = earlier {
            _ = earlier.await;
        }
        if self.queue.definition.is_paused {
            self.part.report(None);
            return self.until.cancelled().await;
        }
        let (mut window, mut errors) = (Window::new(self.source.prefetch), 0_u32);
        while !self.until.is_cancelled() {
            let Some(opened) = self.until.run_until_cancelled(self.open(window.size)).await else { return };
            let opened_at = Instant::now();
            let ending = match opened {
                Ok((link, consumer)) => self.take_from(&link, consumer, &mut window).await,
                Err(cause) => Err(cause),
            };
            if let Err(cause) = ending {
                self.part.report(Some(cause));
                errors = if opened_at.elapsed() < STEADY { errors.saturating_add(1) } else { 1 };
                self.until.run_until_cancelled(sleep(pause_after_errors(errors))).await;
            }
        }
    }

    async fn open(&self, prefetch: u16) -> Result<(Link, Consumer), String> {
        let queue = self.source.name.clone();
        let consume = |channel: Channel| async move {
            channel.basic_qos(prefetch, BasicQosOptions::default()).await?;
            let options = BasicConsumeOptions::default();
            channel.basic_consume(queue, ShortString::default(), options, FieldTable::default()).await
        };
        self.brokers.open(&self.source.broker, &self.part.title, "subscribe at", consume).await
    }

    /// Uses one connection until it fails, the window changes or the subscription ends.
    async fn take_from(&self, link: &Link, mut consumer: Consumer, window: &mut Window) -> Result<(), String> {
        self.part.report(None);
        // The broker fills one half of the window while the other commits.
        let batch_size = usize::from(window.size.div_ceil(2));
        let ((arrivals, arrived), held, mut received) = (unbounded_channel(), AtomicUsize::new(0), Ok(()));
        let receiving = async {
            let receiving = self.receive(&mut consumer, arrivals, &held, window);
            received = self.until.run_until_cancelled(receiving).await.unwrap_or(Ok(()));
            // What is still on its way must not pile up. The broker has it back when the link closes.
            while consumer.next().await.is_some() {}
            pending().await
        };
        let storing = async {
            let stored = self.store(link, arrived, batch_size, &held).await;
            link.close().await;
            stored
        };
        let stored = tokio::select! {
            biased;
            stored = storing => stored,
            never = receiving => never,
        };
        received.and(stored.map_err(|error| self.lost(&error)))
    }

    /// Never waits for the store, since the client reads ahead without a limit of its own.
    async fn receive(
        &self,
        consumer: &mut Consumer,
        arrivals: UnboundedSender<Arrival>,
        held: &AtomicUsize,
        window: &mut Window,
    ) -> Result<(), String> {
        let scope = message::scope_of_ids(&self.source);
        while let Some(delivery) = consumer.next().await {
            let delivery = delivery.map_err(|error| self.lost(&error))?;
            let (tag, change) = (delivery.delivery_tag, self.change_for(delivery, &scope));
            let weight = change.as_ref().map_or(0, Change::weight);
            let now_held = held.fetch_add(weight, Relaxed) + weight;
            if arrivals.send(Arrival { tag, weight, change }).is_err() || window.adapt(weight, now_held) {
                return Ok(());
            }
        }
        Err(format!("broker \"{}\" ended the subscription; its queue may have been deleted", self.source.broker))
    }

    fn change_for(&self, mut delivery: Delivery, scope: &str) -> Result<Change, String> {
        let (payload, options) = message::job_of(&mut delivery, self.source.key.as_ref());
        let id = message::id_of(&delivery);
        let job = self.bridges.new_job(&self.queue, payload, options).map_err(|fault| {
            let (id, key) = (id.map_or_else(|| "none".into(), quoted), quoted(delivery.routing_key.as_str()));
            format!("message with id {id} and routing key {key}: {fault}")
        })?;
        let effects = Effects { jobs: vec![job], ..Effects::default() };
        Ok(match id.filter(|_| self.source.drops_repeats) {
            Some(id) => {
                let key = delivery_key(scope, id).into();
                Change::ApplyOnce(Box::new(Once { queue: self.queue.id(), key, fingerprint: None }), effects)
            }
            None => Change::Apply(effects),
        })
    }

    /// Answers for each arrival, in order, until there are no more or the rest must go back.
    async fn store(
        &self,
        link: &Link,
        mut arrived: UnboundedReceiver<Arrival>,
        batch_size: usize,
        held: &AtomicUsize,
    ) -> lapin::Result<()> {
        let mut batch = Vec::new();
        while arrived.recv_many(&mut batch, batch_size).await > 0 {
            for group in batch.chunk_by(|a, b| a.weight.max(b.weight) < LARGE) {
                let (mut changes, mut keys) = (Vec::with_capacity(group.len()), HashSet::new());
                for Arrival { tag, change, .. } in group {
                    // A quota may refuse one job and take the next, so a key's jobs go one after the other.
                    if let Some(key) = change.as_ref().ok().and_then(|change| self.key_under_quotas(change))
                        && !keys.insert(key)
                    {
                        if !self.commit(link, std::mem::take(&mut changes)).await? {
                            return Ok(());
                        }
                        keys = HashSet::from([key]);
                    }
                    match change {
                        Ok(change) => changes.push((*tag, change)),
                        Err(cause) => self.reject(link, *tag, cause).await?,
                    }
                }
                if !self.commit(link, changes).await? {
                    return Ok(());
                }
            }
            held.fetch_sub(batch.drain(..).map(|arrival| arrival.weight).sum(), Relaxed);
        }
        Ok(())
    }

    fn key_under_quotas<'c>(&self, change: &'c Change) -> Option<&'c str> {
        change.effects()?.jobs.first()?.job.keys.key.as_deref().filter(|_| !self.queue.namespace.is_default())
    }

    async fn reject(&self, link: &Link, tag: u64, cause: &str) -> lapin::Result<()> {
        let namespace = &self.queue.namespace;
        tracing::error!(%namespace, part = self.part.title, cause, "rejecting a message that cannot be a job");
        self.part.note("rejected", cause);
        link.channel.basic_reject(tag, BasicRejectOptions { requeue: false }).await
    }

    /// Commits and acknowledges messages, and says whether it came to that. While the store fails it
    /// keeps them, since a broker may drop a message that comes back too often.
    async fn commit(&self, link: &Link, mut changes: Vec<(u64, &Change)>) -> lapin::Result<bool> {
        let mut errors = 0_u32;
        // With the link gone, the broker will send them again.
        while link.is_open() {
            let commits = Vec::from_iter(changes.iter().map(|(_, change)| self.bridges.commit((*change).clone())));
            let (mut committed, mut repeats, mut failed, mut trouble) = (Vec::new(), 0, Vec::new(), None);
            let mut must_go_back = false;
            for (commit, (tag, change)) in commits.into_iter().zip(changes) {
                let answer = commit.await;
                // If its job was stored after all, a message with no id would clash with it on every try.
                must_go_back |=
                    matches!((&answer, change), (Err(Error::Store(StoreError::InDoubt(_))), Change::Apply(_)));
                match answer.map_err(|error| error.to_string()).and_then(|it| it.map_err(|it| it.to_string())) {
                    Ok(receipt) => {
                        committed.push(tag);
                        repeats += usize::from(matches!(receipt, Receipt::Repeat(_)));
                    }
                    Err(cause) => {
                        failed.push((tag, change));
                        trouble = Some(format!("cannot store messages as jobs: {cause}"));
                    }
                }
            }
            self.part.count("stored", committed.len() - repeats);
            self.part.count("repeated", repeats);
            if trouble.is_some() || errors > 0 {
                self.part.report(trouble);
            }
            // One acknowledgement stands for all before it, unless it would cover one that failed.
            let multiple = failed.is_empty();
            for tag in committed.into_iter().rev().take(if multiple { 1 } else { usize::MAX }) {
                link.channel.basic_ack(tag, BasicAckOptions { multiple }).await?;
            }
            if failed.is_empty() || must_go_back {
                return Ok(!must_go_back);
            }
            (changes, errors) = (failed, errors.saturating_add(1));
            if self.until.run_until_cancelled(sleep(pause_after_errors(errors))).await.is_none() {
                break;
            }
        }
        Ok(false)
    }

    fn lost(&self, error: &lapin::Error) -> String {
        format!("lost the connection to broker \"{}\": {}", self.source.broker, explain(error))
    }
}
