//! The `CONNECTOR_…` variables of Camunda's connector runtime: which components they declare, and what
//! they change in a manifest.

use std::{collections::BTreeMap, env, time::Duration};

use anyhow::{Context, Result, ensure};
use toml::{Table, Value};
use wharfie_model::{name::Name, text::with_plain_line_endings, time::Period};

use super::sources::Source;

const PREFIX: &str = "CONNECTOR_";

/// The variables, without their prefix.
pub struct Environment(BTreeMap<String, String>);

/// A variable that declares a component.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Declaration {
    name: String,
    is_outbound: bool,
}

impl Declaration {
    pub fn variable(&self) -> String {
        format!("{PREFIX}{}_{}", self.name, if self.is_outbound { "FUNCTION" } else { "EXECUTABLE" })
    }

    pub fn worker(&self) -> Result<Name> {
        Ok(self.name.to_ascii_lowercase().replace('_', "-").parse()?)
    }
}

impl Environment {
    pub fn read() -> Result<Self> {
        let mut variables = BTreeMap::new();
        for (name, value) in env::vars_os() {
            if let Some(name) = name.to_str().and_then(|name| name.strip_prefix(PREFIX)) {
                let value = value.to_str().with_context(|| format!("{PREFIX}{name} is not UTF-8"))?;
                variables.insert(name.to_owned(), value.trim().to_owned());
            }
        }
        ensure!(
            !(variables.contains_key("OUTBOUND_ENABLED") && variables.contains_key("OUTBOUND_DISABLED")),
            "{PREFIX}OUTBOUND_ENABLED and {PREFIX}OUTBOUND_DISABLED are both set; keep one of the two"
        );
        Ok(Self(variables))
    }

    pub fn sources(&self) -> Vec<Source> {
        let declared = self.0.iter().filter(|(_, path)| !path.is_empty()).filter_map(|(variable, path)| {
            let (name, is_outbound, switch) = match variable.rsplit_once('_')? {
                (name, "FUNCTION") => (name, true, "OUTBOUND_DISCOVERY_DISABLED"),
                (name, "EXECUTABLE") => (name, false, "INBOUND_DISCOVERY_DISABLED"),
                _ => return None,
            };
            let declaration = Some(Declaration { name: name.to_owned(), is_outbound });
            (!self.0.contains_key(switch)).then(|| Source { path: path.into(), declaration })
        });
        declared.collect()
    }

    /// Lays the variables over `manifest`, which is left as it is if none applies. Gives it with its job types.
    pub fn apply(&self, manifest: &str, declaration: Option<&Declaration>) -> Result<(String, Vec<String>)> {
        let mut document: Table = with_plain_line_endings(manifest).parse()?;
        let jobs = document.get("bridges").and_then(|bridges| bridges.get("camunda")?.get("jobs")?.as_table());
        let written = jobs.cloned().unwrap_or_default();
        let mut jobs = written.clone();
        // An inbound connector's type says what it listens to, which here the manifest does.
        if declaration.is_none_or(|declaration| declaration.is_outbound) {
            let worker = document.get("name").and_then(Value::as_str).unwrap_or_default().to_ascii_uppercase();
            let own = [worker.replace(['-', '.'], "_"), worker.replace(['-', '.'], "")];
            let names = Vec::from_iter(declaration.map(|declaration| declaration.name.clone()).into_iter().chain(own));
            self.override_jobs(&names, &mut jobs)?;
        }
        jobs.retain(|job_type, _| self.is_enabled(job_type));
        let job_types = jobs.keys().cloned().collect();
        if jobs == written {
            return Ok((manifest.to_owned(), job_types));
        }
        let bridges = table(&mut document, "bridges")?;
        let camunda = table(bridges, "camunda")?;
        if jobs.is_empty() && !camunda.contains_key("queues") {
            bridges.remove("camunda");
        } else {
            camunda.insert("jobs".into(), jobs.into());
        }
        Ok((toml::to_string(&document)?, job_types))
    }

    /// For each setting, the first of `names` that has a variable wins.
    fn override_jobs(&self, names: &[String], jobs: &mut Table) -> Result<()> {
        let given = |setting: &str| {
            let mut variables = names.iter().filter_map(|name| self.0.get_key_value(&format!("{name}_{setting}")));
            variables.find(|(_, value)| !value.is_empty()).map(|(name, value)| (format!("{PREFIX}{name}"), value))
        };
        if let Some((variable, job_type)) = given("TYPE") {
            ensure!(
                jobs.len() <= 1,
                "{variable} gives one job type, but the manifest has {}; change them there",
                jobs.len()
            );
            let binding = std::mem::take(jobs).into_iter().next().map_or(Table::new().into(), |(_, binding)| binding);
            jobs.insert(job_type.clone(), binding);
        }
        let mut set = |variable: &str, key: &str, value: Value| {
            ensure!(
                !jobs.is_empty(),
                "{variable} is set, but the worker has no job type; set {PREFIX}{}_TYPE too",
                names[0]
            );
            for binding in jobs.iter_mut().filter_map(|(_, binding)| binding.as_table_mut()) {
                binding.insert(key.into(), value.clone());
            }
            Ok(())
        };
        if let Some((variable, list)) = given("INPUT_VARIABLES") {
            set(&variable, "input_variables", Vec::from_iter(items(list)).into())?;
        }
        if let Some((variable, length)) = given("TIMEOUT") {
            let timeout =
                length.parse().map(|millis| Period(Duration::from_millis(millis))).or_else(|_| length.parse());
            let timeout = timeout.with_context(|| format!("{variable} is not a number of milliseconds"))?;
            set(&variable, "timeout", timeout.to_string().into())?;
        }
        Ok(())
    }

    fn is_enabled(&self, job_type: &str) -> bool {
        let lists =
            |variable| self.0.get(variable).map(|list| items(list).any(|item| item.eq_ignore_ascii_case(job_type)));
        lists("OUTBOUND_ENABLED") != Some(false) && lists("OUTBOUND_DISABLED") != Some(true)
    }
}

fn items(list: &str) -> impl Iterator<Item = &str> {
    list.split(',').map(str::trim).filter(|item| !item.is_empty())
}

fn table<'t>(parent: &'t mut Table, key: &str) -> Result<&'t mut Table> {
    let child = parent.entry(key).or_insert_with(|| Table::new().into());
    child.as_table_mut().with_context(|| format!("`{key}` in the manifest is not a table"))
}
