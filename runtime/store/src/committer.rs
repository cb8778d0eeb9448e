//! Gathers whatever changes are waiting into one commit, as soon as the previous commit ends.

use std::{sync::Arc, time::Instant};

use futures_util::FutureExt;
use tokio::{
    sync::{mpsc, oneshot},
    time::timeout_at,
};
use wharfie_model::change::{Change, Verdict};

use crate::{
    Result, StoreError,
    backend::{Backend, Context},
    line::Line,
    pulse::Pulse,
};

/// More answers than this are given beside the next commit, and not before it.
const MANY_ANSWERS: usize = 128;

/// What became of a change, and the change itself unless it was made.
pub type Answer = (Result<Verdict>, Option<Change>);

type Reply = Box<dyn FnOnce(Answer) + Send>;

#[expect(clippy::large_enum_variant, reason = "all but the last request are commits")]
enum Request {
    Commit(Change, Reply),
    Stop(oneshot::Sender<()>),
}

/// The queue is unbounded because each sender waits for its answer, and bounds what it has open.
#[derive(Clone)]
pub(crate) struct Committer(mpsc::UnboundedSender<Request>);

impl Committer {
    pub fn start(backend: Arc<dyn Backend>, context: Arc<Context>) -> Self {
        let (requests, receiver) = mpsc::unbounded_channel();
        let committing = tokio::spawn(run(backend, context, receiver));
        tokio::spawn(async {
            // What is in memory may no longer match the database, and a fresh start reads it again.
            if committing.await.is_err_and(|error| error.is_panic()) {
                tracing::error!("stopping, because of an internal fault in the middle of a commit");
                std::process::abort();
            }
        });
        Self(requests)
    }

    pub fn submit(&self, change: Change) -> impl Future<Output = Answer> + Unpin + use<> {
        let (reply, answer) = oneshot::channel();
        // If the committer has stopped, the dropped `reply` says so.
        self.submit_then(change, |answer| _ = reply.send(answer));
        answer.map(|answer| answer.unwrap_or_else(|_| (Err(StoreError::closed()), None)))
    }

    pub fn submit_then(&self, change: Change, then: impl FnOnce(Answer) + Send + 'static) {
        _ = self.0.send(Request::Commit(change, Box::new(then)));
    }

    pub fn has_stopped(&self) -> bool {
        self.0.is_closed()
    }

    pub async fn stop(&self) {
        let (reply, stopped) = oneshot::channel();
        _ = self.0.send(Request::Stop(reply));
        _ = stopped.await;
    }
}

async fn run(backend: Arc<dyn Backend>, context: Arc<Context>, mut requests: mpsc::UnboundedReceiver<Request>) {
    let (mut changes, mut replies, mut line, mut stop) =
        (Vec::new(), Vec::<Reply>::new(), Line::new(Instant::now()), None);
    let mut first = None;
    while stop.is_none() || !line.is_empty() {
        if line.is_empty() {
            let Some(request) = requests.recv().await else { return };
            first = Some(request);
        }
        let (tenancy, waiting) = (context.accounts.tenancy(), requests.len());
        for request in first.take().into_iter().chain(std::iter::from_fn(|| requests.try_recv().ok()).take(waiting)) {
            match request {
                Request::Commit(change, reply) => {
                    let namespace =
                        if tenancy.tenants.is_empty() { None } else { tenancy.namespace_of(&change).cloned() };
                    line.push(namespace, change.weight(), (change, reply));
                }
                Request::Stop(reply) => stop = Some(reply),
            }
        }
        line.take(Instant::now(), |(change, reply)| {
            changes.push(change);
            replies.push(reply);
        });
        if changes.is_empty() {
            if !line.is_empty() {
                first = timeout_at(line.rest_until().into(), requests.recv()).await.ok().flatten();
            }
            continue;
        }
        let results = commit_apart_if_need_be(&*backend, &context.pulse, &changes).await;
        let is_large = changes.len() > MANY_ANSWERS;
        let (made, replies) = (std::mem::take(&mut changes), std::mem::take(&mut replies));
        let answer = move || {
            for ((change, reply), result) in made.into_iter().zip(replies).zip(results) {
                let unmade = (!matches!(result, Ok(Ok(_)))).then_some(change);
                reply((result, unmade));
            }
        };
        if is_large {
            drop(tokio::spawn(async { answer() }))
        } else {
            answer()
        }
        backend.after_commit().await;
        line.committed(Instant::now());
    }
}

/// Commits `changes`. If one of them may be what the database refuses, halves the batch until that
/// one fails alone.
async fn commit_apart_if_need_be(backend: &dyn Backend, pulse: &Pulse, changes: &[Change]) -> Vec<Result<Verdict>> {
    let mut results = Vec::with_capacity(changes.len());
    let mut parts = vec![changes];
    while let Some(part) = parts.pop().filter(|part| !part.is_empty()) {
        let started = Instant::now();
        let committed = backend.commit(part).await;
        pulse.tried(part.len(), started.elapsed(), committed.as_ref().err());
        match committed {
            Ok(verdicts) => results.extend(verdicts.into_iter().map(Ok)),
            Err(StoreError::Rejected(_) | StoreError::Full(_)) if part.len() > 1 => {
                let (first, second) = part.split_at(part.len() / 2);
                parts.extend([second, first]);
            }
            Err(error) => results.extend(part.iter().map(|_| Err(error.clone()))),
        }
    }
    results
}
