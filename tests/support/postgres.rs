//! Throwaway PostgreSQL servers, from the programs that are installed.

use std::{
    fs,
    io::Write,
    os::unix::{fs::PermissionsExt, process::CommandExt},
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    sync::{
        LazyLock,
        atomic::{AtomicU32, Ordering},
    },
};

use super::Port;

pub const PASSWORD: &str = "correct-horse";
const NOBODY: u32 = 65534;

/// The folder of the server's programs: the newest of Debian's, or else one on the PATH.
static PROGRAMS: LazyLock<Option<PathBuf>> = LazyLock::new(|| {
    let mut debian: Vec<_> = fs::read_dir("/usr/lib/postgresql")
        .into_iter()
        .flatten()
        .flatten()
        .map(|release| release.path().join("bin"))
        .collect();
    debian.sort_by(|a, b| b.cmp(a));
    let on_path = Vec::from_iter(std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default()));
    debian.into_iter().chain(on_path).find(|folder| folder.join("initdb").exists())
});

/// Whether PostgreSQL can be tested. If not, says so past the test runner's capture; in CI, fails.
pub fn is_installed() -> bool {
    if PROGRAMS.is_none() {
        assert!(std::env::var_os("CI").is_none(), "PostgreSQL is not installed, and CI must test it");
        let test = std::thread::current().name().unwrap_or_default().to_owned();
        _ = writeln!(std::io::stderr(), "\n*** NOT TESTED, because PostgreSQL is not installed: {test} ***");
    }
    PROGRAMS.is_some()
}

/// The server that tests share, each in a database of its own.
pub fn shared() -> &'static Postgres {
    static SHARED: LazyLock<Postgres> = LazyLock::new(|| Postgres::start(""));
    &SHARED
}

pub struct Postgres {
    folder: PathBuf,
    pub port: u16,
    _reserved: Port,
    databases: AtomicU32,
    /// Stops the server and removes its folder when its input closes, even if the tests are killed.
    warden: Child,
}

impl Postgres {
    /// Starts a server with `settings` added to its configuration.
    pub fn start(settings: &str) -> Self {
        let folder = tempfile::Builder::new().prefix("wharfie-postgres").tempdir().unwrap().keep();
        fs::write(folder.join("password"), PASSWORD).unwrap();
        give_to_server(&folder);
        let cleanup = r#"read _; "$0" -D data -m immediate stop; rm -rf "$PWD""#;
        let mut warden = as_server_user(Path::new("sh"), &folder);
        warden.args(["-c", cleanup]).arg(program("pg_ctl")).process_group(0);
        let warden = warden.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();

        let reserved = Port::reserve();
        let port = reserved.address.port();
        let server = Self { folder, port, _reserved: reserved, databases: AtomicU32::new(0), warden };
        server.run(
            "initdb",
            &[
                "-D",
                "data",
                "-U",
                "wharfie",
                "--pwfile=password",
                "--auth=scram-sha-256",
                "--no-sync",
                "--no-locale",
                "-E",
                "UTF8",
            ],
        );
        // No test crashes the machine itself, and a busy disk must not stall them all.
        server.configure("fsync = off");
        server.configure(&format!("listen_addresses = '127.0.0.1'\nport = {port}\nunix_socket_directories = ''\nmax_connections = 500\n{settings}"));
        server.resume();
        server
    }

    /// Adds to the configuration, for the next start.
    pub fn configure(&self, settings: &str) {
        let mut file = fs::OpenOptions::new().append(true).open(self.folder.join("data/postgresql.conf")).unwrap();
        writeln!(file, "{settings}").unwrap();
    }

    /// Puts a file that only the server can read into its data folder.
    pub fn add_file(&self, name: &str, content: &[u8]) {
        let path = self.folder.join("data").join(name);
        fs::write(&path, content).unwrap();
        fs::set_permissions(&path, fs::Permissions::from_mode(0o600)).unwrap();
        give_to_server(&path);
    }

    /// Stops the server as a crash would.
    pub fn crash(&self) {
        self.run("pg_ctl", &["-D", "data", "-m", "immediate", "stop"]);
    }

    pub fn resume(&self) {
        self.run("pg_ctl", &["-D", "data", "-l", "log", "--wait", "start"]);
    }

    /// Makes an empty database and gives its URL.
    pub fn new_database(&self) -> String {
        let name = format!("test_{}", self.databases.fetch_add(1, Ordering::Relaxed));
        let url = |database: &str| format!("postgres://wharfie:{PASSWORD}@127.0.0.1:{}/{database}", self.port);
        psql(&url("postgres"), &format!("CREATE DATABASE {name}"));
        url(&name)
    }

    fn run(&self, name: &str, arguments: &[&str]) {
        let output = as_server_user(&program(name), &self.folder).args(arguments).output().unwrap();
        let log = fs::read_to_string(self.folder.join("log")).unwrap_or_default();
        assert!(output.status.success(), "{name}: {}{log}", String::from_utf8_lossy(&output.stderr));
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        _ = self.warden.wait();
    }
}

/// Runs SQL and gives what it prints.
pub fn psql(url: &str, sql: &str) -> String {
    let output = Command::new(program("psql")).args([url, "-XAtc", sql]).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap().trim().to_owned()
}

fn program(name: &str) -> PathBuf {
    PROGRAMS.as_ref().unwrap().join(name)
}

/// PostgreSQL refuses to run as root.
fn as_server_user(program: &Path, folder: &Path) -> Command {
    let mut command = Command::new(program);
    command.current_dir(folder);
    if rustix::process::geteuid().is_root() {
        command.uid(NOBODY).gid(NOBODY);
    }
    command
}

fn give_to_server(path: &Path) {
    if rustix::process::geteuid().is_root() {
        std::os::unix::fs::chown(path, Some(NOBODY), Some(NOBODY)).unwrap();
    }
}
