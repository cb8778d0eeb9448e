//! A running `wharfie serve`.

use std::{
    fs,
    ops::Deref,
    process::{ExitStatus, Stdio},
};

use jiff::Timestamp;
use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process, waitid};
use tempfile::NamedTempFile;
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    process::{Child, Command},
};

use super::{Api, Db, Ran, Site, TOKEN, time, wharfie};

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
    pub(super) async fn spawn(site: Site, command: &mut Command) -> Self {
        let log = NamedTempFile::new().unwrap();
        let mut process = command.stdout(Stdio::piped()).stderr(log.reopen().unwrap()).spawn().unwrap();
        let line = BufReader::new(process.stdout.as_mut().unwrap()).lines().next_line().await.unwrap();
        let url = line.as_deref().and_then(|line| line.strip_prefix("listening on "));
        let url =
            url.unwrap_or_else(|| panic!("the server did not start: {}", fs::read_to_string(&log).unwrap())).to_owned();
        Self { api: Api::at(url), site, process, log }
    }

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
        time(&own.unwrap()["seen_at"])
    }

    /// The binary as this server's client, with the admin token.
    pub fn command(&self) -> Command {
        let mut command = wharfie(self.site.home());
        command.env("WHARFIE_URL", &self.url).env("WHARFIE_TOKEN", TOKEN);
        command
    }

    /// Runs a command line in which no argument holds a space.
    pub async fn cli(&self, line: &str) -> Ran {
        Ran::of(self.command().args(line.split(' '))).await
    }

    /// What the server has logged.
    pub fn log(&self) -> String {
        fs::read_to_string(&self.log).unwrap()
    }

    pub fn pid(&self) -> Pid {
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
