//! `wharfie dev`: a server that keeps one worker's latest source deployed.

use std::{
    ffi::OsString,
    future,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use clap::Args;
use notify::{Event, RecommendedWatcher, RecursiveMode, Watcher};
use tokio::{sync::Notify, time::timeout};
use wharfie_model::{job::Body, limits::PAYLOAD_BYTES, manifest};

use super::{
    Format,
    deploy::{self, Deploy},
    enqueue::Enqueue,
    hooks, input,
    logs::Tail,
};
use crate::{
    client::{Client, Target},
    output, project,
    server::{self, settings::Given},
};

/// Editors save in several steps, and formatters follow them.
const QUIET_TIME: Duration = Duration::from_millis(150);

#[derive(Args)]
pub struct Dev {
    /// The worker's folder
    #[arg(default_value = ".")]
    dir: PathBuf,
    /// After each deploy, send this job to the worker's first queue and print its result
    #[arg(long, value_name = "PAYLOAD")]
    enqueue: Option<OsString>,
    /// Send that payload untouched, as this type [default: JSON, text or bytes, by its look]
    #[arg(long, value_name = "TYPE", requires = "enqueue")]
    content_type: Option<String>,
    #[command(flatten)]
    settings: Given,
}

impl Dev {
    pub async fn run(self) -> Result<()> {
        ensure!(
            self.dir.join(manifest::FILE_NAME).is_file(),
            "there is no {} in {}; name a worker's folder, or make one with `wharfie new NAME`",
            manifest::FILE_NAME,
            std::path::absolute(&self.dir)?.display()
        );
        let trial = self.enqueue.map(|given| input::payload(given, self.content_type.as_deref(), PAYLOAD_BYTES));
        let (trial, settings) = (trial.transpose()?, self.settings.resolve()?);
        ensure!(
            settings.listen.tls.is_none(),
            "`wharfie dev` talks to its own server in plain HTTP; for hooks over HTTPS, use --public-listen \
             with --public-tls-cert and --public-tls-key"
        );
        // The worker's own logs are the point here.
        server::logging::start(settings.log_format, "warn")?;
        server::run(&settings, async |access| {
            let saves = Saves::watch(&self.dir, &settings.data)?;
            let client = Client::new(Target::own(access)?)?;
            let mut tail = Tail::from_now(&client).await?;
            tokio::select! {
                ended = tail.follow(&client, Format::Text) => ended,
                ended = hooks::follow(&client) => ended,
                ended = keep_deployed(&client, &self.dir, &saves, trial) => ended,
            }
        })
        .await
    }
}

async fn keep_deployed(client: &Client, folder: &Path, saves: &Saves, trial: Option<Body>) -> Result<()> {
    let deploy = Deploy::of(folder.to_owned());
    loop {
        let deployed = deploy.upload(client).await;
        let follow_up = async {
            match deployed {
                Err(error) => {
                    output::error(&error);
                    output::note("Not deployed; any earlier version keeps serving.");
                }
                Ok(reply) => {
                    output::note(deploy::summary(client, &reply.value));
                    if let (Some(payload), Some(queue)) = (&trial, reply.value.worker.queues.first()) {
                        let tried = Enqueue::awaited(queue.clone()).submit(client, Format::Text, payload.clone()).await;
                        tried.unwrap_or_else(|error| output::error(&error));
                    }
                }
            }
            output::note(format_args!("Watching {} for changes; Ctrl-C stops.", saves.folder.display()));
            future::pending().await
        };
        // A save is likely the fix for a trial job that keeps failing, so it does not wait for one.
        tokio::select! {
            biased;
            () = follow_up => {}
            () = saves.next() => output::note("\nChanged; building again."),
        }
    }
}

/// Changes to a worker's source.
struct Saves {
    folder: PathBuf,
    changed: Arc<Notify>,
    _watcher: RecommendedWatcher,
}

impl Saves {
    fn watch(folder: &Path, data: &Path) -> Result<Self> {
        // Some systems report changes by their real paths.
        let (folder, data) = (folder.canonicalize()?, data.canonicalize()?);
        let changed = Arc::new(Notify::new());
        let (root, signal) = (folder.clone(), changed.clone());
        let is_source = move |path: &PathBuf| !path.starts_with(&data) && project::is_source(&root, path);
        let watcher = notify::recommended_watcher(move |event: notify::Result<Event>| match event {
            // The build itself reads every source file.
            Ok(event) if event.kind.is_access() => {}
            Ok(event) if event.need_rescan() || event.paths.iter().any(&is_source) => signal.notify_one(),
            Ok(_) => {}
            Err(error) => tracing::warn!(%error, "a change to the worker may have been missed"),
        });
        let watcher = watcher
            .and_then(|mut watcher| watcher.watch(&folder, RecursiveMode::Recursive).map(|()| watcher))
            .with_context(|| format!("cannot watch {} for changes", folder.display()))?;
        Ok(Self { folder, changed, _watcher: watcher })
    }

    /// Waits for a change, which may have come during the last build, and for the quiet after it.
    async fn next(&self) {
        self.changed.notified().await;
        while timeout(QUIET_TIME, self.changed.notified()).await.is_ok() {}
    }
}
