//! A throwaway S3 server: SeaweedFS, on loopback.

use std::{
    fs::{self, File},
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
};

use serde_json::{Value, json};
use tempfile::TempDir;

use super::{Port, Reply, eventually, installed};

const BUCKET: &str = "bucket";
const KEY_ID: &str = "test-key";
const KEY: &str = "test-secret";
const PORT_FLAGS: [&str; 8] = [
    "s3.port",
    "filer.port",
    "master.port",
    "volume.port",
    "s3.port.grpc",
    "filer.port.grpc",
    "master.port.grpc",
    "volume.port.grpc",
];

fn program() -> Option<PathBuf> {
    let fetched = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../target/seaweedfs/bin/weed");
    installed::on_path("weed").or(Some(fetched).filter(|program| program.exists()))
}

pub struct S3 {
    ports: [Port; 8],
    client: reqwest::Client,
    /// Kills the server when its input closes, even if the tests are killed.
    warden: Child,
    folder: TempDir,
}

impl S3 {
    /// A server with one empty bucket, if SeaweedFS is installed.
    pub async fn start() -> Option<Self> {
        let program = installed::or_skip("SeaweedFS (weed)", program())?;
        let (folder, ports) = (TempDir::new().unwrap(), PORT_FLAGS.map(|_| Port::reserve()));
        let credentials = json!([{"accessKey": KEY_ID, "secretKey": KEY}]);
        let users = json!({"identities": [{"name": "test", "credentials": credentials, "actions": ["Admin"]}]});
        fs::write(folder.path().join("users.json"), users.to_string()).unwrap();
        let log = File::create(folder.path().join("log")).unwrap();
        let mut warden = Command::new("sh");
        warden.args(["-c", r#""$0" "$@" & read _; kill -KILL $!; wait"#]).arg(program).args([
            "-logtostderr",
            "server",
            "-dir=.",
            "-ip=127.0.0.1",
            "-ip.bind=127.0.0.1",
            "-master.telemetry=false",
            "-master.peers=none",
            "-master.volumeSizeLimitMB=256",
            "-volume.max=30",
            "-volume.minFreeSpace=1MiB",
            "-filer.localSocket=filer.sock",
            "-s3",
            "-s3.config=users.json",
            "-s3.localSocket=s3.sock",
            "-s3.port.iceberg=0",
        ]);
        warden.args(PORT_FLAGS.iter().zip(&ports).map(|(flag, port)| format!("-{flag}={}", port.address.port())));
        warden.env_clear().env("HOME", folder.path()).current_dir(folder.path()).process_group(0);
        let warden = warden.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(log).spawn().unwrap();
        let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
        let s3 = Self { ports, client, warden, folder };

        eventually("SeaweedFS has a bucket and a volume for it", async || {
            let ok = async |request| Reply::if_any(request).await.ok().filter(|reply| reply.status < 300);
            ok(s3.client.get(format!("http://{}/status", s3.ports[0].address))).await?;
            ok(s3.client.put(s3.filer("ready")).body("ready")).await
        })
        .await;
        Some(s3)
    }

    /// Points a server at the folder `blobs` of the bucket. With these keys it looks for no others.
    pub fn configure(&self, command: &mut tokio::process::Command) {
        let is_foreign = |name: &str| name.starts_with("AWS_") || name.to_ascii_lowercase().ends_with("_proxy");
        for (name, _) in std::env::vars_os().filter(|(name, _)| is_foreign(&name.to_string_lossy())) {
            command.env_remove(name);
        }
        command.env("WHARFIE_BLOBS", format!("s3://{BUCKET}/blobs"));
        command.env("AWS_ENDPOINT_URL", format!("http://{}", self.ports[0].address)).env("AWS_ALLOW_HTTP", "true");
        command.env("AWS_ACCESS_KEY_ID", KEY_ID).env("AWS_SECRET_ACCESS_KEY", KEY);
    }

    fn filer(&self, path: &str) -> String {
        format!("http://{}/buckets/{BUCKET}/{path}", self.ports[1].address)
    }

    /// The names in a folder of the bucket, sorted. Unfinished uploads are in `.uploads`.
    pub async fn list(&self, folder: &str) -> Vec<String> {
        let reply =
            Reply::to(self.client.get(self.filer(&format!("{folder}/"))).header("accept", "application/json")).await;
        if reply.status == 404 {
            return Vec::new();
        }
        let name = |entry: &Value| entry["FullPath"].as_str().unwrap().rsplit('/').next().unwrap().to_owned();
        reply.json(200)["Entries"].as_array().into_iter().flatten().map(name).collect()
    }
}

impl Drop for S3 {
    fn drop(&mut self) {
        _ = self.warden.wait();
        if std::thread::panicking() {
            eprintln!("--- log of SeaweedFS ---\n{}", fs::read_to_string(self.folder.path().join("log")).unwrap());
        }
    }
}
