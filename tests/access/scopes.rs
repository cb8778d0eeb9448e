//! Tokens that are limited by names, and the ways round that which must not work.

use super::*;

/// A server whose things are called `ours…` or `theirs…`, and an admin token for the former.
async fn divided() -> (Server, Api) {
    let server = Server::start(Db::Sqlite).await;
    for side in ["ours", "theirs"] {
        server.set_secret(side, "value").await;
        done(&server, &format!("PUT /v1/queues/{side}-out"), "{}").await;
        let sections = format!("[allow]\nsecrets = ['{side}']\n[schedules.leap]\ncron = '0 0 29 2 *'");
        server.deploy(side, "hello", &sections).await;
        done(&server, &format!("PUT /v1/connections/{side}"), &json!({"worker": side}).to_string()).await;
    }
    let grant = json!({"actions": ["admin"], "queues": ["ours*"], "workers": ["ours*"], "secrets": ["ours*"]});
    let token = server.mint("limited", grant).await;
    (server, token)
}

#[tokio::test]
async fn listings_hints_and_bulk_actions_stay_within_a_tokens_names() {
    let (server, limited) = divided().await;
    for queue in ["ours-out", "theirs-out"] {
        server.enqueue(queue, "", &json!(1)).await;
        done(&server, &format!("POST /v1/leases/{}/fail", lease(&server, queue).await), r#"{"fatal": true}"#).await;
    }
    // A worker goes with its queues, even if the token does not limit workers.
    let by_queue =
        server.mint("by-queue", json!({"actions": ["read"], "queues": ["ours*"], "secrets": ["ours"]})).await;
    for noun in ["queues", "workers", "connections", "secrets", "schedules", "jobs", "logs"] {
        let path = format!("/v1/{noun}");
        assert!(server.get(&path).await.to_string().contains("theirs"), "{path}");
        for token in [&limited, &by_queue] {
            let seen = token.get(&path).await.to_string();
            assert!(seen.contains("ours") && !seen.contains("theirs"), "{path}: {seen}");
        }
    }
    assert_eq!(send(&by_queue, "GET /v1/workers/theirs/state", "").await.status, 403);

    let grant = json!({"actions": ["admin"], "queues": ["theirz-out"], "workers": ["theirz"], "secrets": ["theirz"]});
    let near = server.mint("near", grant).await;
    for line in [
        "GET /v1/queues/theirz-out",
        "GET /v1/workers/theirz",
        "GET /v1/connections/theirz",
        "DELETE /v1/secrets/theirz",
    ] {
        send(&server, line, "").await.assert_problem(404, &["did you mean \"theirs"]);
        let reply = send(&near, line, "").await;
        assert!(reply.status == 404 && !reply.text().contains("theirs"), "{line}: {reply:?}");
    }

    assert_eq!(send(&limited, "POST /v1/jobs/delete?all=true", "").await.json(200)["count"], 1);
    assert_eq!(server.count("theirs-out", "dead").await, 1);
    send(&limited, "GET /v1/audit", "").await.assert_problem(403, &["whole namespace"]);
}

#[tokio::test]
async fn no_job_can_be_sent_to_a_queue_beyond_a_tokens_names() {
    let (server, limited) = divided().await;
    let batch = "POST /v1/queues/ours-out/jobs/batch";
    let open = done(&server, "POST /v1/queues/theirs-out/jobs/batch?then=theirs-out&more=true", "[]").await.json(202);
    let joining = format!("{batch}?then_job={}", open["then"].as_str().unwrap());
    for (line, body, status) in [
        (&*format!("{batch}?then=theirs-out"), r#"[{"payload": 1}]"#, 403),
        (&joining, r#"[{"payload": 1}]"#, 404),
        ("PUT /v1/queues/ours-out", r#"{"on_dead": "theirs-out"}"#, 403),
        ("PUT /v1/connections/theirs", r#"{"worker": "ours"}"#, 403),
        ("POST /v1/queues/ours/jobs?connection=theirs", "1", 404),
    ] {
        assert_eq!(send(&limited, line, body).await.status, status, "{line}");
        assert!(status == 404 || send(&server, line, body).await.status != 403, "{line}");
    }
    let pointing = |queue: &str| json!({"destination": {"queue": queue}}).to_string();
    let refusal = send(&limited, "PATCH /v1/connections/ours", &pointing("theirs-out")).await;
    assert!(refusal.status >= 400 && refusal.text().contains("not among this token's"), "{refusal:?}");
    done(&limited, "PATCH /v1/connections/ours", &pointing("ours-out")).await;

    // A twin may be someone else's job.
    let sender = server.mint("sender", json!({"actions": ["enqueue"]})).await;
    let first = server.enqueue("ours-out", "?unique=u&tag=private", &json!("private")).await;
    let twin = send(&sender, "POST /v1/queues/ours-out/jobs?unique=u", "2").await.json(202);
    assert!(twin["id"] == *first && !twin.to_string().contains("private"), "{twin}");
}

#[tokio::test]
async fn a_worker_cannot_be_given_more_than_the_token_holds() {
    let (server, limited) = divided().await;
    let upstream = |secret: &str| format!("[upstreams.api]\nurl = 'https://api.invalid/{{{{secrets.{secret}}}}}'");
    let header = "[upstreams.api]\nurl = 'https://api.invalid'\nheaders = { Key = '{{secrets.theirs}}' }";
    for (sections, excess) in [
        ("[queues.theirs-out]", "queue \"theirs-out\""),
        ("[allow]\nqueues = ['theirs']", "queue \"theirs\""),
        ("[allow]\nsecrets = ['theirs']", "secret \"theirs\""),
        ("[allow]\nsecrets = ['absent']", "secret \"absent\""),
        ("[hooks.in]\nverify = { scheme = 'github', secret = 'theirs' }", "secret \"theirs\""),
        (header, "secret \"theirs\""),
        (&upstream("theirs"), "secret \"theirs\""),
    ] {
        limited.upload("ours", guests::component("hello"), sections).await.assert_problem(403, &[excess]);
    }
    limited.deploy("ours", "hello", &upstream("ours")).await;
    let (redirect, url) =
        ("PUT /v1/workers/ours/upstreams/api", r#"{"url": "https://api.invalid/{{secrets.theirs}}"}"#);
    send(&limited, redirect, url).await.assert_problem(403, &["secret \"theirs\""]);

    // What a wider token gave a worker is not this one's to redirect, replace or bring back.
    let wide = server.deploy("ours", "hello", header).await["version"].take();
    send(&limited, redirect, r#"{"url": "https://mine.invalid"}"#).await.assert_problem(403, &["secret \"theirs\""]);
    limited.upload("ours", guests::component("hello"), "").await.assert_problem(403, &["secret \"theirs\""]);
    let own_url = r#"{"config": {"a": 1}}"#;
    send(&limited, "PATCH /v1/connections/ours", own_url).await.assert_problem(403, &["secret \"theirs\""]);
    done(&server, "POST /v1/workers/ours/rollback", "").await;
    let job = limited.enqueue("ours", "?delay=1h", &json!({})).await;
    for line in [format!("POST /v1/workers/ours/rollback?to={wide}"), format!("POST /v1/jobs/{job}/move?to={wide}")] {
        send(&limited, &line, "").await.assert_problem(403, &["secret \"theirs\""]);
    }
    done(&limited, "POST /v1/workers/ours/rollback?to=1", "").await;

    // New code would write to a connection's destination too.
    done(&server, "PATCH /v1/connections/ours", r#"{"destination": {"queue": "theirs-out"}}"#).await;
    limited.upload("ours", guests::component("hello"), "").await.assert_problem(403, &["queue \"theirs-out\""]);
}

#[tokio::test]
async fn a_candidates_credentials_cannot_be_pointed_elsewhere() {
    let (server, limited) = divided().await;
    let plain = "[upstreams.api]\nurl = 'https://api.invalid'";
    server.deploy("ours", "hello", plain).await;
    let with_header = format!("{plain}\nheaders = {{ Key = '{{{{secrets.theirs}}}}' }}");
    let offered = crate::rollouts::offer(&server, "ours", "probe", &with_header, "10").await.json(201);
    let entry = server.get("/v1/audit?action=rollout.start").await["entries"][0].take();
    assert_eq!(entry["detail"]["candidate"], offered["versions"][2]["component"].as_str().unwrap());

    let redirections = [
        ("PUT /v1/workers/ours/upstreams/api", r#"{"url": "https://mine.invalid"}"#),
        ("PATCH /v1/connections/ours", r#"{"upstreams": {"api": "https://mine.invalid"}}"#),
    ];
    for (line, body) in redirections {
        send(&limited, line, body).await.assert_problem(403, &["secret \"theirs\""]);
    }
    // A connection's URL may be its customer's, whoever sets it.
    let (line, body) = redirections[1];
    send(&server, line, body).await.assert_problem(400, &["candidate", "lend_credentials"]);
    done(&limited, "POST /v1/connections/ours/disable", "").await;

    done(&limited, "DELETE /v1/workers/ours/rollout", "").await;
    for (line, body) in redirections {
        done(&limited, line, body).await;
    }
}

#[tokio::test]
async fn a_narrow_token_deletes_its_connection_whole_and_gets_no_more_of_a_wider_worker() {
    let (server, limited) = divided().await;
    done(&server, "PUT /v1/queues/theirs-out", r#"{"hold_key": true}"#).await;
    server.deploy("ours", "hello", "[allow]\nsecrets = ['theirs']").await;
    send(&limited, "PUT /v1/connections/ours/consent", "refresh").await.assert_problem(403, &["secret \"theirs\""]);
    done(&limited, "DELETE /v1/connections/ours", "").await;

    server.deploy("probe", "probe", "[recording]").await;
    let job = server.run("probe", &json!({"then": {"fatal": "no"}})).await["id"].take();
    let line = format!("GET /v1/jobs/{}/recording?component=false", job.as_str().unwrap());
    eventually("it is recorded", async || (send(&server, &line, "").await.status == 200).then_some(())).await;
    let by_queue = server.mint("by-queue", json!({"actions": ["admin"], "queues": ["probe"], "workers": []})).await;
    send(&by_queue, &line, "").await.assert_problem(403, &["worker \"probe\""]);
}
