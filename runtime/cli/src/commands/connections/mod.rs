//! `wharfie connections`.

mod consent;
mod content;
mod settings;
mod view;

use std::num::NonZeroUsize;

use anyhow::Result;
use clap::Subcommand;
use reqwest::Method;
use serde_json::{Value, json};
use wharfie_model::{
    name::Name,
    secret::{self, ExposeSecret},
};

use self::settings::Settings;
use super::{Format, confirm::Consent, secrets::NewSecret};
use crate::{client::Client, exit::Status, output};

#[derive(Subcommand)]
pub enum Verb {
    /// Create a connection
    Create {
        /// Its name
        name: Name,
        /// The worker that it is a use of
        #[arg(long, required_unless_present = "file")]
        worker: Option<Name>,
        /// Have its jobs wait until it is enabled
        #[arg(long)]
        disabled: bool,
        #[command(flatten)]
        settings: Settings,
    },
    /// Change some of a connection's settings; a value of null removes one
    Set {
        /// The connection
        name: Name,
        #[command(flatten)]
        settings: Settings,
    },
    /// List connections
    List {
        /// Only this worker's
        #[arg(long)]
        worker: Option<Name>,
        /// Only those with this status
        #[arg(long, value_parser = ["enabled", "disabled", "needs-consent"])]
        status: Option<String>,
        /// How many to list
        #[arg(long, value_name = "N", default_value = "1000")]
        limit: NonZeroUsize,
    },
    /// Show a connection
    Show {
        /// The connection
        name: Name,
    },
    /// Let a connection's jobs run
    Enable {
        /// The connection
        name: Name,
    },
    /// Have a connection's jobs wait
    Disable {
        /// The connection
        name: Name,
    },
    /// Delete a connection with its state and secrets, and cancel its jobs
    Delete {
        /// The connection
        name: Name,
        #[command(flatten)]
        consent: Consent,
    },
    /// Set and delete a connection's own secrets
    #[command(subcommand)]
    Secrets(SecretVerb),
    #[command(flatten)]
    Content(content::Verb),
    #[command(flatten)]
    OAuth(consent::Verb),
}

#[derive(Subcommand)]
pub enum SecretVerb {
    /// Set a secret from a hidden prompt, standard input or a file
    Set {
        /// The connection
        connection: Name,
        #[command(flatten)]
        secret: NewSecret,
    },
    /// Delete a secret
    Delete {
        /// The connection
        connection: Name,
        /// The secret's name
        name: Name,
    },
}

impl Verb {
    pub(super) async fn run(self, client: &Client, format: Format) -> Result<()> {
        let request = match self {
            Self::Create { name, worker, disabled, settings } => {
                let mut body = settings.body()?;
                body.extend(worker.map(|worker| ("worker".into(), json!(worker))));
                body.extend(disabled.then(|| ("enabled".into(), json!(false))));
                check_new(client, &name).await?;
                client.request(Method::PUT, &["connections", &name]).json(&body)
            }
            Self::Set { name, settings } => {
                client.request(Method::PATCH, &["connections", &name]).json(&settings.body()?)
            }
            Self::List { worker, status, limit } => {
                let filter = [("worker", worker.as_deref()), ("status", status.as_deref())];
                let listing = client.list(&["connections"], &filter, "connections", limit.get()).await?;
                return format.many(
                    listing,
                    "No connections found. Add one with `wharfie connections create`.",
                    view::list,
                );
            }
            Self::Show { name } => client.get(&["connections", &name]),
            Self::Enable { name } => client.request(Method::POST, &["connections", &name, "enable"]),
            Self::Disable { name } => client.request(Method::POST, &["connections", &name, "disable"]),
            Self::Delete { name, consent } => {
                consent.to(&format!("delete connection {name} with its state and secrets, and cancel its jobs"))?;
                client.send(client.request(Method::DELETE, &["connections", &name])).await?;
                output::note(format_args!("Deleted connection {name}."));
                return Ok(());
            }
            Self::OAuth(verb) => return verb.run(client, format).await,
            Self::Content(verb) => return verb.run(client, format).await,
            Self::Secrets(verb) => {
                let (connection, name, value) = match verb {
                    SecretVerb::Set { connection, secret } => {
                        let (name, source) = secret.read()?;
                        (connection, name, json!(secret::read(&source)?.expose_secret()))
                    }
                    SecretVerb::Delete { connection, name } => (connection, name, Value::Null),
                };
                client.request(Method::PATCH, &["connections", &connection]).json(&json!({"secrets": {&*name: value}}))
            }
        };
        format.one(&client.read(request).await?, view::show)
    }
}

/// A PUT would replace the settings of a connection that has the name.
async fn check_new(client: &Client, name: &Name) -> Result<()> {
    match client.find(&["connections", name]).await? {
        Some(serde::de::IgnoredAny) => {
            Err(Status::Usage.because(format!("connection {name} exists; change it with `wharfie connections set`")))
        }
        None => Ok(()),
    }
}
