//! `guests/dropzone-answers`, with its own manifest. The envelopes were made with Python's `hashlib`
//! and `openssl enc`; the encrypted ones as by a client built with `BOG.SwissArmyKnife` 1.11.0.

use serde_json::Value;

use super::{drop_off, get, pick_up, start};
use crate::support::{Server, Site, eventually};

const MANIFEST: &str = include_str!("../../guests/dropzone-answers/wharfie.toml");
const WORKER: &str = "dropzone-answers";

/// Drops off a question from `ada`, and picks up her answer.
async fn ask(server: &Server, question: &Value) -> Value {
    drop_off(server, "questions?tracking=7", &format!("{question:#}")).await;
    eventually("an answer with the question's tracking", async || {
        let inquiry = get(server, "payload/inquiry/answers?recipient=ada&tracking=7").await.json(200);
        (inquiry["Found"] == true).then_some(())
    })
    .await;
    assert_eq!(pick_up(server, "answers").await, None);
    serde_json::from_str(&pick_up(server, "answers?recipient=ada").await.unwrap()).unwrap()
}

#[tokio::test]
async fn the_asker_picks_up_an_answer_that_is_sealed_as_the_question_was() {
    let server = start(&Site::bare(None).with_guest(WORKER).await, &[]).await;
    let sections = MANIFEST.strip_prefix(&format!("name = \"{WORKER}\"\n")).unwrap();
    let envelopes: Value = serde_json::from_str(include_str!("example.json")).unwrap();

    server.deploy(WORKER, WORKER, sections).await;
    let plain = &envelopes["plain"];
    assert_eq!(ask(&server, &plain["question"]).await, plain["answer"]);

    server.set_secret("DROPZONE_PASSWORD", "pässword-0123456789").await;
    let encrypting = "[config]\nsalt = \"sält and pepper\"\n[allow]\nsecrets = [\"DROPZONE_PASSWORD\"]";
    server.deploy(WORKER, WORKER, &format!("{sections}\n{encrypting}")).await;
    let encrypted = &envelopes["encrypted"];
    let answer = ask(&server, &encrypted["question"]).await;
    // `Length` has random fillers.
    for field in ["Payload", "HashValidation", "IsEncrypted"] {
        assert_eq!(answer[field], encrypted["answer"][field], "{field}");
    }
}
