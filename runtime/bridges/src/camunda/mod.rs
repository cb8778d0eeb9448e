//! Camunda 8, over its REST API: running its jobs, and sending it messages and new process instances.

mod client;
mod inbound;
mod jobs;
mod mapping;
mod section;

use std::sync::Arc;

use async_trait::async_trait;
use wharfie_model::name::Name;

pub use self::client::{Client, Credentials, Settings};
use self::{inbound::Inbound, jobs::Jobs, section::Planner};
use crate::{Bridge, Footing, consume::consume_declared, foreign::Foreign};

const BRIDGE: &str = "camunda";

/// Works for the cluster that the operator names. Without one it only refuses the manifests that need it.
pub struct Camunda {
    planner: Arc<Planner>,
    foreign: Arc<Foreign<Jobs>>,
    inbound: Inbound,
}

impl Camunda {
    /// Also lets manifests have a `[bridges.camunda]` section.
    pub fn new(Footing { engine, .. }: &Footing, client: Option<Client>) -> Self {
        let planner = Arc::new(Planner { bridges: engine.bridges.clone(), has_cluster: client.is_some() });
        let judge = planner.clone();
        engine.bridges.register(BRIDGE, Box::new(move |worker| judge.check(worker)));
        let judge = planner.clone();
        engine.bridges.open_to_tenants(BRIDGE, Box::new(move |worker| judge.claims(worker)));
        let source = client.clone().map(|client| (Name::default_namespace(), Jobs::new(client)));
        Self { planner, foreign: Foreign::new(engine.clone(), BRIDGE, source), inbound: Inbound::new(engine, client) }
    }
}

#[async_trait]
impl Bridge for Camunda {
    async fn run(self: Arc<Self>) {
        let Self { planner, foreign, inbound } = &*self;
        let sending = consume_declared(&inbound.engine, BRIDGE, |worker, queue| {
            let sender = inbound.sender(worker, queue, planner.read(worker).routes.remove(queue)?)?;
            Some(move |loan| sender.clone().send(loan))
        });
        tokio::join!(foreign.run(|worker| planner.read(worker).plans), sending);
    }
}
