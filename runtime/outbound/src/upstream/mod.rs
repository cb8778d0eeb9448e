//! A worker's HTTP upstreams with its secrets filled in, and the calls that are made to them.

mod call;
mod echo;
mod filler;
mod route;
mod unzip;

use std::{sync::Arc, time::Duration};

use http::{
    HeaderMap, HeaderValue,
    header::{ACCEPT_ENCODING, AUTHORIZATION},
};
use url::Url;
use wharfie_model::{
    destination::Destination,
    name::{Name, Scope},
    quoted,
    secret::{SecretValues, Template},
    upstream::HttpUpstream,
};

pub use self::{call::Call, route::Upstreams};
pub(crate) use self::{filler::Filler, route::lines_that_allow};
use crate::{
    Mask, Outbound, Service,
    address::Reach,
    client::{Endpoint, Peer, origin_of},
    oauth::{ConfigValue, Grant, Party},
};

pub(crate) struct Upstream {
    name: Name,
    owner: Scope,
    timeout: Duration,
    max_response: usize,
    /// The manifest's URL, if it can be read.
    declared: Option<Destination>,
    /// The URL in force, or why there is none.
    destination: Result<Destination, String>,
    is_url_secret: bool,
    /// Made once, unless the URL is a wildcard.
    peer: Option<Arc<Peer>>,
    credentials: Result<Arc<Credentials>, String>,
}

/// What the host adds to each call.
#[derive(Default)]
struct Credentials {
    headers: HeaderMap,
    /// Encoded.
    query: String,
    /// The names in `query`, and in the URL's own.
    parameters: Vec<String>,
    grant: Option<Grant>,
    /// The operator's server that the upstream stands for.
    service: Option<Arc<Service>>,
    mask: Mask,
}

impl Credentials {
    fn are_secret(&self) -> bool {
        self.grant.is_some() || self.service.is_some() || !self.mask.is_empty()
    }
}

impl Upstream {
    pub fn bind(
        outbound: &Outbound,
        owner: &Scope,
        (name, settings): (&Name, &HttpUpstream),
        url: Option<&Template>,
        secrets: &SecretValues,
        config: ConfigValue,
    ) -> Self {
        let read = |filler: &mut Filler, url: &Template| {
            filler.url(url, "url", |text| match url.as_plain() {
                Some(_) => settings.destination(text),
                None => Destination::parse_exact(text).map(Destination::Exact),
            })
        };
        let (mut filler, url) = (Filler::new(secrets), url.unwrap_or(&settings.url));
        let mut upstream = Self {
            name: name.clone(),
            owner: owner.clone(),
            timeout: settings.timeout,
            max_response: settings.max_response,
            declared: read(&mut Filler::new(secrets), &settings.url).ok(),
            destination: read(&mut filler, url),
            is_url_secret: url.as_plain().is_none(),
            peer: None,
            credentials: Ok(Arc::default()),
        };
        let mut service = None;
        if let Some(server) = settings.server.as_ref().map(|server| server.get_ref()) {
            service = outbound.provided(server).filter(|_| owner.namespace == Name::default_namespace());
            let missing = || format!("this node's settings have no server {}", quoted(server));
            upstream.destination = service.as_ref().map(|it| Destination::Exact(it.base().clone())).ok_or_else(missing);
        }
        if let Ok(Destination::Exact(url)) = &upstream.destination {
            upstream.peer = Some(upstream.peer_at(url, Reach::Named));
        }
        upstream.credentials = upstream.fill(settings, filler, outbound, service, config).map(Arc::new);
        upstream
    }

    fn peer_at(&self, url: &Url, reach: Reach) -> Arc<Peer> {
        Arc::new(Peer {
            endpoint: Endpoint::of(url, Some(self.owner.clone()), reach),
            title: format!("upstream \"{}\"", self.name),
            origin: (!self.is_url_secret).then(|| origin_of(url)),
            section: Some(self.name.clone()),
            timeout: self.timeout,
            max_response: self.max_response,
        })
    }

    fn fill(
        &self,
        settings: &HttpUpstream,
        mut filler: Filler,
        outbound: &Outbound,
        service: Option<Arc<Service>>,
        config: ConfigValue,
    ) -> Result<Credentials, String> {
        let mut headers = HeaderMap::new();
        for (header, template) in &settings.headers {
            let unfit =
                || format!("its header {header} would hold a line break or a control character; check the secret");
            headers.insert(header, filler::sensitive(&filler.text(template)?).ok_or_else(unfit)?);
        }
        if let Some(basic) = &settings.basic {
            let (user, password) = filler.pair(&basic.user, &basic.password)?;
            headers.insert(AUTHORIZATION, filler.basic(&user, &password)?);
        }
        let mut query = form_urlencoded::Serializer::new(String::new());
        for (parameter, template) in &settings.query {
            query.append_pair(parameter, &filler.text(template)?);
        }
        let mut parameters = Vec::from_iter(settings.query.keys().cloned());
        if let Ok(Destination::Exact(url)) = &self.destination {
            parameters.extend(url.query_pairs().map(|(parameter, _)| parameter.into_owned()));
        }
        let party = Party { outbound, owner: &self.owner, upstream: &self.name, timeout: self.timeout };
        let grant = settings.oauth.as_ref().map(|oauth| Grant::new(&party, oauth, &mut filler, config)).transpose()?;
        let mut credentials =
            Credentials { headers, query: query.finish(), parameters, grant, service, mask: filler.mask() };
        if credentials.are_secret() {
            // A secret could not be found in a compressed answer.
            credentials.headers.insert(ACCEPT_ENCODING, HeaderValue::from_static("identity"));
        }
        Ok(credentials)
    }
}
