//! A running `wharfie serve`.

use std::{
    fs,
    ops::Deref,
    path::{Path, PathBuf},
    process::{ExitStatus, Stdio},
    sync::Arc,
};

use jiff::Timestamp;
use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process, waitid};
use tempfile::{NamedTempFile, TempDir};
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    process::{Child, Command},
    sync::OnceCell,
};

use super::{Api, Port, guests, postgres};

/// The admin token of every test server.
pub const TOKEN: &str = "test-admin-token-0123456789abcdef";
/// The key that the nodes of a PostgreSQL database share.
const SECRETS_KEY: &str = "000102030405060708090a0b0c0d0e0f101112131415161718191a1b1c1d1e1f";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Db {
    Sqlite,
    Postgres,
}

/// The binary under test: the one just built, unless `TEST_WHARFIE_BINARY` names another.
pub fn binary() -> PathBuf {
    std::env::var_os("TEST_WHARFIE_BINARY").unwrap_or_else(|| env!("CARGO_BIN_EXE_wharfie").into()).into()
}

/// The binary, with `home` as its home folder and none of the user's Wharfie settings.
pub fn wharfie(home: &Path) -> Command {
    let mut command = Command::new(binary());
    let is_setting =
        |name: &str| ["WHARFIE_", "CAMUNDA_", "OTEL_", "ZEEBE_"].iter().any(|prefix| name.starts_with(prefix));
    for (name, _) in std::env::vars_os().filter(|(name, _)| is_setting(&name.to_string_lossy())) {
        command.env_remove(name);
    }
    command.env("XDG_STATE_HOME", home.join("state")).env_remove("RUST_BACKTRACE").current_dir(home).kill_on_drop(true);
    command
}

/// A data folder and perhaps a database, which outlive the servers that are started on them.
#[derive(Clone)]
pub struct Site {
    folder: Arc<TempDir>,
    pub database: Option<String>,
}

impl Site {
    /// A site whose cache already holds the guests, so that each test need not compile them.
    pub async fn new(db: Db) -> Self {
        Self::on((db == Db::Postgres).then(|| postgres::shared().new_database())).await
    }

    /// Like [`Self::new`], on a database that other sites may share.
    pub async fn on(database: Option<String>) -> Self {
        static COMPILED: OnceCell<Vec<(PathBuf, Vec<u8>)>> = OnceCell::const_new();
        let compile = async {
            let server = Self::bare(None).start(&[]).await;
            for guest in guests::ALL {
                server.deploy(guest, guest, "").await;
            }
            let files = fs::read_dir(server.site.cache()).unwrap().map(|file| file.unwrap().path());
            files.map(|path| (path.file_name().unwrap().into(), fs::read(path).unwrap())).collect()
        };
        let site = Self::bare(database);
        fs::create_dir_all(site.cache()).unwrap();
        for (name, content) in COMPILED.get_or_init(|| compile).await {
            fs::write(site.cache().join(name), content).unwrap();
        }
        site
    }

    /// A site with nothing in it.
    pub fn bare(database: Option<String>) -> Self {
        Self { folder: Arc::new(TempDir::new().unwrap()), database }
    }

    pub fn home(&self) -> &Path {
        self.folder.path()
    }

    pub fn data(&self) -> PathBuf {
        self.home().join("data")
    }

    pub fn cache(&self) -> PathBuf {
        self.data().join("cache")
    }

    /// `wharfie serve` on this site and a free port.
    pub fn serve_command(&self) -> Command {
        self.serve_command_at("127.0.0.1:0")
    }

    pub fn serve_command_at(&self, address: &str) -> Command {
        let mut command = wharfie(self.home());
        command.args(["serve", "--listen", address, "--data"]).arg(self.data()).env("WHARFIE_ADMIN_TOKEN", TOKEN);
        if let Some(url) = &self.database {
            command.env("WHARFIE_DATABASE", url).env("WHARFIE_SECRETS_KEY", SECRETS_KEY);
            command.env("WHARFIE_BLOBS", self.home().join("blobs"));
        }
        command
    }

    pub async fn start(&self, arguments: &[&str]) -> Server {
        self.start_with(self.serve_command().args(arguments)).await
    }

    /// For a server whose address is still used once it has stopped.
    pub async fn start_on(&self, port: &Port) -> Server {
        self.start_with(&mut self.serve_command_at(&port.address.to_string())).await
    }

    /// Starts `command`, and waits until it says where it listens.
    pub async fn start_with(&self, command: &mut Command) -> Server {
        let log = NamedTempFile::new().unwrap();
        let mut process = command.stdout(Stdio::piped()).stderr(log.reopen().unwrap()).spawn().unwrap();
        let line = BufReader::new(process.stdout.as_mut().unwrap()).lines().next_line().await.unwrap();
        let url = line.as_deref().and_then(|line| line.strip_prefix("listening on "));
        let url =
            url.unwrap_or_else(|| panic!("the server did not start: {}", fs::read_to_string(&log).unwrap())).to_owned();
        Server { api: Api::at(url), site: self.clone(), process, log }
    }
}

/// Is killed when it is dropped.
pub struct Server {
    api: Api,
    process: Child,
    log: NamedTempFile,
    pub site: Site,
}

impl Deref for Server {
    type Target = Api;

    fn deref(&self) -> &Api {
        &self.api
    }
}

impl Server {
    /// A server with no worker, on a new site.
    pub async fn start(db: Db) -> Self {
        Site::new(db).await.start(&[]).await
    }

    /// A server with the guest `probe` deployed under that name, with these manifest `sections`.
    pub async fn with_probe(db: Db, sections: &str) -> Self {
        let server = Self::start(db).await;
        server.deploy("probe", "probe", sections).await;
        server
    }

    /// The time by this node's clock, which on PostgreSQL is behind the machine's by a message's delay.
    pub async fn now(&self) -> Timestamp {
        let nodes = self.get("/v1/nodes").await["nodes"].take();
        let own = nodes.as_array().unwrap().iter().rfind(|node| node["listen"] == self.url["http://".len()..]);
        own.unwrap()["seen_at"].as_str().unwrap().parse().unwrap()
    }

    /// What the server has logged.
    pub fn log(&self) -> String {
        fs::read_to_string(&self.log).unwrap()
    }

    fn pid(&self) -> Pid {
        Pid::from_raw(self.process.id().unwrap().try_into().unwrap()).unwrap()
    }

    /// The bytes in one of Linux's figures for the process, such as `VmRSS`.
    #[cfg(target_os = "linux")]
    pub fn memory(&self, figure: &str) -> usize {
        let status = fs::read_to_string(format!("/proc/{}/status", self.process.id().unwrap())).unwrap();
        let (_, rest) = status.split_once(&format!("{figure}:")).unwrap();
        1024 * rest.split_whitespace().next().unwrap().parse::<usize>().unwrap()
    }

    /// Whether the kernel has the process's first thread wait for the running one when it is woken.
    #[cfg(target_os = "linux")]
    pub fn prefers_batches(&self) -> bool {
        // SCHED_BATCH is the 41st field, and the name that ends with a bracket is the second.
        let stat = fs::read_to_string(format!("/proc/{}/stat", self.process.id().unwrap())).unwrap();
        stat.rsplit(')').next().unwrap().split_whitespace().nth(41 - 3) == Some("3")
    }

    /// How many files of compiled code the process has mapped.
    #[cfg(target_os = "linux")]
    pub fn loaded_programs(&self) -> usize {
        let maps = fs::read_to_string(format!("/proc/{}/maps", self.process.id().unwrap())).unwrap();
        let files = maps.lines().filter(|line| line.ends_with(".cwasm")).filter_map(|line| line.rsplit(' ').next());
        std::collections::BTreeSet::from_iter(files).len()
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(self.pid(), signal).unwrap();
    }

    /// Stops all of the server's threads until it is sent `CONT`.
    pub fn freeze(&self) {
        self.signal(Signal::STOP);
        waitid(WaitId::Pid(self.pid()), WaitIdOptions::STOPPED).unwrap();
    }

    /// Sends `signal`, and waits until the server has exited.
    pub async fn stop(mut self, signal: Signal) -> ExitStatus {
        self.signal(signal);
        self.process.wait().await.unwrap()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("--- log of {} ---\n{}", self.url, self.log());
        }
    }
}
