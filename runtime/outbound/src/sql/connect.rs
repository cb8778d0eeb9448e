//! From an upstream's URL to connections, with nothing borrowed from the server's own surroundings.

use std::{env, time::Duration};

use percent_encoding::percent_decode_str;
use sqlx::{ConnectOptions, PgConnection, postgres::PgConnectOptions};
use url::Url;
use wharfie_model::{
    name::{Name, Scope},
    secret::{ExposeSecret, Secret},
    upstream::SqlUpstream,
};

use crate::Mask;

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
}

impl Target {
    pub fn new(owner: &Scope, name: &Name, upstream: &SqlUpstream, url: Secret) -> Result<Self, String> {
        let (options, password) =
            parse(url.expose_secret(), &owner.worker, |variable| env::var_os(variable).is_some())?;
        let mask = Mask::of([url.expose_secret(), &password].into_iter().filter(|text| !text.is_empty()));
        Ok(Self {
            name: name.clone(),
            connections: upstream.connections,
            timeout: upstream.timeout,
            mask,
            url,
            options,
        })
    }

    pub fn is_for(&self, url: &Secret, upstream: &SqlUpstream) -> bool {
        (self.url.expose_secret(), self.connections, self.timeout)
            == (url.expose_secret(), upstream.connections, upstream.timeout)
    }

    /// Connects with an application name that starts with `tag`.
    pub async fn connect(&self, tag: &str) -> sqlx::Result<PgConnection> {
        let name = format!("{tag} {}", self.options.get_application_name().unwrap_or_default());
        self.options.clone().application_name(&name).connect().await
    }
}

/// Gives the options and the password. The driver fills each gap in a URL from the PG* variables,
/// `.pgpass` or a local socket, which belong to the server; so no gap is left.
fn parse(url: &str, worker: &str, is_set: impl Fn(&str) -> bool) -> Result<(PgConnectOptions, String), String> {
    let malformed = || format!("its URL is malformed; {FORM}");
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
