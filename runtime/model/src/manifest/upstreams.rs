//! The `[upstreams.NAME]` sections.

use std::{collections::BTreeMap, ops::Range, time::Duration};

use http::{HeaderName, HeaderValue, header::AUTHORIZATION};
use serde::Deserialize;
use toml::Spanned;

use super::{
    Manifest, Size,
    fault::Fault,
    oauth::{self, OAuthSection},
};
use crate::{
    BadInput,
    name::Name,
    quoted,
    secret::Template,
    text::with_plain_line_endings,
    time::Period,
    upstream::{Basic, HttpUpstream, SqlUpstream, Upstream, is_host_owned},
};

const TIMEOUT: Period = Period::seconds(60);
const MAX_RESPONSE: Size = Size(1 << 30);
const CONNECTIONS: u32 = 10;

type Headers = BTreeMap<Spanned<String>, Template>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct UpstreamSection {
    /// Where HTTP calls may go.
    url: Option<Spanned<Template>>,
    /// In place of `url`: the URL of a PostgreSQL database.
    postgres: Option<Spanned<Template>>,
    /// In place of `url`: a server from the settings, like `"conductor/default"`, whose token the host adds. Not with
    /// `basic` or `oauth`, and only in the `default` namespace.
    server: Option<Spanned<String>>,
    /// Headers for every call. They replace the guest's of the same name.
    #[serde(default)]
    headers: Headers,
    /// Query parameters for every call. They replace the guest's of the same name.
    #[serde(default)]
    query: BTreeMap<Spanned<String>, Template>,
    /// Credentials for HTTP basic authentication.
    basic: Option<Spanned<Basic>>,
    /// How the host gets a bearer token.
    oauth: Option<Spanned<OAuthSection>>,
    /// For HTTP, the longest silence, which a guest can only shorten. For SQL, the longest statement or wait for a
    /// connection. Default: 60s.
    timeout: Option<Spanned<Period>>,
    /// The most bytes in one response's body. Default: 1 GiB.
    max_response: Option<Spanned<Size>>,
    /// For SQL, this worker's connections on each node. Default: 10.
    connections: Option<Spanned<u32>>,
}

pub(super) fn check(sections: BTreeMap<Name, Spanned<UpstreamSection>>) -> Result<BTreeMap<Name, Upstream>, Fault> {
    let mut upstreams = BTreeMap::<Name, _>::new();
    for (name, section) in sections {
        if let Some(twin) = upstreams.keys().find(|other| other.eq_ignore_ascii_case(&name)) {
            let cause = format!("upstreams \"{twin}\" and \"{name}\" differ only in case");
            return Err(Fault::new(cause, section.span(), "rename one: a name is used as a host, which ignores case"));
        }
        let upstream = check_one(&name, section)?;
        upstreams.insert(name, upstream);
    }
    Ok(upstreams)
}

fn check_one(name: &Name, section: Spanned<UpstreamSection>) -> Result<Upstream, Fault> {
    let (span, mut section) = (section.span(), section.into_inner());
    let timeout = above_zero("timeout", section.timeout.take(), |timeout| timeout.0.is_zero())?.unwrap_or(TIMEOUT).0;
    if let Some(server) = section.server.take() {
        return section.into_provided(server, timeout).map(|http| Upstream::Http(Box::new(http)));
    }
    let (span, upstream, help) = match (section.url.take(), section.postgres.take()) {
        (Some(url), None) => (
            url.span(),
            Upstream::Http(Box::new(section.into_http(url.into_inner(), timeout)?)),
            "name one host, like \"https://api.example.com/v1\"; or, with no credentials, \"https://*.example.com\" or \"*\"",
        ),
        (None, Some(url)) => (
            url.span(),
            Upstream::Postgres(section.into_sql(url.into_inner(), timeout)?),
            "to keep the password out of the manifest, write postgres = \"{{secrets.DATABASE_URL}}\"",
        ),
        _ => {
            let help = "give one of url = \"https://api.example.com\" and postgres = \"{{secrets.DATABASE_URL}}\"";
            return Err(Fault::new(format!("upstream \"{name}\" needs either `url` or `postgres`"), span, help));
        }
    };
    upstream.check_url(upstream.url()).map_err(|fault| Fault::new(fault.to_string(), span, help))?;
    Ok(upstream)
}

impl Manifest {
    /// Refuses an upstream whose `server` is not among those that the operator has `provided`.
    /// `text` is what the manifest was read from.
    pub fn check_servers(&self, text: &str, namespace: &Name, provided: &[String]) -> Result<(), BadInput> {
        let servers = self.upstreams.values().filter_map(|upstream| match upstream {
            Upstream::Http(http) => http.server.as_ref(),
            Upstream::Postgres(_) => None,
        });
        for server in servers {
            let help = if *namespace != Name::default_namespace() {
                "the operator's servers are for the default namespace; give a `url` and credentials of your own".into()
            } else if provided.is_empty() {
                "name a server in Wharfie's settings first, or give a `url`".into()
            } else if !provided.contains(server.get_ref()) {
                format!("use one of: {}", provided.join(", "))
            } else {
                continue;
            };
            let cause = format!("there is no server {}", quoted(server.get_ref()));
            return Err(Fault::new(cause, server.span(), help).render(&with_plain_line_endings(text)));
        }
        Ok(())
    }
}

impl UpstreamSection {
    fn into_provided(self, server: Spanned<String>, timeout: Duration) -> Result<HttpUpstream, Fault> {
        let own = [span_of(&self.url), span_of(&self.postgres), span_of(&self.basic), span_of(&self.oauth)];
        if let Some(span) = own.into_iter().flatten().next() {
            let help = "remove it: Wharfie's settings give the server's URL and credentials";
            return Err(Fault::new("this does not go with `server`", span, help));
        }
        let unfit = || Fault::new("this is not a server's name", server.span(), "write it as BRIDGE/NAME");
        let shown = server.get_ref().parse::<Template>().ok().filter(|name| name.as_plain().is_some());
        let http = self.into_http(shown.ok_or_else(unfit)?, timeout)?;
        Ok(HttpUpstream { server: Some(server), ..http })
    }

    fn into_http(self, url: Template, timeout: Duration) -> Result<HttpUpstream, Fault> {
        if let Some(connections) = self.connections {
            let help = "remove it: the concurrency of the worker's queues bounds its HTTP connections";
            return Err(Fault::new("`connections` is for an upstream with `postgres`", connections.span(), help));
        }
        let header = self.headers.keys().find(|header| header.get_ref().eq_ignore_ascii_case(AUTHORIZATION.as_str()));
        let authorizations = [header.map(Spanned::span), span_of(&self.basic), span_of(&self.oauth)];
        if let Some(second) = authorizations.into_iter().flatten().nth(1) {
            let help = "keep one of `basic`, `oauth` and an Authorization header";
            return Err(Fault::new("the Authorization header is set twice", second, help));
        }
        Ok(HttpUpstream {
            url,
            server: None,
            headers: check_headers(self.headers)?,
            query: self.query.into_iter().map(|(name, value)| (name.into_inner(), value)).collect(),
            basic: self.basic.map(Spanned::into_inner),
            oauth: self.oauth.map(oauth::check).transpose()?,
            timeout,
            max_response: above_zero("max_response", self.max_response, |size| size.0 == 0)?.unwrap_or(MAX_RESPONSE).0,
        })
    }

    fn into_sql(self, url: Template, timeout: Duration) -> Result<SqlUpstream, Fault> {
        let of_http = [
            ("headers", self.headers.keys().next().map(Spanned::span)),
            ("query", self.query.keys().next().map(Spanned::span)),
            ("basic", span_of(&self.basic)),
            ("oauth", span_of(&self.oauth)),
            ("max_response", span_of(&self.max_response)),
        ];
        if let Some((option, span)) = of_http.into_iter().find_map(|(option, span)| Some((option, span?))) {
            let help = "remove it: an upstream with `postgres` takes only `connections` and `timeout`";
            return Err(Fault::new(format!("`{option}` is for an upstream with `url`"), span, help));
        }
        let connections = above_zero("connections", self.connections, |count| *count == 0)?.unwrap_or(CONNECTIONS);
        Ok(SqlUpstream { url, connections, timeout })
    }
}

fn check_headers(headers: Headers) -> Result<Vec<(HeaderName, Template)>, Fault> {
    let mut checked = Vec::new();
    for (written, value) in headers {
        let (cause, help) = match written.get_ref().parse::<HeaderName>() {
            Err(_) => ("this is not a header's name", "use letters, digits and `-`"),
            Ok(name) if is_host_owned(&name) => ("only Wharfie sets this header", "remove it"),
            Ok(name) if checked.iter().any(|(other, _)| *other == name) => {
                ("this header is given twice", "keep one: case does not count in a header's name")
            }
            Ok(_) if HeaderValue::from_str(value.to_string().trim()).is_err() => {
                ("this header's value holds a line break or a control character", "write it on one line")
            }
            Ok(name) => {
                checked.push((name, value));
                continue;
            }
        };
        return Err(Fault::new(cause, written.span(), help));
    }
    Ok(checked)
}

fn above_zero<T>(option: &str, value: Option<Spanned<T>>, is_zero: fn(&T) -> bool) -> Result<Option<T>, Fault> {
    match value {
        Some(value) if is_zero(value.get_ref()) => Err(Fault::new(
            format!("`{option}` cannot be zero"),
            value.span(),
            "raise it, or leave it out for the default",
        )),
        value => Ok(value.map(Spanned::into_inner)),
    }
}

fn span_of<T>(value: &Option<Spanned<T>>) -> Option<Range<usize>> {
    value.as_ref().map(Spanned::span)
}

#[cfg(test)]
mod tests {
    use crate::{manifest::Manifest, name::Name};

    fn parse(lines: &str) -> Result<Manifest, String> {
        Manifest::parse(&format!("name = 'w'\n[upstreams.api]\n{lines}"), None).map_err(|fault| fault.to_string())
    }

    #[test]
    fn each_form_of_upstream_is_accepted() {
        for lines in [
            "url = '*'\nheaders.Accept = 'text/html'",
            "url = 'https://*.example.com/feeds'",
            "url = 'http://[::1]:8080/v1?version=2'\nbasic.user = 'me'\nbasic.password = '{{secrets.A}}'",
            "url = '{{secrets.A}}/v1'\n[upstreams.api.oauth]\ntoken_url = '{{secrets.B}}'\nclient_id = 'a'\nclient_secret = 'b'",
            "postgres = 'postgresql://me:{{secrets.A}}@db/orders'",
            "postgres = 'postgres:///orders?host=/run/postgresql'",
        ] {
            assert_eq!(parse(lines).err(), None);
        }
    }

    #[test]
    fn a_fault_is_shown_at_its_line() {
        let exact = "url = 'https://a.example'";
        let oauth = "oauth = { token_url = '*', client_id = 'a', client_secret = 'b' }";
        // The last line is the one at fault.
        for (first, last, cause) in [
            ("", "url = 'a.example'", "not a URL"),
            ("", "url = 'ftp://{{secrets.A}}'", "must start with https://"),
            ("", "url = 'https://me:pw@a.example'", "belong in `basic`"),
            ("", "url = 'https://a.example/#top'", "fragment"),
            ("", "url = 'https://a*.example'", "first label"),
            ("", "url = 'https://a.example/*'", "path takes no wildcard"),
            ("", "url = 'https://*.{{secrets.A}}'", "one host"),
            ("query.key = '{{secrets.A}}'", "url = '*'", "takes no credentials"),
            ("basic = { user = 'a', password = 'b' }", "url = 'https://*.example.com'", "takes no credentials"),
            (exact, "headers.Host = 'b.example'", "only Wharfie"),
            (exact, "headers.A = \"b\\nc\"", "line break"),
            (exact, "timeout = '0s'", "cannot be zero"),
            (exact, "connections = 2", "with `postgres`"),
            (exact, oauth, "`token_url`"),
            ("url = 'https://a.example'\nheaders.authorization = 'a'", oauth, "set twice"),
            ("", "postgres = 'mysql://db'", "not a PostgreSQL URL"),
            ("postgres = '{{secrets.A}}'", "connections = 0", "cannot be zero"),
            ("postgres = '{{secrets.A}}'", "max_response = '1 MiB'", "with `url`"),
        ] {
            let lines = format!("{first}\n{last}");
            let (fault, line) = (parse(&lines).unwrap_err(), 2 + lines.lines().count());
            assert!(fault.contains(cause) && fault.contains(&format!("wharfie.toml:{line}:")), "{fault}");
        }
        assert!(parse("url = '*'\n[upstreams.API]\nurl = '*'").unwrap_err().contains("differ only in case"));
    }

    #[test]
    fn an_unknown_server_is_shown_at_its_line_in_a_file_saved_on_windows() {
        let text = format!("name = 'w'{}[upstreams.api]\r\nserver = 'a/b'\r\n", "\r\n".repeat(20));
        let checked = Manifest::parse(&text, None).unwrap().check_servers(&text, &Name::default_namespace(), &[]);
        let fault = checked.unwrap_err().to_string();
        assert!(fault.contains("wharfie.toml:22:"), "{fault}");
    }
}
