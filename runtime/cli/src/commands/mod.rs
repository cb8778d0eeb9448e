//! The command line: one module for each command or noun, and what they share.

mod audit;
mod blobs;
mod bridges;
mod conductor;
mod config;
mod confirm;
mod connections;
mod deploy;
mod dev;
mod enqueue;
mod hooks;
mod input;
mod jobs;
mod logs;
mod namespaces;
mod nodes;
mod queues;
mod replay;
mod rollouts;
mod schedules;
mod secrets;
mod state;
mod status;
mod tokens;
mod transfer;
mod upstreams;
mod usage;
mod workers;

use std::{future, path::PathBuf};

use anyhow::Result;
use clap::{CommandFactory, FromArgMatches, Parser, Subcommand, error::ErrorKind, parser::ValueSource};
use clap_complete::Shell;
use tokio::runtime;

use crate::{
    client::{Client, ClientOptions, Listing, Reply},
    output, project,
    server::{self, settings::Given},
};

const FIRST_STEPS: &str = "\
First steps:
  wharfie serve
  wharfie new greeter && cd greeter
  wharfie deploy
  wharfie enqueue greeter '{\"name\":\"Ada\"}' --wait";

#[derive(Parser)]
#[command(name = "wharfie", version, about, after_help = FIRST_STEPS, max_term_width = 120)]
pub struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    client: ClientOptions,
}

#[derive(Subcommand)]
enum Command {
    #[command(flatten)]
    Local(Local),
    #[command(flatten)]
    Remote(Remote),
    /// Run a failed attempt again on this machine, from its recording
    Replay(replay::Replay),
    /// Register definitions with a Conductor server, and start and steer its workflows
    Conductor(conductor::Conductor),
}

/// The commands that need no running server.
#[derive(Subcommand)]
enum Local {
    /// Run the server
    Serve(Box<Given>),
    /// Start a worker project
    New {
        /// The folder to create; its last part names the worker
        name: PathBuf,
        /// The language to write it in
        #[arg(long, value_enum, default_value_t = project::Language::Rust)]
        lang: project::Language,
        /// The kind of worker
        #[arg(long, value_enum, default_value_t = project::Template::Task)]
        template: project::Template,
    },
    /// Compile a worker, and print the path of its .wasm file
    Build {
        /// The worker's folder
        #[arg(default_value = ".")]
        dir: PathBuf,
    },
    /// Write the WIT files that a worker in any other language builds against
    Wit {
        /// The worker's folder, which gets a folder `wit`
        #[arg(default_value = ".")]
        dir: PathBuf,
    },
    /// Serve, build, deploy and show logs, again on every save
    Dev(Box<dev::Dev>),
    /// Fill an empty data folder or database from a backup
    Restore(Box<transfer::Restore>),
    /// Move a stopped SQLite installation to PostgreSQL
    Migrate(Box<transfer::Migrate>),
    /// Print a script that completes commands in a shell
    #[command(display_order = 100)]
    Completions {
        /// The shell
        shell: Shell,
    },
}

/// The commands that call the API.
#[derive(Subcommand)]
enum Remote {
    /// Build a worker and upload it
    Deploy(deploy::Deploy),
    /// Add a job to a queue, or many from a file
    Enqueue(Box<enqueue::Enqueue>),
    /// List workers and their versions, roll back and delete
    #[command(subcommand)]
    Workers(workers::Verb),
    /// Follow and end the gradual rollouts that `deploy --rollout` starts
    #[command(subcommand)]
    Rollouts(rollouts::Verb),
    /// Create, change, disable and delete the configured uses of workers
    #[command(subcommand)]
    Connections(connections::Verb),
    /// List, inspect, cancel, retry and delete jobs
    #[command(subcommand)]
    Jobs(jobs::Verb),
    /// List, pause and purge queues, and change their policies
    #[command(subcommand)]
    Queues(queues::Verb),
    /// List schedules, and run one now
    #[command(subcommand)]
    Schedules(schedules::Verb),
    /// Read and write a worker's state
    #[command(subcommand)]
    State(state::Verb),
    /// List a worker's hooks, and the requests that they refused or failed
    #[command(subcommand)]
    Hooks(hooks::Verb),
    /// Set, list and delete secrets
    #[command(subcommand)]
    Secrets(secrets::Verb),
    /// Make, list and revoke tokens
    #[command(subcommand)]
    Tokens(tokens::Verb),
    /// Show the token in use, and what it may do
    Whoami,
    /// Show who changed what
    Audit(audit::Audit),
    /// Show and change a worker's config values
    #[command(subcommand)]
    Config(config::Verb),
    /// List a worker's upstreams, and point one at another URL
    #[command(subcommand)]
    Upstreams(upstreams::Verb),
    /// Upload and download blobs, and sign URLs for them
    #[command(subcommand)]
    Blobs(blobs::Verb),
    /// Show the health of the bridges to other systems
    #[command(subcommand)]
    Bridges(bridges::Verb),
    /// Save a running server's database, components and blobs to a file
    Backup(transfer::Backup),
    /// Make, limit, suspend and delete tenants' namespaces
    #[command(subcommand)]
    Namespaces(namespaces::Verb),
    /// List the servers that share a database
    #[command(subcommand)]
    Nodes(nodes::Verb),
    /// Name what is unhealthy, and the remedy
    Status(status::Status),
    /// Show what workers have used
    Usage(usage::Usage),
    /// Show what jobs logged, and how they failed
    Logs(logs::Logs),
}

impl Cli {
    /// Reads the command line, or exits with help or a complaint about it.
    pub fn from_arguments() -> Self {
        let mut definition = Self::definition();
        let matches = definition.get_matches_mut();
        // Ignoring `serve --token` would leave its user believing that it had set one.
        let is_typed = |option: &&clap::Id| matches.value_source(option.as_str()) == Some(ValueSource::CommandLine);
        let client_options: Vec<_> = Self::client_options().map(|option| option.get_id().clone()).collect();
        if let Some(name) = matches.subcommand_name()
            && let Some(option) = client_options.iter().filter(|option| !takes(name, option)).find(is_typed)
        {
            let complaint = format!("--{option} is for commands that call a Wharfie server, and `{name}` does not");
            definition.error(ErrorKind::ArgumentConflict, complaint).exit();
        }
        Self::from_arg_matches(&matches).unwrap_or_else(|error| error.exit())
    }

    /// The commands, with the client options hidden from those that have no use for them.
    fn definition() -> clap::Command {
        Self::command().mut_subcommands(|command| {
            let unused = Self::client_options().filter(|option| !takes(command.get_name(), option.get_id()));
            let hidden = Vec::from_iter(unused.map(|option| option.hide(true)));
            command.args(hidden)
        })
    }

    fn client_options() -> impl Iterator<Item = clap::Arg> {
        let options = <ClientOptions as clap::Args>::augment_args(clap::Command::default());
        options.get_arguments().cloned().collect::<Vec<_>>().into_iter()
    }

    pub fn run(self) -> Result<()> {
        let serves = matches!(self.command, Command::Local(Local::Serve(_) | Local::Dev(_)));
        let mut builder = if serves { server::process::runtime() } else { runtime::Builder::new_current_thread() };
        let runtime = builder.thread_name("wharfie").enable_all().build()?;
        let ended = match self.command {
            Command::Local(command) => runtime.block_on(command.run()),
            Command::Remote(command) => runtime.block_on(command.run(self.client)),
            Command::Replay(command) => runtime.block_on(command.run(self.client)),
            Command::Conductor(command) => runtime.block_on(command.run(Format::of(&self.client))),
        };
        // Whatever had to finish has; a lookup or a read that still blocks must not hold up the exit.
        runtime.shutdown_background();
        ended
    }
}

/// Whether `command` has a use for one of the client options.
fn takes(command: &str, option: &clap::Id) -> bool {
    if command == "conductor" { option == "json" } else { !Local::has_subcommand(command) }
}

impl Local {
    async fn run(self) -> Result<()> {
        match self {
            Self::Serve(given) => {
                let settings = given.resolve()?;
                server::logging::start(settings.log_format, "info")?;
                server::run(&settings, async |_| future::pending().await).await
            }
            Self::New { name, lang, template } => {
                project::create(&name, lang, template)?;
                output::note(format_args!(
                    "Created {folder}. To run it, again on every save:\n\n  cd {folder}\n  {}",
                    template.first_step(),
                    folder = name.display()
                ));
                Ok(())
            }
            Self::Build { dir } => output::line(project::build(&dir).await?.path.display()),
            Self::Wit { dir } => output::line(project::write_wit(&dir)?.display()),
            Self::Dev(dev) => dev.run().await,
            Self::Restore(restore) => restore.run().await,
            Self::Migrate(migrate) => migrate.run().await,
            Self::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Cli::definition(), "wharfie", &mut script);
                output::verbatim(&script)
            }
        }
    }
}

impl Remote {
    async fn run(self, options: ClientOptions) -> Result<()> {
        let format = Format::of(&options);
        let client = &Client::new(options.target()?)?;
        match self {
            Self::Deploy(deploy) => deploy.run(client, format).await,
            Self::Enqueue(enqueue) => enqueue.run(client, format).await,
            Self::Workers(verb) => verb.run(client, format).await,
            Self::Rollouts(verb) => verb.run(client, format).await,
            Self::Connections(verb) => verb.run(client, format).await,
            Self::Jobs(verb) => verb.run(client, format).await,
            Self::Queues(verb) => verb.run(client, format).await,
            Self::Schedules(verb) => verb.run(client, format).await,
            Self::State(verb) => verb.run(client, format).await,
            Self::Hooks(verb) => verb.run(client, format).await,
            Self::Secrets(verb) => verb.run(client, format).await,
            Self::Tokens(verb) => verb.run(client, format).await,
            Self::Whoami => tokens::who_am_i(client, format).await,
            Self::Audit(audit) => audit.run(client, format).await,
            Self::Config(verb) => verb.run(client, format).await,
            Self::Upstreams(verb) => verb.run(client, format).await,
            Self::Blobs(verb) => verb.run(client, format).await,
            Self::Bridges(verb) => verb.run(client, format).await,
            Self::Backup(backup) => backup.run(client, format).await,
            Self::Namespaces(verb) => verb.run(client, format).await,
            Self::Nodes(verb) => verb.run(client, format).await,
            Self::Status(status) => status.run(client, format).await,
            Self::Usage(usage) => usage.run(client, format).await,
            Self::Logs(logs) => logs.run(client, format).await,
        }
    }
}

/// Whom an answer is for.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Format {
    Text,
    Json,
}

impl Format {
    fn of(options: &ClientOptions) -> Self {
        if options.json { Self::Json } else { Self::Text }
    }

    /// Prints a reply as it was sent, or has `text` show it.
    fn one<T>(self, reply: &Reply<T>, text: impl FnOnce(&T) -> Result<()>) -> Result<()> {
        match self {
            Self::Json => output::json(&reply.sent),
            Self::Text => text(&reply.value),
        }
    }

    /// Prints a listing as an array, or has `text` show it, or says `if_empty`.
    fn many<T>(self, listing: Listing<T>, if_empty: &str, text: impl FnOnce(Vec<T>) -> Result<()>) -> Result<()> {
        let Listing { entries, has_more } = listing;
        let count = entries.len();
        match self {
            Self::Json => output::json(&entries.iter().map(|entry| &entry.sent).collect::<Vec<_>>())?,
            Self::Text if count == 0 => output::note(if_empty),
            Self::Text => text(entries.into_iter().map(|entry| entry.value).collect())?,
        }
        if has_more {
            output::note(format_args!("These are the first {count}; raise --limit for more."));
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_commands_are_well_formed() {
        Cli::definition().debug_assert();
    }
}
