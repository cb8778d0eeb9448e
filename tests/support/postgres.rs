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

use base64::{Engine, prelude::BASE64_STANDARD};
use hmac::{Hmac, KeyInit, Mac};
use sha2::{Digest, Sha256};

use super::{Port, installed, openssl};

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

/// Whether PostgreSQL can be tested.
pub fn is_installed() -> bool {
    installed::or_skip("PostgreSQL", PROGRAMS.as_ref()).is_some()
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
        fs::write(folder.join("password"), verifier()).unwrap();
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
        // It would keep visiting the databases of tests that have ended.
        server.configure("autovacuum = off");
        server.configure(&format!("listen_addresses = '127.0.0.1'\nport = {port}\nunix_socket_directories = ''\nmax_connections = 500\n{settings}"));
        server.resume();
        server
    }

    /// Adds to the configuration, for the next start.
    fn configure(&self, settings: &str) {
        let mut file = fs::OpenOptions::new().append(true).open(self.folder.join("data/postgresql.conf")).unwrap();
        writeln!(file, "{settings}").unwrap();
    }

    /// Restarts the server with TLS, and leaves its certificate in `folder` as `server.crt`.
    pub fn offer_tls(&self, folder: &Path) {
        openssl::make_certificate(folder, "server");
        self.crash();
        for name in ["server.key", "server.crt"] {
            let path = self.folder.join("data").join(name);
            fs::copy(folder.join(name), &path).unwrap();
            fs::set_permissions(&path, fs::Permissions::from_mode(0o600)).unwrap();
            give_to_server(&path);
        }
        self.configure("ssl = on");
        self.resume();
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

/// [`PASSWORD`] as SCRAM stores it, with one round of hashing. The usual 4,096 make each connection slow in a debug build.
fn verifier() -> String {
    let sign = |key: &[u8], text: &[u8]| {
        Hmac::<Sha256>::new_from_slice(key).unwrap().chain_update(text).finalize().into_bytes()
    };
    let salted = sign(PASSWORD.as_bytes(), b"salt\0\0\0\x01");
    let keys = [Sha256::digest(sign(&salted, b"Client Key")), sign(&salted, b"Server Key")];
    let [stored, server] = keys.map(|key| BASE64_STANDARD.encode(key));
    format!("SCRAM-SHA-256$1:{}${stored}:{server}", BASE64_STANDARD.encode("salt"))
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
