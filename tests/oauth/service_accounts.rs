//! The JWT-bearer grant. OpenSSL makes the key and checks the signatures.

use std::{fs, path::Path};

use axum::Json;
use base64::prelude::*;

use super::{provider::form, *};
use crate::support::{
    Db, assert_mentions, openssl,
    upstream::{MockUpstream, Received},
};

/// The header and claims of the JWT in a request, whose signature must be that of `key.pem`.
fn verified(folder: &Path, request: &Received) -> [Value; 2] {
    let form = form(request.body());
    assert_eq!(form["grant_type"], "urn:ietf:params:oauth:grant-type:jwt-bearer");
    let (message, signature) = form["assertion"].rsplit_once('.').unwrap();
    fs::write(folder.join("message"), message).unwrap();
    fs::write(folder.join("signature"), BASE64_URL_SAFE_NO_PAD.decode(signature).unwrap()).unwrap();
    openssl::run(folder, "dgst -sha256 -prverify key.pem -signature signature message");
    <[&str; 2]>::from(message.split_once('.').unwrap())
        .map(|part| serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(part).unwrap()).unwrap())
}

#[tokio::test]
async fn a_service_account_signs_for_the_worker_and_for_each_connection_s_subject() {
    let mock =
        MockUpstream::start(async |_| Json(json!({"access_token": "t0ken-of-account", "expires_in": 3600}))).await;
    let server = Server::start(Db::Sqlite).await;
    let home = server.site.home();
    openssl::run(home, "genpkey -algorithm RSA -out key.pem");
    let pem = fs::read_to_string(home.join("key.pem")).unwrap();
    let file = json!({"type": "service_account", "private_key": pem, "private_key_id": "k1", "client_email": "bot@example.com"});
    server.set_secret("KEY", &format!("{file:#}")).await;
    let url = &mock.url;
    let sections = format!(
        "[config]\nuser = 'admin'\n[upstreams.api]\nurl = '{url}'\n[upstreams.api.oauth]\ngrant = 'jwt-bearer'\n\
         token_url = '{url}/token'\nkey = '{{{{secrets.KEY}}}}'\nscope = 'read'\nsubject = {{ config = 'user' }}\n"
    );
    server.deploy("probe", "probe", &sections).await;
    let asked = || Vec::from_iter(mock.requests().into_iter().filter(|request| request.uri().path() == "/token"));
    let step = json!({"try": {"http": {"url": "http://api.upstream/me"}}});

    assert!(!server.probe(json!([step, step])).await.to_string().contains("t0ken"));
    assert_eq!(mock.requests().pop().unwrap().headers()["authorization"], "Bearer t0ken-of-account");
    let [header, claims] = verified(home, &asked()[0]);
    assert_eq!(header, json!({"alg": "RS256", "typ": "JWT", "kid": "k1"}));
    let named = ["iss", "sub", "aud", "scope"].map(|claim| claims[claim].as_str().unwrap());
    assert_eq!(named, ["bot@example.com", "admin", &format!("{url}/token"), "read"]);
    assert_eq!(claims["exp"].as_i64().unwrap() - claims["iat"].as_i64().unwrap(), 180);

    connect(&server, "acme", json!({"config": {"user": "ada"}})).await;
    assert_eq!(server.ended(&call(&server, "acme", 2).await).await["state"], "done");
    assert_eq!((asked().len(), &verified(home, &asked()[1])[1]["sub"]), (2, &json!("ada")));

    server.deploy("probe", "probe", &format!("{sections}issuer = 'me'\naudience = 'them'")).await;
    let older_form = openssl::run(home, "rsa -in key.pem -traditional");
    for key in [pem.replace('\n', "\r\n"), pem.replace('\n', "\\n"), older_form] {
        server.set_secret("KEY", &key).await;
        assert!(server.probe(json!([step])).await[0]["error"].is_null());
        let [header, claims] = verified(home, &asked().pop().unwrap());
        assert_eq!([&header["kid"], &claims["iss"], &claims["aud"]], [&Value::Null, &json!("me"), &json!("them")]);
    }
    let edwards = openssl::run(home, "genpkey -algorithm ED25519");
    for (key, words) in [("not a key", "no private key in PEM"), ("{\"a\": 1}", "`private_key`"), (&edwards, "RSA key")]
    {
        server.set_secret("KEY", key).await;
        assert_mentions(&server.probe(json!([step])).await[0]["error"], &[words]);
    }
}
