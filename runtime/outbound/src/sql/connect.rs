//! From an upstream's URL to connections, with nothing borrowed from the server's own surroundings.

use std::{env, sync::Arc, time::Duration};

use percent_encoding::percent_decode_str;
use sqlx::{ConnectOptions, PgConnection, postgres::PgConnectOptions};
use url::{Host, Url};
use wharfie_model::{
    name::{Name, Scope},
    secret::{ExposeSecret, Secret},
    shared::Shared,
    upstream::SqlUpstream,
};

use super::{
    failure::Failure,
    relay::{self, Tether},
};
use crate::{
    Mask, Outbound,
    address::Reach,
    client::{Client, Endpoint, Peer},
    tenant::{Tenancy, Tenant, is_same},
};

/// What a URL may say after its `?`. The driver would log any other parameter, value and all.
const PARAMETERS: [&str; 12] = [
    "application_name",
    "dbname",
    "host",
    "hostaddr",
    "options",
    "password",
    "port",
    "sslcert",
    "sslkey",
    "sslmode",
    "sslrootcert",
    "user",
];

/// No error quotes the URL, since any part of a malformed one may be a piece of its password.
const FORM: &str = "write it like postgres://user:password@host:5432/database?sslmode=verify-full, \
                    and percent-encode any / ? # @ or % in the password";

/// One database, and how it may be used.
pub(super) struct Target {
    pub name: Name,
    pub connections: u32,
    pub timeout: Duration,
    pub mask: Mask,
    url: Secret,
    options: PgConnectOptions,
    /// Absent for the operator's own databases, which the driver dials itself.
    passage: Option<Passage>,
}

/// How a tenant's database is reached.
struct Passage {
    client: Shared<Client>,
    peer: Peer,
    tenant: Arc<Tenant>,
}

impl Target {
    pub fn new(
        outbound: &Outbound,
        (owner, tenancy): (&Scope, Tenancy),
        name: &Name,
        upstream: &SqlUpstream,
        url: Secret,
    ) -> Result<Self, String> {
        // The relay leaves the driver no use for an address or a certificate, wherever it got one.
        let applies =
            |variable: &str| env::var_os(variable).is_some() && (tenancy.is_none() || variable == "PGOPTIONS");
        if tenancy.is_some() && applies("PGOPTIONS") {
            tracing::warn!("tenants' SQL upstreams are refused, since PGOPTIONS would be sent to them; unset it");
            return Err("this node is not set up for tenants' databases; ask the operator to look at its log".into());
        }
        let (options, password) = parse(url.expose_secret(), &owner.worker, applies)?;
        let passage = tenancy.map(|tenant| {
            let refuse = |cause| format!("its URL {cause}");
            let host = tenants_host(url.expose_secret()).map_err(refuse)?.ok_or_else(malformed)?;
            tenant.bounds().check_host(&host).map_err(refuse)?;
            let (owner, port) = (Some(owner.clone()), options.get_port());
            let peer = Peer {
                endpoint: Endpoint { owner, reach: Reach::Named, is_tls: false, host, port },
                title: "the database".into(),
                origin: None,
                section: None,
                timeout: upstream.timeout,
                max_response: 0,
            };
            Ok::<_, String>(Passage { client: outbound.client.clone(), peer, tenant })
        });
        let mask = Mask::of([url.expose_secret(), &password].into_iter().filter(|text| !text.is_empty()));
        Ok(Self {
            name: name.clone(),
            connections: upstream.connections,
            timeout: upstream.timeout,
            mask,
            url,
            options,
            passage: passage.transpose()?,
        })
    }

    pub fn is_for(&self, url: &Secret, upstream: &SqlUpstream, tenancy: &Tenancy) -> bool {
        (self.url.expose_secret(), self.connections, self.timeout)
            == (url.expose_secret(), upstream.connections, upstream.timeout)
            && self.tenant().map(Arc::as_ptr) == tenancy.as_ref().map(Arc::as_ptr)
    }

    pub fn tenant(&self) -> Option<&Arc<Tenant>> {
        self.passage.as_ref().map(|passage| &passage.tenant)
    }

    /// Fails if its connections were judged by other ceilings than those in force.
    pub fn check_ceilings_stand(&self) -> Result<(), Failure> {
        let Some(Passage { client, peer, tenant }) = &self.passage else { return Ok(()) };
        if client.admit(peer).is_ok_and(|now| is_same(&now, &Some(tenant.clone()))) {
            return Ok(());
        }
        Err(Failure::Barred("the namespace's ceilings have changed, so the transaction was rolled back".into()))
    }

    /// Connects with an application name that starts with `tag`.
    pub async fn connect(&self, tag: &str) -> sqlx::Result<(PgConnection, Option<Tether>)> {
        let name = format!("{tag} {}", self.options.get_application_name().unwrap_or_default());
        let options = self.options.clone().application_name(&name);
        match &self.passage {
            Some(Passage { client, peer, tenant: bound }) => {
                let tenant = client.admit(peer).map_err(|error| sqlx::Error::Configuration(error.into()))?;
                let (connection, tether) =
                    Box::pin(relay::connect(client, peer, tenant.as_ref().unwrap_or(bound), options)).await?;
                Ok((connection, Some(tether)))
            }
            None => Ok((options.connect().await?, None)),
        }
    }
}

/// The host of a tenant's URL, unless that is malformed. Fails, with a predicate, if it names anything of the node's.
pub(crate) fn tenants_host(url: &str) -> Result<Option<Host>, String> {
    let Ok(url) = Url::parse(url) else { return Ok(None) };
    let mut hosts = Vec::from_iter(url.host_str().map(|host| percent_decode_str(host).decode_utf8_lossy()));
    for (key, value) in url.query_pairs() {
        match &*key {
            "host" => hosts.push(value),
            "sslrootcert" if value == "system" => {}
            "hostaddr" | "sslcert" | "sslkey" | "sslrootcert" => {
                return Err(format!("has the parameter `{key}`, which only the default namespace may give; remove it"));
            }
            _ => {}
        }
    }
    if hosts.iter().any(|host| host.starts_with('/')) {
        return Err("names a Unix socket, which only the default namespace may do; name a host".into());
    }
    Ok(hosts.last().and_then(|host| host.parse().map(Host::Ipv6).or_else(|_| Host::parse(host)).ok()))
}

fn malformed() -> String {
    format!("its URL is malformed; {FORM}")
}

/// Gives the options and the password. The driver fills each gap in a URL from the PG* variables,
/// `.pgpass` or a local socket, which belong to the server; so no gap is left.
fn parse(url: &str, worker: &str, is_set: impl Fn(&str) -> bool) -> Result<(PgConnectOptions, String), String> {
    let mut url = Url::parse(url).map_err(|_| malformed())?;
    if !matches!(url.scheme(), "postgres" | "postgresql") || url.fragment().is_some() || url.path().contains('@') {
        return Err(malformed());
    }
    let mut pairs = Vec::from_iter(url.query_pairs().into_owned());
    if pairs.iter().any(|(key, _)| !PARAMETERS.contains(&&**key)) {
        return Err(format!("its URL has a parameter that is not supported; keep only {}", PARAMETERS.join(", ")));
    }
    let decoded =
        |part: &str| Some(percent_decode_str(part).decode_utf8_lossy().into_owned()).filter(|part| !part.is_empty());
    let given = |key: &str| pairs.iter().rfind(|(known, _)| known == key).map(|(_, value)| value.clone());
    let (Some(user), Some(_)) =
        (given("user").or(decoded(url.username())), given("host").or(url.host_str().and_then(decoded)))
    else {
        return Err(format!("its URL must name a user and a host; {FORM}"));
    };
    // The driver has no way to unset these.
    let inherited = [("PGHOSTADDR", "hostaddr"), ("PGSSLCERT", "sslcert"), ("PGSSLKEY", "sslkey"), ("PGOPTIONS", "")];
    if let Some((variable, _)) = inherited.iter().find(|(variable, key)| is_set(variable) && given(key).is_none()) {
        return Err(format!(
            "the server's {variable} would apply to this database too; unset it, and put what it says in the \
             server's own database URL"
        ));
    }
    let password = given("password").or(url.password().and_then(decoded)).unwrap_or_default();
    // As in libpq, `system` stands for the system's authorities, and asks for the full check.
    let own_roots = given("sslrootcert").map(|roots| roots != "system");
    let defaults = [
        ("application_name", worker.to_owned()),
        ("dbname", decoded(url.path().trim_start_matches('/')).unwrap_or(user)),
        ("password", password.clone()),
        ("port", url.port().unwrap_or(5432).to_string()),
        ("sslmode", if own_roots == Some(false) { "verify-full" } else { "prefer" }.to_owned()),
    ];
    // Of two with the same key, the later counts.
    pairs.splice(0..0, defaults.map(|(key, value)| (key.to_owned(), value)));
    url.query_pairs_mut().clear().extend_pairs(pairs);
    let mut options = PgConnectOptions::from_url(&url).map_err(|_| malformed())?.disable_statement_logging();
    if own_roots != Some(true) {
        options = options.ssl_root_cert_from_pem(Vec::new());
    }
    Ok((options, password))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_that_leaves_the_place_open_or_spills_its_password_is_refused_unquoted() {
        for url in [
            "postgres:///db?password=hunter2",
            "postgres://:hunter2@host/db",
            "postgres://me:1/hunter2@host/db",
            "postgres://me:1?hunter2@host/db",
            "postgres://me:1#hunter2@host/db",
            "postgres://me@host/db?sslpassword=hunter2",
            "postgres://me@host/db?sslmode=hunter2",
            "mysql://me:hunter2@host/db",
        ] {
            assert!(!parse(url, "worker", |_| false).unwrap_err().contains("hunter2"), "{url}");
        }
    }

    #[test]
    fn gaps_are_filled_with_fixed_defaults_and_never_from_the_environment() {
        let (options, password) = parse("postgres://me:a%2Fb+c@host", "worker", |_| false).unwrap();
        assert_eq!((options.get_port(), options.get_database(), &*password), (5432, Some("me"), "a/b+c"));
        let (options, _) = parse("postgres:///db?host=/run/pg&user=me&port=6", "worker", |_| false).unwrap();
        assert_eq!((options.get_socket(), options.get_port()), (Some(&"/run/pg".into()), 6));
        let refusal = parse("postgres://me@host/db", "worker", |variable| variable == "PGSSLKEY").unwrap_err();
        assert!(refusal.contains("PGSSLKEY"));
    }
}
