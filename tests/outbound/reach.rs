//! What a guest may call, and whom the host trusts.

use std::{fs, path::Path, sync::Arc};

use rustls::{
    ServerConfig,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
};
use serde_json::json;
use tokio::{
    io::copy_bidirectional,
    net::{TcpListener, TcpStream},
};
use tokio_rustls::TlsAcceptor;
use tokio_util::task::AbortOnDropHandle;

use super::{get, upstream};
use crate::support::{Db, Ran, Server, Site, assert_mentions, openssl, upstream::MockUpstream};

#[tokio::test]
async fn a_refusal_gives_the_lines_that_would_allow_the_call() {
    let mock = MockUpstream::start(async |_| "").await;
    let section = upstream("api", &format!("{}/v1", mock.url), "");
    let server = Server::with_probe(Db::Sqlite, &section).await;
    let lines = format!("[upstreams.service]\nurl = \"{}\"", mock.url);
    for path in ["/v2", "/v10", "/v1/../v2", "/v1/%2e%2e/v2"] {
        let refusal = server.probe_failure(get(&format!("{}{path}", mock.url))).await;
        assert_mentions(&refusal, &["worker \"probe\" may not call", &lines]);
    }
    assert_mentions(&server.probe_failure(get("http://api.upstream/..%2fv2")).await, &["disguised `..`"]);
    assert_mentions(&server.probe_failure(get("http://other.upstream/")).await, &["[upstreams.other]"]);
    let trace = json!({"http": {"url": "http://api.upstream/", "method": "TRACE"}});
    assert_mentions(&server.probe_failure(trace).await, &["may not send TRACE"]);
    assert_eq!(mock.connections(), 0);

    server.deploy("probe", "probe", &format!("{section}{lines}")).await;
    assert_eq!(server.probe(json!([get(&format!("{}/v2", mock.url))])).await[0]["status"], 200);
}

#[tokio::test]
async fn a_wildcard_does_not_reach_loopback_even_where_a_named_upstream_does() {
    let mock = MockUpstream::start(async |_| "").await;
    let at = |host: &str, path: &str| format!("{}{path}", mock.url.replace("127.0.0.1", host));
    let sections = [("any", "*".into()), ("literal", at("127.0.0.1", "/open")), ("named", at("localhost", "/open"))];
    let sections = sections.map(|(name, url)| upstream(name, &url, "")).concat();
    let server = Server::with_probe(Db::Sqlite, &sections).await;

    // These leave kept connections, which the wildcard must not get.
    server.probe(json!([get(&at("127.0.0.1", "/open")), get(&at("localhost", "/open"))])).await;
    for host in ["127.0.0.1", "localhost", "2130706433", "0x7f.1", "[::ffff:127.0.0.1]"] {
        let refusal = server.probe_failure(get(&at(host, "/closed"))).await;
        assert_mentions(&refusal, &["upstream \"any\"", "not at a public address", "[upstreams.internal]\nurl = "]);
    }
    assert_eq!(Vec::from_iter(mock.requests().iter().map(|request| request.uri().path())), ["/open", "/open"]);
}

/// Makes `ca.crt` in `folder`, and an acceptor with a certificate from it for 127.0.0.1.
fn acceptor(folder: &Path) -> TlsAcceptor {
    let new = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1";
    for rest in [
        "-subj /CN=authority -keyout ca.key -out ca.crt",
        "-subj /CN=server -keyout server.key -out server.crt -CA ca.crt -CAkey ca.key \
         -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=critical,CA:FALSE",
    ] {
        openssl::run(folder, &format!("{new} {rest}"));
    }
    let chain = vec![CertificateDer::from_pem_file(folder.join("server.crt")).unwrap()];
    let key = PrivateKeyDer::from_pem_file(folder.join("server.key")).unwrap();
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let builder = ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions().unwrap();
    Arc::new(builder.with_no_client_auth().with_single_cert(chain, key).unwrap()).into()
}

#[tokio::test]
async fn a_certificate_must_be_for_the_host_and_from_a_trusted_authority() {
    let (site, mock) = (Site::new(Db::Sqlite).await, MockUpstream::start(async |_| "over TLS").await);
    let (acceptor, listener) = (acceptor(site.home()), TcpListener::bind("127.0.0.1:0").await.unwrap());
    let (port, plain) = (listener.local_addr().unwrap().port(), mock.url.replace("http://", ""));
    let _front = AbortOnDropHandle::new(tokio::spawn(async move {
        loop {
            if let Ok(mut outer) = acceptor.accept(listener.accept().await.unwrap().0).await {
                let mut inner = TcpStream::connect(&plain).await.unwrap();
                tokio::spawn(async move { copy_bidirectional(&mut outer, &mut inner).await });
            }
        }
    }));
    let sections =
        upstream("api", &format!("https://127.0.0.1:{port}"), "") + &upstream("hidden", "{{secrets.URL}}", "");
    let deploy = async |server: Server| {
        server.set_secret("URL", &format!("https://localhost:{port}")).await;
        server.deploy("probe", "probe", &sections).await;
        server
    };

    let untrusting = deploy(Server::start(Db::Sqlite).await).await;
    assert_mentions(&untrusting.probe_failure(get("http://api.upstream/")).await, &["unknown authority", "--extra-ca"]);

    let trusting = deploy(site.start(&["--extra-ca", "ca.crt"]).await).await;
    assert_eq!(
        trusting.probe(json!([get("http://api.upstream/"), get("http://api.upstream/")])).await[1]["body"],
        "over TLS"
    );
    assert_eq!(mock.connections(), 1);
    let mismatch = trusting.probe_failure(get("http://hidden.upstream/")).await;
    assert_mentions(&mismatch, &["certificate for another host"]);
    assert!(!mismatch.to_string().contains("localhost"), "{mismatch}");
}

#[tokio::test]
async fn an_extra_ca_that_is_no_certificate_stops_the_start() {
    let site = Site::bare(None);
    fs::write(site.home().join("ca.crt"), "not PEM").unwrap();
    Ran::of(site.serve_command().args(["--extra-ca", "ca.crt"]))
        .await
        .assert_refuses(&["ca.crt", "holds no certificate"]);
}
