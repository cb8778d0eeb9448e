//! Hooks: finding one, storing a delivery once, and having a guest answer.
//!
//! What a request must show, and what a guest may see of it, is for the API to say.

mod journal;

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use http::Request;
use wharfie_model::{
    change::{Change, Effects, Once, Receipt},
    connection::CONNECTION_HEADER,
    hook::{Hook, HookEvent, Jwt},
    id::JobId,
    job::{Body, Headers, JobOptions, NewJob},
    name::Name,
    secret::SecretValues,
    time::Time,
};
pub use wharfie_outbound::jwt::JwtError;
use wharfie_outbound::{Outbound, jwt::KeySets};

pub use self::journal::HookHistory;
use self::journal::Journals;
use crate::{
    Connection, Error, Hold, Jobs, Queue, Replies, Reply, Result, Secrets, Worker,
    catalog::{Namespace, not_found},
    jobs::repeat_key,
    keys::{delivery_key, job_key},
    namespaces::suspended,
};

/// How long a node that is stopping waits for a store that is away, for the sake of its journals.
const LAST_SAVE_TIME: Duration = Duration::from_secs(5);

/// Takes webhooks, and has guests answer them.
#[derive(Clone)]
pub struct Hooks {
    jobs: Jobs,
    secrets: Secrets,
    replies: Replies,
    key_sets: KeySets,
    journals: Arc<Journals>,
}

/// One hook of a worker's active version.
#[derive(Clone)]
pub struct Endpoint {
    /// The worker.
    pub worker: Arc<Worker>,
    /// The connection that it is called as.
    pub connection: Option<Arc<Connection>>,
    /// The hook's name.
    pub name: Name,
    /// The queue that it feeds, unless the guest replies.
    pub queue: Option<Arc<Queue>>,
}

impl Endpoint {
    /// What the manifest says of it.
    pub fn hook(&self) -> &Hook {
        &self.worker.manifest.hooks[&self.name]
    }

    fn of(known: &Namespace, worker: &Arc<Worker>, (name, hook): (&Name, &Hook)) -> Result<Self> {
        let queue = hook.queue.as_ref().map(|queue| known.declared_queue(queue).cloned()).transpose()?;
        Ok(Self { worker: worker.clone(), connection: None, name: name.clone(), queue })
    }
}

/// A verified request, as its job will hold it. No id or key is too long or too odd.
pub struct Delivery {
    /// The body.
    pub payload: Body,
    /// The headers, with no credential among them.
    pub headers: Headers,
    /// What its repeats have in common with it.
    pub id: Option<String>,
    /// The job's key.
    pub key: Option<String>,
}

impl Hooks {
    /// `jobs` has the store, the definitions and the token that says the node is stopping.
    pub(crate) fn start(jobs: Jobs, secrets: Secrets, replies: Replies, outbound: Outbound) -> Self {
        let journals = Arc::new(Journals::new(jobs.store.clone(), jobs.definitions.clone()));
        tokio::spawn(journals.clone().keep_saved(jobs.stopping.clone()));
        Self { jobs, secrets, replies, key_sets: KeySets::new(outbound), journals }
    }

    /// A hook of `worker`, which may be given as `WORKER@CONNECTION`.
    pub async fn find(&self, namespace: &Name, worker: &str, name: &str) -> Result<Endpoint> {
        let (worker, connection) = worker.split_once('@').map_or((worker, None), |(worker, of)| (worker, Some(of)));
        let look_up = |known: &Namespace| {
            let worker = known.worker(worker)?;
            let connection =
                connection.map(|name| known.connection_of(&worker.manifest.name, name)).transpose()?.cloned();
            let hooks = &worker.manifest.hooks;
            let unknown = || not_found("hook", name, hooks.keys(), "declare it in the manifest");
            Ok(Endpoint { connection, ..Endpoint::of(known, worker, hooks.get_key_value(name).ok_or_else(unknown)?)? })
        };
        self.jobs.definitions.find(namespace, look_up).await
    }

    /// All of a worker's hooks, by name.
    pub async fn list(&self, namespace: &Name, worker: &str) -> Result<Vec<Endpoint>> {
        let known = self.jobs.definitions.current(namespace).await?;
        let worker = known.worker(worker)?;
        worker.manifest.hooks.iter().map(|hook| Endpoint::of(&known, worker, hook)).collect()
    }

    /// The time that signed times are held against.
    pub fn now(&self) -> Time {
        self.jobs.store.now()
    }

    /// The secrets that a hook's requests are checked with, among others.
    pub fn secrets(&self, endpoint: &Endpoint) -> Arc<SecretValues> {
        match &endpoint.connection {
            Some(connection) => self.secrets.values_of(&endpoint.worker, connection),
            None => self.secrets.values(&endpoint.worker.namespace),
        }
    }

    /// Checks a JSON Web Token against its issuer's keys.
    pub async fn check_jwt(&self, endpoint: &Endpoint, rule: &Jwt, token: &[u8]) -> Result<(), JwtError> {
        self.key_sets.verify(&endpoint.worker.namespace, rule, token).await.map(drop)
    }

    /// Stores a delivery to `endpoint` as a job. A repeat gives the first one's job, which may be gone.
    pub async fn accept(&self, queue: &Queue, endpoint: &Endpoint, delivery: Delivery) -> Result<JobId> {
        // Senders try again after a 503, and give up after a 403.
        if queue.hold == Some(Hold::Suspended) {
            return Err(Error::Unavailable(suspended(&queue.namespace)));
        }
        let Delivery { payload, mut headers, id: delivery_id, key } = delivery;
        headers.remove(CONNECTION_HEADER);
        let sending = self.jobs.traces.deliver(queue, &endpoint.name, &mut headers);
        let connection = endpoint.connection.as_ref().map(|connection| connection.name.clone());
        let (store, now) = (&self.jobs.store, self.now());
        let key = key.map(job_key);
        let (id, options) = (JobId(store.mint(now)), JobOptions { headers, key, connection, ..JobOptions::default() });
        let jobs = vec![NewJob::new(id, queue.id(), payload, options, None, now)?];
        let effects = Effects { jobs, ..Effects::default() };
        let change = match delivery_id {
            Some(given) => {
                // The queue stands for the worker, since a hook feeds only its own worker's queues.
                let key = repeat_key(endpoint.connection.as_deref(), delivery_key(&endpoint.name, &given).into());
                let once = Once { queue: queue.id(), key, fingerprint: None };
                Change::ApplyOnce(Box::new(once), effects)
            }
            None => Change::Apply(effects),
        };
        let receipt = store.commit(change).await??;
        sending.accepted();
        Ok(match receipt {
            Receipt::Repeat(first) => first.first().copied().unwrap_or(id),
            _ => id,
        })
    }

    /// Has the guest answer a request.
    pub async fn reply(&self, endpoint: &Endpoint, request: Request<Bytes>) -> Reply {
        self.replies.run(&endpoint.worker, endpoint.connection.clone(), &endpoint.name, request).await
    }

    /// Adds to a hook's journal. It costs no write of its own.
    pub fn note(&self, endpoint: &Endpoint, event: HookEvent) {
        self.journals.note(endpoint, event);
    }

    /// Saves the last second's events as the node stops.
    pub(crate) async fn finish(&self) {
        _ = tokio::time::timeout(LAST_SAVE_TIME, self.journals.save_changes()).await;
    }

    /// What every node has noted of a hook.
    pub async fn history(&self, endpoint: &Endpoint) -> Result<HookHistory> {
        self.journals.read(endpoint).await
    }
}
