//! Parameters on their way in, and rows on their way out.

use serde_json::json;

use super::{ONE_CONNECTION, Rig, query};
use crate::support::{assert_mentions, postgres::psql};

#[tokio::test]
async fn every_type_goes_in_and_comes_out_with_no_loss() {
    let schema = "CREATE TYPE \"Mood\" AS ENUM ('glad', 'sad'); CREATE DOMAIN price AS numeric CHECK (VALUE > 0)";
    let Some(rig) = Rig::start(schema, ONE_CONNECTION).await else { return };
    let uuid = "0a1b2c3d-0000-4000-8000-00000000000f";
    // The type, the parameter, the cell that comes back, and the database's own text for it.
    let cases = json!([
        ["bool", true, true, "true"],
        ["int2", -32768, -32768, "-32768"],
        ["int4", "42", 42, "42"],
        ["int4", 7.0, 7, "7"],
        ["int8", i64::MAX, i64::MAX, "9223372036854775807"],
        ["int8", null, null, null],
        ["float4", 0.1, 0.1, "0.1"],
        ["float8", 3, 3.0, "3"],
        ["numeric", "-12345678901234567890.000100", "-12345678901234567890.000100", "-12345678901234567890.000100"],
        ["numeric", "0.000001", "0.000001", "0.000001"],
        ["numeric", "1e9", "1000000000", "1000000000"],
        ["numeric", 19.99, "19.99", "19.99"],
        ["numeric", "NaN", "NaN", "NaN"],
        ["price", 5, "5", "5"],
        ["text", "naïve ☃", "naïve ☃", "naïve ☃"],
        ["varchar", 12, "12", "12"],
        ["bytea", {"bytes": [0, 255]}, {"bytes": [0, 255]}, "\\x00ff"],
        ["uuid", uuid.to_uppercase(), uuid, uuid],
        ["date", "1999-12-31", "1999-12-31", "1999-12-31"],
        ["date", "-infinity", "-infinity", "-infinity"],
        ["time", "23:59:59.5", "23:59:59.5", "23:59:59.5"],
        ["timestamp", "1969-07-20T20:17:40.000001", "1969-07-20T20:17:40.000001", "1969-07-20 20:17:40.000001"],
        ["timestamptz", "2024-02-29T01:30:00+02:00", "2024-02-28T23:30:00Z", "2024-02-28 23:30:00+00"],
        ["timestamptz", "9999-12-31T23:59:59Z", "9999-12-31T23:59:59Z", "9999-12-31 23:59:59+00"],
        ["timestamptz", "infinity", "infinity", "infinity"],
        ["interval", "P1Y2M-3DT4H5.25S", "P1Y2M-3DT4H5.25S", "1 year 2 mons -3 days +04:00:05.25"],
        ["cidr", "2001:db8::/32", "2001:db8::/32", "2001:db8::/32"],
        ["inet", "192.0.2.1", "192.0.2.1", "192.0.2.1/32"],
        ["json", {"a": [1]}, {"a": [1]}, "{\"a\":[1]}"],
        ["jsonb", [{"a": null}], [{"a": null}], "[{\"a\": null}]"],
        ["\"Mood\"", "sad", "sad", "sad"],
        ["\"Mood\"[]", ["glad"], ["glad"], "{glad}"],
        ["int4[]", [[1, null], [3, 4]], [[1, null], [3, 4]], "{{1,NULL},{3,4}}"],
        ["int8[]", [], [], "{}"],
        ["float8[]", ["NaN", "-Infinity", 0.5], ["NaN", "-Infinity", 0.5], "{NaN,-Infinity,0.5}"],
        ["text[]", ["\",\\", "NULL", null], ["\",\\", "NULL", null], "{\"\\\",\\\\\",\"NULL\",NULL}"],
        ["jsonb[]", [[1], "a"], [[1], "a"], "{[1],\"\\\"a\\\"\"}"],
    ]);
    let cases = cases.as_array().unwrap();
    let select = |of: &str| format!("SELECT $1::{of}, $1::{of}::text");
    let steps = cases.iter().map(|case| query("db", &select(case[0].as_str().unwrap()), json!([case[1]])));
    let outputs = rig.server.probe(steps.collect()).await;
    for (index, case) in cases.iter().enumerate() {
        assert_eq!(outputs[index]["rows"], json!([[case[2], case[3]]]), "{case}");
    }
    let unreadable = rig.rows("SELECT $1::int4range::text, $2::bit(3)::text", json!(["[1,5)", "101"])).await;
    assert_eq!(unreadable, json!([["[1,5)", "101"]]));
}

#[tokio::test]
async fn data_stays_data_and_what_does_not_fit_is_refused_with_its_place() {
    let Some(rig) = Rig::start("CREATE TABLE notes (id int2 PRIMARY KEY, body text)", ONE_CONNECTION).await else {
        return;
    };
    let (insert, text) = ("INSERT INTO notes VALUES ($1, $2)", "'); DROP TABLE notes; -- $1");
    let steps = [query("db", insert, json!([1, text])), query("db", "SELECT * FROM notes WHERE id = 0", json!([]))];
    assert_eq!(
        rig.server.probe(json!(steps)).await,
        json!([
            {"columns": [], "rows": [], "affected": 1},
            {"columns": [["id", "int2"], ["body", "text"]], "rows": [], "affected": 0},
        ])
    );
    for (statement, parameters, parts) in [
        (insert, json!([32768, ""]), &["$1", "int2", "out of its range"][..]),
        (insert, json!([1.5, ""]), &["22P02"]),
        (insert, json!([2, {"bytes": [1]}]), &["$2", "text", "bytes"]),
        (insert, json!([2]), &["2 parameter(s)", "1 were given"]),
        (insert, json!([1, ""]), &["notes_pkey", "23505", "already exists"]),
        ("SELECT 1; DELETE FROM notes", json!([]), &["multiple commands"]),
        ("SELECT nothing", json!([]), &["at character 8", "42703"]),
        ("DELETE FROM notes RETURNING point(1, 2) AS spot", json!([]), &["\"spot\"", "point", "cast it to text"]),
        ("SELECT '10000-01-01'::date AS day", json!([]), &["\"day\"", "cast it to text"]),
        ("SELECT repeat('x', 1000000), generate_series(1, 1000000000)", json!([]), &["32 MiB", "LIMIT"]),
    ] {
        assert_mentions(&rig.failure(statement, parameters).await, parts);
    }
    assert_eq!(rig.rows("SELECT * FROM notes", json!([])).await, json!([[1, text]]));

    psql(&rig.url, "ALTER TABLE notes ADD due date DEFAULT '2030-01-01'");
    assert_eq!(rig.rows("SELECT * FROM notes", json!([])).await, json!([[1, text, "2030-01-01"]]));
}
