//! The `[input_schemas]` section: a JSON Schema for the payloads of each queue that wants one.

use std::collections::BTreeMap;

use toml::Spanned;

use super::{Fault, to_json, triggers::Targets};
use crate::{name::Name, schema::Schema};

pub(super) type Section = BTreeMap<Spanned<Name>, toml::Value>;

pub(super) fn check(section: Section, targets: &Targets) -> Result<BTreeMap<Name, Schema>, Fault> {
    let schemas = section.into_iter().map(|(queue, given)| {
        let place = queue.span();
        let queue = targets.queue("an input schema", Some(queue), place.clone())?;
        if targets.stages.values().any(|stage| *stage == queue) {
            return Err(Fault::new(
                format!("the jobs of queue \"{queue}\" are the host's own"),
                place,
                "remove this schema",
            ));
        }
        let refuse = |cause: String| {
            let cause = format!("the input schema of queue \"{queue}\" cannot be used: {cause}");
            Fault::new(
                cause,
                place.clone(),
                "give a JSON Schema that refers to no other document, as a table or as JSON in quotes",
            )
        };
        let source = match given {
            toml::Value::String(json) => {
                serde_json::from_str(&json).map_err(|error| refuse(format!("it is not JSON: {error}")))?
            }
            table => to_json(table),
        };
        let schema = Schema::new(source).map_err(|fault| refuse(fault.to_string()))?;
        Ok((queue, schema))
    });
    schemas.collect()
}
