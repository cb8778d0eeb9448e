//! `wharfie status`.

use anyhow::Result;
use clap::Args;
use wharfie_model::{
    name::Name,
    status::{Diagnosis, Finding, Severity},
    time::Period,
};

use super::Format;
use crate::{
    client::Client,
    exit,
    output::{self, escape, words},
};

#[derive(Args)]
pub struct Status {
    /// How long a ready job may wait before that is a warning [default: 5m]
    #[arg(long, value_name = "DURATION")]
    late_after: Option<Period>,
}

impl Status {
    pub(super) async fn run(self, client: &Client, format: Format) -> Result<()> {
        let request = client.get(&["status"]).query(&[("late_after", self.late_after)]);
        let reply = client.read::<Diagnosis>(request).await?;
        format.one(&reply, |Diagnosis { healthy, findings, omitted }| {
            findings.iter().try_for_each(show)?;
            if *omitted > 0 {
                output::note(format_args!("{omitted} more are left out; ask for one namespace with --namespace."));
            }
            if *healthy { output::line("healthy") } else { Ok(()) }
        })?;
        match reply.value.findings.first().map(|worst| worst.severity) {
            Some(Severity::Critical) => Err(exit::Status::Critical.because("work is refused or cannot run")),
            Some(Severity::Warning) => Err(exit::Status::Warning.because("something needs a look")),
            Some(Severity::Info) | None => Ok(()),
        }
    }
}

fn show(Finding { severity, namespace, subject, detail, remedy, .. }: &Finding) -> Result<()> {
    let namespace = namespace.as_ref().filter(|name| **name != Name::default_namespace());
    let place = words::optional(namespace.map(|name| format!("[{name}] ")));
    let line = escape::inline(&format!("{:<8}  {place}{subject}: {detail}", words::variant(severity)));
    output::line(format_args!("{line}\n{:<8}  help: {}", "", escape::inline(remedy)))
}
