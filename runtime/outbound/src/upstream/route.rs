//! Finds the upstream of a guest's request and the URL that it goes to. The URL is parsed once, and
//! what was checked is what is sent.

use http::{Method, Request};
use percent_encoding::percent_decode;
use url::Url;
use wharfie_model::{
    destination::{Destination, NAME_SUFFIX},
    name::{Name, Scope},
    quoted,
    shared::Shared,
    upstream::{CallBody, CallError, CallFault},
};

use super::{Call, Credentials, Upstream};
use crate::{
    address::Reach,
    client::{Client, origin_of},
};

/// The most that DNS allows, with a final dot. A wildcard's hosts are kept after the attempt, for their pauses.
const HOST_BYTES: usize = 254;

/// One worker's HTTP upstreams, under one set of secrets.
pub struct Upstreams {
    client: Shared<Client>,
    worker: Name,
    all: Vec<Upstream>,
}

impl Upstreams {
    pub(crate) fn new(client: Shared<Client>, owner: &Scope, all: Vec<Upstream>) -> Self {
        Self { client, worker: owner.worker.clone(), all }
    }

    /// Finds the upstream of a guest's request, or refuses it. No I/O.
    pub fn route(&self, request: Request<CallBody>) -> Result<Call, CallError> {
        if [Method::CONNECT, Method::TRACE]
            .iter()
            .any(|barred| request.method().as_str().eq_ignore_ascii_case(barred.as_str()))
        {
            return Err(refusal(CallFault::Denied, format!("a guest may not send {} requests", request.method())));
        }
        let asked = parse(&request.uri().to_string())?;
        let (upstream, rest) = match asked.host_str().and_then(|host| host.strip_suffix(NAME_SUFFIX)) {
            Some(name) => (self.named(name)?, Some(asked.path()).filter(|path| *path != "/")),
            None => self.holding(&asked).map(|(upstream, rest)| (upstream, Some(rest)))?,
        };
        let name = &upstream.name;
        let unusable =
            |cause| refusal(CallFault::Credentials, format!("upstream \"{name}\" cannot be called: {cause}"));
        let destination = upstream.destination.as_ref().map_err(unusable)?;
        let credentials = upstream.credentials.as_ref().map_err(unusable)?.clone();
        if rest.is_some_and(hides_parent) && destination.base().is_some_and(|base| base.path() != "/") {
            let cause = format!("the path holds a disguised `..`, which could lead out of upstream \"{name}\"");
            return Err(refusal(CallFault::Denied, cause));
        }
        let (mut url, target, own_query) = match destination {
            Destination::Exact(base) => (under(base, rest), name.to_string(), base.query()),
            _ => (asked.clone(), format!("{name}/{}", asked.host_str().unwrap_or_default()), None),
        };
        url.set_query(query(own_query, asked.query(), &credentials).as_deref());
        let peer = upstream.peer.clone().unwrap_or_else(|| upstream.peer_at(&url, Reach::Public));
        let founded = self.client.admit(&peer)?.map(|tenant| tenant.definition.created_at);
        Ok(Call { client: self.client.clone(), founded, peer, credentials, target, url, request })
    }

    fn named(&self, name: &str) -> Result<&Upstream, CallError> {
        let Some(upstream) = self.all.iter().find(|upstream| upstream.name.eq_ignore_ascii_case(name)) else {
            return Err(self.denial(
                &format!("has no HTTP upstream {}", quoted(name)),
                name,
                "https://api.example.com",
            ));
        };
        if upstream.destination.as_ref().is_ok_and(Destination::is_wildcard) {
            let cause = format!("upstream \"{name}\" is a wildcard, so its name stands for no host; call a real URL");
            return Err(refusal(CallFault::Invalid, cause));
        }
        Ok(upstream)
    }

    /// The narrowest upstream that holds `url`, and the rest of the URL's path.
    fn holding<'u>(&self, url: &'u Url) -> Result<(&Upstream, &'u str), CallError> {
        let mut matches = Vec::from_iter(self.all.iter().filter_map(|upstream| {
            let in_force = upstream.destination.as_ref().ok();
            // A call cannot be sent on to a wildcard, so one that is in force must hold the URL itself.
            let declared = upstream.declared.as_ref().filter(|_| !in_force.is_some_and(Destination::is_wildcard));
            let found = [(declared, true), (in_force, false)].into_iter().filter_map(|(place, is_declared)| {
                Some(((place?.specificity(), is_declared), upstream, place?.rest_of(url)?))
            });
            found.max_by(|a, b| a.0.cmp(&b.0))
        }));
        matches.sort_by(|a, b| b.0.cmp(&a.0));
        match &matches[..] {
            [] => {
                let origin = origin_of(url);
                let shown = quoted(&format!("{origin}{}", url.path()));
                Err(self.denial(&format!("may not call {shown}"), &self.unused_name(url), &origin))
            }
            [(first, a, _), (second, b, _), ..] if first == second && a.peer.is_some() => {
                let (a, b) = (&a.name, &b.name);
                let cause = format!(
                    "upstreams \"{a}\" and \"{b}\" have the same URL; call one by name, as http://{a}{NAME_SUFFIX}/"
                );
                Err(refusal(CallFault::Invalid, cause))
            }
            [(_, upstream, rest), ..] => Ok((upstream, rest)),
        }
    }

    fn denial(&self, predicate: &str, name: &str, url: &str) -> CallError {
        let (worker, lines) = (&self.worker, lines_that_allow(name, url));
        refusal(
            CallFault::Denied,
            format!("worker \"{worker}\" {predicate}; to allow it, add to its manifest:\n{lines}"),
        )
    }

    /// Like `github` for `api.github.com`.
    fn unused_name(&self, url: &Url) -> String {
        let label = url.domain().and_then(|domain| domain.rsplit('.').take(2).last());
        let mut name = label.filter(|label| label.parse::<Name>().is_ok()).unwrap_or("service").to_owned();
        while self.all.iter().any(|upstream| upstream.name.eq_ignore_ascii_case(&name)) {
            name.push('2');
        }
        name
    }
}

/// The manifest's lines for an upstream at `url`.
pub(crate) fn lines_that_allow(name: &str, url: &str) -> String {
    let is_bare = name.parse::<Name>().is_ok() && !name.contains('.');
    format!("[upstreams.{}]\nurl = {}", if is_bare { name.to_owned() } else { quoted(name) }, quoted(url))
}

fn refusal(kind: CallFault, message: String) -> CallError {
    CallError { kind, message }
}

fn parse(text: &str) -> Result<Url, CallError> {
    let cause = match Url::parse(text) {
        Err(error) => format!("is not valid: {error}"),
        Ok(url) if !matches!(url.scheme(), "http" | "https") => "must start with https:// or http://".into(),
        Ok(url) if !url.username().is_empty() || url.password().is_some() => {
            "holds a user or a password; send an Authorization header, or give the upstream `basic`".into()
        }
        Ok(url) if url.host_str().is_some_and(|host| host.len() > HOST_BYTES) => {
            format!("has a host name past the limit of {HOST_BYTES} bytes")
        }
        Ok(url) => return Ok(url),
    };
    Err(refusal(CallFault::Invalid, format!("the call's URL {cause}")))
}

fn under(base: &Url, rest: Option<&str>) -> Url {
    let mut url = base.clone();
    if let Some(rest) = rest {
        url.set_path(&format!("{}{rest}", base.path().trim_end_matches('/')));
    }
    url
}

/// Whether a server that decodes a path once or twice and reads it again, or drops `;parameters`, would find
/// `..` in it. `%2f` alone is let through, since some APIs put it in their ids.
fn hides_parent(path: &str) -> bool {
    if !path.contains(['%', ';']) {
        return false;
    }
    let once = Vec::from_iter(percent_decode(path.as_bytes()));
    // URL parsers drop tabs and line breaks.
    let twice = Vec::from_iter(percent_decode(&once).filter(|byte| !byte.is_ascii_control()));
    twice.split(|byte| b"/\\".contains(byte)).any(|name| matches!(name, b".." | [b'.', b'.', b';' | b'?' | b'#', ..]))
}

/// The URL's own parameters, then those of the guest's that the host does not set, as they were written,
/// then the host's.
fn query(own: Option<&str>, guests: Option<&str>, credentials: &Credentials) -> Option<String> {
    let is_free = |pair: &&str| {
        form_urlencoded::parse(pair.as_bytes()).all(|(name, _)| credentials.parameters.iter().all(|own| *own != name))
    };
    let guests = guests.into_iter().flat_map(|query| query.split('&')).filter(is_free);
    let hosts = Some(credentials.query.as_str()).filter(|query| !query.is_empty());
    let pairs = Vec::from_iter(own.into_iter().chain(guests).chain(hosts));
    (!pairs.is_empty()).then(|| pairs.join("&"))
}

#[cfg(test)]
mod tests {
    use wharfie_model::{manifest::Manifest, upstream};

    use super::*;
    use crate::{Outbound, Settings};

    const MANIFEST: &str = r#"
        name = "w"
        [upstreams]
        any = { url = "*" }
        family = { url = "https://*.example.com" }
        Api = { url = "https://api.example.com/v1?version=2", query = { key = "a b" } }
        deep = { url = "https://api.example.com/v1/deep/" }
        moved = { url = "https://old.example.org/a" }
        twin1 = { url = "https://twin.example.org" }
        twin2 = { url = "https://twin.example.org" }
    "#;

    /// The target and the URL of a call, or the kind of its refusal.
    fn routed(url: &str) -> String {
        let manifest = Manifest::parse(MANIFEST, None).unwrap();
        let http = Vec::from_iter(manifest.upstreams.iter().filter_map(|(name, upstream)| match upstream {
            upstream::Upstream::Http(http) => Some((name, &**http)),
            upstream::Upstream::Postgres(_) => None,
        }));
        let owner = Scope { namespace: Name::default_namespace(), worker: manifest.name.clone(), connection: None };
        let urls = [("moved".parse().unwrap(), "http://new.example.org:81/b".parse().unwrap())].into();
        let upstreams = Outbound::new(&Settings::default()).unwrap().bind(&owner, &http, &urls, &[].into(), &|_| None);
        match upstreams.route(Request::get(url).body(CallBody::default()).unwrap()) {
            Ok(call) => format!("{} {}", call.target, call.url),
            Err(error) => format!("{:?}", error.kind),
        }
    }

    #[test]
    fn the_narrowest_upstream_gets_the_call() {
        assert_eq!(routed("https://api.example.com/v1/deep/x"), "deep https://api.example.com/v1/deep/x");
        assert_eq!(
            routed("https://api.example.com/v1/deeper"),
            "Api https://api.example.com/v1/deeper?version=2&key=a+b"
        );
        assert_eq!(routed("https://api.example.com/v1/%2e%2e/x"), "family/api.example.com https://api.example.com/x");
        assert_eq!(routed("http://api.example.com/v1"), "any/api.example.com http://api.example.com/v1");
        assert_eq!(routed("https://twin.example.org/"), "Invalid");
    }

    #[test]
    fn a_host_longer_than_dns_allows_is_refused() {
        assert_eq!(routed(&format!("https://{}example.com", "a.".repeat(30_000))), "Invalid");
    }

    #[test]
    fn every_way_to_name_an_upstream_leads_to_the_url_in_force() {
        for url in ["https://old.example.org/a/x", "http://new.example.org:81/b/x", "https://moved.upstream/../x"] {
            assert_eq!(routed(url), "moved http://new.example.org:81/b/x");
        }
        assert_eq!(routed("http://moved.upstream"), "moved http://new.example.org:81/b");
        assert_eq!([routed("http://any.upstream"), routed("http://other.upstream")], ["Invalid", "Denied"]);
    }

    #[test]
    fn the_host_s_parameters_replace_the_guest_s() {
        let call = routed("http://api.upstream/x?k%65y=mine&q=a%20b&version=1&flag");
        assert_eq!(call, "Api https://api.example.com/v1/x?version=2&q=a%20b&flag&key=a+b");
    }

    #[test]
    fn a_disguised_parent_is_refused_but_an_encoded_slash_is_not() {
        for rest in ["..%2fx", "a%2F..%2F..", "%2e%2e%5cx", "..;/x", "%252e%252e/x", ".%09./x", "..%3f", "..%23"] {
            assert_eq!(routed(&format!("http://deep.upstream/{rest}")), "Denied", "{rest}");
        }
        assert_eq!(routed("http://deep.upstream/a%2Fb"), "deep https://api.example.com/v1/deep/a%2Fb");
    }
}
