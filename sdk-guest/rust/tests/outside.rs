//! HTTP calls, SQL, blobs, config, hook jobs and replies, against `TestWorker`'s stand-ins.

use std::{
    collections::BTreeMap,
    io::{self, Read, Seek, SeekFrom, Write},
    time::Duration,
};

use serde::Deserialize;
use serde_json::{Value, json};
use wharfie_sdk::{
    Body, CallError, Context, Delivery, Error, Request, Response, Result,
    sql::{self, Rows},
    testing::{SqlError, TestWorker},
};

fn answering(response: Response) -> TestWorker {
    let mut worker = TestWorker::new();
    worker.on_http(move |_| response.clone());
    worker
}

fn is_fatal(error: CallError) -> bool {
    matches!(error.into(), Error::Fatal(_))
}

#[test]
fn text_stays_one_segment_or_one_value_of_a_url() {
    let mut worker = answering(Response::new(204));
    let mut call = |text: &str| {
        worker.call(|ctx| {
            ctx.upstream("api").get("/users/{name}/{id}").param("name", text).param("id", 7).query("q", text).send()
        })
    };
    call("../a b?c#{id}&é").unwrap();
    for text in ["", ".", ".."] {
        assert!(is_fatal(call(text).unwrap_err()));
    }
    worker.call(|ctx| ctx.upstream("api").get("@other.test/").send()).unwrap();

    let encoded = "..%2Fa%20b%3Fc%23%7Bid%7D%26%C3%A9";
    assert_eq!(
        Vec::from_iter(worker.requests().into_iter().map(|request| request.url)),
        [format!("http://api.upstream/users/{encoded}/7?q={encoded}"), "http://api.upstream/@other.test/".into()]
    );
}

#[test]
fn a_body_is_sent_with_its_type_and_any_known_length() {
    let mut worker = answering(Response::new(204));
    let sent = worker.call(|ctx| {
        let post = || ctx.upstream("api").post("/");
        post().send()?;
        post().form(&[("a", "b c")]).send()?;
        post().header("Content-Type", "application/vnd.api+json").json(&[1]).send()?;
        post().stream("text/csv", &b"a,b"[..], None).send()
    });
    sent.unwrap();
    let requests = worker.requests();
    assert_eq!(
        Vec::from_iter(requests.iter().map(|sent| (
            sent.header("content-type"),
            sent.header("content-length"),
            &*sent.body
        ))),
        [
            (None, Some("0"), &b""[..]),
            (Some("application/x-www-form-urlencoded"), Some("5"), b"a=b+c"),
            (Some("application/vnd.api+json"), Some("3"), b"[1]"),
            (Some("text/csv"), None, b"a,b"),
        ]
    );
}

#[test]
fn only_a_status_that_can_change_is_retried() {
    for (statuses, wanted) in [(&[401, 403, 408, 409, 429, 500, 503][..], false), (&[301, 400, 404, 422], true)] {
        for &status in statuses {
            let mut worker = answering(Response::text(format!("no\n\x1bway{}", "!".repeat(9_000))).with_status(status));
            let error =
                worker.call(|ctx| ctx.http().get("https://a.test/x?key=k").send()?.error_for_status()).unwrap_err();
            let text = format!("{error:#}");
            assert!(text.starts_with(&format!(
                r#"calling "GET https://a.test/x" failed: the upstream answered {status}: no way!"#
            )));
            assert!(text.len() < 700 && text.ends_with("!…"), "{text}");
            assert_eq!((error.status(), is_fatal(error)), (Some(status), wanted));
        }
    }
}

#[test]
fn a_body_past_the_bound_can_only_be_streamed() {
    let mut worker = answering(Response::text("12345"));
    let mut get = |limit| worker.call(|ctx| ctx.upstream("api").get("").send()).unwrap().limit(limit);
    assert_eq!(get(5).text().unwrap(), "12345");
    assert!(is_fatal(get(4).bytes().unwrap_err()));
    assert_eq!(io::read_to_string(get(4)).unwrap(), "12345");
}

#[test]
fn rows_are_read_by_name_by_order_or_as_one_value() {
    #[derive(Debug, PartialEq, Deserialize)]
    struct Order {
        total: f64,
        note: Option<String>,
        tags: Vec<String>,
        seal: Vec<u8>,
    }
    let cells = vec![sql::Value::Null, "2.50".into(), json!(["a"]).into(), vec![7_u8].into()];
    let rows = Rows::of(&["note", "total", "tags", "seal"], vec![cells]);
    assert_eq!(rows.all::<Order>().unwrap(), [Order { total: 2.5, note: None, tags: vec!["a".into()], seal: vec![7] }]);
    assert_eq!(rows.first().unwrap(), Some(((), "2.50".to_owned(), json!(["a"]), [7])));
    let counts = Rows::of(&["sum"], vec![vec!["12".into()], vec![sql::Value::Null]]);
    assert_eq!(counts.all::<Option<i64>>().unwrap(), [Some(12), None]);

    let error = rows.all::<BTreeMap<String, Option<String>>>().unwrap_err();
    assert!(format!("{error:#}").contains("row 1 does not fit the type asked for: tags: "), "{error:#}");
    assert!(is_fatal(rows.all::<i64>().unwrap_err()));
}

#[test]
fn a_failed_statement_rolls_back_and_is_retried_only_if_it_can_pass() {
    for (code, wanted) in [("23505", true), ("42601", true), ("42P01", false), ("40001", false), ("57014", false)] {
        let mut worker = TestWorker::new();
        worker.on_sql(move |_| Err(SqlError { code: Some(code.into()), message: "no".into(), is_transient: !wanted }));
        let error = worker.call(|ctx| ctx.sql("db").begin()?.execute("X", (1, None::<bool>))).unwrap_err();
        assert_eq!(error.sql_state(), Some(code));
        assert_eq!(is_fatal(error), wanted, "{code}");
        assert_eq!(Vec::from_iter(worker.statements().into_iter().map(|run| run.text)), ["BEGIN", "X", "ROLLBACK"]);
    }
}

#[test]
fn a_blob_reads_back_from_any_place_and_goes_with_a_failed_attempt() {
    let bytes: Vec<u8> = (0..700_000).map(|index| (index % 251) as u8).collect();
    let mut worker = TestWorker::new();
    let mut id = String::new();
    let failed = worker.call(|ctx| {
        let mut writer = ctx.blobs().create("a/b")?;
        writer.write_all(&bytes[..10])?;
        writer.write_all(&bytes[10..])?;
        id = writer.finish()?;
        let mut reader = ctx.blobs().open(&id)?;
        let seeks = [SeekFrom::Start(5), SeekFrom::Current(-3), SeekFrom::End(-300_000), SeekFrom::Current(-290_000)];
        for (to, place) in seeks.into_iter().zip([5, 270_002, 400_000, 380_000]) {
            let mut read = vec![0; 270_000];
            assert_eq!(reader.seek(to)?, place as u64);
            reader.read_exact(&mut read)?;
            assert!(read == bytes[place..][..read.len()]);
        }
        assert!(reader.seek(SeekFrom::End(-700_001)).is_err());
        Err::<(), _>(Error::retry("later"))
    });
    assert_eq!((failed, worker.blob(&id)), (Err(Error::retry("later")), None));
}

#[test]
fn config_that_is_absent_or_of_another_type_waits_for_an_operator() {
    let mut worker = TestWorker::new();
    worker.set_config("limit", &3);
    assert_eq!(worker.call(|ctx| ctx.config::<u32>("limit")).unwrap(), 3);
    assert_eq!(worker.call(|ctx| ctx.config::<Option<u32>>("other")).unwrap(), None);
    for key in ["limit", "other"] {
        assert!(!is_fatal(worker.call(|ctx| ctx.config::<String>(key)).unwrap_err()));
    }
}

#[wharfie_sdk::task]
fn receive(delivery: Delivery) -> Result<Value> {
    Ok(json!([delivery.method(), delivery.query::<BTreeMap<String, String>>()?, delivery.json::<Value>()?]))
}

#[test]
fn a_delivery_gives_the_same_json_bare_or_in_a_form() {
    let mut worker = TestWorker::new();
    worker.job.headers.extend([(":method".into(), "PUT".into()), (":query".into(), "a=b+c".into())]);
    let form = "application/x-www-form-urlencoded; charset=utf-8";
    for body in [Body::new("application/json", "[1]"), Body::new(form, "payload=%5B1%5D"), Body::new(form, "[1]")] {
        assert_eq!(worker.result("hook", body), Ok(json!(["PUT", {"a": "b c"}, [1]])));
    }
}

#[wharfie_sdk::reply]
fn answer(ctx: &Context, request: Request) -> Result<u32> {
    let number = request.json()?;
    ctx.state().add("calls", 1)?;
    match &*request.path() {
        "/fail" => Err(Error::retry("the password is wrong")),
        "/busy" => Err(Error::snooze(Duration::from_millis(1_500))),
        _ => Ok(number),
    }
}

#[test]
fn a_caller_learns_of_its_own_mistakes_but_not_of_the_workers() {
    let mut worker = TestWorker::new();
    let mut ask = |target, body: Value| worker.reply(Request::new("POST", target).with_body(body));
    assert_eq!(ask("/", json!(7)), Response::json(&7).unwrap());
    let (bad, failed, busy) = (ask("/", json!("x")), ask("/fail?a", json!(1)), ask("/busy", json!(1)));
    assert_eq!([bad.status, failed.status, busy.status], [400, 500, 503]);
    assert!(String::from_utf8_lossy(&bad.body).contains("expected u32"));
    assert!(!String::from_utf8_lossy(&failed.body).contains("password"));
    assert_eq!(busy.header("Retry-After"), Some("2"));
    assert_eq!(worker.log()[0].1, "the password is wrong");
    assert_eq!(worker.state("calls"), Some(1));
}
