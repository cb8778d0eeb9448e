//! Connections: making, changing and removing the configured uses of workers.

mod check;
mod gate;
mod roster;
mod upkeep;
mod wish;

use std::sync::Arc;

use wharfie_model::{attempt::Outcome, connection::ConnectionDefinition, name::Name};

pub(crate) use self::{
    check::under_changed_worker,
    gate::{Gate, gate},
    upkeep::tombstone,
};
pub use self::{roster::Roster, wish::Wish};
use crate::{
    Bridges, Error, Jobs, Result, Secrets, Worker, access,
    catalog::{Connection, Namespace},
    definitions::{Definitions, Edit},
};

/// The connections of every namespace.
#[derive(Clone)]
pub struct Connections {
    definitions: Definitions,
    jobs: Jobs,
    secrets: Secrets,
    bridges: Bridges,
}

impl Connections {
    pub(crate) fn start(jobs: Jobs, secrets: Secrets, bridges: Bridges) -> Self {
        let connections = Self { definitions: jobs.definitions.clone(), jobs, secrets, bridges };
        let stopping = connections.jobs.stopping.clone();
        tokio::spawn(stopping.run_until_cancelled_owned(connections.clone().keep_up()));
        connections
    }

    /// One connection, as this node last heard of it. The store is asked only for an unknown one.
    pub async fn get(&self, namespace: &Name, name: &str) -> Result<Arc<Connection>> {
        self.definitions.find(namespace, |known| known.connection(name).cloned()).await
    }

    /// One connection, as the store has it now.
    pub async fn current(&self, namespace: &Name, name: &str) -> Result<Arc<Connection>> {
        self.definitions.current(namespace).await?.connection(name).cloned()
    }

    /// A namespace's connections, as this node last heard of them.
    pub fn known(&self, namespace: &Name) -> Roster {
        self.definitions.known(namespace).map(|known| known.connections.clone()).unwrap_or_default()
    }

    /// Every connection, or those of one worker, by name.
    pub async fn list(&self, namespace: &Name, worker: Option<&str>) -> Result<Vec<Arc<Connection>>> {
        let known = self.definitions.current(namespace).await?;
        Ok(match worker {
            Some(worker) => known.connections_of(&known.worker(worker)?.manifest.name).cloned().collect(),
            None => known.reached_connections().cloned().collect(),
        })
    }

    /// The worker that `connection` is a use of.
    pub fn worker_of(&self, connection: &Connection) -> Result<Arc<Worker>> {
        self.definitions.known(&connection.namespace)?.worker(&connection.definition.worker).cloned()
    }

    /// Makes or changes a connection. `wish` is shown it as it is, if it exists, and may be asked
    /// more than once. A wish that changes nothing writes nothing.
    pub async fn change(
        &self,
        namespace: &Name,
        name: &Name,
        wish: impl Fn(Option<&ConnectionDefinition>) -> Result<Wish>,
    ) -> Result<Arc<Connection>> {
        let wish = &wish;
        let decide = |known: Arc<Namespace>| async move {
            if let Some(earlier) = known.departed.get(name) {
                return Ok((Edit::default(), Err(earlier.clone())));
            }
            let before = known.connections.get(name).map(|connection| &connection.definition);
            before.map(|before| known.worker(&before.worker)).transpose()?;
            let definition = self.grant(&known, namespace, name, before, wish(before)?)?;
            if !before.is_some_and(|before| access::is_only_switched(before, &definition)) {
                let candidate = self.definitions.held_candidate(&known, known.worker(&definition.worker)?).await?;
                let fits = candidate.map(|candidate| check::fits(&candidate, &definition)).transpose();
                fits.map_err(|fault| fault.at("under the candidate of the worker's rollout"))?;
            }
            let edit =
                if before == Some(&definition) { Edit::default() } else { edit_of(name, Some(definition.clone())) };
            Ok((edit, Ok(Arc::new(Connection { namespace: namespace.clone(), name: name.clone(), definition }))))
        };
        loop {
            match self.definitions.edit(namespace, decide).await? {
                Ok(connection) => return Ok(connection),
                Err(earlier) => self.clear_away(&earlier).await?,
            }
        }
    }

    /// Changes a connection that exists.
    pub async fn amend(
        &self,
        namespace: &Name,
        name: &str,
        amend: impl Fn(&mut Wish) -> Result<()>,
    ) -> Result<Arc<Connection>> {
        let name = self.get(namespace, name).await?.name.clone();
        let wish = |before: Option<&ConnectionDefinition>| {
            let gone = || Error::NotFound(format!("connection \"{name}\" has been deleted; create it first"));
            let mut wish = Wish::from(before.ok_or_else(gone)?);
            amend(&mut wish).map(|()| wish)
        };
        self.change(namespace, &name, wish).await
    }

    /// Lets a connection's jobs run, or parks them. Attempts that have begun go on.
    pub async fn set_enabled(&self, namespace: &Name, name: &str, is_enabled: bool) -> Result<Arc<Connection>> {
        let switch = |wish: &mut Wish| {
            wish.is_enabled = is_enabled;
            Ok(())
        };
        self.amend(namespace, name, switch).await
    }

    /// The outcome that parks a job on account of a connection, if that exists and is not open. The
    /// job is released when the connection opens or is deleted.
    pub fn parking(&self, namespace: &Name, name: &str) -> Option<Outcome> {
        match gate::look(&self.definitions, namespace, name) {
            Gate::Closed(wait) => Some(Outcome::Parked(wait)),
            Gate::Open(_) | Gate::Gone => None,
        }
    }

    /// Deletes a connection with its secrets and state, and cancels its jobs.
    pub async fn delete(&self, namespace: &Name, name: &str) -> Result<()> {
        let decide = |known: Arc<Namespace>| async move {
            let connection = known.connection(name)?.clone();
            Ok((edit_of(&connection.name, Some(tombstone(&connection.definition))), connection))
        };
        // If the caller hangs up, or the node stops, the upkeep of any node does the rest.
        self.clear_away(&*self.definitions.edit(namespace, decide).await?).await
    }
}

fn edit_of(name: &Name, definition: Option<ConnectionDefinition>) -> Edit {
    Edit { connections: vec![(name.clone(), definition)], ..Edit::default() }
}
