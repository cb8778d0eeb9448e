//! What a caller wants a connection to be, and the definition that comes of it.

use std::collections::BTreeMap;

use wharfie_model::{
    BadInput,
    connection::{ConnectionDefinition, Destination},
    content::ContentSettings,
    limits,
    manifest::Config,
    name::Name,
    secret::{Secret, Template},
};

use super::{Connections, check};
use crate::{
    Connection, Error, Result, Worker,
    catalog::{Namespace, not_found},
    reach,
};

/// A connection as it is to be.
#[derive(Clone, Debug)]
pub struct Wish {
    /// The worker that it is a use of. It cannot change.
    pub worker: Name,
    /// Whether its jobs may run.
    pub is_enabled: bool,
    /// Its values, over the worker's.
    pub config: Config,
    /// The secrets to set, or with no value to remove. Its others stay.
    pub secrets: BTreeMap<Name, Option<Secret>>,
    /// Its URLs for upstreams, in place of the worker's.
    pub upstream_urls: BTreeMap<Name, Template>,
    /// Where a connector's items go.
    pub destination: Option<Destination>,
    /// Which of them go there, and how they are read.
    pub content: ContentSettings,
}

impl Wish {
    /// An enabled connection with nothing of its own.
    pub fn new(worker: Name) -> Self {
        let (config, secrets, upstream_urls, destination, content) = Default::default();
        Self { worker, is_enabled: true, config, secrets, upstream_urls, destination, content }
    }
}

impl From<&ConnectionDefinition> for Wish {
    /// The wish that changes nothing.
    fn from(definition: &ConnectionDefinition) -> Self {
        let ConnectionDefinition { worker, is_enabled, config, upstream_urls, destination, content, .. } =
            definition.clone();
        Self { worker, is_enabled, config, secrets: BTreeMap::new(), upstream_urls, destination, content }
    }
}

impl Connections {
    /// Checks a wish, and makes a definition of it.
    pub(super) fn grant(
        &self,
        known: &Namespace,
        namespace: &Name,
        name: &Name,
        before: Option<&ConnectionDefinition>,
        wish: Wish,
    ) -> Result<ConnectionDefinition> {
        let Wish { worker, is_enabled, config, secrets, upstream_urls, destination, content } = wish;
        if let Some(before) = before.filter(|before| before.worker != worker) {
            return Err(Error::Conflict(format!(
                "connection \"{name}\" belongs to worker \"{}\", which cannot change; delete it, or use another name",
                before.worker
            )));
        }
        let (store, now) = (&self.jobs.store, self.jobs.store.now());
        let mut after = ConnectionDefinition {
            id: before.map_or_else(|| store.mint(now), |before| before.id),
            created_at: before.map_or(now, |before| before.created_at),
            lacks_consent: match before {
                Some(before) => before.lacks_consent.clone(),
                None => known.worker(&worker)?.manifest.consents_to_ask_for(),
            },
            secrets: before.map(|before| before.secrets.clone()).unwrap_or_default(),
            is_deleted: false,
            worker,
            is_enabled,
            config,
            upstream_urls,
            destination,
            content,
        };
        let worker = known.worker(&after.worker)?;
        for (secret, value) in secrets {
            let Some(value) = value else {
                after.secrets.remove(&secret);
                continue;
            };
            check_used(worker, &after, &secret)?;
            let sealed = self.secrets.seal_for(namespace, after.id, &secret, &value)?;
            after.secrets.insert(secret, sealed);
        }
        // Whatever else is wrong with a connection, it can be stopped.
        if before.is_some_and(|before| after == ConnectionDefinition { is_enabled: false, ..before.clone() }) {
            return Ok(after);
        }
        let (upstreams, had) = (&worker.manifest.upstreams, before.map(|before| &before.upstream_urls));
        let mut added = after.upstream_urls.keys().filter(|name| had.is_none_or(|had| !had.contains_key(*name)));
        if let Some(unknown) = added.find(|name| !upstreams.contains_key(*name)) {
            return Err(invalid(not_found("upstream", unknown, upstreams.keys(), "declare it in the manifest")));
        }
        check::fits(worker, &after)?;
        if known.tenant.is_some() {
            let connection = Connection { namespace: namespace.clone(), name: name.clone(), definition: after.clone() };
            reach::check_connection(known, worker, before, &after, &self.secrets.values_of(worker, &connection))?;
        }
        match &after.destination {
            chosen if chosen.as_ref() == before.and_then(|before| before.destination.as_ref()) => {}
            Some(Destination::Queue(queue)) => _ = known.declared_queue(queue).map_err(invalid)?,
            Some(Destination::Bridge(bridge, _)) if known.tenant.is_some() => {
                return Err(Error::Forbidden(format!(
                    "destination \"{bridge}\" would use the operator's credentials, so it is for the default \
                     namespace alone; give a `queue`"
                )));
            }
            Some(Destination::Bridge(bridge, settings)) => self.bridges.check_destination(bridge, settings)?,
            None => {}
        }
        let size = serde_json::to_vec(&after).map_err(Error::internal)?.len();
        limits::check_size("the connection, with its config and secrets,", size, limits::CONNECTION_BYTES)?;
        Ok(after)
    }
}

/// Refuses a secret whose name must be a slip. A bridge may read any.
fn check_used(worker: &Worker, connection: &ConnectionDefinition, secret: &Name) -> Result<()> {
    let mut used = worker.secrets();
    used.extend(worker.manifest.connections.secrets.iter());
    used.extend(connection.upstream_urls.values().flat_map(Template::secrets));
    if used.contains(secret) || matches!(connection.destination, Some(Destination::Bridge(..))) {
        return Ok(());
    }
    let (kind, remedy) = ("use in the manifest for secret", "add it to `secrets` under [connections]");
    Err(invalid(not_found(kind, secret, used.into_iter(), remedy)))
}

/// What is missing is a field's value, not the connection.
fn invalid(missing: Error) -> Error {
    BadInput::Invalid(missing.to_string()).into()
}
