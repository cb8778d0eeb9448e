//! Gradual rollouts. Versions of `probe` tell themselves apart by their config.

use reqwest::{
    Method,
    multipart::{Form, Part},
};
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::{Api, Db, Reply, Server, assert_mentions, eventually, guests};

const ROLLOUT: &str = "/v1/workers/probe/rollout";
const SHARED: &str = "
[queues.probe]
retry = { attempts = 1, delay = '1ms' }
[hooks.web]
verify = 'none'
reply = true
";

on_both_stores!(a_candidate_takes_its_share_through_a_crash_until_it_is_promoted);

fn labelled(label: &str) -> String {
    format!("{SHARED}[config]\nlabel = '{label}'\n")
}

/// Uploads `guest` as a candidate version of `worker`.
pub async fn offer(api: &Api, worker: &str, guest: &str, sections: &str, share: &str) -> Reply {
    let form = Form::new()
        .part("component", Part::bytes(guests::component(guest)))
        .text("manifest", format!("name = '{worker}'\n{sections}"));
    Reply::to(api.request(Method::PUT, &format!("/v1/workers/{worker}?rollout={share}")).multipart(form)).await
}

async fn roll_out(api: &Api, sections: &str, share: &str) -> Reply {
    offer(api, "probe", "probe", sections, share).await
}

async fn set_share(api: &Api, share: Value) -> Reply {
    api.patch(ROLLOUT, &json!({ "share": share })).await
}

async fn label_of_job(api: &Api) -> Value {
    api.probe(json!([{"config": "label"}])).await[0].take()
}

async fn label_of_reply(server: &Server) -> Value {
    let request = server.client.post(format!("{}/hooks/probe/web", server.url));
    Reply::to(request.json(&json!({"steps": [{"config": "label"}]}))).await.json(200)["outputs"][0].take()
}

/// The active version, and the candidate.
async fn versions(api: &Api) -> Value {
    let worker = api.get("/v1/workers/probe").await;
    json!([worker["version"], worker["rollout"]["version"]])
}

async fn until_figures(api: &Api, figure: &str, wanted: [usize; 2]) {
    eventually(&format!("the versions' {figure} are {wanted:?}"), async || {
        let rollout = api.get(ROLLOUT).await;
        (["active", "candidate"].map(|side| rollout[side]["figures"][figure].clone()) == wanted).then_some(())
    })
    .await;
}

fn history(job: &Value) -> Value {
    job["attempts"].as_array().unwrap().iter().map(|attempt| json!([attempt["version"], attempt["outcome"]])).collect()
}

async fn a_candidate_takes_its_share_through_a_crash_until_it_is_promoted(db: Db) {
    let server = Server::with_probe(db, &labelled("old")).await;
    label_of_job(&server).await;
    let deployed = roll_out(&server, &labelled("new"), "30").await.json(201);
    assert_eq!([&deployed["version"], &deployed["rollout"]["version"], &deployed["rollout"]["share"]], [1, 2, 30]);

    server.enqueue_all("probe", vec![json!({"steps": [{"config": "label"}]}); 200]).await;
    server.until_count("probe", "done", 201).await;
    let on_candidate = server.all_jobs("queue=probe").await.iter().filter(|job| job["result"][0] == "new").count();
    assert!((20..100).contains(&on_candidate), "{on_candidate} of 200");
    until_figures(&server, "attempts", [200 - on_candidate, on_candidate]).await;

    assert_eq!(set_share(&server, json!(0)).await.json(200)["started_at"], deployed["rollout"]["started_at"]);
    assert_eq!([label_of_job(&server).await, label_of_reply(&server).await], ["old", "old"]);
    set_share(&server, json!(100)).await.json(200);
    let site = server.site.clone();
    server.stop(Signal::KILL).await;
    let server = site.start(&[]).await;
    assert_eq!([label_of_job(&server).await, label_of_reply(&server).await], ["new", "new"]);

    server.post(&format!("{ROLLOUT}/promote"), &json!({})).await.json(200);
    assert_eq!((versions(&server).await, label_of_job(&server).await), (json!([2, null]), json!("new")));
    server.send(Method::GET, ROLLOUT).await.assert_problem(404, &["no rollout"]);
    let audit = server.get("/v1/audit").await;
    let actions = Vec::from_iter(audit["entries"].as_array().unwrap().iter().map(|entry| entry["action"].clone()));
    assert_eq!(actions, ["rollout.promote", "rollout.share", "rollout.share", "rollout.start", "worker.deploy"]);
}

#[tokio::test]
async fn no_job_is_dead_by_the_candidate_alone() {
    let server = Server::with_probe(Db::Sqlite, SHARED).await;
    roll_out(&server, &format!("{SHARED}[limits]\nmemory = '8 MiB'"), "100").await.json(201);

    let saved = server.run("probe", &json!({"steps": [{"allocate_mib": 16}]})).await;
    assert_eq!(history(&saved), json!([[2, "failed"], [1, "done"]]));
    for (then, last) in [("retry", "failed"), ("fatal", "fatal")] {
        let hopeless = server.run("probe", &json!({"then": {then: "no"}})).await;
        assert_eq!((&hopeless["state"], history(&hopeless)), (&json!("dead"), json!([[2, "failed"], [1, last]])));
    }
    // This one fails only at its commit.
    server.probe(json!([{"set": {"key": "word", "value": "text"}}])).await;
    let refused = server.run("probe", &json!({"steps": [{"add": {"key": "word", "amount": 1}}]})).await;
    assert_eq!(history(&refused), json!([[2, "failed"], [1, "fatal"]]));
    until_figures(&server, "failures", [0, 4]).await;
}

#[tokio::test]
async fn a_flow_stays_on_its_version_whatever_becomes_of_the_rollout() {
    let server = crate::steps::site(Db::Sqlite).await.start(&[]).await;
    let begin = async || {
        let id = server.enqueue("flows", "", &json!([{"signal": ["go", 600_000]}, {"config": "label"}])).await;
        eventually("the flow waits", async || (server.job(&id).await["state"] == "waiting").then_some(())).await;
        id
    };
    let finish = async |id: String| {
        assert!(server.post(&format!("/v1/jobs/{id}/signals/go"), &json!(1)).await.status < 300);
        server.ended(&id).await["result"][1].take()
    };
    server.deploy("flows", "flow", "[config]\nlabel = 'old'").await;
    let early = begin().await;
    offer(&server, "flows", "flow", "[config]\nlabel = 'new'", "100").await.json(201);
    let late = begin().await;
    assert_eq!(finish(early).await, "old");
    server.delete("/v1/workers/flows/rollout").await.json(200);
    let after = begin().await;
    assert_eq!([finish(late).await, finish(after).await], ["new", "old"]);
}

#[tokio::test]
async fn a_rollback_or_a_deploy_of_something_else_ends_a_rollout() {
    let server = Server::with_probe(Db::Sqlite, &labelled("first")).await;
    server.deploy("probe", "probe", &labelled("second")).await;
    roll_out(&server, &labelled("third"), "100").await.json(201);
    server.upload("probe", guests::component("probe"), &labelled("second")).await.json(200);
    assert_eq!(versions(&server).await, json!([2, 3]), "deploying the active version again changes nothing");

    server.post("/v1/workers/probe/rollback", &json!({})).await.json(200);
    assert_eq!((versions(&server).await, label_of_job(&server).await), (json!([2, null]), json!("second")));
    roll_out(&server, &labelled("third"), "100").await.json(200);
    server.deploy("probe", "probe", &labelled("fourth")).await;
    assert_eq!((versions(&server).await, label_of_job(&server).await), (json!([4, null]), json!("fourth")));
    server.post("/v1/workers/probe/rollback", &json!({})).await.json(200);
    assert_eq!(versions(&server).await, json!([2, null]), "a candidate was never active");
}

#[tokio::test]
async fn a_candidate_is_held_to_its_token_its_ceilings_and_what_the_versions_share() {
    let server = Server::start(Db::Sqlite).await;
    let acme = server.namespace("acme", json!({})).await;
    roll_out(&acme, SHARED, "10").await.assert_problem(409, &["no version yet"]);
    acme.deploy("probe", "probe", SHARED).await;
    roll_out(&acme, "[queues.probe]", "10").await.assert_problem(409, &["[queues]", "by itself first"]);
    let ticking = format!("{SHARED}[schedules.tick]\ncron = '0 0 1 1 *'");
    roll_out(&acme, &ticking, "10").await.assert_problem(409, &["[schedules]"]);
    roll_out(&acme, &format!("{SHARED}[limits]\nmemory = '1 GiB'"), "10").await.assert_problem(403, &["256 MiB"]);
    roll_out(&acme, &labelled("new"), "101").await.assert_problem(400, &["0 to 100"]);

    let wish = json!({"name": "ci", "actions": ["deploy"], "queues": ["probe"]});
    let token = acme.post("/v1/tokens", &wish).await.json(201)["token"].as_str().unwrap().to_owned();
    let (limited, reaching) = (Api { token, ..acme.clone() }, format!("{SHARED}[allow]\nqueues = ['payroll']"));
    roll_out(&limited, &reaching, "10").await.assert_problem(403, &["payroll"]);
    assert_eq!(acme.get("/v1/workers/probe").await["versions"].as_array().unwrap().len(), 1);

    roll_out(&acme, &reaching, "0").await.json(201);
    set_share(&limited, json!(100)).await.assert_problem(403, &["payroll"]);
    limited.post(&format!("{ROLLOUT}/promote"), &json!({})).await.assert_problem(403, &["payroll"]);
    set_share(&acme, json!(-1)).await.assert_problem(400, &["0 to 100"]);
    limited.delete(ROLLOUT).await.json(200);
    assert_eq!(versions(&acme).await, json!([1, null]));
}

#[tokio::test]
async fn a_secret_that_only_the_candidate_needs_is_not_deleted_under_it() {
    let server = Server::with_probe(Db::Sqlite, "").await;
    server.set_secret("KEY", "swordfish").await;
    roll_out(&server, "[allow]\nsecrets = ['KEY']", "10").await.json(201);
    let delete = async |path: &str| server.delete(path).await;
    assert_eq!(server.get("/v1/secrets").await["secrets"][0]["workers"], json!(["probe"]));
    delete("/v1/secrets/KEY").await.assert_problem(409, &["probe", "drop the rollout"]);
    delete(ROLLOUT).await.json(200);
    assert_eq!(delete("/v1/secrets/KEY").await.status, 204);
}

#[tokio::test]
async fn the_commands_start_show_widen_and_end_a_rollout() {
    let server = Server::with_probe(Db::Sqlite, "").await;
    let home = server.site.home();
    std::fs::write(home.join("probe.wasm"), guests::component("probe")).unwrap();
    std::fs::write(home.join("new.toml"), "name = 'probe'\n[config]\nlabel = 'new'").unwrap();
    let says = async |line: &str, parts: &[&str]| assert_mentions(&json!(server.cli(line).await.text()), parts);
    let deploy = "deploy probe.wasm --manifest new.toml --rollout 10";
    says(deploy, &["version 2", "10%", "version 1"]).await;
    says("workers versions probe", &["active", "candidate, 10%"]).await;
    says("rollouts drop probe", &["version 1"]).await;
    says(deploy, &["10%"]).await;
    says("rollouts set probe --share 100", &["takes 100%"]).await;
    assert_eq!(label_of_job(&server).await, "new");
    until_figures(&server, "attempts", [0, 1]).await;
    says("rollouts show probe", &["candidate", "0 (0.0%)", "P99"]).await;
    says("rollouts promote probe", &["now runs version 2"]).await;
}
