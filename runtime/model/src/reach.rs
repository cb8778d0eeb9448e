//! The entries of a tenant's `hosts` and `private_addresses`.

use std::{fmt, net::IpAddr, str::FromStr};

use ipnet::IpNet;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use url::Host;

use crate::{BadInput, quoted, time::serde_as_text};

/// A set of hosts, on any port.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum HostPattern {
    /// `*`: all of them.
    Any,
    /// `*.example.com`: those at any depth below a domain, but not that one itself.
    Below(String),
    /// One name or address.
    Exact(Host),
}

impl HostPattern {
    /// What a URL's host stands for. A final dot makes no other host.
    pub fn of(host: &Host) -> Self {
        let Host::Domain(name) = host else { return Self::Exact(host.clone()) };
        let name = name.strip_suffix('.').unwrap_or(name);
        name.strip_prefix("*.").map_or_else(|| Self::Exact(Host::Domain(name.into())), |it| Self::Below(it.into()))
    }

    /// Whether every host of `other` is one of these.
    pub fn covers(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Any, _) => true,
            (Self::Below(domain), Self::Below(name) | Self::Exact(Host::Domain(name))) => {
                self == other || name.strip_suffix(domain.as_str()).is_some_and(|labels| labels.ends_with('.'))
            }
            _ => self == other,
        }
    }
}

impl FromStr for HostPattern {
    type Err = BadInput;

    fn from_str(text: &str) -> Result<Self, BadInput> {
        let is_label = |label: &str| {
            !label.is_empty() && label.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
        };
        let pattern = match text.parse() {
            _ if text == "*" => Some(Self::Any),
            Ok(IpAddr::V6(address)) => Some(Self::Exact(Host::Ipv6(address))),
            _ => Host::parse(text).ok().as_ref().map(Self::of),
        };
        let is_sound = |pattern: &Self| match pattern {
            Self::Below(name) | Self::Exact(Host::Domain(name)) => name.split('.').all(is_label),
            _ => true,
        };
        pattern.filter(is_sound).ok_or_else(|| {
            BadInput::Invalid(format!(
                "{} is not a host; write a name or an address with no scheme, port or path, like \
                 \"api.example.com\", or \"*.example.com\" for all below a domain, or \"*\" for any",
                quoted(text)
            ))
        })
    }
}

impl fmt::Display for HostPattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Any => f.write_str("*"),
            Self::Below(domain) => write!(f, "*.{domain}"),
            Self::Exact(host) => host.fmt(f),
        }
    }
}

/// One address, or a range such as `10.1.0.0/16`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct AddressRange(IpNet);

impl AddressRange {
    /// Whether `address` lies in it.
    pub fn contains(&self, address: IpAddr) -> bool {
        self.0.contains(&address)
    }
}

impl FromStr for AddressRange {
    type Err = BadInput;

    fn from_str(text: &str) -> Result<Self, BadInput> {
        let remedy = match text.parse::<IpNet>().ok().or_else(|| text.parse::<IpAddr>().ok().map(IpNet::from)) {
            Some(range) if range.addr() != range.addr().to_canonical() => "write an IPv4 address as such".into(),
            Some(range) if range == range.trunc() => return Ok(Self(range)),
            // It may as well be a slip for the one address, and would open far more.
            Some(range) => format!("write \"{}\" for the whole range, or \"{}\" alone", range.trunc(), range.addr()),
            None => "write one like \"10.1.2.3\", \"10.1.0.0/16\" or \"fd00:1::/64\"".into(),
        };
        Err(BadInput::Invalid(format!("{} is not an address or a range of them; {remedy}", quoted(text))))
    }
}

impl fmt::Display for AddressRange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0.prefix_len() == self.0.max_prefix_len() { self.0.addr().fmt(f) } else { self.0.fmt(f) }
    }
}

serde_as_text!(HostPattern, "a host in quotes, like \"api.example.com\" or \"*.example.com\"");
serde_as_text!(AddressRange, "an address or a range in quotes, like \"10.1.0.0/16\"");

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_covers_whole_labels_however_they_are_spelt() {
        let covers = |wide: &str, narrow: &str| wide.parse::<HostPattern>().unwrap().covers(&narrow.parse().unwrap());
        for narrow in ["b.a.example", "C.B.A.example.", "*.a.example", "*.b.a.example"] {
            assert!(covers("*.a.example", narrow) && covers("*", narrow), "{narrow}");
        }
        for narrow in ["a.example", "ba.example", "a.example.org", "*.example", "*.ba.example", "*", "10.0.0.1"] {
            assert!(!covers("*.a.example", narrow), "{narrow}");
        }
        assert!(covers("A.example", "a.example.") && covers("::1", "[::1]") && covers("10.0.0.1", "0xa.1"));
        assert!(!covers("a.example", "b.a.example") && !covers("a.example", "*.a.example"));
    }

    #[test]
    fn what_could_match_nothing_or_too_much_is_refused() {
        for text in ["", ".", "*.", "**", "a*.example", "a.*.example", "https://a.example", "a.example:443", "a..b"] {
            assert!(text.parse::<HostPattern>().is_err(), "{text}");
        }
        for text in ["", "localhost", "10.1.2.3/8", "10.0.0.0/33", "::ffff:10.0.0.1", "10.0.0.1:80"] {
            assert!(text.parse::<AddressRange>().is_err(), "{text}");
        }
        for text in ["10.1.2.3", "10.1.0.0/16", "::1", "fd00:1::/64"] {
            assert_eq!(text.parse::<AddressRange>().unwrap().to_string(), text);
        }
    }
}
