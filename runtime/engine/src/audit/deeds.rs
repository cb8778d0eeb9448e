//! Tells what an edit of definitions does by comparing it with what there was.

use std::collections::{BTreeMap, BTreeSet};

use wharfie_model::{
    audit::Deed,
    connection::ConnectionDefinition,
    definition::{QueueDefinition, SealedSecret},
    name::Name,
    namespace::{NamespaceDefinition, Status},
};
use wharfie_store::Store;

use super::Draft;
use crate::{Worker, catalog::Namespace, definitions::Edit};

/// The entries that are to commit with `edit`.
pub(crate) fn of_edit(store: &Store, namespace: &Name, before: &Namespace, edit: &Edit) -> Draft {
    // These go to the operator's log, which outlives the namespace.
    if let Some(after) = &edit.tenant {
        let deed = of_namespace(namespace, before.tenant.as_deref(), after.as_ref());
        return Draft::new(store, &Name::default_namespace(), Vec::from_iter(deed));
    }
    let is_leaving = before.tenant.as_ref().is_some_and(|tenant| tenant.status == Status::Deleting);
    let deeds = match &edit.worker {
        _ if is_leaving => Vec::new(),
        // What happens to its queues and connections follows from this.
        Some((name, after)) => of_worker(name, before.workers.get(name).map(|it| &**it), after.as_deref(), edit.action),
        None => of_parts(before, edit),
    };
    Draft::new(store, namespace, deeds)
}

fn of_parts(before: &Namespace, edit: &Edit) -> Vec<Deed> {
    let tokens = edit.tokens.iter().map(|(name, after)| match after {
        Some(token) => Deed::new("token.create", name).with("grant", &token.grant),
        None => Deed::new("token.revoke", name),
    });
    let queues = edit
        .queues
        .iter()
        .filter_map(|(name, after)| of_queue(name, before.queues.get(name).map(|queue| &queue.definition), after));
    let secrets = edit.secrets.iter().filter_map(|(name, after)| match after {
        Some(after) => (!is_same_value(before.secrets.get(name), Some(after))).then(|| Deed::new("secret.set", name)),
        None => Some(Deed::new("secret.delete", name)),
    });
    let connections = edit.connections.iter().filter_map(|(name, after)| {
        of_connection(name, before.connections.get(name).map(|it| &it.definition), after.as_ref()?)
    });
    tokens.chain(queues).chain(secrets).chain(connections).collect()
}

fn of_namespace(
    name: &Name,
    before: Option<&NamespaceDefinition>,
    after: Option<&NamespaceDefinition>,
) -> Option<Deed> {
    let after = after.filter(|_| before != after)?;
    let with_ceilings = |action| Deed::new(action, name).with("ceilings", &after.ceilings);
    Some(match (before, after.status) {
        (None, _) => with_ceilings("namespace.create"),
        (Some(before), status) if before.status == status => with_ceilings("namespace.change"),
        (_, Status::Active) => Deed::new("namespace.resume", name),
        (_, Status::Suspended) => Deed::new("namespace.suspend", name),
        (_, Status::Deleting) => Deed::new("namespace.delete", name),
    })
}

fn of_worker(name: &Name, before: Option<&Worker>, after: Option<&Worker>, action: Option<&str>) -> Vec<Deed> {
    let Some(after) = after else { return vec![Deed::new("worker.delete", name)] };
    let activation = |action| {
        Deed::new(action, name)
            .with("version", after.version.number)
            .with("previous", before.map(|before| before.version.number))
            .with("component", &after.version.component)
    };
    let Some(before) = before.filter(|before| before.version == after.version) else {
        return vec![activation(action.unwrap_or("worker.deploy"))];
    };
    let (before, after) = (&before.definition, &after.definition);
    let config = changed(&before.config, &after.config, PartialEq::eq).map(|key| {
        Deed::new(if after.config.contains_key(key) { "config.set" } else { "config.unset" }, name).with("key", key)
    });
    let urls = changed(&before.upstream_urls, &after.upstream_urls, PartialEq::eq).map(|upstream| {
        let action = if after.upstream_urls.contains_key(upstream) { "upstream.set" } else { "upstream.unset" };
        Deed::new(action, name).with("upstream", upstream)
    });
    let mut deeds = Vec::from_iter(config.chain(urls));
    if deeds.is_empty() && before != after {
        let deed = activation(action.unwrap_or("worker.change"));
        let rollout = after.rollout.or(before.rollout);
        let candidate = rollout.and_then(|rollout| after.version(rollout.version));
        deeds.push(deed.with("rollout", rollout).with("candidate", candidate.map(|version| &version.component)));
    }
    deeds
}

fn of_queue(name: &Name, before: Option<&QueueDefinition>, after: &QueueDefinition) -> Option<Deed> {
    if before.is_some_and(|before| before.is_paused != after.is_paused) {
        return Some(Deed::new(if after.is_paused { "queue.pause" } else { "queue.resume" }, name));
    }
    let action = if after.overrides.is_some() { "queue.set" } else { "queue.unset" };
    (before.and_then(|before| before.overrides.as_ref()) != after.overrides.as_ref())
        .then(|| Deed::new(action, name).with("overrides", &after.overrides))
}

fn of_connection(name: &Name, before: Option<&ConnectionDefinition>, after: &ConnectionDefinition) -> Option<Deed> {
    let deed = |action| Deed::new(action, name).with("worker", &after.worker);
    let before = match before {
        _ if after.is_deleted => return before.map(|_| deed("connection.delete")),
        None => return Some(deed("connection.create")),
        Some(before) => before,
    };
    let config = changed(&before.config, &after.config, PartialEq::eq).map(|key| format!("config.{key}"));
    let secrets = changed(&before.secrets, &after.secrets, |a, b| is_same_value(Some(a), Some(b)));
    let urls = changed(&before.upstream_urls, &after.upstream_urls, PartialEq::eq);
    let mut fields = Vec::from_iter(config.take(MOST_FIELDS));
    fields.extend(secrets.map(|name| format!("secrets.{name}")).chain(urls.map(|name| format!("upstreams.{name}"))));
    fields.extend((before.destination != after.destination).then(|| "destination".into()));
    fields.extend((before.content != after.content).then(|| "options or filters".into()));
    let switched = (before.is_enabled != after.is_enabled).then_some(after.is_enabled);
    if fields.is_empty() {
        return switched.map(|is_enabled| deed(if is_enabled { "connection.enable" } else { "connection.disable" }));
    }
    let fields = Vec::from_iter(fields.into_iter().map(|field| wharfie_model::cut(field, FIELD_BYTES)));
    Some(deed("connection.change").with("fields", fields).with("enabled", switched))
}

/// A connection's config keys are its user's text, and an entry must stay small.
const MOST_FIELDS: usize = 20;
const FIELD_BYTES: usize = 160;

/// Sealing a secret under a new key does not change it.
fn is_same_value(before: Option<&SealedSecret>, after: Option<&SealedSecret>) -> bool {
    before.map(|sealed| sealed.set_at) == after.map(|sealed| sealed.set_at)
}

/// The keys that were added or removed, or whose values differ.
fn changed<'a, K: Ord, V>(
    before: &'a BTreeMap<K, V>,
    after: &'a BTreeMap<K, V>,
    is_same: impl Fn(&V, &V) -> bool,
) -> impl Iterator<Item = &'a K> {
    let keys = BTreeSet::from_iter(before.keys().chain(after.keys()));
    keys.into_iter().filter(move |key| !before.get(*key).zip(after.get(*key)).is_some_and(|(a, b)| is_same(a, b)))
}
