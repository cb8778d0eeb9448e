//! Where an HTTP upstream lies: its URL as a pattern that calls are matched against.
//!
//! Messages here never quote the URL, which may be a secret.

use url::{Host, Url};

use crate::BadInput;

/// What follows an upstream's name in the host of a call that is addressed by name.
pub const NAME_SUFFIX: &str = ".upstream";

/// The URLs that an upstream stands for.
#[derive(Clone, PartialEq, Eq)]
pub enum Destination {
    /// One host, at or under the URL's path.
    Exact(Url),
    /// Likewise, on every public host below a domain. The URL's host starts with `*.`.
    Subdomains(Url),
    /// Every public host, by either scheme and on any port.
    Anywhere,
}

impl Destination {
    /// Reads an upstream's URL, with any secrets filled in.
    pub fn parse(text: &str) -> Result<Self, BadInput> {
        if text == "*" {
            return Ok(Self::Anywhere);
        }
        let url = Url::parse(text).map_err(|error| invalid(&format!("this is not a URL ({error})")))?;
        let host = url.host_str().unwrap_or_default();
        let domain = host.strip_prefix("*.");
        let fault = if !matches!(url.scheme(), "http" | "https") {
            "the URL must start with https:// or http://"
        } else if !url.username().is_empty() || url.password().is_some() {
            "the URL holds a user or a password, which belong in `basic`"
        } else if url.fragment().is_some() {
            "the URL has a #fragment, which is never sent"
        } else if domain == Some("") || domain.unwrap_or(host).contains('*') {
            "a wildcard is either \"*\" alone or a host's first label, as in \"https://*.example.com\""
        } else if url.path().ends_with("/*") {
            "a path takes no wildcard, since it allows all that lies under it"
        } else if host.ends_with(NAME_SUFFIX) {
            "hosts that end in .upstream are kept for calling upstreams by name"
        } else if domain.is_some() && url.query().is_some() {
            "a wildcard URL takes no query"
        } else {
            return Ok(if domain.is_some() { Self::Subdomains(url) } else { Self::Exact(url) });
        };
        Err(invalid(fault))
    }

    /// Reads a URL that must name one host.
    pub fn parse_exact(text: &str) -> Result<Url, BadInput> {
        match Self::parse(text)? {
            Self::Exact(url) => Ok(url),
            _ => Err(invalid("the URL must name one host, with no wildcard")),
        }
    }

    /// Whether it stands for more than one host.
    pub fn is_wildcard(&self) -> bool {
        !matches!(self, Self::Exact(_))
    }

    /// Its URL, unless it is [`Self::Anywhere`].
    pub fn base(&self) -> Option<&Url> {
        match self {
            Self::Exact(url) | Self::Subdomains(url) => Some(url),
            Self::Anywhere => None,
        }
    }

    /// Greater for the narrower of two destinations that both hold a URL.
    pub fn specificity(&self) -> impl Ord + use<> {
        let lengths = |url: &Url| (url.host_str().map_or(0, str::len), url.path().trim_end_matches('/').len());
        match self {
            Self::Exact(url) => (2, lengths(url)),
            Self::Subdomains(url) => (1, lengths(url)),
            Self::Anywhere => (0, (0, 0)),
        }
    }

    /// If `url` lies here, the rest of its path: empty, or starting with a slash.
    pub fn rest_of<'u>(&self, url: &'u Url) -> Option<&'u str> {
        let (base, has_host) = match self {
            Self::Anywhere => return Some(url.path()),
            Self::Exact(base) => (base, base.host() == url.host()),
            Self::Subdomains(base) => {
                let suffix = base.host_str()?.trim_start_matches('*');
                let is_below = |host: &str| host.strip_suffix(suffix).is_some_and(|labels| !labels.is_empty());
                (base, matches!(url.host(), Some(Host::Domain(host)) if is_below(host)))
            }
        };
        let rest = url.path().strip_prefix(base.path().trim_end_matches('/'))?;
        let has_origin = has_host && base.scheme() == url.scheme() && base.port() == url.port();
        (has_origin && (rest.is_empty() || rest.starts_with('/'))).then_some(rest)
    }
}

fn invalid(cause: &str) -> BadInput {
    BadInput::Invalid(cause.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rest(pattern: &str, url: &str) -> Option<String> {
        Destination::parse(pattern).unwrap().rest_of(&url.parse().unwrap()).map(str::to_owned)
    }

    #[test]
    fn scheme_host_and_port_are_exact_and_a_path_ends_at_a_segment() {
        assert_eq!(rest("https://a.example/v1/", "https://A.example:443/v1/x").unwrap(), "/x");
        assert_eq!(rest("https://a.example/v1", "https://a.example/v1").unwrap(), "");
        let paths =
            ["/v10", "/", "/v1/../x", "/v1/%2e%2E/x", "/v1\\..\\x"].map(|path| format!("https://a.example{path}"));
        let origins = ["http://a.example", "https://a.example:444", "https://a.example.org", "https://b.a.example"];
        for url in paths.into_iter().chain(origins.map(|origin| format!("{origin}/v1"))) {
            assert_eq!(rest("https://a.example/v1", &url), None, "{url}");
        }
    }

    #[test]
    fn a_wildcard_stands_for_whole_labels() {
        for (host, is_held) in
            [("b.a.example", true), ("c.b.a.example", true), ("a.example", false), ("ba.example", false)]
        {
            assert_eq!(rest("https://*.a.example", &format!("https://{host}")).is_some(), is_held, "{host}");
        }
    }
}
