//! `wharfie replay`: runs a recorded attempt again, in this process.

mod report;

use std::{
    collections::HashSet,
    env,
    io::Write,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result, bail};
use bytes::Bytes;
use clap::Args;
use sha2::{Digest, Sha256};
use wharfie_model::{
    id::JobId,
    limits::COMPONENT_BYTES,
    manifest::{Access, Manifest},
    name::Name,
};
use wharfie_replay::{Bundle, Recording, Stage, replay};
use wharfie_sandbox::{CompilerCommand, Folder, Program, Sandbox};

use self::report::Report;
use super::{Format, input};
use crate::{
    client::{Client, ClientOptions},
    output, project,
    server::mounts,
};

const CODE_KEPT: Duration = Duration::from_secs(7 * 24 * 3600);

const EXIT_STATUSES: &str = "\
Exit status:
  0  the job did not fail, or with --save the file was written
  4  the job failed
  6  the recording cannot tell: it was cut short, or with --strict it lacks an answer";

#[derive(Args)]
#[command(after_help = EXIT_STATUSES)]
pub struct Replay {
    /// A job's id, or a file that --save wrote
    #[arg(value_name = "JOB|FILE")]
    source: PathBuf,
    /// Run a local build in place of the recorded version
    #[arg(long, value_name = "DIR|FILE.wasm", num_args = 0..=1, default_missing_value = ".")]
    build: Option<PathBuf>,
    /// Write the recording and its component to one file, and run nothing
    #[arg(long, value_name = "FILE", conflicts_with_all = ["build", "strict", "mount"])]
    save: Option<PathBuf>,
    /// Do not pass a run that makes a call to which the recording has no answer
    #[arg(long)]
    strict: bool,
    /// Give the guest a local folder to read, as a server's --mount does
    #[arg(long, value_name = "NAME=DIR")]
    mount: Vec<String>,
    /// The folder for compiled code [default: ~/.cache/wharfie/replay]
    #[arg(long, value_name = "DIR")]
    cache: Option<PathBuf>,
}

impl Replay {
    pub(super) async fn run(self, options: ClientOptions) -> Result<()> {
        let (format, file) = (Format::of(&options), self.read(options).await?);
        let unusable = || format!("cannot replay {}", self.source.display());
        let bundle = Bundle::decode(&file).with_context(unusable)?;
        let recording = Recording::decode(&bundle.recording).with_context(unusable)?;
        if let Some(cut) = recording.cut() {
            output::note(format_args!("warning: {cut}"));
        }
        if let Some(path) = &self.save {
            save(path, &file).with_context(|| format!("cannot write {}", path.display()))?;
            let json = serde_json::json!({"file": path});
            return if format == Format::Json { output::json(&json) } else { output::line(path.display()) };
        }

        let (component, manifest) = self.worker(bundle, &recording.origin.worker.parse()?).await?;
        let folders = self.folders(&manifest)?;
        let (sandbox, program) = self.compile(component).await?;
        let report = Report::of(&recording, self.build.as_deref());
        let replayed = replay(recording, Stage { sandbox: &sandbox, program: &program, manifest, folders }).await?;
        report.conclude(replayed, format, self.strict)
    }

    /// A file needs no server, so the client's options are not even looked at.
    async fn read(&self, options: ClientOptions) -> Result<Bytes> {
        let text = self.source.to_string_lossy();
        if self.source.exists() || !text.starts_with("job_") || text.contains(['.', '/']) {
            return Ok(input::file(&self.source, Bundle::MOST_BYTES)?.into());
        }
        let (id, client) = (text.parse::<JobId>()?.to_string(), Client::new(options.target()?)?);
        client.send(client.get(&["jobs", &id, "recording"]).query(&[("component", self.build.is_none())])).await
    }

    /// The component to run, with its own manifest or else the recorded one.
    async fn worker(&self, bundle: Bundle, name: &Name) -> Result<(Bytes, Manifest)> {
        let (component, manifest) = match (&self.build, bundle.component) {
            (Some(source), _) => {
                let file = if source.is_dir() { project::build(source).await?.path } else { source.clone() };
                let component = input::file(&file, COMPONENT_BYTES)?;
                let own = wharfie_sandbox::embedded_manifest(&component)
                    .with_context(|| format!("cannot run {}", file.display()))?;
                let manifest = own.map(str::to_owned).or(bundle.manifest);
                (component.into(), manifest)
            }
            (None, Some(component)) => (component, bundle.manifest),
            (None, None) => bail!("the recording comes without the component that ran; name a build with --build"),
        };
        Ok((component, Manifest::parse(&manifest.unwrap_or_else(|| Manifest::plain_text(name)), Some(name))?))
    }

    fn folders(&self, manifest: &Manifest) -> Result<Vec<Folder>> {
        let mounts = mounts::parse(&self.mount, Path::new("."))?;
        for name in manifest.folders.keys().filter(|name| !mounts.contains_key(*name)) {
            output::note(format_args!(
                "warning: folders are not recorded, so /{name} is absent; give a copy with --mount {name}=DIR"
            ));
        }
        let folders = mounts.into_iter().map(|(name, mount)| match mount.access {
            Access::Read => Ok(Folder { name, path: mount.path, access: Access::Read }),
            Access::Write => bail!("a replay changes nothing, so \"{name}\" cannot be written to; leave :rw out"),
        });
        folders.collect()
    }

    async fn compile(&self, component: Bytes) -> Result<(Sandbox, Program)> {
        let cache_dir = self.cache.clone().or_else(own_cache).context("this user has no home folder; give --cache")?;
        let compiler = CompilerCommand::this_program().context("cannot find this executable")?;
        let sandbox = Sandbox::start(wharfie_sandbox::Settings { cache_dir, compiler, memory_budget: None })?;
        let digest = hex::encode(Sha256::digest(&component));
        let program = match sandbox.load(&digest).await {
            Some(program) => program,
            None => sandbox.compile(&digest, component).await?,
        };
        if self.cache.is_none() {
            // Old code only takes room, and the next replay tries again.
            _ = sandbox.prune(HashSet::from([digest]), CODE_KEPT).await;
        }
        Ok((sandbox, program))
    }
}

fn own_cache() -> Option<PathBuf> {
    let chosen = env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
    Some(chosen.or_else(|| Some(env::home_dir()?.join(".cache")))?.join("wharfie/replay"))
}

/// The file holds real data, so it is closed to other users.
fn save(path: &Path, bytes: &[u8]) -> Result<()> {
    let mut file = tempfile::NamedTempFile::new_in(std::path::absolute(path)?.parent().unwrap_or(path))?;
    file.write_all(bytes)?;
    file.persist(path)?;
    Ok(())
}
