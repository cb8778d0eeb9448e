//! `wharfie conductor`, which calls a Conductor server itself.

mod register;
mod view;

use std::{ffi::OsString, path::PathBuf};

use anyhow::{Context, Result, ensure};
use clap::{Args, Subcommand};
use serde_json::{json, value::RawValue};
use wharfie_bridges::conductor::client::{Client, Error, Search, Start};
use wharfie_model::{limits::PAYLOAD_BYTES, name::Name, quoted, text, upstream::CallFault};
use wharfie_outbound::Outbound;

use super::{Format, input};
use crate::{
    exit::Status,
    output::{self, words},
    server::{ConductorOptions, settings::Given},
};

#[derive(Args)]
pub struct Conductor {
    #[command(subcommand)]
    verb: Verb,
    #[command(flatten)]
    options: ConductorOptions,
    /// Which of the settings' Conductor servers to call
    #[arg(long, global = true, default_value = "default", value_name = "NAME")]
    server: Name,
    /// The settings file that names Conductor servers
    #[arg(long, env = "WHARFIE_CONFIG", global = true, value_name = "FILE")]
    config: Option<PathBuf>,
    /// A PEM file of certificate authorities to trust, beside the system's
    #[arg(long, env = "WHARFIE_EXTRA_CA", value_delimiter = ',', global = true, value_name = "FILE")]
    extra_ca: Option<Vec<PathBuf>>,
}

#[derive(Subcommand)]
enum Verb {
    /// Register the task and workflow definitions in JSON files
    Register {
        /// Each holds one definition, or an array of them
        #[arg(required = true)]
        files: Vec<PathBuf>,
        /// Replace a workflow definition of the same name and version
        #[arg(long)]
        overwrite: bool,
    },
    /// Start a workflow, and print its id
    Start {
        /// The name of its definition
        name: String,
        /// A JSON object, or - to read one from standard input
        input: Option<OsString>,
        /// The version of the definition [default: the highest]
        #[arg(long)]
        version: Option<u32>,
        /// Your own id for the workflow
        #[arg(long, value_name = "ID")]
        correlation_id: Option<String>,
        /// From 0 to 99; higher goes first
        #[arg(long, value_parser = clap::value_parser!(u8).range(..100))]
        priority: Option<u8>,
        /// The domain of all of its tasks
        #[arg(long)]
        domain: Option<String>,
    },
    /// Show a workflow and its tasks
    Show(Workflow),
    /// Find workflows, newest first
    Search(Filter),
    /// Have a workflow schedule no more tasks
    Pause(Workflow),
    /// Have a paused workflow go on
    Resume(Workflow),
    /// Give a workflow's failed tasks another try
    Retry(Workflow),
    /// End a workflow, and cancel its tasks
    Terminate {
        #[command(flatten)]
        workflow: Workflow,
        /// Why
        #[arg(long)]
        reason: Option<String>,
    },
}

#[derive(Args)]
struct Workflow {
    /// The workflow's id
    id: String,
}

#[derive(Args)]
struct Filter {
    /// Only those of this definition
    #[arg(long)]
    name: Option<String>,
    /// Only those with this status
    #[arg(long, ignore_case = true, value_parser = ["running", "paused", "completed", "failed", "timed_out", "terminated"])]
    status: Option<String>,
    /// Only those that hold these words
    #[arg(long)]
    text: Option<String>,
    /// More comparisons, in Conductor's own query language
    #[arg(long)]
    query: Option<String>,
    /// How many to show
    #[arg(long, default_value_t = 50)]
    limit: u32,
    /// How many to pass over first
    #[arg(long, default_value_t = 0)]
    skip: u32,
}

impl Conductor {
    pub(super) async fn run(self, format: Format) -> Result<()> {
        let settings = Given::for_conductor(self.config, self.options, self.extra_ca).resolve()?;
        let outbound = Outbound::new(&wharfie_outbound::Settings { extra_cas: settings.extra_cas })?;
        let clients = settings.conductor.clients(&outbound)?;
        let client = clients.get(&self.server).ok_or_else(|| {
            let remedy = match words::joined(clients.keys(), ", ") {
                none if none.is_empty() => "give --conductor-url, WHARFIE_CONDUCTOR_URL or --config".into(),
                names => format!("give --server with one of: {names}"),
            };
            Status::Usage.because(format!("there is no Conductor server \"{}\"; {remedy}", self.server))
        })?;
        self.verb.run(client, format).await.map_err(|error| match error.downcast_ref() {
            Some(Error::Call(call))
                if matches!(call.kind, CallFault::Dns | CallFault::Connect | CallFault::Timeout) =>
            {
                Status::Unreachable.because(format!("{error:#}"))
            }
            _ => error,
        })
    }
}

impl Verb {
    async fn run(self, client: &Client, format: Format) -> Result<()> {
        let (done, id) = match self {
            Self::Register { files, overwrite } => return register::run(client, &files, overwrite, format).await,
            Self::Start { name, input, version, correlation_id, priority, domain } => {
                let (input, task_to_domain) =
                    (input.map(object).transpose()?, domain.map(|domain| ("*".into(), domain)).into_iter().collect());
                let id =
                    client.start(&Start { name, version, input, correlation_id, priority, task_to_domain }).await?;
                return if format == Format::Json {
                    output::json(&json!({"workflowId": id}))
                } else {
                    output::line(id)
                };
            }
            Self::Show(Workflow { id }) => {
                let answer = client.workflow(&id).await?;
                return if format == Format::Json { output::json(&answer.sent) } else { view::workflow(answer.value) };
            }
            Self::Search(filter) => {
                let search = filter.search()?;
                let answer = client.search(&search).await?;
                return if format == Format::Json {
                    output::json(&answer.sent)
                } else {
                    view::found(answer.value, search.start)
                };
            }
            Self::Pause(Workflow { id }) => (client.pause(&id).await.map(|()| "Paused")?, id),
            Self::Resume(Workflow { id }) => (client.resume(&id).await.map(|()| "Resumed")?, id),
            Self::Retry(Workflow { id }) => (client.retry(&id).await.map(|()| "Retried")?, id),
            Self::Terminate { workflow: Workflow { id }, reason } => {
                (client.terminate(&id, reason.as_deref()).await.map(|()| "Terminated")?, id)
            }
        };
        match format {
            Format::Json => output::json(&json!({"workflowId": id})),
            Format::Text => output::line(format_args!("{done} {id}.")),
        }
    }
}

impl Filter {
    fn search(self) -> Result<Search> {
        // Conductor's query language has no way to escape these.
        if let Some(name) = self.name.as_ref().filter(|name| name.contains(['"', '\'', '\\']) || name.contains(" AND "))
        {
            let name = quoted(name);
            return Err(Status::Usage.because(format!("Conductor cannot search for the name {name}; try --text")));
        }
        let name = self.name.map(|name| format!("workflowType = \"{name}\""));
        let status = self.status.map(|status| format!("status IN ({})", status.to_uppercase()));
        let query = words::joined([name, status, self.query].into_iter().flatten(), " AND ");
        Ok(Search {
            query: Some(query).filter(|query| !query.is_empty()),
            free_text: self.text,
            start: self.skip,
            size: self.limit,
        })
    }
}

fn object(argument: OsString) -> Result<Box<RawValue>> {
    let bytes = input::argument_or_stdin(argument, PAYLOAD_BYTES)?;
    let json: Box<RawValue> =
        serde_json::from_str(text::read("the input", &bytes)?).context("the input is not JSON")?;
    ensure!(json.get().starts_with('{'), "the input is not a JSON object; write it like '{{\"name\":\"Ada\"}}'");
    Ok(json)
}
