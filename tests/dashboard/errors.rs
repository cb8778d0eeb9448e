//! Dead letters, grouped by their errors.

use super::*;

on_both_stores!(one_group_of_dead_letters_is_retried_and_the_others_stay);

async fn one_group_of_dead_letters_is_retried_and_the_others_stay(db: Db) {
    let server = Server::with_probe(db, "").await;
    let mut ids = Vec::new();
    for error in
        ["order 17: \"crm\" answered 503", "order 9: \"crm\" answered 404", "order 23456: \"crm\" answered 503\nmore"]
    {
        ids.push(dead_job(&server, error).await);
    }
    let found = server.get("/v1/jobs/errors").await;
    assert_eq!(
        (&found["dead"], &found["examined"], found["groups"].as_array().unwrap().len()),
        (&json!(3), &json!(3), 2)
    );
    let group = &found["groups"][0];
    assert_eq!((&group["pattern"], &group["count"]), (&json!("order *: \"crm\" answered 503"), &json!(2)));
    assert_eq!((&group["last_job"], &group["exact"]), (&json!(ids[2]), &json!(true)));
    let members = server.request(Method::GET, "/v1/jobs").query(&[("error_group", group["pattern"].as_str())]);
    assert_eq!(Reply::to(members).await.json(200)["jobs"].as_array().unwrap().len(), 2);

    server.send(Method::POST, "/v1/queues/probe/pause").await.json(200);
    let page = Visitor::signed_in(&server, TOKEN).await.act("/", "retry-jobs", &[]).await;
    assert_shows(&page, &["Jobs put back in their queues: 2."]);
    for (id, state) in ids.iter().zip(["ready", "dead", "ready"]) {
        assert_eq!(server.job(id).await["state"], state);
    }
}

#[tokio::test]
async fn grouping_looks_at_a_bounded_number_and_a_retry_reaches_past_them() {
    let server = Server::with_probe(Db::Sqlite, "[queues.probe]\n[queues.flood]").await;
    dead_job(&server, "rare").await;
    server
        .enqueue_all("flood", (0..2100).map(|number| json!({"then": {"fatal": format!("row {number} is bad")}})))
        .await;
    server.until_count("flood", "dead", 2100).await;
    let found = server.get("/v1/jobs/errors").await;
    assert_eq!((&found["dead"], &found["examined"]), (&json!(2101), &json!(2000)));
    let groups = found["groups"].as_array().unwrap().iter().map(|it| json!([it["pattern"], it["count"], it["exact"]]));
    assert_eq!(Value::from_iter(groups), json!([["row * is bad", 1999, false], ["rare", 1, true]]));

    // A search strides over those that do not match, and still gives no more than was asked for.
    assert_eq!(server.get("/v1/jobs?error_group=rare&limit=5").await["jobs"][0]["error"], "rare");
    let first = server.get("/v1/jobs?error=row%201&limit=5").await["jobs"].take();
    let all = server.all_jobs("error=row%201").await;
    assert!((1..=5).contains(&first.as_array().unwrap().len()), "{first}");
    assert_eq!((&first[0]["id"], all.len()), (&all[0]["id"], 1111));

    server.send(Method::POST, "/v1/queues/flood/pause").await.json(200);
    let retry = server.request(Method::POST, "/v1/jobs/retry").query(&[("error_group", "row * is bad")]);
    assert_eq!(Reply::to(retry).await.json(200)["count"], 2100);
}
