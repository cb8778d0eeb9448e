//! What each route answers.

use super::*;

on_both_stores!(payloads_wait_in_one_line_for_each_recipient, references_keep_to_their_quotas_and_expiries);

const NOT_YET: &str = "0001-01-01T00:00:00";

async fn payloads_wait_in_one_line_for_each_recipient(db: Db) {
    let server = start(&Site::new(db).await, &[]).await;
    let large = "x".repeat(40_000);
    drop_off(&server, "z?recipient=ada+l&tracking=t%0A1&expiresOn=2999-01-02T03:04:05", "for ada").await;
    drop_off(&server, "z?expiresOn=2001-01-01T00:00:00&tracking=old", "stale").await;
    drop_off(&server, "z?recipient=&expiresOn=9999-12-31T23:59:59", "\u{feff}é😀").await;
    drop_off(&server, "z?recipient=*&expiresOn=2001-01-01", &large).await;
    drop_off(&server, "z?recipient=+", &large).await;
    drop_off(&server, "z", "").await;
    assert_eq!(post_as(&server, "payload/dropoff/z", "application/json", r#""a \"b\"""#).await.status, 201);
    assert_eq!(holds(&server, "z").await, json!([7, 7 + 5 + 3 + 80_000 + 5]));
    assert_eq!(statistics(&server, "z", ["Recipients", "LastPickup"]).await, json!([{"*": 6, "ada l": 1}, NOT_YET]));

    for (query, found, expiration) in [
        ("recipient=ada+l&tracking=t%0A1", true, "2999-01-02T03:04:05+05:30"),
        ("recipient=ada+l&tracking=t%0A1&expiresOn=2998-01-01T00:00:00Z", true, "2998-01-01T05:30:00+05:30"),
        ("tracking=t%0A1", false, NOT_YET),
        ("recipient=ada+l", false, NOT_YET),
        ("tracking=old&expireOn=ignored", true, "2001-01-01T00:00:00+05:30"),
        ("tracking=", true, "9999-12-31T23:59:59.9999999"),
    ] {
        let answer = get(&server, &format!("payload/inquiry/z?{query}")).await.json(200);
        assert_eq!((&answer["Found"], &answer["Expiration"]), (&json!(found), &json!(expiration)), "{query}");
    }
    let unfound = format!("{{\n  \"Tracking\": \"x\",\n  \"Found\": false,\n  \"Expiration\": \"{NOT_YET}\"\n}}");
    assert_says(&get(&server, "payload/inquiry/z?tracking=x").await, 200, &unfound);

    assert_eq!(pick_up(&server, "z?recipient=Ada+l").await, None);
    assert_eq!(pick_up_all(&server, "z").await, ["é😀", &large, "", "a \"b\""]);
    assert_says(&get(&server, "Payload/PICKUP/z/?RECIPIENT=ada%20l&colour=red").await, 200, "for ada");
    let after = statistics(&server, "z", ["Recipients", "PayloadCount", "PayloadSize", "PayloadExpiredCount"]).await;
    assert_eq!(after, json!([{"*": 0, "ada l": 0}, 0, 0, 2]));
    assert_mentions(&statistics(&server, "z", ["LastPickup"]).await[0], &["+05:30"]);
    assert!(server.all_jobs("queue=dropzone.zone-1").await.is_empty());

    set_metrics(&server, "z", json!({"maxpayloadcount": 2, "MAXPAYLOADSIZE": 5})).await;
    drop_off(&server, "z", "😀😀").await;
    drop_off(&server, "z?recipient=bo", "a").await;
    assert_refused(&post(&server, "payload/dropoff/z", "b").await, 429, "MaxPayloadSize is 5");
    assert_refused(&post(&server, "payload/dropoff/z", "").await, 429, "MaxPayloadCount is 2");
    set_metrics(&server, "z", json!({"MaxReferencesCount": 7})).await;
    let metrics = json!({
        "MaxPayloadCount": 500, "MaxPayloadSize": 10_485_760, "MaxReferencesCount": 7, "MaxReferenceSize": 10_485_760
    });
    assert_eq!(statistics(&server, "z", ["Metrics", "PayloadDropOffsFailedCount"]).await, json!([metrics, 2]));
}

async fn references_keep_to_their_quotas_and_expiries(db: Db) {
    let server = start(&Site::new(db).await, &[]).await;
    let set = async |place: &str, text: &str| post(&server, &format!("reference/set/z/{place}"), text).await;
    let held = async || statistics(&server, "z", ["ReferenceCount", "ReferenceSize", "ReferenceExpiredCount"]).await;
    assert_refused(&delete(&server, "reference/drop/z/a").await, 404, "no zone");
    set_metrics(&server, "z", json!({"MaxReferencesCount": 4, "MaxReferenceSize": 10})).await;
    assert_says(&set("Zed", "123456").await, 201, "Reference accepted");
    assert_eq!(set("Zed?expiresOn=1%2F2%2F2999+3%3A04%3A05%E2%80%AFPM", "😀345678").await.status, 201);
    assert_eq!(set("old?expiresOn=09/26/2001+13:05:09", "ab").await.status, 201);
    assert_eq!(set("a%20b", "").await.status, 201);
    assert_refused(&set("more", "x").await, 429, "MaxReferenceSize");
    assert_refused(&set("more?expiresOn=26.09.2030", "").await, 400, "not a date");
    assert_eq!(set("last", "").await.status, 201);
    assert_refused(&set("last", "").await, 429, "MaxReferencesCount is 4");

    let listed = get(&server, "reference/list/z").await;
    assert_eq!(listed.json(200), json!(["a b", "last", "Zed"]));
    assert_eq!(listed.headers["content-type"], "application/json; charset=utf-8");
    assert_eq!(held().await, json!([4, 10, 0]));
    assert_says(&get(&server, "reference/get/z/Zed").await, 200, "😀345678");
    assert_says(&get(&server, "reference/get/z/a%20b").await, 200, "");
    for key in ["old", "zed"] {
        assert_eq!(get(&server, &format!("reference/get/z/{key}")).await.status, 204);
    }
    assert_eq!(held().await, json!([3, 8, 1]));
    for _ in 0..2 {
        assert_says(&delete(&server, "reference/drop/z/Zed").await, 200, "OK");
    }
    assert_eq!(held().await, json!([2, 0, 1]));
    assert_eq!(statistics(&server, "z", ["ReferenceSetsFailedCount"]).await, json!([2]));
}

#[tokio::test]
async fn blobs_need_no_zone_and_outlive_clear_and_reset() {
    let server = start(&Site::bare(None), &["--dropzone-max-zones", "1"]).await;
    drop_off(&server, "only", "1").await;
    for (key, text) in [("b.txt", "first"), ("b.txt", "sécond"), ("a-1.", "")] {
        let reply = post(&server, &format!("blob/set/files/{key}"), text).await;
        assert_says(&reply, 201, "Blob accepted and successfully persisted");
    }
    for path in ["statistics/new", "payload/pickup/new", "payload/inquiry/new", "reference/list/new"] {
        assert_refused(&get(&server, path).await, 429, "--dropzone-max-zones");
    }
    let long_key = format!("new/{}", "k".repeat(901));
    assert_refused(&post(&server, &format!("reference/set/{long_key}"), "x").await, 400, "900 bytes");
    assert_refused(&get(&server, &format!("reference/get/{long_key}")).await, 400, "900 bytes");
    assert_refused(&delete(&server, &format!("reference/drop/{long_key}")).await, 400, "900 bytes");
    assert_says(&get(&server, "clear/files").await, 200, "drop zone files cleared");
    assert_says(&get(&server, "reset").await, 200, "all drop zone data cleared");
    assert_eq!(pick_up(&server, "new").await, None);

    assert_eq!(get(&server, "blob/list/files").await.json(200), json!(["a-1.", "b.txt"]));
    assert_says(&get(&server, "blob/get/files/b.txt").await, 200, "sécond");
    assert_says(&get(&server, "blob/get/files/a-1.").await, 200, "");
    for _ in 0..2 {
        assert_says(&delete(&server, "blob/drop/files/b.txt").await, 200, "");
    }
    assert_says(&get(&server, "blob/get/files/b.txt").await, 200, "");
    for name in ["a", "1a", "a-", "a%2Fb", "a%20b", &"a".repeat(61)] {
        assert_refused(&post(&server, &format!("blob/set/files/{name}"), "x").await, 400, "2 to 60");
        assert_refused(&get(&server, &format!("blob/list/{name}")).await, 400, "2 to 60");
    }
}

#[tokio::test]
async fn bad_input_is_refused_in_the_protocols_order_and_stores_nothing() {
    let server = start(&Site::bare(None), &[]).await;
    let stranger = |path: &str| anonymous(&server, Method::POST, path);
    assert_refused(&Reply::to(stranger("reference/set/z/k").body("x".repeat(41_000_000))).await, 413, "limit");
    assert_refused(&Reply::to(stranger("payload/dropoff/z?expiresOn=soon")).await, 400, "not a date");
    assert_eq!(Reply::to(stranger("reference/set/z/k?expiresOn=soon")).await.status, 401);
    assert_eq!(Reply::to(stranger("blob/set/1/2")).await.status, 401);

    for (path, content_type, body, status, cause) in [
        ("payload/dropoff/z", "application/octet-stream", &b"x"[..], 415, "text/plain"),
        ("payload/dropoff/z", "application/json", b"{}", 400, "JSON string"),
        ("payload/dropoff/z", "text/plain", b"\xff", 400, "UTF-8"),
        ("payload/dropoff/%ff", "text/plain", b"x", 400, "UTF-8"),
        ("payload/dropoff/z?recipient=a%00", "text/plain", b"x", 400, "control character"),
        (&format!("payload/dropoff/{}", "z".repeat(257)), "text/plain", b"x", 400, "256 bytes"),
        (&format!("reference/set/z/{}", "k".repeat(901)), "text/plain", b"x", 400, "900 bytes"),
        ("metrics/z", "text/plain", b"{}", 415, "application/json"),
        ("metrics/z", "application/json", b"", 400, "JSON object"),
        ("metrics/z", "application/json", b"{\"MaxPayloadCount\": 0}", 400, "MaxPayloadCount"),
        ("metrics/z", "application/json", b"{\"MaxPayloadCount\": 2147483648}", 400, "2147483647"),
        ("metrics/z", "application/json", b"{\"MaxReferenceSize\": null}", 400, "MaxReferenceSize"),
        ("payload/pickup/z", "text/plain", b"", 404, "no route"),
        ("payload/dropoff/z/more", "text/plain", b"", 404, "no route"),
    ] {
        assert_refused(&post_as(&server, path, content_type, body).await, status, cause);
    }
    assert_eq!(holds(&server, "z").await, json!([0, 0]));
    drop_off(&server, "a%00%0A%2F%F0%9F%98%80", "odd").await;
    assert_eq!(statistics(&server, "a%00%0a%2f😀", ["Name", "PayloadCount"]).await, json!(["a\0\n/😀", 1]));
}

#[tokio::test]
async fn the_explorer_lists_every_route_and_head_reaches_none() {
    let server = start(&Site::bare(None), &[]).await;
    drop_off(&server, "zone", "kept").await;
    let spec = server.get("/openapi.json").await;
    let paths = spec["paths"].as_object().unwrap().keys().filter_map(|path| path.strip_prefix("/dropzone/api/"));
    let paths = Vec::from_iter(paths.map(|path| path.replace(['{', '}'], "")));
    assert_eq!(paths.len(), 18);
    for path in paths {
        assert_eq!(Reply::to(request(&server, Method::HEAD, &path)).await.status, 404, "{path}");
    }
    assert_eq!(pick_up_all(&server, "zone").await, ["kept"]);

    let doubled = server.client.get(format!("{}/dropzone//API/HeartBeat", server.url)).header("accesstoken", ACCESS);
    let reply = Reply::to(doubled).await;
    let heartbeat: Value = serde_json::from_str(reply.json(200).as_str().unwrap()).unwrap();
    assert_eq!((&heartbeat["name"], &heartbeat["version"]), (&json!("BOG.DropZone"), &json!("2.4.4.0")));
    assert_eq!(reply.headers["x-server-app"], "BOG.DropZone v2.4.4.0");
}
