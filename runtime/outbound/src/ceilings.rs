//! What a tenant's `hosts` and `private_addresses` allow. Nothing here resolves or dials.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use url::{Host, Url};
use wharfie_model::{destination::Destination, name::Name, namespace::Ceilings, reach::HostPattern};

use crate::{
    address::{Closed, Reach, judge, translated},
    sql,
};

/// One tenant's ceilings. Each refusal is a predicate, to be said of whatever named the host, which may be a secret.
#[derive(Clone, Copy)]
pub struct Bounds<'a> {
    /// The tenant.
    pub namespace: &'a Name,
    /// What the operator allows it.
    pub ceilings: &'a Ceilings,
}

impl Bounds<'_> {
    /// Refuses an HTTP URL or wildcard that can be seen to lead too far. A malformed one leads nowhere, and passes.
    pub fn check_http(self, url: &str) -> Result<(), String> {
        match Destination::parse(url) {
            Ok(Destination::Exact(url) | Destination::Subdomains(url)) => self.check_url(&url),
            Ok(Destination::Anywhere) => self.check_listed(&HostPattern::Any),
            Err(_) => Ok(()),
        }
    }

    /// The same for a PostgreSQL URL, which must also name nothing of the node's.
    pub fn check_postgres(self, url: &str) -> Result<(), String> {
        sql::tenants_host(url)?.map_or(Ok(()), |host| self.check_host(&host))
    }

    pub(crate) fn check_url(self, url: &Url) -> Result<(), String> {
        url.host().map_or(Ok(()), |host| self.check_host(&host.to_owned()))
    }

    /// Checks all that can be known of `host` without resolving it.
    pub(crate) fn check_host(self, host: &Host) -> Result<(), String> {
        let pattern = HostPattern::of(host);
        self.check_listed(&pattern)?;
        let judged = |address: IpAddr| self.judge(address, Reach::Named, &[]);
        let verdict = match pattern {
            HostPattern::Exact(Host::Ipv4(address)) => judged(address.into()),
            HostPattern::Exact(Host::Ipv6(address)) => judged(address.into()),
            HostPattern::Exact(Host::Domain(name)) if name.rsplit('.').next() == Some("localhost") => {
                judged(Ipv4Addr::LOCALHOST.into()).or(judged(Ipv6Addr::LOCALHOST.into()))
            }
            _ => Ok(()),
        };
        verdict.map_err(|closed| match closed {
            Closed::Metadata => "is at a cloud's metadata address, which no call may reach".into(),
            Closed::NotPublic => format!("is not at {}; ask the operator to add it", self.addresses()),
        })
    }

    /// Judges one address, on a machine whose interfaces have the addresses `own`.
    pub(crate) fn judge(self, address: IpAddr, reach: Reach, own: &[IpAddr]) -> Result<(), Closed> {
        let is_listed = self.ceilings.private_addresses.iter().any(|range| range.contains(translated(address)));
        judge(address, if is_listed { reach } else { Reach::Public }, own)
    }

    /// The addresses that it may reach, in words.
    pub(crate) fn addresses(self) -> String {
        format!("a public address, or one in the ceiling `private_addresses` of namespace \"{}\"", self.namespace)
    }

    fn check_listed(self, wanted: &HostPattern) -> Result<(), String> {
        let hosts = &self.ceilings.hosts;
        if hosts.iter().any(|allowed| allowed.covers(wanted)) {
            return Ok(());
        }
        Err(format!(
            "is outside the ceiling `hosts` of namespace \"{}\", which is [{}]; keep within that, or ask the operator \
             to add to it",
            self.namespace,
            Vec::from_iter(hosts.iter().map(ToString::to_string)).join(", ")
        ))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn within<T>(ceilings: Value, check: impl FnOnce(Bounds) -> T) -> T {
        check(Bounds { namespace: &"acme".parse().unwrap(), ceilings: &serde_json::from_value(ceilings).unwrap() })
    }

    #[test]
    fn by_default_only_public_hosts_are_open_in_any_spelling() {
        within(json!({}), |bounds| {
            for url in ["*", "https://*.a.example", "https://a.example", "http://1.1.1.1"] {
                assert_eq!(bounds.check_http(url), Ok(()), "{url}");
            }
            for host in ["127.0.0.1", "2130706433", "0x7f.1", "0", "[::1]", "[::ffff:10.0.0.1]", "a.LOCALHOST."] {
                for refusal in [
                    bounds.check_http(&format!("http://{host}")),
                    bounds.check_postgres(&format!("postgres://me@{host}")),
                ] {
                    assert!(refusal.unwrap_err().contains("`private_addresses`"), "{host}");
                }
            }
        });
    }

    #[test]
    fn a_listed_range_opens_to_named_hosts_only_and_never_opens_metadata() {
        within(json!({"private_addresses": ["10.1.0.0/16", "169.254.0.0/16"]}), |bounds| {
            let own = ["93.184.216.34".parse().unwrap()];
            let judged = |address: &str, reach| bounds.judge(address.parse().unwrap(), reach, &own);
            assert_eq!(judged("10.1.2.3", Reach::Named), Ok(()));
            assert_eq!(judged("::ffff:10.1.2.3", Reach::Named), Ok(()));
            assert_eq!(judged("10.1.2.3", Reach::Public), Err(Closed::NotPublic));
            assert_eq!(judged("10.2.0.1", Reach::Named), Err(Closed::NotPublic));
            assert_eq!(judged("93.184.216.34", Reach::Named), Err(Closed::NotPublic));
            assert_eq!(judged("169.254.169.254", Reach::Named), Err(Closed::Metadata));
        });
    }

    #[test]
    fn a_wildcard_must_lie_within_the_listed_hosts() {
        within(json!({"hosts": ["*.a.example"]}), |bounds| {
            assert_eq!(bounds.check_http("https://*.eu.a.example"), Ok(()));
            for url in ["*", "https://*.example", "https://a.example"] {
                assert!(bounds.check_http(url).unwrap_err().contains("[*.a.example]"), "{url}");
            }
        });
    }

    #[test]
    fn a_database_url_names_one_host_and_nothing_of_the_node_s() {
        within(json!({"hosts": ["db.example"]}), |bounds| {
            assert_eq!(bounds.check_postgres("postgres://me@DB.example/a?sslrootcert=system"), Ok(()));
            for rest in [
                "db.example?host=other.example",
                "db.example?hostaddr=10.0.0.1",
                "db.example?host=/run/pg",
                "%2Frun%2Fpg?host=db.example",
                "db.example?sslkey=/key",
                "db.example?sslcert=/certificate",
                "db.example?sslrootcert=/roots&sslrootcert=system",
            ] {
                assert!(bounds.check_postgres(&format!("postgres://me@{rest}")).is_err(), "{rest}");
            }
        });
    }
}
