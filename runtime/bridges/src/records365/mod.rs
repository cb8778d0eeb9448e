//! RecordPoint's Records365 as a destination, and as the manager of connections.
//!
//! `api` makes the calls, `deliveries` submits what connections have read, and `notifications` does what
//! Records365 asks for.

mod api;
mod deliveries;
mod notifications;
mod settings;

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use async_trait::async_trait;
use futures_util::FutureExt;
use tokio::time::sleep;
use utoipa_axum::router::OpenApiRouter;
use wharfie_api::Intake;
use wharfie_engine::{Engine, Result, access::Actor};
use wharfie_model::{BadInput, change::Effects, name::Name, policy::QueueSettings, time::Period};
use wharfie_outbound::jwt::KeySets;

pub use self::settings::{Poll, Push, Registration};
use self::{
    api::{Api, Holds},
    settings::Target,
};
use crate::{Bridge, Footing};

const NAME: &str = "records365";
const DELIVERIES: &str = "records365.deliveries";
const POLLS: &str = "records365.polls";
/// A finished delivery keeps its blob for as long as it is kept itself.
const RETENTION: Period = Period::seconds(300);
/// How often queues and polls that someone has removed are put back.
const KEEP_UP_EVERY: Duration = Duration::from_secs(60);
const RETRY_AFTER: Duration = Duration::from_secs(1);

/// The bridge.
pub struct Records365 {
    engine: Engine,
    namespace: Name,
    apis: BTreeMap<Name, Api>,
    /// Those that Records365 has refused a submission of, for being disabled.
    disabled_connectors: Holds,
    key_sets: KeySets,
    intake: Intake,
}

impl Records365 {
    /// Without `registrations` it is off: it checks manifests, and refuses to be a destination.
    pub fn new(Footing { engine, outbound, .. }: &Footing, registrations: BTreeMap<Name, Registration>) -> Self {
        let (bridges, names) = (engine.bridges.clone(), Vec::from_iter(registrations.keys().cloned()));
        let check_section = move |worker: &wharfie_engine::Worker| {
            settings::check_section(worker, bridges.known_workers(&worker.namespace).iter().map(Arc::as_ref))
        };
        let check_destination = move |settings: &serde_json::Value| {
            let Target { registration, .. } = Target::read(settings)?;
            if names.contains(&registration) { Ok(()) } else { Err(no_registration(&registration)) }
        };
        engine.bridges.register(NAME, Box::new(check_section));
        engine.bridges.register_destination(NAME, Box::new(check_destination));
        engine.bridges.reserve_queues(DELIVERIES, true);
        engine.bridges.reserve_queues(POLLS, false);
        let apis = registrations.into_iter().map(|(name, registration)| {
            (name.clone(), Api::new(name, registration, outbound.clone(), engine.bridges.clone()))
        });
        Self {
            engine: engine.clone(),
            namespace: Name::default_namespace(),
            apis: apis.collect(),
            disabled_connectors: Holds::default(),
            key_sets: KeySets::new(outbound.clone()),
            intake: Intake::default(),
        }
    }

    async fn keep_up(&self) {
        loop {
            let trouble = self.declare_queues().await.and(self.start_polls().await).err();
            let pause = if trouble.is_some() { RETRY_AFTER } else { KEEP_UP_EVERY };
            self.engine.bridges.health.report(NAME, "queues", trouble.map(|error| error.to_string()));
            sleep(pause).await;
        }
    }

    /// What an operator has set on them stays.
    async fn declare_queues(&self) -> Result<()> {
        let kept_briefly = |set: QueueSettings| QueueSettings { retention: set.retention.or(Some(RETENTION)), ..set };
        for name in [DELIVERIES, POLLS] {
            let queue = self.engine.jobs.queue(&self.namespace, name).await.ok();
            if queue.is_none_or(|queue| queue.definition.overrides.as_ref().is_none_or(|set| set.retention.is_none())) {
                Actor::part(NAME)
                    .perform(self.engine.queues.amend(&self.namespace, &name.parse()?, kept_briefly))
                    .await?;
            }
        }
        Ok(())
    }
}

fn no_registration(name: &Name) -> BadInput {
    BadInput::Invalid(format!(
        "this node has no Records365 registration \"{name}\"; add [records365.registrations.{name}] to its settings file"
    ))
}

#[async_trait]
impl Bridge for Records365 {
    fn routes(self: Arc<Self>) -> OpenApiRouter {
        notifications::routes(self)
    }

    fn public_routes(self: Arc<Self>) -> OpenApiRouter {
        self.routes()
    }

    async fn run(self: Arc<Self>) {
        if self.apis.is_empty() {
            return;
        }
        let (leases, stopping) = (&self.engine.leases, self.engine.bridges.stopping());
        let poll = |loan| self.clone().poll(loan).map(|outcome| (outcome, Effects::default()));
        tokio::join!(
            stopping.run_until_cancelled(self.keep_up()),
            leases.consume(&self.namespace, DELIVERIES, stopping, |loan| self.clone().deliver(loan)),
            leases.consume(&self.namespace, POLLS, stopping, poll),
        );
    }
}
