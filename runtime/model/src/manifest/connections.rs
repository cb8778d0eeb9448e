//! The `[connections]` section: what each of a worker's connections has of its own.

use std::collections::BTreeSet;

use serde::Deserialize;
use toml::Spanned;

use super::{fault::Fault, to_json};
use crate::{name::Name, schema::Schema};

/// What a worker asks of its connections.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ConnectionRules {
    /// The secrets that each has for itself. The namespace's never stand in for them.
    pub secrets: BTreeSet<Name>,
    /// The upstreams whose shared credentials may go to a URL that a connection gives.
    pub lend_credentials: BTreeSet<Name>,
    /// What their config must fit.
    pub schema: Option<Schema>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct ConnectionsSection {
    /// The secrets that each connection must bring. They never fall back to the namespace's.
    secrets: BTreeSet<Name>,
    /// The upstreams that may send the namespace's secrets to a URL that a connection gives.
    lend_credentials: BTreeSet<Name>,
    /// A JSON Schema that each connection's config must fit.
    schema: Option<Spanned<toml::Table>>,
}

impl ConnectionsSection {
    pub fn check(self) -> Result<ConnectionRules, Fault> {
        let schema = self.schema.map(|table| {
            let (span, help) = (table.span(), "write a JSON Schema as TOML, starting with type = \"object\"");
            Schema::new(to_json(table.into_inner().into())).map_err(|cause| Fault::new(cause.to_string(), span, help))
        });
        let Self { secrets, lend_credentials, .. } = self;
        Ok(ConnectionRules { secrets, lend_credentials, schema: schema.transpose()? })
    }
}
