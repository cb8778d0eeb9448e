//! The manifest, `wharfie.toml`: what a worker consumes, and what it may use.

use std::{collections::BTreeMap, fmt, ops::Range, str::FromStr, time::Duration};

use bytesize::ByteSize;
use miette::{GraphicalReportHandler, GraphicalTheme, LabeledSpan, MietteDiagnostic, NamedSource, Report};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use toml::Spanned;

use crate::{
    BadInput,
    limits::{self, show_bytes},
    name::{Name, nearest},
    policy::QueueSettings,
    quoted,
    time::{Period, serde_as_text},
};

/// The manifest's file name in a worker's folder.
pub const FILE_NAME: &str = "wharfie.toml";

/// A checked manifest.
#[derive(Clone, Debug, PartialEq)]
pub struct Manifest {
    /// The worker's name.
    pub name: Name,
    /// What one attempt may use.
    pub limits: Limits,
    /// The queues that the worker consumes: at least one.
    pub queues: BTreeMap<Name, QueueSettings>,
    /// Other workers' queues that it may enqueue to.
    pub allowed_queues: Vec<Name>,
    /// Its hooks.
    pub hooks: BTreeMap<Name, Hook>,
}

/// What one attempt may use.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    /// Bytes, summed over all of the guest's memories and tables.
    pub memory: usize,
    /// Time from its start to its answer.
    pub timeout: Duration,
}

impl Limits {
    /// The most memory that a 32-bit guest can address.
    pub const MOST_MEMORY: usize = 4 << 30;
}

impl Default for Limits {
    fn default() -> Self {
        Self { memory: 256 << 20, timeout: Duration::from_secs(300) }
    }
}

/// An HTTP endpoint that feeds a queue.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Hook {
    /// How a caller proves who it is.
    pub verify: Verify,
    /// The queue that takes each request as a job.
    pub queue: Name,
}

/// How a hook's caller proves who it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Verify {
    /// It does not: anyone who can reach the hook can add a job.
    None,
}

/// A number of bytes as users write it: `128 MiB`, `1.5GB`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Size(pub usize);

impl FromStr for Size {
    type Err = BadInput;

    fn from_str(text: &str) -> Result<Self, BadInput> {
        let size = text.trim().parse::<ByteSize>().ok().and_then(|size| usize::try_from(size.as_u64()).ok());
        size.map(Self).ok_or_else(|| {
            BadInput::Invalid(format!("{} is not a size; give a number and a unit, like 128 MiB", quoted(text)))
        })
    }
}

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&show_bytes(self.0))
    }
}

serde_as_text!(Size, "a size in quotes, with a unit, like \"128 MiB\"");

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    name: Name,
    #[serde(default)]
    limits: LimitsSection,
    #[serde(default)]
    allow: AllowSection,
    #[serde(default)]
    queues: BTreeMap<Name, QueueSettings>,
    #[serde(default)]
    hooks: BTreeMap<Name, Spanned<HookSection>>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct LimitsSection {
    memory: Option<Spanned<Size>>,
    timeout: Option<Spanned<Period>>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct AllowSection {
    queues: Vec<Name>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct HookSection {
    verify: Option<Verify>,
    queue: Option<Spanned<Name>>,
}

impl Manifest {
    /// Reads a manifest. `deployed_as` replaces the name in it. An error shows the line at fault.
    pub fn parse(text: &str, deployed_as: Option<&Name>) -> Result<Self, BadInput> {
        limits::check_size("the manifest", text.len(), limits::MANIFEST_BYTES)?;
        let file = toml::from_str(text).map_err(|error| Fault::from_toml(&error));
        file.and_then(|file| Self::check(file, deployed_as)).map_err(|fault| fault.render(text))
    }

    /// The manifest of a component that comes with none.
    pub fn plain_text(name: &Name) -> String {
        format!("name = \"{name}\"\n")
    }

    /// Whether the worker may enqueue to `queue`.
    pub fn may_enqueue_to(&self, queue: &str) -> bool {
        self.queues.contains_key(queue) || self.allowed_queues.iter().any(|allowed| **allowed == *queue)
    }

    fn check(mut file: File, deployed_as: Option<&Name>) -> Result<Self, Fault> {
        let name = deployed_as.unwrap_or(&file.name).clone();
        // A hook may call the implicit queue by the name in the file, whatever it is deployed as.
        let alias = file.queues.is_empty().then_some(&file.name);
        if file.queues.is_empty() {
            file.queues.insert(name.clone(), QueueSettings::default());
        }
        let hooks = file.hooks.into_iter().map(|(hook, section)| {
            let checked = check_hook(&hook, section, &file.queues, alias)?;
            Ok((hook, checked))
        });
        Ok(Self {
            name,
            limits: check_limits(file.limits)?,
            hooks: hooks.collect::<Result<_, Fault>>()?,
            queues: file.queues,
            allowed_queues: file.allow.queues,
        })
    }
}

fn check_limits(section: LimitsSection) -> Result<Limits, Fault> {
    let mut limits = Limits::default();
    if let Some(memory) = section.memory {
        limits.memory = memory.get_ref().0;
        if !(1 << 16..=Limits::MOST_MEMORY).contains(&limits.memory) {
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
    Ok(limits)
}

fn check_hook(
    hook: &Name,
    section: Spanned<HookSection>,
    queues: &BTreeMap<Name, QueueSettings>,
    alias: Option<&Name>,
) -> Result<Hook, Fault> {
    let (span, section) = (section.span(), section.into_inner());
    let Some(verify) = section.verify else {
        let cause = format!("hook \"{hook}\" does not say how its callers are checked");
        return Err(Fault::new(cause, span, "to accept any caller, add: verify = \"none\""));
    };
    let queue = match section.queue.filter(|queue| Some(queue.get_ref()) != alias) {
        Some(queue) if queues.contains_key(queue.get_ref()) => queue.into_inner(),
        Some(queue) => {
            let typed = queue.get_ref();
            let declare = format!("add a [queues.{typed}] section");
            let help = match nearest(typed, queues.keys().map(|name| &**name)) {
                Some(near) => format!("use the declared queue \"{near}\", or {declare}"),
                None => declare,
            };
            let cause = format!("hook \"{hook}\" feeds queue \"{typed}\", which is not declared");
            return Err(Fault::new(cause, queue.span(), help));
        }
        None => match Vec::from_iter(queues.keys())[..] {
            [only] => only.clone(),
            _ => {
                let cause = format!("hook \"{hook}\" does not say which of the worker's queues it feeds");
                return Err(Fault::new(cause, span, "add: queue = \"…\""));
            }
        },
    };
    Ok(Hook { verify, queue })
}

/// Something wrong at one place in a manifest.
struct Fault(Box<MietteDiagnostic>);

impl Fault {
    fn new(cause: impl Into<String>, span: Range<usize>, help: impl Into<String>) -> Self {
        Self(Box::new(MietteDiagnostic::new(cause).with_label(LabeledSpan::underline(span)).with_help(help)))
    }

    fn from_toml(error: &toml::de::Error) -> Self {
        let mut diagnostic = MietteDiagnostic::new(error.message());
        diagnostic.labels = error.span().map(|span| vec![LabeledSpan::underline(span)]);
        // Serde lists what was typed, then what it expected, each in backticks.
        let mut words = error.message().split('`').skip(1).step_by(2);
        if error.message().starts_with("unknown ")
            && let Some(near) = words.next().and_then(|typed| nearest(typed, words))
        {
            diagnostic.help = Some(format!("did you mean `{near}`?"));
        }
        Self(Box::new(diagnostic))
    }

    fn render(self, text: &str) -> BadInput {
        let report = Report::new(*self.0).with_source_code(NamedSource::new(FILE_NAME, text.to_owned()));
        let handler =
            GraphicalReportHandler::new_themed(GraphicalTheme::none()).with_wrap_lines(false).with_context_lines(1);
        let mut shown = String::new();
        match handler.render_report(&mut shown, report.as_ref()) {
            Ok(()) => BadInput::Invalid(shown.trim_start().trim_start_matches("x ").trim_end().to_owned()),
            Err(fmt::Error) => BadInput::Invalid(format!("{FILE_NAME}: {report}")),
        }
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
        assert_eq!(manifest.limits, Limits { memory: 64 << 20, timeout: Duration::from_secs(90) });
        assert_eq!(&*manifest.hooks["inbound"].queue, "send");
        assert!(manifest.may_enqueue_to("send") && manifest.may_enqueue_to("audit"));
        assert!(!manifest.may_enqueue_to("mail"));
    }

    #[test]
    fn a_file_saved_on_windows_reads_the_same() {
        let saved = format!("\u{feff}{}\r\n\r\n", FULL.replace('\n', "  \r\n"));
        assert_eq!(Manifest::parse(&saved, None), Manifest::parse(FULL, None));
    }

    #[test]
    fn the_implicit_queue_follows_the_deployed_name() {
        let text = "name = 'mail'\n[hooks.inbound]\nverify = 'none'\nqueue = 'mail'\n";
        let manifest = Manifest::parse(text, Some(&"mail-eu".parse().unwrap())).unwrap();
        assert_eq!(Vec::from_iter(manifest.queues.keys().map(|name| &**name)), ["mail-eu"]);
        assert_eq!(&*manifest.hooks["inbound"].queue, "mail-eu");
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
        ];
        insta::assert_snapshot!(errors.map(error).join("\n\n"));
    }
}
