//! What of the operator's bridges a tenant may use.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::{
    BadInput,
    name::{Name, covers},
    quoted,
    time::serde_as_text,
};

/// Things of one bridge, written `BRIDGE:THING`. A `*` at the end stands for any text.
///
/// Only the bridge knows what its things are. It names each that a manifest would use, in this form.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BridgeGrant {
    /// The bridge.
    pub bridge: Name,
    things: String,
}

impl BridgeGrant {
    /// Whether it allows `claim`, in which a `*` is a character like any other.
    pub fn covers(&self, claim: &str) -> bool {
        claim.split_once(':').is_some_and(|(bridge, thing)| *self.bridge == *bridge && covers(&self.things, thing))
    }

    /// Whether there is a thing that both allow.
    pub fn overlaps(&self, other: &Self) -> bool {
        self.bridge == other.bridge && (covers(&self.things, &other.things) || covers(&other.things, &self.things))
    }
}

impl FromStr for BridgeGrant {
    type Err = BadInput;

    fn from_str(text: &str) -> Result<Self, BadInput> {
        let is_pattern = |things: &str| !things.is_empty() && !things.strip_suffix('*').unwrap_or(things).contains('*');
        let parts = text.split_once(':').filter(|(_, things)| is_pattern(things));
        parts
            .and_then(|(bridge, things)| Some(Self { bridge: bridge.parse().ok()?, things: things.to_owned() }))
            .ok_or_else(|| {
                BadInput::Invalid(format!(
                    "{} does not name a bridge and what may be used of it; write it like \"camunda:acme-*\" or \
                 \"amqp:default/orders\", with `*` only at the end",
                    quoted(text)
                ))
            })
    }
}

impl fmt::Display for BridgeGrant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.bridge, self.things)
    }
}

serde_as_text!(BridgeGrant, "a bridge and what may be used of it, like \"camunda:acme-*\"");

#[cfg(test)]
mod tests {
    use super::*;

    fn grant(text: &str) -> BridgeGrant {
        text.parse().unwrap()
    }

    #[test]
    fn a_grant_covers_its_own_bridge_s_things_alone() {
        assert!(grant("a:x*").covers("a:x") && grant("a:x*").covers("a:xy:z") && grant("a:x").covers("a:x"));
        assert!(!grant("a:x").covers("a:xy") && !grant("a:*").covers("ab:x") && !grant("a:x").covers("a:*"));
    }

    #[test]
    fn grants_overlap_if_one_thing_fits_both() {
        for (one, other, overlaps) in
            [("a:x*", "a:xy*", true), ("a:x", "a:*", true), ("a:x", "a:xy*", false), ("a:*", "b:*", false)]
        {
            assert_eq!([grant(one).overlaps(&grant(other)), grant(other).overlaps(&grant(one))], [overlaps; 2]);
        }
    }
}
