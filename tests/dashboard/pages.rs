//! What each page shows, and to whom.

use std::collections::BTreeSet;

use super::*;

on_both_stores!(
    every_page_that_a_link_leads_to_renders_and_keeps_markup_as_text,
    jobs_of_many_queues_are_listed_in_order
);

const MANIFEST: &str = r#"
[allow]
queues = ["audit"]
secrets = ["PEPPER"]
[config]
label = "<script>alert(1)</script>"
[upstreams.crm]
url = "https://crm.example.com/v2"
[hooks.in]
verify = "none"
[hooks.signed]
verify = { scheme = "github", secret = "PEPPER" }
[schedules.nightly]
cron = "30 2 1 1 *"
"#;

/// Follows links from `start`, to one page of each shape, and gives them all as one text.
async fn crawl(visitor: &mut Visitor, start: &str) -> String {
    let (mut all, mut seen, mut left) = (String::new(), BTreeSet::new(), vec![start.to_owned()]);
    while let Some(path) = left.pop() {
        let page = visitor.page(&path).await;
        assert!(
            !page.contains("<script>") && !page.contains("<img src=x") && !page.contains(" style="),
            "{path}: {page}"
        );
        for link in between(&page, "href=\"", ">").filter(|link| link.starts_with('/') && !link.contains("download=")) {
            let link = unescaped(link.split('"').next().unwrap());
            let (path, query) = link.split_once('?').unwrap_or((&link, ""));
            let names =
                BTreeSet::from_iter(query.split('&').filter_map(|pair| Some(pair.split_once('=')?.0.to_owned())));
            if !path.contains("/assets/") && !path.contains("/ns/") && seen.insert((path.to_owned(), names)) {
                left.push(link);
            }
        }
        all += &page;
    }
    all
}

async fn every_page_that_a_link_leads_to_renders_and_keeps_markup_as_text(db: Db) {
    let server = Server::start(db).await;
    let mut visitor = Visitor::signed_in(&server, TOKEN).await;
    let lessons = ["wharfie new greeter", "wharfie queues set", "[hooks.", "[schedules.", "wharfie secrets set"];
    let empty = crawl(&mut visitor, "/").await;
    assert_shows(&empty, &lessons);
    assert_shows(&empty, &["connections create", "[bridges.", "tokens create", "namespaces create", "Last seen"]);

    server.set_secret("PEPPER", "never-to-be-shown").await;
    server.declare("audit").await;
    server.deploy("probe", "probe", MANIFEST).await;
    server.namespace("acme", json!({})).await;
    server.mint("ci", json!({"actions": ["deploy"], "queues": ["eu-*"]})).await;
    let connection = json!({"worker": "probe", "config": {"label": MARKUP}});
    assert!(server.put("/v1/connections/globex", &connection).await.status < 300);
    dead_job(&server, MARKUP).await;
    server.probe(json!([{"set": {"key": MARKUP, "value": MARKUP}}, {"echo": MARKUP}])).await;
    let labelled = server.request(Method::POST, "/v1/queues/audit/jobs").query(&[("tag", MARKUP), ("key", MARKUP)]);
    Reply::to(labelled.header("wharfie-header-note", MARKUP).header("content-type", "text/html").body(MARKUP))
        .await
        .json(202);
    server.post("/hooks/probe/in", &json!({})).await.json(200);
    assert_eq!(server.post("/hooks/probe/signed", &json!({})).await.status, 401);

    let full = crawl(&mut visitor, "/").await;
    assert_shows(
        &full,
        &[MARKUP, "Why jobs died", "attention", "Why it waits", "Attempt 1", "crm.example.com", "30 2 1 1 *", "globex"],
    );
    assert_shows(&full, &["/hooks/probe/signed", "PEPPER", "eu-*", "worker.deploy", "acme", "<polyline"]);
    assert!(!full.contains("never-to-be-shown"));
    assert_eq!(visitor.get("/ui/jobs/job_0000000000000001").await.status, 404);
    assert_shows(&visitor.page("/ui/jobs?queue=prob").await, &["did you mean \"probe\""]);
}

#[tokio::test]
async fn a_huge_or_binary_payload_makes_a_small_page_and_a_harmless_file() {
    let server = Server::start(Db::Sqlite).await;
    server.declare("files").await;
    let mut visitor = Visitor::signed_in(&server, TOKEN).await;
    for (content_type, payload, shown) in [
        ("text/html", MARKUP.repeat(40_000).into_bytes(), "Too large to show"),
        ("image/png", [0x89, 0, 0xff].repeat(30_000), "89 00 ff"),
        ("application/json", br#"{"z":12345678901234567890123,"a":1}"#.to_vec(), "12345678901234567890123"),
    ] {
        let request = server.request(Method::POST, "/v1/queues/files/jobs").header("content-type", content_type);
        let job = Reply::to(request.body(payload.clone())).await.json(202);
        let path = format!("/ui/jobs/{}", job["id"].as_str().unwrap());
        assert_eq!(location(&visitor.get(&path.replace("jobs/", "find?q=")).await), path);
        let page = visitor.page(&path).await;
        assert_shows(&page, &[shown]);
        assert!(page.len() < 20_000, "{}", page.len());
        let file = visitor.get(&format!("{path}/payload")).await;
        assert!(file.bytes == payload);
        assert_eq!(
            [&file.headers["content-type"], &file.headers["content-disposition"]],
            ["application/octet-stream", "attachment"]
        );
    }
}

#[tokio::test]
async fn a_flow_shows_its_steps_and_children_and_what_it_waits_for() {
    let server = crate::steps::site(Db::Sqlite).await.start(&[]).await;
    server.declare("out").await;
    server.deploy("script", "flow", "[allow]\nqueues = [\"out\"]\n").await;
    let script = json!([{"step": ["charge", [{"echo": "receipt-7"}]]}, {"fan_out": ["ship", [[2, "out", {}, 0]]]}]);
    let id = server.enqueue("script", "", &script).await;
    server.until_count("script", "waiting", 1).await;
    let child = server.all_jobs("queue=out").await[0]["id"].take();
    let page = Visitor::signed_in(&server, TOKEN).await.page(&format!("/ui/jobs/{id}")).await;
    let (_, timeline) = page.split_once("Timeline").unwrap();
    assert_shows(timeline, &["charge", "receipt-7", "ship", "2 total", child.as_str().unwrap()]);
    assert_shows(&page, &["Why it waits"]);
}

#[tokio::test]
async fn a_token_sees_and_is_offered_only_what_its_scope_allows() {
    let server = Server::with_probe(Db::Sqlite, "").await;
    server.declare("payroll").await;
    let initech = server.namespace("initech", json!({})).await;
    initech.declare("anvils").await;
    let id = dead_job(&server, "broken").await;

    let reader = server.mint("reader", json!({"actions": ["read"], "queues": ["probe"]})).await.token;
    let mut reader = Visitor::signed_in(&server, &reader).await;
    let seen = crawl(&mut reader, "/").await;
    assert_shows(&seen, &[&id, "broken"]);
    for hidden in ["/do/", "/ui/deploy", "/ui/tokens", "/ui/nodes", "payroll", "initech"] {
        assert!(!seen.contains(hidden), "{hidden}");
    }
    assert_eq!(reader.post("/ui/do/retry-job", &[("job", &id)]).await.status, 403);
    assert_eq!(server.job(&id).await["state"], "dead");

    let tenant = initech.mint("owner", json!({"actions": ["admin"]})).await.token;
    let mut tenant = Visitor::signed_in(&server, &tenant).await;
    let seen = crawl(&mut tenant, "/").await;
    assert_shows(&seen, &["anvils", "/do/pause-queue", "/ui/tokens", "Ceilings"]);
    for hidden in ["payroll", "probe", "/ui/namespaces", "/ui/nodes"] {
        assert!(!seen.contains(hidden), "{hidden}");
    }
    for (path, status) in [("/ui/ns/default/queues", 403), ("/ui/namespaces", 403), (&*format!("/ui/jobs/{id}"), 404)] {
        assert_eq!(tenant.get(path).await.status, status, "{path}");
    }

    let mut operator = Visitor::signed_in(&server, TOKEN).await;
    assert_shows(&operator.page("/ui/queues").await, &["href=\"/ui/ns/initech/queues\"", "payroll"]);
    assert!(!operator.act("/ui/ns/initech/queues", "pause-queue", &[]).await.contains("payroll"));
    assert_eq!(initech.get("/v1/queues/anvils").await["paused"], true);
}

/// Enough queues that a listing first finds where each begins.
async fn jobs_of_many_queues_are_listed_in_order(db: Db) {
    let server = Server::start(db).await;
    let queues = Vec::from_iter((0..20).map(|number| format!("q{}", number * 7 % 20)));
    let mut ids = Vec::new();
    for queue in &queues {
        server.declare(queue).await;
    }
    for queue in queues.iter().chain(queues.iter().rev()) {
        ids.push(server.enqueue(queue, "?tag=plain", &json!(0)).await);
    }
    let urgent = server.enqueue("q3", "?priority=1", &json!(0)).await;
    let listed = async |filter: &str| {
        let (mut all, mut query) = (Vec::new(), String::new());
        loop {
            let page = server.get(&format!("/v1/jobs?limit=7{filter}{query}")).await;
            all.extend(page["jobs"].as_array().unwrap().iter().map(|job| job["id"].as_str().unwrap().to_owned()));
            let Some(next) = page["next"].as_str() else { return all };
            query = format!("&cursor={next}");
        }
    };
    assert_eq!(listed("").await, Vec::from_iter([&urgent].into_iter().chain(&ids).cloned()));
    assert_eq!(listed("&tag=plain").await, Vec::from_iter(ids.iter().rev().cloned()));
    for id in &ids {
        server.send(Method::POST, &format!("/v1/jobs/{id}/cancel")).await.json(200);
    }
    assert_eq!(listed("").await, Vec::from_iter([&urgent].into_iter().chain(ids.iter().rev()).cloned()));
}
