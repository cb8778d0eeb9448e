//! A token's limits by name: what it may look up, and what it may give a worker.

use wharfie_model::{
    connection::{ConnectionDefinition, Destination},
    secret::Template,
    token::{Grant, Noun},
};

use super::{Actor, with_grant};
use crate::{Error, Result, Worker, catalog::Namespace, definitions::Edit};

/// Whether the present actor reaches the thing of this name.
pub fn reaches(noun: Noun, name: &str) -> bool {
    with_grant(|grant| grant.reaches(noun, name)).unwrap_or(true)
}

/// Refuses a name that the present actor does not reach, alike whether or not the thing exists.
pub fn check_reaches(noun: Noun, name: &str) -> Result<()> {
    if reaches(noun, name) {
        return Ok(());
    }
    let name = wharfie_model::quoted(name);
    Err(Error::Forbidden(format!("{noun} {name} is not among this token's `{noun}s`; use a token that has it")))
}

/// Whether the present actor reaches a worker. That takes every queue that it consumes, since its
/// state and logs tell of their jobs.
pub fn reaches_worker(Worker { manifest, .. }: &Worker) -> bool {
    let has_queues = |grant: &Grant| manifest.queues.keys().all(|queue| grant.reaches(Noun::Queue, queue));
    with_grant(|grant| grant.reaches(Noun::Worker, &manifest.name) && has_queues(grant)).unwrap_or(true)
}

pub(crate) fn check_reaches_worker(worker: &Worker) -> Result<()> {
    let name = &worker.manifest.name;
    check_reaches(Noun::Worker, name)?;
    if reaches_worker(worker) {
        return Ok(());
    }
    Err(Error::Forbidden(format!(
        "worker \"{name}\" consumes a queue that is not among this token's `queues`; use a token that has them all"
    )))
}

/// Whether the present actor reaches a connection, which goes with its worker.
pub(crate) fn is_in_reach(known: &Namespace, connection: &ConnectionDefinition) -> bool {
    !is_limited() || known.workers.get(&connection.worker).is_some_and(|worker| reaches_worker(worker))
}

/// Whether the present actor holds a token with a list of names.
pub(crate) fn is_limited() -> bool {
    with_grant(Grant::is_limited).unwrap_or(false)
}

/// Refuses an edit by a token that has been revoked since its request began, or that touches or hands
/// out anything beyond its token's names.
pub(crate) fn check_edit(edit: &Edit, before: &Namespace) -> Result<()> {
    if Actor::current().is_some_and(|actor| actor.pass().is_some_and(|pass| pass.is_revoked())) {
        return Err(Error::Forbidden("the token has just been revoked, so nothing was changed".into()));
    }
    if !is_limited() {
        return Ok(());
    }
    if let Some((name, after)) = &edit.worker {
        check_reaches(Noun::Worker, name)?;
        before.workers.get(name).map(|worker| check_reaches_worker(worker)).transpose()?;
        before.workers.get(name).into_iter().chain(after).try_for_each(|worker| check_holds(before, worker))?;
    }
    for (name, queue) in &edit.queues {
        check_reaches(Noun::Queue, name)?;
        let earlier = before.queues.get(name).and_then(|queue| queue.definition.overrides.as_ref()?.on_dead.as_ref());
        let told = queue.overrides.as_ref().and_then(|overrides| overrides.on_dead.as_ref());
        told.filter(|_| told != earlier).map(|told| check_reaches(Noun::Queue, told)).transpose()?;
    }
    edit.secrets.iter().try_for_each(|(name, _)| check_reaches(Noun::Secret, name))?;
    for (name, after) in &edit.connections {
        let Some(after) = after.as_ref().filter(|after| !after.is_deleted) else { continue };
        if before.connections.get(name).is_some_and(|earlier| is_only_switched(&earlier.definition, after)) {
            continue;
        }
        check_holds(before, before.worker(&after.worker)?)?;
        check_all(format_args!("connection \"{name}\""), uses_of_connection(after))?;
    }
    Ok(())
}

/// Refuses a worker that, by itself or as one of its connections, has more than the present actor.
pub(crate) fn check_holds(known: &Namespace, worker: &Worker) -> Result<()> {
    if !is_limited() {
        return Ok(());
    }
    let manifest = &worker.manifest;
    let queues = manifest.queues.keys().chain(&manifest.allowed_queues).map(|name| (Noun::Queue, name.to_string()));
    // A URL that is overridden now applies again once the override is unset.
    let of_urls = manifest.upstreams.values().flat_map(|upstream| upstream.url().secrets());
    let secrets = worker.secrets().into_iter().chain(of_urls).map(|name| (Noun::Secret, name.to_string()));
    let of_connections = known.connections_of(&manifest.name).flat_map(|it| uses_of_connection(&it.definition));
    check_all(format_args!("worker \"{}\"", manifest.name), queues.chain(secrets).chain(of_connections))
}

fn uses_of_connection(connection: &ConnectionDefinition) -> impl Iterator<Item = (Noun, String)> {
    let queue = connection.destination.as_ref().map(Destination::queue);
    let secrets = connection.secrets.keys().chain(connection.upstream_urls.values().flat_map(Template::secrets));
    queue.map(|name| (Noun::Queue, name)).into_iter().chain(secrets.map(|name| (Noun::Secret, name.to_string())))
}

fn check_all(user: std::fmt::Arguments<'_>, mut uses: impl Iterator<Item = (Noun, String)>) -> Result<()> {
    let Some((noun, name)) = uses.find(|(noun, name)| !reaches(*noun, name)) else { return Ok(()) };
    Err(Error::Forbidden(format!(
        "{user} uses {noun} \"{name}\", which is not among this token's `{noun}s`; a token cannot give or change more \
         than it holds, so use one that has it"
    )))
}

/// Whether all that differs is whether its jobs run.
pub(crate) fn is_only_switched(before: &ConnectionDefinition, after: &ConnectionDefinition) -> bool {
    let (is_enabled, lacks_consent) = (after.is_enabled, after.lacks_consent.clone());
    ConnectionDefinition { is_enabled, lacks_consent, ..before.clone() } == *after
}
