//! `wharfie tokens` and `wharfie whoami`.

use std::collections::BTreeSet;

use anyhow::Result;
use clap::{
    Args, Subcommand,
    builder::{PossibleValuesParser, TypedValueParser},
};
use reqwest::Method;
use serde::{Deserialize, Serialize};
use wharfie_model::{
    name::Name,
    time::{Period, Time},
    token::{Action, Grant, Pattern},
};

use super::Format;
use crate::{
    client::Client,
    output::{self, table, words},
};

#[derive(Subcommand)]
pub enum Verb {
    /// Make a token, and print it this once
    Create(NewToken),
    /// List tokens, without their text
    List,
    /// Delete a token, which stops working at once
    Revoke {
        /// The token's name
        name: Name,
    },
    /// List the addresses that this node has had wrong tokens from
    Failures,
}

#[derive(Args, Serialize)]
pub struct NewToken {
    /// What to call it in listings and in the audit log
    name: Name,
    /// What it may do, separated by commas; admin includes the others
    #[arg(long, required = true, value_delimiter = ',', value_parser = action())]
    actions: Vec<Action>,
    /// Only these queues: names, or starts of names like 'billing-*'
    #[arg(long, value_name = "NAMES", value_delimiter = ',', num_args = 0..=1, value_parser = pattern)]
    queues: Option<Vec<Pattern>>,
    /// Only these workers
    #[arg(long, value_name = "NAMES", value_delimiter = ',', num_args = 0..=1, value_parser = pattern)]
    workers: Option<Vec<Pattern>>,
    /// Only these secrets; with no names, none
    #[arg(long, value_name = "NAMES", value_delimiter = ',', num_args = 0..=1, value_parser = pattern)]
    secrets: Option<Vec<Pattern>>,
    /// Stop working after this long, like 90d
    #[arg(long, value_name = "DURATION", conflicts_with = "expires_at")]
    expires_in: Option<Period>,
    /// Stop working at this time
    #[arg(long, value_name = "TIME")]
    expires_at: Option<Time>,
}

fn action() -> impl TypedValueParser<Value = Action> {
    PossibleValuesParser::new(["read", "enqueue", "consume", "deploy", "admin"])
        .try_map(|name| serde_json::from_value(name.into()))
}

fn pattern(text: &str) -> Result<Pattern> {
    Ok(text.to_owned().try_into()?)
}

#[derive(Deserialize)]
struct Made {
    token: String,
    namespace: String,
}

#[derive(Deserialize)]
struct Token {
    name: String,
    #[serde(flatten)]
    grant: Grant,
    expired: bool,
    created_at: Time,
    created_by: String,
}

#[derive(Deserialize)]
struct Failures {
    address: String,
    count: u64,
    last_at: Time,
    expired_token: Option<String>,
    throttled_until: Option<Time>,
}

impl Verb {
    pub(super) async fn run(self, client: &Client, format: Format) -> Result<()> {
        match self {
            Self::Create(new) => {
                let reply = client.read(client.request(Method::POST, &["tokens"]).json(&new)).await?;
                format.one(&reply, |Made { token, namespace }| {
                    output::note(format_args!(
                        "Made token {} in namespace {namespace}. It is not shown again.",
                        new.name
                    ));
                    output::line(token)
                })
            }
            Self::List => {
                let listing = client.list(&["tokens"], &(), "tokens", usize::MAX).await?;
                format.many(
                    listing,
                    "No tokens. Make one with `wharfie tokens create NAME --actions read`.",
                    |tokens| {
                        let header = ["NAME", "ACTIONS", "QUEUES", "WORKERS", "SECRETS", "EXPIRES", "CREATED", "BY"];
                        table::list(header, tokens.into_iter().map(token_row))
                    },
                )
            }
            Self::Revoke { name } => {
                client.send(client.request(Method::DELETE, &["tokens", &name])).await?;
                output::note(format_args!("Revoked token {name}."));
                Ok(())
            }
            Self::Failures => {
                let failures = client.list_whole(&["sign-in-failures"], "failures").await?;
                format.many(failures, "No failed sign-ins on this node.", |all| {
                    let header = ["ADDRESS", "FAILURES", "LAST", "EXPIRED TOKEN", "THROTTLED UNTIL"];
                    table::sparse(header, all.into_iter().map(failures_row))
                })
            }
        }
    }
}

fn token_row(Token { name, grant, expired, created_at, created_by }: Token) -> [String; 8] {
    let [actions, queues, workers, secrets, expires] = grant_words(&grant);
    let expires = if expired { format!("expired {expires}") } else { expires };
    [name, actions, queues, workers, secrets, expires, words::time(created_at), created_by]
}

fn failures_row(Failures { address, count, last_at, expired_token, throttled_until }: Failures) -> [String; 5] {
    let until = words::optional(throttled_until.map(words::time));
    [address, count.to_string(), words::time(last_at), words::optional(expired_token), until]
}

fn grant_words(Grant { actions, queues, workers, secrets, expires_at }: &Grant) -> [String; 5] {
    let names = |patterns: &Option<BTreeSet<Pattern>>| match patterns {
        None => "(all)".into(),
        Some(patterns) if patterns.is_empty() => "(none)".into(),
        Some(patterns) => words::joined(patterns, ","),
    };
    let expires = expires_at.map_or("never".into(), words::time);
    [words::joined(actions, ","), names(queues), names(workers), names(secrets), expires]
}

#[derive(Deserialize)]
struct Caller {
    name: String,
    namespace: String,
    operator: bool,
    #[serde(flatten)]
    grant: Grant,
}

pub(super) async fn who_am_i(client: &Client, format: Format) -> Result<()> {
    format.one(&client.read(client.get(&["caller"])).await?, |Caller { name, namespace, operator, grant }| {
        let [actions, queues, workers, secrets, expires] = grant_words(grant);
        table::fields([
            ("Token", if *operator { "the operator's, which reaches every namespace".into() } else { name.clone() }),
            ("Namespace", namespace.clone()),
            ("Actions", actions),
            ("Queues", queues),
            ("Workers", workers),
            ("Secrets", secrets),
            ("Expires", expires),
        ])
    })
}
