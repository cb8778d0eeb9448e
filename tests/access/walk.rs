//! Every route in the server's own OpenAPI file, with every kind of wrong token and then the right one.

use std::collections::{BTreeMap, BTreeSet};

use super::{rows::ROWS, *};

const ACTIONS: [&str; 5] = ["read", "enqueue", "consume", "deploy", "admin"];
/// It names hosts that do not exist, and nothing here calls them.
const ZEBRA: &str = r#"
[config]
zebra = 1
[hooks.zebra]
verify = { scheme = "token", secret = "zebra" }
[schedules.zebra]
cron = "0 0 29 2 *"
[upstreams.zebra]
url = "https://api.invalid"
[upstreams.zebra.oauth]
grant = "authorization-code"
authorize_url = "https://login.invalid/authorize"
token_url = "https://login.invalid/token"
client_id = "zebra"
"#;

struct Row {
    route: &'static str,
    query: &'static str,
    who: Vec<&'static str>,
    subject: &'static str,
    strangers: &'static str,
    status: u16,
    body: &'static str,
}

fn rows() -> Vec<Row> {
    let rows = ROWS.lines().filter(|line| !line.is_empty()).map(|line| {
        let cells = Vec::from_iter(line.split(" | "));
        let (route, query) = cells[0].split_at(cells[0].find('?').unwrap_or(cells[0].len()));
        let (who, status) = (cells[1].split(' ').collect(), cells[4].parse().unwrap());
        Row { route, query, who, subject: cells[2], strangers: cells[3], status, body: cells.get(5).unwrap_or(&"") }
    });
    rows.collect()
}

/// Each route of the file, with who the file says may call it.
fn documented(spec: &Value) -> BTreeMap<String, Vec<&str>> {
    let operations = spec["paths"].as_object().unwrap().iter().flat_map(|(path, item)| {
        item.as_object().unwrap().iter().map(move |(method, operation)| {
            let alternatives = operation["security"].as_array().into_iter().flatten();
            let ours = alternatives.filter_map(|one| one.get("token").or(one.get("conductor")));
            let who = Vec::from_iter(ours.map(|roles| roles[0].as_str().unwrap_or("any")));
            (format!("{} {path}", method.to_uppercase()), if who.is_empty() { vec!["open"] } else { who })
        })
    });
    operations.collect()
}

/// `route` with `first` for its first parameter.
fn filled(route: &str, first: &str) -> String {
    let mut values = std::iter::once(first).chain(std::iter::repeat("zebra"));
    let segments = route.split('/').map(|segment| match segment {
        "{number}" => "0",
        _ if segment.starts_with('{') => values.next().unwrap(),
        _ => segment,
    });
    Vec::from_iter(segments).join("/")
}

/// The namespace `acme` with one of everything, and the tokens to try on it.
struct Zoo {
    acme: Api,
    /// By action, a token with just that one.
    with: BTreeMap<&'static str, Api>,
    /// By who may call a route, the widest token that may not.
    short: BTreeMap<Vec<&'static str>, Api>,
    revoked: Api,
    foreign: Api,
    limited: Api,
}

impl Zoo {
    async fn new(server: &Server, rows: &[Row]) -> Self {
        let (acme, rival) = (server.namespace("acme", json!({})).await, server.namespace("rival", json!({})).await);
        for secret in ["zebra", "zebra-idle"] {
            acme.set_secret(secret, "stripes").await;
        }
        acme.deploy("zebra", "hello", ZEBRA).await;
        done(&acme, "PUT /v1/connections/zebra", r#"{"worker": "zebra"}"#).await;
        for queue in ["out", "idle", "task", "ready"] {
            done(&acme, &format!("PUT /v1/queues/zebra-{queue}"), "{}").await;
        }
        acme.enqueue_all("zebra-ready", [json!("zebra"), json!("zebra")]).await;
        acme.mint("zebra-old", json!({"actions": ["read"]})).await;

        let (mut with, mut short) = (BTreeMap::new(), BTreeMap::new());
        for action in ACTIONS {
            with.insert(action, acme.mint(action, json!({"actions": [action]})).await);
        }
        for who in BTreeSet::from_iter(rows.iter().map(|row| row.who.clone())) {
            let others = ACTIONS.into_iter().filter(|it| who == ["operator"] || !(who.contains(it) || *it == "admin"));
            let grant = json!({"actions": Vec::from_iter(others)});
            short.insert(who.clone(), acme.mint(&format!("short-of-{}", who.join("-")), grant).await);
        }
        let revoked = acme.mint("revoked", json!({"actions": ["admin"]})).await;
        done(&acme, "DELETE /v1/tokens/revoked", "").await;
        let foreign = rival.mint("foreign", json!({"actions": ["admin"]})).await;
        let elsewhere = json!({"actions": ["admin"], "queues": ["z"], "workers": ["z"], "secrets": ["z"]});
        Self { limited: acme.mint("limited", elsewhere).await, acme, with, short, revoked, foreign }
    }

    /// The name or id of something that exists.
    async fn subject(&self, kind: &str) -> String {
        let acme = &self.acme;
        match kind {
            "job" => acme.enqueue("zebra-out", "?delay=1h", &json!("zebra")).await,
            "blob" => done(acme, "POST /v1/blobs", "zebra").await.json(201)["id"].as_str().unwrap().into(),
            "lease" | "task" | "done" | "dead" => {
                let (id, lease) =
                    (acme.enqueue("zebra-out", "", &json!("zebra")).await, lease(acme, "zebra-out").await);
                match kind {
                    "lease" => return lease,
                    "task" => return format!("{id}-0"),
                    "done" => done(acme, &format!("POST /v1/leases/{lease}/complete"), "1").await,
                    _ => done(acme, &format!("POST /v1/leases/{lease}/fail"), r#"{"fatal": true}"#).await,
                };
                id
            }
            "rollout" => {
                let offered = crate::rollouts::offer(acme, "zebra", "hello", &format!("{ZEBRA}# changed"), "10").await;
                assert!(offered.status < 300, "{offered:?}");
                "zebra".into()
            }
            name => name.into(),
        }
    }

    async fn newest_change(&self) -> Value {
        self.acme.get("/v1/audit?limit=1").await["entries"].take()
    }

    /// Tries one route, and gives what was wrong with the answers.
    async fn visit(&self, row: &Row) -> Vec<String> {
        let subject = self.subject(row.subject).await;
        let line = filled(row.route, &subject) + row.query;
        let (method, path) = line.split_once(' ').unwrap();
        let body =
            if row.body == "@hello" { guests::component("hello") } else { row.body.replace('$', &subject).into() };
        let call = async |token: Option<&Api>, prefix: &str| {
            let mut request =
                self.acme.client.request(method.parse().unwrap(), format!("{}{prefix}{path}", self.acme.url));
            if let Some(Api { token, .. }) = token {
                request = request.bearer_auth(token).header("x-authorization", token);
            }
            Reply::to(request.body(body.clone())).await
        };
        let mut faults = Vec::new();
        let mut expect = |who: &str, reply: &Reply, is_right: bool| {
            faults.extend((!is_right).then(|| format!("{line} by {who}: {} {:.300}", reply.status, reply.text())));
        };
        if row.who == ["open"] {
            for token in [None, Some(&self.revoked), Some(&self.foreign), Some(&self.acme)] {
                let reply = call(token, "").await;
                expect("anyone", &reply, reply.status == row.status);
            }
            return faults;
        }

        let (before, is_v1) = (self.newest_change().await, path.starts_with("/v1/"));
        for (who, token) in [("nobody", None), ("a revoked token", Some(&self.revoked))] {
            let reply = call(token, "").await;
            expect(who, &reply, reply.status == 401);
        }
        if row.who != ["any"] {
            let reply = call(Some(&self.short[&row.who]), "").await;
            expect("too small a scope", &reply, reply.status == 403);
        }
        if is_v1 {
            let (real, unreal) =
                (call(Some(&self.foreign), "/ns/acme").await, call(Some(&self.foreign), "/ns/no").await);
            expect("a token that names another namespace", &real, real.status == 403 && real.bytes == unreal.bytes);
        }
        let mut refusals = Vec::new();
        for (who, token, is_foreign) in
            [("a foreign token", &self.foreign, true), ("other names", &self.limited, false)]
        {
            let reply = call(Some(token), "").await;
            let is_refused = [403, 404].contains(&reply.status);
            let is_right = match (row.strangers, is_foreign) {
                ("blank", _) => {
                    (is_refused || reply.status < 300) && !reply.text().replace(&subject, "").contains("zebra")
                }
                ("own", true) | ("by-id", false) => reply.status < 300,
                _ => is_refused,
            };
            expect(who, &reply, is_right);
            refusals.extend(is_refused.then_some(reply.bytes));
        }
        let is_untouched = self.newest_change().await == before;

        let reply = match row.who[0] {
            "operator" => call(Some(&self.acme), "").await,
            "any" => call(Some(&self.with["consume"]), "").await,
            action => call(Some(&self.with[action]), "").await,
        };
        expect("the right token", &reply, reply.status == row.status && !refusals.contains(&reply.bytes));
        faults.extend((!is_untouched).then(|| format!("{line}: a wrong token changed something")));
        faults
    }
}

#[tokio::test]
async fn every_route_refuses_every_wrong_token_and_takes_the_right_one() {
    let site = Site::new(Db::Sqlite).await;
    let mut command = site.serve_command();
    command.env("WHARFIE_DROPZONE_ACCESS_TOKEN", "its-own-access-token");
    command.env("WHARFIE_DROPZONE_ADMIN_TOKEN", "its-own-admin-token").args(["--dropzone-lockout-after", "1000"]);
    let server = site.start_with(&mut command).await;
    let (spec, rows) = (server.get("/openapi.json").await, rows());
    let (dropzone, routes): (BTreeMap<_, _>, BTreeMap<_, _>) =
        documented(&spec).into_iter().partition(|(route, _)| route.contains(" /dropzone/"));

    let mut faults = Vec::new();
    for (route, who) in &routes {
        match rows.iter().find(|row| row.route == route) {
            None => faults.push(format!("{route}, for {who:?}, has no row in rows.rs")),
            Some(row) if row.who != *who => faults.push(format!("{route} is for {who:?}, not {:?}", row.who)),
            Some(_) => {}
        }
    }
    let zoo = Zoo::new(&server, &rows).await;
    for row in &rows {
        faults.extend((!routes.contains_key(row.route)).then(|| format!("{} is not in the file", row.route)));
        faults.extend(zoo.visit(row).await);
    }

    // DropZone has tokens of its own, and none of Wharfie's stands in for them.
    assert!(!dropzone.is_empty());
    for route in dropzone.keys().map(|route| filled(route, "zebra")) {
        let (method, path) = route.split_once(' ').unwrap();
        for Api { token, .. } in [&zoo.acme, &zoo.with["admin"]] {
            let request = server.client.request(method.parse().unwrap(), format!("{}{path}", server.url));
            let request = if path.contains("/metrics/") { request.json(&json!({})) } else { request };
            let reply =
                Reply::to(request.bearer_auth(token).header("AccessToken", token).header("AdminToken", token)).await;
            faults.extend((reply.status != 401).then(|| format!("{route} by a Wharfie token: {}", reply.status)));
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}
