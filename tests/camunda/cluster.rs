//! A stand-in for a cluster's REST API. It is strict about requests, and keeps no time: a job is
//! handed out again at once after a failure, and times out when the test says so.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, MutexGuard},
    time::Duration,
};

use axum::{
    Json,
    http::StatusCode,
    response::{IntoResponse, Response},
};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use crate::support::{
    eventually,
    upstream::{MockUpstream, Received},
};

pub const CLIENT_SECRET: &str = "the-clients-secret";
/// For `demo` and `demo`.
const BASIC: &str = "Basic ZGVtbzpkZW1v";
const FIRST_KEY: u64 = 2_251_799_813_685_249;

pub struct Cluster {
    pub server: MockUpstream,
    state: Arc<Mutex<State>>,
}

/// What befalls the requests to one route.
#[derive(Clone, Copy)]
pub enum Fault {
    BackPressure,
    /// The request has its effect, and a proxy answers 502.
    LoseReply,
}

#[derive(Default)]
pub struct State {
    /// By the last segment of the path.
    pub faults: BTreeMap<&'static str, Fault>,
    /// Only the newest token is taken.
    pub token_number: u32,
    pub messages: Vec<Value>,
    pub instances: Vec<Value>,
    jobs: BTreeMap<String, Job>,
}

struct Job {
    shown: Value,
    is_active: bool,
    has_ended: bool,
    activations: u32,
    /// The commands that were taken, each as `[route, body]`.
    story: Vec<Value>,
}

type Answer = Result<Value, (u16, &'static str)>;

impl Cluster {
    pub async fn start() -> Self {
        let state = Arc::<Mutex<State>>::default();
        let shared = state.clone();
        Self { server: MockUpstream::start(move |request| serve(shared.clone(), request)).await, state }
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    /// The variables that lead a client here.
    pub fn environment(&self) -> [(&'static str, String); 4] {
        [
            ("CAMUNDA_REST_ADDRESS", self.server.url.clone()),
            ("CAMUNDA_OAUTH_URL", format!("{}/token", self.server.url)),
            ("CAMUNDA_CLIENT_ID", "tests".into()),
            ("CAMUNDA_CLIENT_SECRET", CLIENT_SECRET.into()),
        ]
    }

    /// Adds a job with two tries, and gives its key.
    pub fn add(&self, job_type: &str, headers: Value, variables: Value) -> String {
        let mut state = self.state();
        let key = (FIRST_KEY + state.jobs.len() as u64).to_string();
        let shown = json!({
            "jobKey": key, "type": job_type, "retries": 2, "customHeaders": headers, "variables": variables,
            "processInstanceKey": "11", "processDefinitionKey": "12", "elementInstanceKey": "13",
            "processDefinitionId": "order", "processDefinitionVersion": 3, "elementId": "Task_1", "deadline": 0,
            "tenantId": "<default>", "physicalTenantId": "default", "kind": "BPMN_ELEMENT", "tags": [], "priority": 0,
            "listenerEventType": "UNSPECIFIED", "userTask": null, "rootProcessInstanceKey": null, "businessId": null,
        });
        state
            .jobs
            .insert(key.clone(), Job { shown, is_active: false, has_ended: false, activations: 0, story: vec![] });
        key
    }

    pub fn time_out(&self, key: &str) {
        self.state().jobs.get_mut(key).unwrap().is_active = false;
    }

    pub fn activations(&self, key: &str) -> u32 {
        self.state().jobs[key].activations
    }

    /// Waits for a job's completion, error or incident, and gives the commands that it has had.
    pub async fn story(&self, key: &str) -> Value {
        let story = async || Some(&self.state().jobs[key]).filter(|job| job.has_ended).map(|job| json!(job.story));
        eventually("the job has ended", story).await
    }

    /// The bodies of the requests, taken or not, whose paths end so.
    pub fn sent(&self, end: &str) -> Vec<Value> {
        let requests = self.server.requests().into_iter().filter(|request| request.uri().path().ends_with(end));
        requests.map(|request| serde_json::from_slice(request.body()).unwrap_or_default()).collect()
    }

    pub async fn until_sent(&self, end: &str, count: usize) -> Vec<Value> {
        eventually(&format!("{end} has had {count}"), async || Some(self.sent(end)).filter(|all| all.len() >= count))
            .await
    }
}

async fn serve(state: Arc<Mutex<State>>, request: Received) -> Response {
    let body: Value = serde_json::from_slice(request.body()).unwrap_or_default();
    let held_until = Instant::now() + Duration::from_millis(body["requestTimeout"].as_u64().unwrap_or(0).max(100));
    loop {
        let answer = state.lock().unwrap().answer(&request, &body);
        return match answer {
            Ok(Value::Null) => StatusCode::NO_CONTENT.into_response(),
            Ok(answer) if answer["jobs"] == json!([]) && Instant::now() < held_until => {
                sleep(Duration::from_millis(10)).await;
                continue;
            }
            Ok(answer) => Json(answer).into_response(),
            Err((status, title)) => {
                let problem =
                    json!({"type": "about:blank", "title": title, "status": status, "detail": "no", "instance": "/"});
                (StatusCode::from_u16(status).unwrap(), Json(problem)).into_response()
            }
        };
    }
}

/// Refuses a body that lacks one of the `needed` fields, or has a null or one that is not listed.
fn check(body: &Value, needed: &str, optional: &str) -> Result<(), (u16, &'static str)> {
    let is_known = |name: &str| needed.split(' ').chain(optional.split(' ')).any(|known| known == name);
    let is_fit = body.as_object().is_some_and(|all| all.iter().all(|(name, value)| is_known(name) && !value.is_null()))
        && needed.split_whitespace().all(|name| body.get(name).is_some())
        && body.get("variables").is_none_or(|variables| variables.is_object() && variables.get("refused").is_none());
    is_fit.then_some(()).ok_or((400, "INVALID_ARGUMENT"))
}

impl State {
    fn answer(&mut self, request: &Received, body: &Value) -> Answer {
        let path = Vec::from_iter(request.uri().path().split('/').skip(1));
        if path == ["token"] {
            return self.issue(request.body());
        }
        let shown = request.headers().get("authorization").map(|value| value.to_str().unwrap());
        if shown != Some(BASIC) && shown != Some(&format!("Bearer token-{}", self.token_number)) {
            return Err((401, "UNAUTHORIZED"));
        }
        let fault = self.faults.get(path[path.len() - 1]).copied();
        let answer = match (request.method().as_str(), &path[..]) {
            _ if matches!(fault, Some(Fault::BackPressure)) => Err((503, "RESOURCE_EXHAUSTED")),
            ("POST", ["v2", "jobs", "activation"]) => self.activate(body),
            ("POST", ["v2", "jobs", key, route]) => self.command(key, route, body),
            ("PATCH", ["v2", "jobs", key]) => self.command(key, "update", body),
            ("POST", ["v2", "messages", "publication"]) => self.publish(body),
            ("POST", ["v2", "process-instances"]) => self.instantiate(body),
            _ => Err((404, "NOT_FOUND")),
        };
        if matches!(fault, Some(Fault::LoseReply)) { Err((502, "Bad Gateway")) } else { answer }
    }

    fn issue(&self, form: &[u8]) -> Answer {
        let form = Vec::from_iter(str::from_utf8(form).unwrap().split('&'));
        let secret = format!("client_secret={CLIENT_SECRET}");
        let needed = ["grant_type=client_credentials", "client_id=tests", "audience=zeebe.camunda.io", &secret];
        let token =
            json!({"access_token": format!("token-{}", self.token_number), "expires_in": 3600, "token_type": "Bearer"});
        needed.iter().all(|field| form.contains(field)).then_some(token).ok_or((401, "UNAUTHORIZED"))
    }

    fn activate(&mut self, body: &Value) -> Answer {
        check(body, "type timeout maxJobsToActivate", "worker fetchVariable requestTimeout tenantIds withLease")?;
        let free =
            self.jobs.values_mut().filter(|job| job.shown["type"] == body["type"] && !job.is_active && !job.has_ended);
        let jobs = free.take(body["maxJobsToActivate"].as_u64().unwrap() as usize).map(|job| {
            (job.is_active, job.activations) = (true, job.activations + 1);
            job.shown["jobLeaseToken"] =
                (body["withLease"] == true).then(|| format!("lease-{}", job.activations)).into();
            let mut shown = job.shown.clone();
            shown["worker"] = body["worker"].clone();
            if let Some(names) = body["fetchVariable"].as_array().filter(|names| !names.is_empty()) {
                shown["variables"].as_object_mut().unwrap().retain(|name, _| names.contains(&json!(name)));
            }
            shown
        });
        Ok(json!({"jobs": Value::from_iter(jobs)}))
    }

    fn command(&mut self, key: &str, route: &str, body: &Value) -> Answer {
        match route {
            "completion" => check(body, "", "variables jobLeaseToken"),
            "failure" => check(body, "", "retries errorMessage retryBackOff variables jobLeaseToken"),
            "error" => check(body, "errorCode", "errorMessage variables jobLeaseToken"),
            "update" => check(body, "changeset", "jobLeaseToken").and(check(&body["changeset"], "", "timeout retries")),
            _ => Err((404, "NOT_FOUND")),
        }?;
        let job = self.jobs.get_mut(key).filter(|job| !job.has_ended).ok_or((404, "NOT_FOUND"))?;
        if !job.is_active || job.shown["jobLeaseToken"] != body["jobLeaseToken"] {
            return Err((409, "INVALID_STATE"));
        }
        if route != "update" {
            let retries = body["retries"].as_u64().unwrap_or(0);
            (job.is_active, job.has_ended, job.shown["retries"]) = (false, retries == 0, retries.into());
            let given = body["variables"].as_object().cloned().unwrap_or_default();
            job.shown["variables"].as_object_mut().unwrap().extend(given);
            job.story.push(json!([route, body]));
        }
        Ok(Value::Null)
    }

    fn publish(&mut self, body: &Value) -> Answer {
        check(body, "name", "correlationKey timeToLive messageId variables tenantId")?;
        let is_twin =
            |other: &Value| ["name", "correlationKey", "messageId"].iter().all(|field| other[field] == body[field]);
        if body.get("messageId").is_some() && self.messages.iter().any(is_twin) {
            return Err((409, "ALREADY_EXISTS"));
        }
        self.messages.push(body.clone());
        Ok(json!({"messageKey": self.messages.len().to_string(), "tenantId": "<default>"}))
    }

    fn instantiate(&mut self, body: &Value) -> Answer {
        check(body, "processDefinitionId", "processDefinitionVersion variables tenantId businessId")?;
        if body["processDefinitionId"] != "order" {
            return Err((404, "NOT_FOUND"));
        }
        self.instances.push(body.clone());
        Ok(json!({
            "processInstanceKey": self.instances.len().to_string(), "processDefinitionKey": "12",
            "processDefinitionId": "order", "processDefinitionVersion": 3, "tenantId": "<default>", "variables": {},
            "tags": [], "businessId": null,
        }))
    }
}
