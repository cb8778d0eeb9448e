//! The server's settings: flags, then `WHARFIE_*` variables, then the TOML file, then defaults.

use std::{
    fs,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result, anyhow, bail, ensure};
use clap::{Args, builder::BoolishValueParser};
use serde::Deserialize;
use wharfie_engine::Mounts;
use wharfie_model::{manifest::Size, name::Name, text, time::Period};
use wharfie_store::Location;

use super::{
    blobs::BlobOptions,
    bridges::{
        amqp::AmqpOptions, camunda::CamundaOptions, conductor::ConductorOptions, dropzone::DropZoneOptions,
        records365::Records365Options,
    },
    logging::LogFormat,
    mounts, places,
    secrets::SecretOptions,
};

/// Less than this would not hold one small guest, and is most likely a size without its unit.
const LEAST_MEMORY_BUDGET: Size = Size(16 << 20);

/// What one source says: the command line with the environment behind it, or the file.
#[derive(Args, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[command(next_help_heading = "Server settings")]
pub struct Given {
    /// The address to serve on; port 0 picks a free one [default: 127.0.0.1:7420]
    #[arg(long, env = "WHARFIE_LISTEN", value_name = "HOST:PORT")]
    listen: Option<String>,
    /// The folder for the database, compiled code and the admin token [default: ./wharfie-data]
    #[arg(long, env = "WHARFIE_DATA", value_name = "DIR")]
    #[serde(deserialize_with = "places::named")]
    data: Option<PathBuf>,
    /// A PostgreSQL database for several nodes to share [default: SQLite in the data folder]
    #[arg(long, env = "WHARFIE_DATABASE", hide_env_values = true, value_name = "URL")]
    database: Option<String>,
    /// A TOML file with any of these settings
    #[arg(long, env = "WHARFIE_CONFIG", value_name = "FILE")]
    #[serde(skip)]
    config: Option<PathBuf>,
    /// Deploy the components in this folder, and follow its changes
    #[arg(long, env = "WHARFIE_WORKERS", value_name = "DIR")]
    #[serde(deserialize_with = "places::named")]
    workers: Option<PathBuf>,
    /// Run only these workers' jobs
    #[arg(long, env = "WHARFIE_ONLY_WORKERS", value_delimiter = ',', value_name = "A,B")]
    only_workers: Option<Vec<Name>>,
    /// Serve the API and run no jobs
    #[arg(
        long, env = "WHARFIE_API_ONLY", value_name = "BOOL", value_parser = BoolishValueParser::new(),
        num_args = 0..=1, require_equals = true, default_missing_value = "true", hide_possible_values = true
    )]
    api_only: Option<bool>,
    /// How long running jobs get to finish at shutdown [default: 25s]
    #[arg(long, env = "WHARFIE_SHUTDOWN_GRACE", value_name = "DURATION")]
    shutdown_grace: Option<Period>,
    /// Memory for all guests together, like "2 GiB" [default: half of the machine's]
    #[arg(long, env = "WHARFIE_MEMORY_BUDGET", value_name = "SIZE")]
    memory_budget: Option<Size>,
    /// How the log on standard error is written [default: text]
    #[arg(long, env = "WHARFIE_LOG_FORMAT", value_enum, value_name = "FORMAT")]
    log_format: Option<LogFormat>,
    /// A second address that serves hooks and nothing else
    #[arg(long, env = "WHARFIE_PUBLIC_LISTEN", value_name = "HOST:PORT")]
    public_listen: Option<String>,
    /// The URL that hooks' callers reach this server by, if a proxy stands between
    #[arg(long, env = "WHARFIE_PUBLIC_URL", value_name = "URL")]
    public_url: Option<String>,
    /// A PEM certificate chain, to serve HTTPS on --listen
    #[arg(long, env = "WHARFIE_TLS_CERT", value_name = "FILE")]
    #[serde(deserialize_with = "places::named")]
    tls_cert: Option<PathBuf>,
    /// Its PEM private key
    #[arg(long, env = "WHARFIE_TLS_KEY", value_name = "FILE")]
    #[serde(deserialize_with = "places::named")]
    tls_key: Option<PathBuf>,
    /// A PEM certificate chain, to serve HTTPS on --public-listen
    #[arg(long, env = "WHARFIE_PUBLIC_TLS_CERT", value_name = "FILE")]
    #[serde(deserialize_with = "places::named")]
    public_tls_cert: Option<PathBuf>,
    /// Its PEM private key
    #[arg(long, env = "WHARFIE_PUBLIC_TLS_KEY", value_name = "FILE")]
    #[serde(deserialize_with = "places::named")]
    public_tls_key: Option<PathBuf>,
    /// A PEM file of certificate authorities to trust for upstreams, beside the system's; may be repeated
    #[arg(long, env = "WHARFIE_EXTRA_CA", value_delimiter = ',', value_name = "FILE")]
    extra_ca: Option<Vec<PathBuf>>,
    /// A folder that manifests may ask for by NAME, read-only unless `:rw` follows; may be repeated
    #[arg(long, env = "WHARFIE_MOUNT", value_delimiter = ',', value_name = "NAME=DIR[:rw]")]
    mount: Option<Vec<String>>,
    #[command(flatten)]
    secrets: SecretOptions,
    #[command(flatten)]
    blobs: BlobOptions,
    #[command(flatten)]
    conductor: ConductorOptions,
    #[command(flatten)]
    dropzone: DropZoneOptions,
    #[command(flatten)]
    camunda: CamundaOptions,
    #[arg(skip)]
    records365: Records365Options,
    #[command(flatten)]
    amqp: AmqpOptions,
}

/// The settings that say where an installation is, for the commands that work on one that is not running.
#[derive(Args)]
#[command(next_help_heading = "Server settings")]
pub struct Storage {
    /// The data folder [default: ./wharfie-data]
    #[arg(long, env = "WHARFIE_DATA", value_name = "DIR")]
    data: Option<PathBuf>,
    /// A PostgreSQL database [default: SQLite in the data folder]
    #[arg(long, env = "WHARFIE_DATABASE", hide_env_values = true, value_name = "URL")]
    database: Option<String>,
    /// Where blobs are kept [default on SQLite: in the data folder]
    #[arg(long, env = "WHARFIE_BLOBS", value_name = "DIR|URL")]
    blobs: Option<PathBuf>,
    /// The server's TOML file, for these settings
    #[arg(long, env = "WHARFIE_CONFIG", value_name = "FILE")]
    config: Option<PathBuf>,
}

impl Storage {
    pub fn resolve(self) -> Result<Settings> {
        let Self { data, database, blobs, config } = self;
        Given { data, database, config, blobs: BlobOptions::at(blobs), ..Given::default() }.resolve()
    }
}

pub fn is_postgres(url: &str) -> bool {
    url.starts_with("postgres://") || url.starts_with("postgresql://")
}

/// An address to serve on.
pub struct Listener {
    pub address: String,
    /// The files of a certificate chain and of its key.
    pub tls: Option<(PathBuf, PathBuf)>,
}

/// The settings in force. It has no `Debug`, since the store's location may hold a password.
pub struct Settings {
    pub listen: Listener,
    pub public_listen: Option<Listener>,
    pub public_url: Option<String>,
    pub data: PathBuf,
    pub store: Location,
    /// The workers whose jobs run here, or nothing for all.
    pub workers: Option<Vec<Name>>,
    /// The folder to deploy workers from.
    pub workers_folder: Option<PathBuf>,
    pub shutdown_grace: Duration,
    pub memory_budget: Option<usize>,
    pub log_format: LogFormat,
    pub extra_cas: Vec<PathBuf>,
    pub mounts: Mounts,
    pub secrets: SecretOptions,
    pub blobs: BlobOptions,
    pub conductor: ConductorOptions,
    pub dropzone: DropZoneOptions,
    pub camunda: CamundaOptions,
    pub records365: Records365Options,
    pub amqp: AmqpOptions,
}

impl Given {
    /// The few settings that a command needs to call Conductor as the server would.
    pub fn for_conductor(config: Option<PathBuf>, conductor: ConductorOptions, extra_ca: Option<Vec<PathBuf>>) -> Self {
        Self { config, conductor, extra_ca, ..Self::default() }
    }

    /// Lays these settings over the file's, and those over the defaults.
    pub fn resolve(self) -> Result<Settings> {
        let file = self.config.as_deref().map(Self::read).transpose()?.unwrap_or_default();
        // The same file must mean the same places, whichever folder the server is started from.
        let file_folder = self.config.as_deref().and_then(Path::parent).unwrap_or(Path::new(""));
        let path =
            |given: Option<PathBuf>, in_file: Option<PathBuf>| given.or(in_file.map(|path| file_folder.join(path)));
        // These two answer one question, so whichever source chooses first overrules both below it.
        let workers = match chosen_workers(self.api_only, self.only_workers)? {
            None => chosen_workers(self.api_only.or(file.api_only), file.only_workers)?,
            chosen => chosen,
        };
        let data = path(self.data, file.data).unwrap_or_else(|| "wharfie-data".into());
        let store = match self.database.or(file.database) {
            None => Location::Sqlite(data.join("wharfie.db")),
            Some(url) if is_postgres(&url) => Location::Postgres(url),
            Some(_) => bail!(
                "the database setting is not a PostgreSQL URL; write it like postgres://USER:PASSWORD@HOST/NAME, \
                 or leave it out to use SQLite in the data folder"
            ),
        };
        let memory_budget = self.memory_budget.or(file.memory_budget);
        if let Some(budget) = memory_budget {
            ensure!(
                budget.0 >= LEAST_MEMORY_BUDGET.0,
                "a memory budget of {budget} is too small to run a job; give at least {LEAST_MEMORY_BUDGET}"
            );
        }
        let tls = certificate("tls", path(self.tls_cert, file.tls_cert), path(self.tls_key, file.tls_key))?;
        let public_tls = certificate(
            "public-tls",
            path(self.public_tls_cert, file.public_tls_cert),
            path(self.public_tls_key, file.public_tls_key),
        )?;
        let public_listen = self.public_listen.or(file.public_listen);
        ensure!(
            public_listen.is_some() || public_tls.is_none(),
            "public-tls-cert is for a second address, and none is given; add public-listen, or use tls-cert and tls-key"
        );
        let cas_in_file = file.extra_ca.into_iter().flatten().map(|path| file_folder.join(path));
        let mounts = match self.mount {
            Some(given) => mounts::parse(&given, Path::new(""))?,
            None => mounts::parse(&file.mount.unwrap_or_default(), file_folder)?,
        };
        Ok(Settings {
            listen: Listener {
                address: self.listen.or(file.listen).unwrap_or_else(|| super::DEFAULT_ADDRESS.into()),
                tls,
            },
            public_listen: public_listen.map(|address| Listener { address, tls: public_tls }),
            public_url: self.public_url.or(file.public_url),
            extra_cas: self.extra_ca.unwrap_or_else(|| cas_in_file.collect()),
            mounts,
            conductor: self.conductor.over(file.conductor),
            dropzone: self.dropzone.over(file.dropzone),
            camunda: self.camunda.over(file.camunda),
            records365: file.records365.within(file_folder),
            amqp: self.amqp.over(file.amqp),
            secrets: self.secrets.over(file.secrets, file_folder),
            blobs: self.blobs.over(file.blobs, file_folder),
            data,
            store,
            workers,
            workers_folder: path(self.workers, file.workers),
            shutdown_grace: self.shutdown_grace.or(file.shutdown_grace).unwrap_or(Period::seconds(25)).0,
            log_format: self.log_format.or(file.log_format).unwrap_or_default(),
            memory_budget: memory_budget.map(|size| size.0),
        })
    }

    fn read(path: &Path) -> Result<Self> {
        let bytes = fs::read(path).with_context(|| format!("cannot read the settings file {}", path.display()))?;
        let text = text::read(path.display(), &bytes)?;
        // The parser's own report quotes the line, which may hold the database's password.
        toml::from_str(text).map_err(|error: toml::de::Error| {
            let before = error.span().and_then(|span| text.get(..span.start)).unwrap_or_default();
            let cause = text::no_break_remedy(text, before.len()).unwrap_or(error.message());
            anyhow!("{}, line {}: {cause}", path.display(), text::line_after(before.as_bytes()))
        })
    }
}

fn certificate(setting: &str, chain: Option<PathBuf>, key: Option<PathBuf>) -> Result<Option<(PathBuf, PathBuf)>> {
    ensure!(chain.is_some() == key.is_some(), "only one of {setting}-cert and {setting}-key is given; give both");
    Ok(chain.zip(key))
}

fn chosen_workers(api_only: Option<bool>, only: Option<Vec<Name>>) -> Result<Option<Vec<Name>>> {
    if api_only != Some(true) {
        return Ok(only);
    }
    ensure!(only.is_none(), "api-only runs no workers, but only-workers names some; drop one of the two");
    Ok(Some(Vec::new()))
}
