//! What must hold between a connection and its worker, whichever of the two changes.

use serde_json::Value;
use wharfie_model::{
    BadInput, connection::ConnectionDefinition, name::Name, quoted, secret::Template, upstream::Upstream,
};

use crate::{Error, Result, Worker, catalog::Namespace, overrides::kind_of};

/// Refuses a `worker` that one of its connections would not fit. Gives those that change with it.
pub(crate) fn under_changed_worker(
    known: &Namespace,
    worker: &Worker,
) -> Result<Vec<(Name, Option<ConnectionDefinition>)>> {
    let (mut changed, mut misfits) = (Vec::new(), Vec::new());
    for connection in known.connections_of(&worker.manifest.name) {
        let definition = &connection.definition;
        misfits.extend(fits(worker, definition).err().map(|cause| (&connection.name, cause)));
        // Nobody could give consent for an upstream that takes none any more.
        let takes_consent = |upstream: &Name| worker.manifest.consent_upstreams().any(|(name, _)| name == upstream);
        if !definition.lacks_consent.keys().all(takes_consent) {
            let mut definition = definition.clone();
            definition.lacks_consent.retain(|upstream, _| takes_consent(upstream));
            changed.push((connection.name.clone(), Some(definition)));
        }
    }
    let Some((name, cause)) = misfits.first() else { return Ok(changed) };
    Err(Error::Conflict(format!(
        "{} of the worker's connections would not fit it, the first being \"{name}\": {cause}. Change those \
         connections first; a new required field can take a default from [config]",
        misfits.len()
    )))
}

pub(super) fn fits(worker: &Worker, connection: &ConnectionDefinition) -> Result<(), BadInput> {
    check_config(worker, connection)?;
    connection.upstream_urls.iter().try_for_each(|(name, url)| {
        check_url(worker, connection, name, url).map_err(|fault| fault.at(format_args!("upstream \"{name}\"")))
    })
}

fn check_config(worker: &Worker, connection: &ConnectionDefinition) -> Result<(), BadInput> {
    let Some(schema) = &worker.manifest.connections.schema else {
        return connection.config.iter().try_for_each(|(key, value)| {
            match (worker.manifest.config.get(key).map(kind_of), kind_of(value)) {
                (Some(declared), given) if declared != given => Err(BadInput::Invalid(format!(
                    "config value {} is {declared} in the manifest, and this is {given}; give {declared}",
                    quoted(key)
                ))),
                _ => Ok(()),
            }
        });
    };
    // The worker's other values are not the schema's business, even if it allows no others.
    let source = schema.source();
    let described = source["properties"].as_object().into_iter().flat_map(|fields| fields.keys().map(String::as_str));
    let required = source["required"].as_array().into_iter().flatten().filter_map(Value::as_str);
    let defaults =
        described.chain(required).filter_map(|key| Some((key.to_owned(), worker.config_value(key)?.clone())));
    schema.check("the config", &Value::Object(defaults.chain(connection.config.clone()).collect()))
}

/// A connection's URL may be its customer's choice, so it gets none of the namespace's secrets
/// unless the manifest says so.
fn check_url(worker: &Worker, connection: &ConnectionDefinition, name: &Name, url: &Template) -> Result<(), BadInput> {
    let (rules, Some(upstream)) = (&worker.manifest.connections, worker.manifest.upstreams.get(name)) else {
        return Ok(());
    };
    upstream.check_url(url)?;
    let is_shared = |secret: &&Name| !rules.secrets.contains(*secret) && !connection.secrets.contains_key(*secret);
    if let Some(secret) = url.secrets().find(is_shared) {
        return Err(BadInput::Invalid(format!(
            "its URL names secret \"{secret}\", which is not the connection's own; give the connection that secret"
        )));
    }
    let http = if let Upstream::Http(http) = upstream { Some(http) } else { None };
    let mut credentials = http.into_iter().flat_map(|http| http.conveyed_credentials()).flat_map(Template::secrets);
    match credentials.find(is_shared).filter(|_| !rules.lend_credentials.contains(name)) {
        Some(secret) => Err(BadInput::Invalid(format!(
            "the connection's URL would be called with the namespace's secret \"{secret}\"; give the connection its \
             own, or to allow this add to the manifest:\n[connections]\nlend_credentials = [\"{name}\"]"
        ))),
        None => Ok(()),
    }
}
