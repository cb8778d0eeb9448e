//! A running `wharfie serve`, and a client for its API.

use std::{
    fs,
    path::{Path, PathBuf},
    process::{ExitStatus, Stdio},
    sync::Arc,
};

use jiff::Timestamp;
use reqwest::{
    Method, RequestBuilder,
    header::HeaderMap,
    multipart::{Form, Part},
};
use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process, waitid};
use serde_json::{Value, json};
use tempfile::{NamedTempFile, TempDir};
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    process::{Child, Command},
    sync::OnceCell,
};

use super::{Port, eventually, guests, postgres};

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
    let is_setting = |name: &str| ["WHARFIE_", "CAMUNDA_", "ZEEBE_"].iter().any(|prefix| name.starts_with(prefix));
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
        let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
        Server { url, site: self.clone(), client, process, log }
    }
}

/// Is killed when it is dropped.
pub struct Server {
    pub url: String,
    pub client: reqwest::Client,
    process: Child,
    log: NamedTempFile,
    pub site: Site,
}

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    pub bytes: bytes::Bytes,
}

impl Reply {
    pub async fn to(request: RequestBuilder) -> Self {
        Self::if_any(request).await.unwrap()
    }

    /// The reply, unless the connection fails.
    pub async fn if_any(request: RequestBuilder) -> reqwest::Result<Self> {
        let response = request.send().await?;
        Ok(Self {
            status: response.status().as_u16(),
            headers: response.headers().clone(),
            bytes: response.bytes().await?,
        })
    }

    /// The JSON body of a reply that must have `status`.
    #[track_caller]
    pub fn json(&self, status: u16) -> Value {
        assert_eq!(self.status, status, "{}", String::from_utf8_lossy(&self.bytes));
        serde_json::from_slice(&self.bytes).unwrap()
    }

    /// Asserts that this is a problem with `status` whose detail holds each of `parts`.
    #[track_caller]
    pub fn assert_problem(&self, status: u16, parts: &[&str]) {
        super::assert_mentions(&self.json(status)["detail"], parts);
        assert_eq!(self.headers["content-type"], "application/problem+json");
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

    /// A request with the admin token.
    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.client.request(method, format!("{}{path}", self.url)).bearer_auth(TOKEN)
    }

    /// The JSON of a GET that must succeed.
    pub async fn get(&self, path: &str) -> Value {
        Reply::to(self.request(Method::GET, path)).await.json(200)
    }

    pub async fn post(&self, path: &str, body: &Value) -> Reply {
        Reply::to(self.request(Method::POST, path).json(body)).await
    }

    pub async fn set_secret(&self, name: &str, value: &str) {
        let reply = Reply::to(self.request(Method::PUT, &format!("/v1/secrets/{name}")).body(value.to_owned())).await;
        assert!(reply.status < 300, "{reply:?}");
    }

    /// Uploads a component with a manifest of its name and these `sections`.
    pub async fn upload(&self, name: &str, component: Vec<u8>, sections: &str) -> Reply {
        let form = Form::new()
            .part("component", Part::bytes(component))
            .text("manifest", format!("name = \"{name}\"\n{sections}"));
        Reply::to(self.request(Method::PUT, &format!("/v1/workers/{name}")).multipart(form)).await
    }

    /// Deploys one of [`guests::ALL`] as a new version of worker `name`.
    pub async fn deploy(&self, name: &str, guest: &str, sections: &str) -> Value {
        self.upload(name, guests::component(guest), sections).await.json(201)
    }

    /// Enqueues a job and gives its id. `query` is empty or starts with `?`.
    pub async fn enqueue(&self, queue: &str, query: &str, payload: &Value) -> String {
        self.post(&format!("/v1/queues/{queue}/jobs{query}"), payload).await.json(202)["id"]
            .as_str()
            .unwrap()
            .to_owned()
    }

    /// Enqueues a batch and gives its ids.
    pub async fn enqueue_all(&self, queue: &str, payloads: impl IntoIterator<Item = Value>) -> Vec<String> {
        let members = payloads.into_iter().map(|payload| json!({ "payload": payload })).collect();
        serde_json::from_value(
            self.post(&format!("/v1/queues/{queue}/jobs/batch"), &members).await.json(202)["ids"].take(),
        )
        .unwrap()
    }

    /// Enqueues a job and gives it once it has ended.
    pub async fn run(&self, queue: &str, payload: &Value) -> Value {
        self.post(&format!("/v1/queues/{queue}/jobs?wait=2m"), payload).await.json(200)
    }

    /// Has `probe` perform `steps`, and gives their outputs.
    pub async fn probe(&self, steps: Value) -> Value {
        let mut job = self.run("probe", &json!({ "steps": steps })).await;
        assert_eq!(job["state"], "done", "{job}");
        job["result"].take()
    }

    pub async fn job(&self, id: &str) -> Value {
        self.get(&format!("/v1/jobs/{id}")).await
    }

    /// A job, once it has ended.
    pub async fn ended(&self, id: &str) -> Value {
        let job = self.get(&format!("/v1/jobs/{id}?wait=2m")).await;
        assert!(job["finished_at"].is_string(), "{job}");
        job
    }

    /// Every job that a listing with `query` gives, page after page.
    pub async fn all_jobs(&self, query: &str) -> Vec<Value> {
        let (mut jobs, mut cursor) = (Vec::new(), String::new());
        loop {
            let mut page = self.get(&format!("/v1/jobs?limit=1000&{query}{cursor}")).await;
            jobs.append(page["jobs"].as_array_mut().unwrap());
            let Some(next) = page["next"].as_str() else { return jobs };
            cursor = format!("&cursor={next}");
        }
    }

    pub async fn count(&self, queue: &str, state: &str) -> u64 {
        self.get(&format!("/v1/queues/{queue}")).await["counts"][state].as_u64().unwrap()
    }

    pub async fn until_count(&self, queue: &str, state: &str, wanted: u64) {
        let what = format!("{queue} has {wanted} {state}");
        eventually(&what, async || (self.count(queue, state).await == wanted).then_some(())).await;
    }

    /// Waits until a queue has no unfinished job, and gives its counts.
    pub async fn drained(&self, queue: &str) -> Value {
        let is_drained = |counts: &Value| {
            ["scheduled", "blocked", "ready", "running", "waiting"].iter().all(|state| counts[state] == 0)
        };
        let (what, mut finished) = (format!("{queue} is drained"), None);
        // The time limit starts again whenever a job has ended.
        loop {
            let counts = eventually(&what, async || {
                let counts = self.get(&format!("/v1/queues/{queue}")).await["counts"].take();
                let now = ["done", "dead", "cancelled", "expired"].map(|state| counts[state].as_u64());
                (finished.replace(now) != Some(now) || is_drained(&counts)).then_some(counts)
            });
            let counts = counts.await;
            if is_drained(&counts) {
                return counts;
            }
            tokio::time::sleep(super::POLL).await;
        }
    }

    /// Enqueues a job that has `probe` perform `steps`, and gives its id once its guest is running.
    pub async fn under_way(&self, steps: Value) -> String {
        let mut steps: Vec<Value> = serde_json::from_value(steps).unwrap();
        steps.insert(0, json!({"progress": {"fraction": 0, "message": ""}}));
        let id = self.enqueue("probe", "", &json!({ "steps": steps })).await;
        let has_run = |job: &Value| job["progress"].is_object() || job["finished_at"].is_string();
        eventually("the guest is running", async || Some(self.job(&id).await).filter(has_run)).await;
        id
    }

    /// Lets the jobs of `probe` that await the key `gate` go on.
    pub async fn open_gate(&self, gate: &str) {
        let request = self.request(Method::PUT, &format!("/v1/workers/probe/state/{gate}")).body("1");
        assert_eq!(Reply::to(request).await.status, 204);
    }

    /// The time by this node's clock, which on PostgreSQL is behind the machine's by a message's delay.
    pub async fn now(&self) -> Timestamp {
        let nodes = self.get("/v1/nodes").await["nodes"].take();
        let own = nodes.as_array().unwrap().iter().rfind(|node| node["listen"] == self.url["http://".len()..]);
        own.unwrap()["seen_at"].as_str().unwrap().parse().unwrap()
    }

    /// The JSON value of a worker's state key.
    pub async fn state(&self, worker: &str, key: &str) -> Option<Value> {
        let reply = Reply::to(self.request(Method::GET, &format!("/v1/workers/{worker}/state/{key}"))).await;
        (reply.status != 404).then(|| reply.json(200))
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
