//! Throwaway RabbitMQ brokers, from Debian's package, each with a port mapper of its own.

use std::{
    fs,
    io::{BufRead, BufReader, Write},
    os::unix::process::CommandExt,
    path::PathBuf,
    process::{Child, Command, Stdio},
    time::{Duration, Instant},
};

use lapin::{Connection, ConnectionProperties};
use tokio::sync::OnceCell;

use super::{Port, installed, openssl};

pub const PASSWORD: &str = "correct-horse";
/// The one on the PATH would switch to the system's user and folders.
const SERVER: &str = "/usr/lib/rabbitmq/bin/rabbitmq-server";
/// Only there to end a test that hangs.
const START_TIME: Duration = Duration::from_secs(300);

/// Takes an order on each line and answers with one. When its input closes, as it does even if the
/// tests are killed, it ends the broker and the port mapper, and removes their folder.
const WARDEN: &str = r#"
trap '' PIPE
epmd >>log 2>&1 & mapper=$!
while read -r order; do
    case $order in
        start) "$0" >>log 2>&1 & broker=$! ;;
        kill) kill -9 $broker; wait $broker; broker= ;;
    esac
    echo
done
kill -9 $broker $mapper; wait; rm -rf "$PWD"
"#;

fn is_installed() -> bool {
    installed::or_skip("RabbitMQ", fs::metadata(SERVER).ok()).is_some()
}

/// The broker that tests share, each with queues and exchanges of its own, if RabbitMQ is installed.
pub async fn shared() -> Option<&'static RabbitMq> {
    static SHARED: OnceCell<RabbitMq> = OnceCell::const_new();
    if is_installed() { Some(SHARED.get_or_init(RabbitMq::launch).await) } else { None }
}

pub struct RabbitMq {
    folder: PathBuf,
    plain: Port,
    tls: Port,
    _erlang: [Port; 2],
    warden: Child,
}

impl RabbitMq {
    /// A broker for one test alone, if RabbitMQ is installed. Each start takes seconds of processor time.
    pub async fn start() -> Option<Self> {
        if is_installed() { Some(Self::launch().await) } else { None }
    }

    async fn launch() -> Self {
        let folder = tempfile::Builder::new().prefix("wharfie-rabbitmq").tempdir().unwrap().keep();
        let [plain, tls, mapper, peers] = [(); 4].map(|()| Port::reserve());
        let mut warden = Command::new("sh");
        warden.args(["-c", WARDEN, SERVER]).current_dir(&folder).process_group(0);
        warden.env_clear().env("PATH", "/usr/bin:/bin").env("LANG", "C.UTF-8").env("HOME", &folder).envs([
            ("ERL_EPMD_ADDRESS", "127.0.0.1"),
            ("ERL_EPMD_PORT", &mapper.address.port().to_string()),
            ("ERL_FLAGS", "-kernel inet_dist_use_interface {127,0,0,1} +sbwt none +sbwtdcpu none +sbwtdio none"),
            ("RABBITMQ_DIST_PORT", &peers.address.port().to_string()),
            ("RABBITMQ_NODENAME", "rabbit@localhost"),
            ("RABBITMQ_SCHEDULER_BIND_TYPE", "u"),
            ("RABBITMQ_LOGS", "-"),
            // The script then becomes the broker, which the warden can so kill by its id.
            ("RUNNING_UNDER_SYSTEMD", "true"),
        ]);
        for (variable, file) in [
            ("RABBITMQ_CONF_ENV_FILE", "env.conf"),
            ("RABBITMQ_CONFIG_FILE", "rabbitmq.config"),
            ("RABBITMQ_ADVANCED_CONFIG_FILE", "advanced.config"),
            ("RABBITMQ_ENABLED_PLUGINS_FILE", "plugins"),
            ("RABBITMQ_MNESIA_BASE", "data"),
            ("RABBITMQ_LOG_BASE", "logs"),
        ] {
            warden.env(variable, folder.join(file));
        }
        let warden = warden.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        let mut broker = Self { folder, plain, tls, _erlang: [mapper, peers], warden };
        broker.configure();
        broker.resume().await;
        broker
    }

    /// Erlang's own format spares each start the translation of the newer one.
    fn configure(&self) {
        openssl::make_certificate(&self.folder, "broker");
        let (plain, tls, folder) = (self.plain.address.port(), self.tls.address.port(), self.folder.display());
        let settings = format!(
            r#"[{{rabbit, [
                {{tcp_listeners, [{{"127.0.0.1", {plain}}}]}},
                {{ssl_listeners, [{{"127.0.0.1", {tls}}}]}},
                {{ssl_options, [{{certfile, "{folder}/broker.crt"}}, {{keyfile, "{folder}/broker.key"}}]}},
                {{default_user, <<"wharfie">>}},
                {{default_pass, <<"{PASSWORD}">>}},
                {{handshake_timeout, 120000}},
                {{ssl_handshake_timeout, 120000}}
            ]}}]."#
        );
        fs::write(self.folder.join("rabbitmq.config"), settings).unwrap();
    }

    pub fn url(&self) -> String {
        format!("amqp://wharfie:{PASSWORD}@{}", self.plain.address)
    }

    /// Its URL for TLS, and the certificate to trust there.
    pub fn tls(&self) -> (String, PathBuf) {
        (format!("amqps://wharfie:{PASSWORD}@{}/", self.tls.address), self.folder.join("broker.crt"))
    }

    /// Kills the broker with no warning.
    pub fn crash(&mut self) {
        self.order("kill");
    }

    pub async fn resume(&mut self) {
        self.order("start");
        let deadline = Instant::now() + START_TIME;
        while let Err(error) = Connection::connect(&self.url(), ConnectionProperties::default()).await {
            let log = fs::read_to_string(self.folder.join("log")).unwrap_or_default();
            assert!(
                Instant::now() < deadline && !log.contains("BOOT FAILED"),
                "RabbitMQ did not start: {error}\n{log}"
            );
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
    }

    fn order(&mut self, order: &str) {
        writeln!(self.warden.stdin.as_mut().unwrap(), "{order}").unwrap();
        BufReader::new(self.warden.stdout.as_mut().unwrap()).read_line(&mut String::new()).unwrap();
    }
}

impl Drop for RabbitMq {
    fn drop(&mut self) {
        _ = self.warden.wait();
    }
}
