//! Refusing a tenant's URL when it is given, if it can be seen to lead past the tenant's ceilings.
//!
//! This is for the sake of a prompt answer. What holds a tenant is that `outbound` judges each call again.

use wharfie_model::{
    connection::ConnectionDefinition,
    hook::Verify,
    name::Name,
    oauth::Grant,
    quoted,
    secret::{ExposeSecret, SecretValues, Template},
    upstream::Upstream,
};
use wharfie_outbound::Bounds;

use crate::{Error, Result, Worker, catalog::Namespace};

/// Checks every URL that `worker` would have in force.
pub(crate) fn check_worker(known: &Namespace, worker: &Worker, secrets: &SecretValues) -> Result<()> {
    let Some(bounds) = bounds(known, worker) else { return Ok(()) };
    for (name, upstream) in &worker.manifest.upstreams {
        let url = worker.definition.upstream_urls.get(name).unwrap_or(upstream.url());
        check_url(known, worker, name, url, secrets)?;
        let Upstream::Http(http) = upstream else { continue };
        let Some(oauth) = &http.oauth else { continue };
        let code = if let Grant::AuthorizationCode(code) = &oauth.grant { Some(code) } else { None };
        for (setting, url) in [
            ("token_url", Some(&oauth.token_url)),
            ("authorize_url", code.map(|code| &code.authorize_url)),
            ("revoke_url", code.and_then(|code| code.revoke_url.as_ref())),
        ] {
            url.map_or(Ok(()), |url| check((name, setting), url, secrets, |url| bounds.check_http(url)))?;
        }
    }
    for (name, hook) in &worker.manifest.hooks {
        if let Verify::Jwt(rule, _) = &hook.verify {
            let refuse =
                |cause| Error::Forbidden(format!("the `jwks` of hook \"{name}\", {}, {cause}", quoted(&rule.jwks)));
            bounds.check_http(&rule.jwks).map_err(refuse)?;
        }
    }
    Ok(())
}

/// Checks the URLs that a change to a connection bears on. The others may be past a ceiling that was lowered since.
pub(crate) fn check_connection(
    known: &Namespace,
    worker: &Worker,
    before: Option<&ConnectionDefinition>,
    after: &ConnectionDefinition,
    secrets: &SecretValues,
) -> Result<()> {
    let is_new = |secret: &Name| after.secrets.get(secret) != before.and_then(|before| before.secrets.get(secret));
    for (name, upstream) in &worker.manifest.upstreams {
        let own = after.upstream_urls.get(name);
        let url = own.or(worker.definition.upstream_urls.get(name)).unwrap_or(upstream.url());
        if own != before.and_then(|before| before.upstream_urls.get(name)) || url.secrets().any(is_new) {
            check_url(known, worker, name, url, secrets)?;
        }
    }
    Ok(())
}

/// Checks a URL for one of `worker`'s upstreams.
pub(crate) fn check_url(
    known: &Namespace,
    worker: &Worker,
    upstream: &Name,
    url: &Template,
    secrets: &SecretValues,
) -> Result<()> {
    match (bounds(known, worker), worker.manifest.upstreams.get(upstream)) {
        (Some(bounds), Some(Upstream::Http(_))) => check((upstream, "url"), url, secrets, |url| bounds.check_http(url)),
        (Some(bounds), Some(Upstream::Postgres(_))) => {
            check((upstream, "postgres"), url, secrets, |url| bounds.check_postgres(url))
        }
        _ => Ok(()),
    }
}

fn bounds<'a>(known: &'a Namespace, worker: &'a Worker) -> Option<Bounds<'a>> {
    known.tenant.as_ref().map(|tenant| Bounds { namespace: &worker.namespace, ceilings: &tenant.ceilings })
}

fn check(
    (upstream, setting): (&Name, &str),
    url: &Template,
    secrets: &SecretValues,
    judge: impl FnOnce(&str) -> Result<(), String>,
) -> Result<()> {
    // Each connection may bring its own value for a secret.
    let Ok(filled) = url.fill(secrets) else { return Ok(()) };
    judge(filled.expose_secret()).map_err(|cause| {
        let shown = quoted(&url.without_password());
        Error::Forbidden(format!("the `{setting}` of upstream \"{upstream}\", {shown}, {cause}"))
    })
}
