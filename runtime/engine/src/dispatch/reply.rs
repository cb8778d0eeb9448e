//! Has a guest answer a request, and commits its effects before the answer is given.

use std::{borrow::Cow, pin::pin, sync::Arc, time::Duration};

use bytes::Bytes;
use http::{Request, Response};
use tokio::{sync::oneshot, time::timeout};
use wharfie_model::{
    attempt::{Ending, LogLine, Outcome},
    change::{Change, Refusal},
    id::{JobId, QueueId},
    job::{Body, JobOptions, NewJob},
    life::{FREE_CONFLICTS, conflict_message},
    name::Name,
    quota::Excess,
};
use wharfie_sandbox::{Program, Slot, Task};

use super::{
    Dispatch,
    host::AttemptHost,
    observation::{Observation, Occasion},
    resident::Resident,
    versions::Trial,
};
use crate::{
    Error,
    catalog::{Connection, Worker},
};

/// How long a request waits for its worker to be compiled, and then for a free sandbox.
const PATIENCE: Duration = Duration::from_secs(10);

/// Runs reply hooks.
#[derive(Clone)]
pub struct Replies(Arc<Dispatch>);

/// What came of a request to a reply hook.
#[derive(Debug)]
pub struct Reply {
    /// The guest's response. Unless it is a 5xx, the guest's effects have committed.
    pub answer: Result<Response<Bytes>, ReplyFailure>,
    /// What the guest logged.
    pub logs: Vec<LogLine>,
}

/// Why there is no response. The texts are for the operator, not the caller.
#[derive(Debug, PartialEq, Eq)]
pub enum ReplyFailure {
    /// The guest trapped, passed a limit or gave no response. Nothing has committed.
    Guest(String),
    /// The guest's effects would pass a quota. Nothing has committed.
    OverQuota(Excess),
    /// The request may do better later, or on another node.
    Unavailable {
        /// The cause.
        cause: String,
        /// How much later, if that is known.
        retry_in: Option<Duration>,
    },
}

fn unavailable(cause: impl ToString) -> ReplyFailure {
    ReplyFailure::Unavailable { cause: cause.to_string(), retry_in: None }
}

fn failed(Resident { worker, .. }: &Resident, error: &Error) -> ReplyFailure {
    unavailable(error.shown_in(&worker.namespace))
}

impl From<ReplyFailure> for Reply {
    fn from(failure: ReplyFailure) -> Self {
        Self { answer: Err(failure), logs: Vec::new() }
    }
}

impl Replies {
    pub(crate) fn new(dispatch: Arc<Dispatch>) -> Self {
        Self(dispatch)
    }

    /// Has `worker` answer a request to its `hook`. The request's URI must have an authority, or its
    /// headers a `Host`. A run that has begun goes on if this future is dropped.
    pub async fn run(
        &self,
        worker: &Arc<Worker>,
        connection: Option<Arc<Connection>>,
        hook: &Name,
        request: Request<Bytes>,
    ) -> Reply {
        let dispatch = &self.0;
        if let Err(cause) = dispatch.check_runs(worker) {
            return unavailable(cause).into();
        }
        if let Some(closed) = connection.as_ref().filter(|connection| !connection.definition.is_open()) {
            return unavailable(format!("connection \"{}\" is disabled or needs consent", closed.name)).into();
        }
        let active = dispatch.residents.of(worker, &dispatch.definitions);
        let (mut sender, receiver) = oneshot::channel();
        let (dispatch, hook) = (dispatch.clone(), hook.clone());
        let serve = async move {
            let reply = tokio::select! {
                biased;
                admitted = admit(&dispatch, &active) => match admitted {
                    Ok(admission) => {
                        let answer = pin!(answer(&dispatch, &admission, connection, hook, request));
                        let mut pace = dispatch.sandbox.pace(&active.share);
                        tokio::select! {
                            biased;
                            reply = pace.run(answer) => reply,
                            () = dispatch.out_of_time.cancelled() => return,
                        }
                    }
                    Err(failure) => failure.into(),
                },
                () = sender.closed() => return,
            };
            _ = sender.send(reply);
        };
        // The future is large, and spawning would copy it several times.
        self.0.tasks.spawn_on(Box::pin(serve), self.0.sandbox.runtime());
        receiver.await.unwrap_or_else(|_| unavailable("the node stopped the guest before it had answered").into())
    }
}

/// What a request is run with.
struct Admission<'a> {
    resident: Cow<'a, Arc<Resident>>,
    trial: Option<Trial>,
    program: Program,
    slot: Slot,
}

pub(super) async fn program_of(dispatch: &Dispatch, resident: &Resident) -> crate::Result<Program> {
    if let Some(program) = dispatch.programs.loaded(&resident.worker.version.component) {
        return Ok(program);
    }
    // A task of its own, so that callers who give up do not each start the work over.
    let (programs, digest) = (dispatch.programs.clone(), resident.worker.version.component.clone());
    let loading = timeout(PATIENCE, tokio::spawn(async move { programs.get(&digest).await })).await;
    let loaded = loading.map_err(|_| Error::Unavailable("the worker is being compiled".into()))?;
    loaded.map_err(Error::internal)?
}

async fn admit<'a>(dispatch: &Dispatch, active: &'a Arc<Resident>) -> Result<Admission<'a>, ReplyFailure> {
    let (resident, trial) = active.for_reply(dispatch).await;
    let program = program_of(dispatch, &resident).await.map_err(|error| failed(&resident, &error))?;
    let slot = timeout(PATIENCE, dispatch.sandbox.slot(&resident.share)).await;
    let cause = || match resident.share.party().room() {
        Some(0) => "its namespace runs as many attempts at once as its `concurrency` ceiling allows",
        _ => "the worker is using every sandbox that it may",
    };
    let slot = slot.map_err(|_| unavailable(cause()))?;
    Ok(Admission { resident, trial, program, slot })
}

fn is_deleted(dispatch: &Dispatch, Connection { namespace, name, definition }: &Connection) -> bool {
    let known = dispatch.definitions.known(namespace);
    !known.is_ok_and(|known| known.connections.get(name).is_some_and(|now| now.definition.id == definition.id))
}

/// Runs the guest, and again for as long as its reads turn out stale.
async fn answer(
    dispatch: &Arc<Dispatch>,
    Admission { resident, trial, program, slot }: &Admission<'_>,
    connection: Option<Arc<Connection>>,
    hook: Name,
    request: Request<Bytes>,
) -> Reply {
    let Dispatch { store, sandbox, turns, .. } = &**dispatch;
    let now = store.now();
    let payload = Body::new("application/octet-stream", request.body().clone());
    let headers = dispatch.world.traces.answering(request.headers());
    let options =
        JobOptions { headers, connection: connection.as_ref().map(|it| it.name.clone()), ..JobOptions::default() };
    let job = match NewJob::new(JobId(store.mint(now)), QueueId(0), payload, options, None, now) {
        Ok(new) => new.job,
        Err(fault) => return ReplyFailure::Guest(fault.to_string()).into(),
    };
    let limits = resident.worker.manifest.limits;
    let task = Task { job, queue: hook, checkpoint: None, attempt: 1, max_attempts: 1, limits };

    let mut contested = Vec::new();
    for _ in 0..=FREE_CONFLICTS {
        let host = AttemptHost::new(dispatch.clone(), Arc::clone(resident), connection.clone(), task.job.clone(), None);
        if !contested.is_empty() {
            Box::pin(turns.take_before_run(&host.scope, &contested, &host.turns)).await;
        }
        let mut observation = Observation::begin(&host, slot, Occasion { trial: *trial, ..Occasion::default() });
        let (mut run, head) = sandbox.run_reply(slot, program, task.clone(), request.clone(), host.clone()).await;
        let effects = host.settle(&mut run);
        observation.ran(run.outcome.as_ref());
        if head.as_ref().is_some_and(|head| !(200..500).contains(&head.status.as_u16())) {
            observation.turned_out(Ending::Failed);
        }
        let reply = |answer| Reply { answer, logs: run.logs };
        let stale = match (run.outcome, head) {
            (Some(Outcome::Done(_)), Some(head)) if !(200..600).contains(&head.status.as_u16()) => {
                let cause = format!("the handler answered {}, which is not a final status", head.status.as_u16());
                return reply(Err(ReplyFailure::Guest(cause)));
            }
            (Some(Outcome::Done(body)), Some(head)) => {
                let response = Response::from_parts(head, body.bytes);
                if effects.is_empty() || response.status().is_server_error() {
                    observation.replied();
                    return reply(Ok(response));
                }
                // No stored job stands for this run, so a deletion had nothing to cancel.
                if connection.as_ref().is_some_and(|connection| is_deleted(dispatch, connection)) {
                    return reply(Err(unavailable("the connection was deleted while the guest ran")));
                }
                match turns.take_before_commit(effects.state.as_deref(), &host.turns) {
                    Some(key) => vec![key],
                    None => match Box::pin(store.commit(Change::Apply(effects))).await {
                        Ok(Ok(_)) => {
                            observation.replied();
                            return reply(Ok(response));
                        }
                        Ok(Err(Refusal::Conflict(keys))) => keys,
                        Ok(Err(gone @ Refusal::BlobGone(_))) => return reply(Err(unavailable(gone))),
                        Ok(Err(Refusal::OverQuota(excess))) => return reply(Err(ReplyFailure::OverQuota(excess))),
                        Ok(Err(refusal)) => return reply(Err(ReplyFailure::Guest(refusal.to_string()))),
                        Err(error) => return reply(Err(failed(resident, &error.into()))),
                    },
                }
            }
            (Some(Outcome::Throttled { delay, error }), _) => {
                return reply(Err(ReplyFailure::Unavailable { cause: error, retry_in: Some(delay) }));
            }
            (Some(failure), _) => {
                return reply(Err(ReplyFailure::Guest(failure.recorded_as().1.unwrap_or_default().to_owned())));
            }
            (None, _) => match host.stale_keys() {
                Some(keys) => keys,
                None => return reply(Err(unavailable("the store failed, or the node was short of memory"))),
            },
        };
        observation.turned_out(Ending::Conflict);
        turns.note_conflict(&host.scope, &stale);
        contested.extend(stale);
    }
    unavailable(conflict_message(contested.last().map_or("", String::as_str))).into()
}
