//! `wharfie deploy`.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result};
use clap::Args;
use indicatif::ProgressBar;
use reqwest::{
    Method,
    multipart::{Form, Part},
};
use wharfie_model::{
    limits::{COMPONENT_BYTES, MANIFEST_BYTES},
    manifest::Manifest,
    name::Name,
    rollout::{Percent, Rollout},
    text,
};

use super::{Format, input};
use crate::{
    client::{Client, Reply, shapes::Deployment},
    output::{self, words},
    project,
};

#[derive(Args)]
pub struct Deploy {
    /// The worker's folder, or a component that is already built
    #[arg(default_value = ".", value_name = "DIR|FILE.wasm")]
    source: PathBuf,
    /// Make every check, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Keep the active version, and give this one that share of the jobs
    #[arg(long, value_name = "PERCENT")]
    rollout: Option<Percent>,
    /// The worker's name [default: the manifest's, or else the file's]
    #[arg(long)]
    name: Option<Name>,
    /// A manifest to use in place of the worker's own
    #[arg(long, value_name = "FILE")]
    manifest: Option<PathBuf>,
}

impl Deploy {
    /// A deploy of `source` with no options.
    pub fn of(source: PathBuf) -> Self {
        Self { source, dry_run: false, rollout: None, name: None, manifest: None }
    }

    pub(super) async fn run(self, client: &Client, format: Format) -> Result<()> {
        format.one(&self.upload(client).await?, |deployment| output::line(summary(client, deployment)))
    }

    /// Builds the worker if it is a folder, and uploads it.
    pub async fn upload(&self, client: &Client) -> Result<Reply<Deployment>> {
        let manifest = self.manifest.as_deref().map(read_manifest).transpose()?;
        let (file, built_name) = if self.source.is_dir() {
            project::build(&self.source).await.map(|built| (built.path, Some(built.name)))?
        } else {
            (self.source.clone(), None)
        };
        let component = input::file(&file, COMPONENT_BYTES)?;
        let embedded = wharfie_sandbox::embedded_manifest(&component)
            .with_context(|| format!("cannot deploy {}", file.display()))?;
        let name =
            match (self.name.clone().or(built_name.filter(|_| manifest.is_none())), manifest.as_deref().or(embedded)) {
                (Some(name), _) => name,
                (None, Some(manifest)) => Manifest::parse(manifest, None)?.name,
                (None, None) => (file.file_stem().unwrap_or_default().to_string_lossy().parse())
                    .context("cannot name the worker after its file, so give it a --name")?,
            };

        let mut form = Form::new().part("component", Part::bytes(component));
        if let Some(manifest) = manifest {
            form = form.text("manifest", manifest);
        }
        // A server that refuses the token hangs up on a long upload, and its reason is lost.
        client.send(client.get(&["caller"])).await?;
        let request = client
            .request(Method::PUT, &["workers", &name])
            .query(&[("dry_run", self.dry_run)])
            .query(&[("rollout", self.rollout)]);
        let spinner = ProgressBar::new_spinner().with_message(format!("Uploading and compiling {name}"));
        spinner.enable_steady_tick(Duration::from_millis(100));
        client.read(request.multipart(form)).await
    }
}

fn read_manifest(path: &Path) -> Result<String> {
    Ok(text::read(path.display(), &input::file(path, MANIFEST_BYTES)?)?.to_owned())
}

/// What a deploy came to, and how to reach the worker.
pub fn summary(client: &Client, Deployment { worker, new_version, dry_run }: &Deployment) -> String {
    let (name, version) = (&worker.name, worker.version);
    let headline = match (dry_run, new_version) {
        _ if let Some(Rollout { version: candidate, share, .. }) = worker.rollout => {
            let (opening, gives) = if *dry_run { ("Dry run: ", "would give") } else { ("", "gives") };
            format!(
                "{opening}{name} stays on version {version}, and {gives} {share} of new jobs to version {candidate}"
            )
        }
        (false, true) => format!("Deployed {name} version {version}"),
        (false, false) => format!("Deployed {name} version {version}, which the server already had"),
        (true, _) => format!("Dry run: {name} passed every check, and would run as version {version}"),
    };
    let queues = worker.queues.iter().map(|queue| format!("  queue  {queue}"));
    let hooks = worker.hooks.iter().map(|hook| format!("  hook   {}", client.url_of(hook)));
    words::joined([headline].into_iter().chain(queues).chain(hooks), "\n")
}
