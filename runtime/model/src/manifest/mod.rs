//! The manifest, `wharfie.toml`: what a worker consumes, and what it may use.

mod bridges;
mod candidate;
mod ceilings;
mod connections;
mod connector;
mod fault;
mod hooks;
mod inputs;
mod oauth;
mod recording;
mod triggers;
mod upstreams;

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
    str::FromStr,
    time::Duration,
};

use bytesize::ByteSize;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use toml::Spanned;

pub use self::{
    bridges::{BridgeSections, bridge_section},
    connections::ConnectionRules,
    connector::Stage,
    fault::Fault,
};
use self::{
    ceilings::AskedLimits,
    connections::ConnectionsSection,
    hooks::HookSection,
    triggers::{ScheduleSection, Targets},
    upstreams::UpstreamSection,
};
use crate::{
    BadInput,
    content::ContentOptions,
    hook::Hook,
    limits::{self, show_bytes},
    name::Name,
    policy::QueueSettings,
    quoted,
    recording::RecordingRules,
    schedule::Schedule,
    schema::Schema,
    time::{Period, serde_as_text},
    upstream::Upstream,
};

/// The manifest's file name in a worker's folder.
pub const FILE_NAME: &str = "wharfie.toml";

/// A bridge's name and this make the name of its outbox: a queue that its section lets a worker enqueue to.
pub const OUTBOX_SUFFIX: &str = ".outbox";
/// The header in which the host names the worker that enqueued a job to an outbox.
pub const SENDER_HEADER: &str = "wharfie-sender";

/// A checked manifest.
#[derive(Clone, Debug, PartialEq)]
pub struct Manifest {
    /// The worker's name.
    pub name: Name,
    /// What one attempt may use.
    pub limits: Limits,
    /// What of that the manifest itself names.
    asked: AskedLimits,
    /// The queues that the worker consumes: at least one.
    pub queues: BTreeMap<Name, QueueSettings>,
    /// Those of `queues` that a bridge consumes in place of the guest, each with its bridge.
    pub bridged_queues: BTreeMap<Name, Name>,
    /// What the payloads of some of `queues` must look like.
    pub input_schemas: BTreeMap<Name, Schema>,
    /// Other workers' queues that it may enqueue to.
    pub allowed_queues: Vec<Name>,
    /// Whether the guest consumes just the queue that a worker gets when it declares none.
    pub has_implicit_queue: bool,
    /// The secrets whose values the guest may read.
    pub readable_secrets: BTreeSet<Name>,
    /// The values that the guest sees unless the operator sets others.
    pub config: Config,
    /// What it asks of its connections.
    pub connections: ConnectionRules,
    /// The outside services that it may call.
    pub upstreams: BTreeMap<Name, Upstream>,
    /// The mounted folders that it asks for.
    pub folders: BTreeMap<Name, WantedAccess>,
    /// The bridges that it has a section for, which each reads with [`bridge_section`].
    pub bridges: BridgeSections,
    /// If it is a connector, the options of its connections, unless they set their own.
    pub connector: Option<ContentOptions>,
    /// How its failed attempts are recorded.
    pub recording: RecordingRules,
    /// Its hooks.
    pub hooks: BTreeMap<Name, Hook>,
    /// Its schedules.
    pub schedules: BTreeMap<Name, Schedule>,
}

/// What one attempt may use.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    /// Bytes, summed over all of the guest's memories and tables.
    pub memory: usize,
    /// Time from its start to its answer.
    pub timeout: Duration,
    /// How many jobs one instance may run, one after another. With 1, each has a fresh one.
    pub jobs_per_instance: u32,
}

impl Limits {
    /// One page, which is the least that a guest can have.
    pub const LEAST_MEMORY: usize = 1 << 16;
    /// The most memory that a 32-bit guest can address.
    pub const MOST_MEMORY: usize = 4 << 30;
}

impl Default for Limits {
    fn default() -> Self {
        Self { memory: 256 << 20, timeout: Duration::from_secs(300), jobs_per_instance: 1 }
    }
}

/// Plain values for the guest, by name.
pub type Config = BTreeMap<String, serde_json::Value>;

/// What may be done in a folder.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Access {
    /// List and read.
    Read,
    /// Create, change and delete too.
    Write,
}

/// What a manifest asks to do in a folder.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum WantedAccess {
    /// Read, whatever the mount allows.
    Read,
    /// Write, which the mount must allow.
    Write,
    /// Read, and write if the mount allows it.
    AsMounted,
}

/// A number of bytes as users write it: `128 MiB`, `1.5GB`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Size(pub usize);

impl FromStr for Size {
    type Err = BadInput;

    fn from_str(text: &str) -> Result<Self, BadInput> {
        let size = crate::text::with_plain_spaces(text)
            .parse::<ByteSize>()
            .ok()
            .and_then(|size| usize::try_from(size.as_u64()).ok());
        size.map(Self).ok_or_else(|| {
            BadInput::Invalid(format!("{} is not a size; give a number and a unit, like 128 MiB", quoted(text)))
        })
    }
}

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // A size is stored as its text, which must therefore not be rounded.
        let short = [show_bytes(self.0), ByteSize::b(self.0 as u64).display().si().to_string().replace(".0 ", " ")];
        let exact = short.into_iter().find(|text| text.parse() == Ok(*self));
        f.write_str(&exact.unwrap_or_else(|| format!("{} B", self.0)))
    }
}

serde_as_text!(Size, "a size in quotes, with a unit, like \"128 MiB\"");

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    /// The worker's name. The name in an upload's path wins over it.
    name: Name,
    /// What one attempt may use.
    #[serde(default)]
    limits: LimitsSection,
    /// What the guest may reach beyond its own queues and state.
    #[serde(default)]
    allow: AllowSection,
    /// The queues that it consumes. Default: one of the worker's name.
    #[serde(default)]
    queues: BTreeMap<Name, Spanned<QueueSettings>>,
    /// For each queue, a JSON Schema that its payloads must fit.
    #[serde(default)]
    input_schemas: inputs::Section,
    /// Plain values for the guest, which an operator can change while it runs.
    #[serde(default)]
    config: toml::Table,
    /// What each of its connections brings.
    #[serde(default)]
    connections: ConnectionsSection,
    /// The HTTP services and PostgreSQL databases that it may call.
    #[serde(default)]
    upstreams: BTreeMap<Name, Spanned<UpstreamSection>>,
    /// The mounted folders that it asks for, each `"read"`, `"write"` or `"as-mounted"`.
    #[serde(default)]
    folders: BTreeMap<Name, WantedAccess>,
    /// What it exchanges with other systems.
    #[serde(default)]
    bridges: BTreeMap<Name, bridges::Section>,
    /// Makes it a connector, and gives its connections' default options.
    connector: Option<Spanned<ContentOptions>>,
    /// Has its failed attempts recorded, even if the section is empty.
    recording: Option<recording::Section>,
    /// HTTP endpoints that feed a queue, or that the guest answers.
    #[serde(default)]
    hooks: BTreeMap<Name, Spanned<HookSection>>,
    /// Clocks that feed a queue.
    #[serde(default)]
    schedules: BTreeMap<Name, Spanned<ScheduleSection>>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct LimitsSection {
    /// One attempt's memories and tables together, from 64 KiB to 4 GiB. Default: 256 MiB.
    memory: Option<Spanned<Size>>,
    /// One attempt's time. Default: 5m.
    timeout: Option<Spanned<Period>>,
    /// How many jobs one instance may run, one after another. Default: 1.
    jobs_per_instance: Option<Spanned<u32>>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct AllowSection {
    /// Other workers' queues that it may enqueue to.
    queues: Vec<Name>,
    /// The secrets whose values the guest may read itself.
    secrets: BTreeSet<Name>,
}

impl Manifest {
    /// Reads a manifest. `deployed_as` replaces the name in it. An error shows the line at fault.
    pub fn parse(text: &str, deployed_as: Option<&Name>) -> Result<Self, BadInput> {
        limits::check_size("the manifest", text.len(), limits::MANIFEST_BYTES)?;
        let text = &*crate::text::with_plain_line_endings(text);
        let file = toml::from_str(text).map_err(|error| Fault::from_toml(&error));
        file.and_then(|file| Self::check(file, text, deployed_as)).map_err(|fault| fault.render(text))
    }

    /// The manifest of a component that comes with none.
    pub fn plain_text(name: &Name) -> String {
        format!("name = \"{name}\"\n")
    }

    /// Whether the worker may enqueue to `queue`.
    pub fn may_enqueue_to(&self, queue: &str) -> bool {
        self.queues.contains_key(queue)
            || self.allowed_queues.iter().any(|allowed| **allowed == *queue)
            || queue.strip_suffix(OUTBOX_SUFFIX).is_some_and(|bridge| self.bridges.contains(bridge))
    }

    fn check(mut file: File, text: &str, deployed_as: Option<&Name>) -> Result<Self, Fault> {
        let name = deployed_as.unwrap_or(&file.name).clone();
        // A trigger may call the implicit queue by the name in the file, whatever it is deployed as.
        let bridged_queues = bridges::consumed_queues(&file.bridges, &name)?;
        let stages = connector::declare_queues(file.connector.as_ref(), &file.name, &name, &mut file.queues)?;
        let is_for_tasks = |queue| !bridged_queues.contains_key(queue) && !stages.values().any(|stage| stage == queue);
        let alias = (!file.queues.keys().any(is_for_tasks)).then_some(&file.name);
        for queue in bridged_queues.keys().chain(alias.map(|_| &name)) {
            file.queues.entry(queue.clone()).or_insert_with(|| Spanned::new(0..0, QueueSettings::default()));
        }
        let queues: BTreeMap<_, _> =
            file.queues.iter().map(|(name, settings)| (name.clone(), settings.get_ref().clone())).collect();
        let targets = Targets { queues: &queues, bridged: &bridged_queues, stages: &stages, alias };
        let hooks =
            file.hooks.into_iter().map(|(name, section)| Ok((name.clone(), hooks::check(&name, section, &targets)?)));
        let schedules =
            file.schedules.into_iter().map(|(name, section)| Ok((name.clone(), targets.schedule(&name, section)?)));
        let manifest = Self {
            name,
            asked: AskedLimits {
                memory: file.limits.memory.as_ref().map(|memory| memory.get_ref().0),
                timeout: file.limits.timeout.as_ref().map(|timeout| timeout.get_ref().0),
            },
            limits: check_limits(file.limits)?,
            hooks: hooks.collect::<Result<_, Fault>>()?,
            schedules: schedules.collect::<Result<_, Fault>>()?,
            upstreams: upstreams::check(file.upstreams)?,
            input_schemas: inputs::check(file.input_schemas, &targets)?,
            has_implicit_queue: alias.is_some(),
            queues,
            bridged_queues,
            allowed_queues: file.allow.queues,
            readable_secrets: file.allow.secrets,
            config: file.config.into_iter().map(|(key, value)| (key, to_json(value))).collect(),
            connections: file.connections.check()?,
            folders: file.folders,
            recording: recording::check(file.recording)?,
            connector: file.connector.map(Spanned::into_inner),
            bridges: BridgeSections::new(file.bridges.into_keys().collect(), text),
        };
        for (queue, settings) in &file.queues {
            let Some(target) = &settings.get_ref().on_dead else { continue };
            if target == queue || !manifest.may_enqueue_to(target) {
                let cause = format!("queue \"{queue}\" cannot tell queue \"{target}\" of its dead jobs");
                let help = "name another of this worker's queues in on_dead, or one that is listed in [allow] queues";
                return Err(Fault::new(cause, settings.span(), help));
            }
        }
        Ok(manifest)
    }
}

fn check_limits(section: LimitsSection) -> Result<Limits, Fault> {
    let mut limits = Limits::default();
    if let Some(memory) = section.memory {
        limits.memory = memory.get_ref().0;
        if !(Limits::LEAST_MEMORY..=Limits::MOST_MEMORY).contains(&limits.memory) {
            let cause = format!("a memory limit of {} is out of range", memory.get_ref());
            return Err(Fault::new(cause, memory.span(), "give a size from 64 KiB to 4 GiB, like \"128 MiB\""));
        }
    }
    if let Some(timeout) = section.timeout {
        limits.timeout = timeout.get_ref().0;
        if limits.timeout.is_zero() {
            return Err(Fault::new("a time-out of 0 lets nothing run", timeout.span(), "give a length, like \"60s\""));
        }
    }
    if let Some(jobs) = section.jobs_per_instance {
        limits.jobs_per_instance = *jobs.get_ref();
        if limits.jobs_per_instance == 0 {
            let help = "give 1 for a fresh instance for each job, or more to reuse one";
            return Err(Fault::new("0 jobs per instance lets nothing run", jobs.span(), help));
        }
    }
    Ok(limits)
}

/// Serde would turn a TOML date into an object with a private key; a handler expects its text.
fn to_json(value: toml::Value) -> serde_json::Value {
    match value {
        toml::Value::Datetime(date) => date.to_string().into(),
        toml::Value::Array(items) => items.into_iter().map(to_json).collect(),
        toml::Value::Table(table) => table.into_iter().map(|(key, value)| (key, to_json(value))).collect(),
        scalar => serde_json::json!(scalar),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const FULL: &str = "name = 'mail'\n[limits]\nmemory = '64 MiB'\ntimeout = '1m 30s'\n[allow]\nqueues = ['audit']\n\
                        [queues.send]\nconcurrency = 2\n[hooks.inbound]\nverify = 'none'\n";

    fn error(text: &str) -> String {
        Manifest::parse(text, None).unwrap_err().to_string()
    }

    #[test]
    fn every_section_is_read() {
        let manifest = Manifest::parse(FULL, None).unwrap();
        assert_eq!(
            manifest.limits,
            Limits { memory: 64 << 20, timeout: Duration::from_secs(90), jobs_per_instance: 1 }
        );
        assert_eq!(manifest.hooks["inbound"].queue.as_deref(), Some("send"));
        assert!(manifest.may_enqueue_to("send") && manifest.may_enqueue_to("audit"));
        assert!(!manifest.may_enqueue_to("mail"));
    }

    #[test]
    fn a_file_saved_on_windows_reads_the_same() {
        let saved = format!("\u{feff}{}\r\n\r\n", FULL.replace('\n', "  \r\n"));
        assert_eq!(Manifest::parse(&saved, None), Manifest::parse(FULL, None));
    }

    #[test]
    fn a_size_is_written_exactly() {
        for text in ["128 MiB", "1.5 GiB", "100 MB", "1234567 B"] {
            assert_eq!(text.parse::<Size>().unwrap().to_string(), text);
        }
    }

    #[test]
    fn a_no_break_space_is_named() {
        assert!(error("name = 'a'\n[limits]\ntimeout\u{a0}= '1s'\n").contains("no-break space"));
    }

    #[test]
    fn the_implicit_queue_follows_the_deployed_name() {
        let text = "name = 'mail'\n[hooks.inbound]\nverify = 'none'\nqueue = 'mail'\n";
        let manifest = Manifest::parse(text, Some(&"mail-eu".parse().unwrap())).unwrap();
        assert_eq!(Vec::from_iter(manifest.queues.keys().map(|name| &**name)), ["mail-eu"]);
        assert_eq!(manifest.hooks["inbound"].queue.as_deref(), Some("mail-eu"));
    }

    #[test]
    fn errors_point_at_their_line() {
        let errors = [
            "name = 'a'\n\n[limits]\nmemroy = '1 MiB'\n",
            "name = 'a'\n[limits]\ntimeout = 30\n",
            "name = 'a'\n[limits]\nmemory = '128'\n",
            "name = 'a'\n[queues.a]\nretry = { backoff = 'exponental' }\n",
            "name = 'a'\n[queues.images]\n[hooks.upload]\nverify = 'none'\nqueue = 'image'\n",
            "name = 'a'\n[hooks.upload]\n",
            "name = 'my worker'\n",
            "name = 'a'\n[queues.a]\nrate = '50 per second'\n",
            "name = 'a'\n[queues.a]\non_dead = 'alerts'\n",
            "name = 'a'\n[schedules.nightly]\ncron = '30 25 * * *'\n",
            "name = 'a'\n[schedules.nightly]\ncron = '30 2 * * *'\ntimezone = 'Europe/Pariss'\n",
            "name = 'a'\n[schedules.often]\nevery = '10ms'\n",
            "name = 'a'\n[schedules.never]\nqueue = 'a'\n",
        ];
        insta::assert_snapshot!(errors.map(error).join("\n\n"));
    }
}
