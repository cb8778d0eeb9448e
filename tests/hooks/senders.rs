//! Deliveries as the senders' own libraries sign them, and the senders' handshakes.

use serde::Deserialize;

use super::*;
use crate::support::clients;

#[derive(Clone, Deserialize)]
struct Delivery {
    target: String,
    body: String,
    headers: std::collections::BTreeMap<String, String>,
    signature: (String, String),
    method: Option<String>,
    #[serde(default)]
    stale: bool,
}

impl Delivery {
    fn to(&self, server: &Server) -> RequestBuilder {
        let request = call(server, self.method.as_deref().unwrap_or("POST").parse().unwrap(), &self.target);
        let headers = self.headers.iter().chain([(&self.signature.0, &self.signature.1)]);
        headers.fold(request, |request, (name, value)| request.header(name, value)).body(self.body.clone())
    }
}

/// `text` with one byte near its end changed.
fn altered(text: &str) -> String {
    let mut bytes = text.as_bytes().to_vec();
    let at = bytes.iter().rposition(u8::is_ascii_alphanumeric).unwrap() - 1;
    bytes[at] = if bytes[at] == b'1' { b'2' } else { b'1' };
    String::from_utf8(bytes).unwrap()
}

fn hook_of(scheme: &str) -> String {
    let handshake = if scheme == "meta" { ", verify_token = 'SECRET'" } else { "" };
    format!("verify = {{ scheme = '{scheme}', secret = 'SECRET'{handshake} }}")
}

#[tokio::test]
async fn what_the_senders_libraries_sign_is_stored_once_and_nothing_with_a_byte_changed() {
    let schemes = ["standard", "github", "meta", "stripe", "slack", "shopify", "twilio"];
    let hooks = schemes.map(|scheme| (scheme, hook_of(scheme)));
    let server = Site::new(Db::Sqlite).await.start(&["--public-url", "https://hooks.example.com/in/"]).await;
    deploy(&server, &hooks.each_ref().map(|(name, lines)| (*name, &**lines))).await;
    let mut signed = clients::run("sign-webhooks", &[SECRET, "https://hooks.example.com/in/hooks/probe"]).await;

    let handshake: Delivery = serde_json::from_value(signed["slackHandshake"].take()).unwrap();
    assert_echoes(handshake.to(&server), "<b>3eZ").await;
    assert_refused(&server, Delivery { body: altered(&handshake.body), ..handshake }.to(&server), "not match").await;

    let mut jobs = 0;
    for delivery in serde_json::from_value::<Vec<Delivery>>(signed["deliveries"].take()).unwrap() {
        if delivery.stale {
            assert_refused(&server, delivery.to(&server), "seconds old").await;
            continue;
        }
        let (header, signature) = delivery.signature.clone();
        let with_signature = |name: &str, value| Delivery { signature: (name.into(), value), ..delivery.clone() };
        let changed = match &*delivery.body {
            "" => Delivery { target: altered(&delivery.target), ..delivery.clone() },
            body => Delivery { body: altered(body), ..delivery.clone() },
        };
        assert_refused(&server, changed.to(&server), "not match").await;
        assert_refused(&server, with_signature(&header, altered(&signature)).to(&server), "not match").await;
        assert_refused(&server, with_signature("x-other", signature.clone()).to(&server), &header).await;
        assert_eq!(job_count(&server).await, jobs, "{}", delivery.target);

        let reply = Reply::to(delivery.to(&server)).await;
        assert_eq!(reply.status, 200, "{}", delivery.target);
        match &*header {
            "x-slack-signature" => assert_eq!(reply.bytes, ""),
            "x-twilio-signature" => assert_eq!(reply.bytes, "<Response/>"),
            _ => assert!(reply.json(200)["id"].is_string()),
        }
        // Meta gives its deliveries no id.
        if delivery.target != "meta" {
            assert_eq!(Reply::to(delivery.to(&server)).await.bytes, reply.bytes);
        }
        jobs += 1;
        assert_eq!(job_count(&server).await, jobs, "{}", delivery.target);
    }
    assert_eq!(jobs, 11);
    for listed in server.all_jobs("worker=probe").await {
        let headers = server.job(listed["id"].as_str().unwrap()).await["headers"].to_string();
        assert!(
            headers.contains(":method") && !headers.contains("signature") && !headers.contains("hmac"),
            "{headers}"
        );
    }
    assert!(!server.log().contains(SECRET));
}

async fn assert_echoes(request: RequestBuilder, text: &str) {
    let reply = Reply::to(request).await;
    assert_eq!((reply.status, &*reply.bytes), (200, text.as_bytes()));
    assert_eq!(reply.headers["content-type"], "text/plain; charset=utf-8");
    assert_eq!(reply.headers["x-content-type-options"], "nosniff");
}

#[tokio::test]
async fn a_handshake_is_answered_only_by_a_hook_of_its_kind_and_makes_no_job() {
    let (graph, meta) = (hook_of("graph"), hook_of("meta"));
    let grid = "verify = { scheme = 'token', secret = 'SECRET', query = 'code' }\nhandshake = 'event-grid'";
    let hooks = [("graph", &*graph), ("meta", &meta), ("grid", grid), ("github", GITHUB)];
    let server = with_hooks(&Site::new(Db::Sqlite).await, &hooks).await;

    assert_echoes(post(&server, "graph?validationToken=%3Cscript%3E+a%2Bb"), "<script> a+b").await;
    assert_refused(&server, post(&server, "github?validationToken=a"), "x-hub-signature-256").await;

    let subscribe = |hook: &str, token: &str| {
        call(&server, Method::GET, &format!("{hook}?hub.mode=subscribe&hub.verify_token={token}&hub.challenge=115"))
    };
    assert_echoes(subscribe("meta", SECRET), "115").await;
    assert_refused(&server, subscribe("meta", "guess"), "verify token").await;
    let reply = Reply::to(subscribe("github", SECRET)).await;
    assert_eq!((reply.status, reply.headers["allow"].as_bytes()), (405, &b"POST,PUT"[..]));

    let validate = |code: &str| {
        let event = json!([{"id": "1", "data": {"validationCode": "512d"}}]);
        post(&server, &format!("grid?code={code}")).header("aeg-event-type", "SubscriptionValidation").json(&event)
    };
    assert_eq!(Reply::to(validate(SECRET)).await.json(200), json!({"validationResponse": "512d"}));
    assert_refused(&server, validate("guess"), "not the hook's secret").await;

    let ask = |hook| Reply::to(call(&server, Method::OPTIONS, hook).header("webhook-request-origin", "grid.test"));
    let consent = ask("grid").await.headers;
    assert_eq!(["webhook-allowed-origin", "webhook-allowed-rate"].map(|name| &consent[name]), ["grid.test", "*"]);
    assert!(!ask("github").await.headers.contains_key("webhook-allowed-origin"));

    assert_eq!(job_count(&server).await, 0);
}
