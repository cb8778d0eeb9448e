//! `wharfie secrets`.

use std::{
    io::{self, IsTerminal},
    path::PathBuf,
};

use anyhow::{Context, Result};
use clap::{Args, Subcommand};
use console::Term;
use reqwest::Method;
use serde::Deserialize;
use wharfie_model::{name::Name, secret::SOURCE_BYTES, time::Time};

use super::{Format, input};
use crate::{
    client::{Client, Reply},
    exit::Status,
    output::{self, table, words},
};

#[derive(Subcommand)]
pub enum Verb {
    /// Set a secret from a hidden prompt, standard input or a file
    Set(NewSecret),
    /// List secrets, without their values
    List,
    /// Delete a stored secret
    Delete {
        /// The secret's name
        name: Name,
        /// Delete it even if a worker needs it
        #[arg(long)]
        force: bool,
    },
    /// List the keys that encrypt secrets, and what still needs each
    Keys,
    /// Encrypt everything with a new key from now on
    RotateKey,
    /// Drop a key that is no longer needed from the server's own key file
    DropKey {
        /// The key's id
        id: String,
        /// Drop it even if that ends blob links which it signed
        #[arg(long)]
        force: bool,
    },
}

#[derive(Args)]
pub struct NewSecret {
    /// The secret's name
    name: String,
    /// Read the value from this file
    #[arg(long, value_name = "FILE")]
    file: Option<PathBuf>,
    /// Taken only so that it can be refused without being printed.
    #[arg(hide = true)]
    value: Vec<String>,
}

impl NewSecret {
    /// Its name and its value.
    pub(super) fn read(self) -> Result<(Name, Vec<u8>)> {
        if !self.value.is_empty() || self.name.contains('=') {
            return Err(Status::Usage.because(
                "a secret is never an argument, since the shell's history and `ps` would show it; \
                 give only the name, and type the value at the prompt, pipe it in or use --file",
            ));
        }
        let name: Name = self.name.parse()?;
        read_value(&name, self.file).map(|value| (name, value))
    }
}

#[derive(Deserialize)]
struct Secret {
    name: String,
    source: String,
    set_at: Option<Time>,
    workers: Vec<String>,
}

#[derive(Deserialize)]
struct Keys {
    keys: Vec<Key>,
}

#[derive(Deserialize)]
struct Key {
    id: String,
    role: String,
    needed: bool,
    nodes: Vec<String>,
    secrets: u64,
    consents: u64,
    recordings: u64,
    links_until: Option<Time>,
}

impl Verb {
    pub(super) async fn run(self, client: &Client, format: Format) -> Result<()> {
        match self {
            Self::Set(secret) => {
                let (name, value) = secret.read()?;
                client.send(client.request(Method::PUT, &["secrets", &name]).body(value)).await?;
                output::note(format_args!("Set secret {name}."));
                Ok(())
            }
            Self::List => {
                let listing = client.list(&["secrets"], &(), "secrets", usize::MAX).await?;
                format.many(listing, "No secrets. Set one with `wharfie secrets set NAME`.", |secrets| {
                    let rows = secrets.into_iter().map(|Secret { name, source, set_at, workers }| {
                        [name, source, words::optional(set_at.map(words::time)), workers.join(",")]
                    });
                    table::sparse(["NAME", "SOURCE", "SET", "WORKERS"], rows)
                })
            }
            Self::Delete { name, force } => {
                client.send(client.request(Method::DELETE, &["secrets", &name]).query(&[("force", force)])).await?;
                output::note(format_args!("Deleted secret {name}."));
                Ok(())
            }
            Self::Keys => show_keys(&client.read(client.get(&["secrets-keys"])).await?, format),
            Self::RotateKey => {
                show_keys(&client.read(client.request(Method::POST, &["secrets-keys", "rotate"])).await?, format)?;
                output::note("Rotated. Back up the new key; `wharfie secrets keys` shows when the old one can go.");
                Ok(())
            }
            Self::DropKey { id, force } => {
                client.send(client.request(Method::DELETE, &["secrets-keys", &id]).query(&[("force", force)])).await?;
                output::note(format_args!("Dropped key {id}."));
                Ok(())
            }
        }
    }
}

fn show_keys(reply: &Reply<Keys>, format: Format) -> Result<()> {
    format.one(reply, |Keys { keys }| {
        let rows = keys.iter().map(|key| {
            let [secrets, consents, recordings] = [key.secrets, key.consents, key.recordings].map(|it| it.to_string());
            let (needed, links) =
                (if key.needed { "yes" } else { "no" }, words::optional(key.links_until.map(words::time)));
            [key.id.clone(), key.role.clone(), needed.into(), key.nodes.join(","), secrets, consents, recordings, links]
        });
        table::sparse(["ID", "ROLE", "NEEDED", "NODES", "SECRETS", "CONSENTS", "RECORDINGS", "LINKS UNTIL"], rows)
    })
}

pub(super) fn read_value(name: &str, file: Option<PathBuf>) -> Result<Vec<u8>> {
    if let Some(path) = file {
        return input::file(&path, SOURCE_BYTES);
    }
    if !io::stdin().is_terminal() {
        return input::argument_or_stdin("-".into(), SOURCE_BYTES);
    }
    let terminal = Term::stderr();
    if !terminal.is_term() {
        return Err(Status::Usage.because("there is no terminal to prompt on; pipe the value in, or use --file"));
    }
    terminal.write_str(&format!("Value of {name} (one line, hidden): "))?;
    Ok(terminal.read_secure_line().context("cannot read the value")?.into_bytes())
}
