//! Everything that a form can do, but for an upload.

use serde_json::{Value, json};

use super::{Action, MakeBody};
use crate::{
    guard::Fields,
    shapes::Need::{self, Admin, Deploy, Enqueue, Operator},
};

const JSON: &str = "application/json";
/// What picks the jobs of an action on many.
const FILTER: &[&str] = &["queue", "worker", "connection", "state", "tag", "error", "error_group", "all"];

impl Action {
    const fn post(name: &'static str, label: &'static str, need: Need, path: &'static str) -> Self {
        Self {
            name,
            label,
            need,
            method: "POST",
            path,
            query: &[],
            body: None,
            question: None,
            is_destructive: false,
            done: "",
            reveals: None,
        }
    }

    const fn by(self, method: &'static str) -> Self {
        Self { method, ..self }
    }

    const fn with(self, query: &'static [&'static str]) -> Self {
        Self { query, ..self }
    }

    const fn sending(self, body: MakeBody) -> Self {
        Self { body: Some(body), ..self }
    }

    const fn asking(self, question: &'static str) -> Self {
        Self { question: Some(question), ..self }
    }

    /// For one that cannot be undone.
    const fn warning(self, question: &'static str) -> Self {
        Self { is_destructive: true, ..self.asking(question) }
    }

    const fn revealing(self, field: &'static str) -> Self {
        Self { reveals: Some(field), ..self }
    }

    const fn then(self, done: &'static str) -> Self {
        Self { done, ..self }
    }
}

macro_rules! actions {
    ($($name:ident = $action:expr;)+) => {
        $(pub static $name: Action = $action;)+
        pub static ALL: &[&Action] = &[$(&$name),+];
    };
}

actions! {
    RETRY_JOB = Action::post("retry-job", "Retry", Admin, "/v1/jobs/{job}/retry").then("{job} is back in its queue.");
    CANCEL_JOB = Action::post("cancel-job", "Cancel", Admin, "/v1/jobs/{job}/cancel")
        .warning("Cancel {job}? If it is running it is stopped, and nothing of its attempt is kept.")
        .then("{job} is cancelled.");
    DELETE_JOB = Action::post("delete-job", "Delete", Admin, "/v1/jobs/{job}").by("DELETE")
        .warning("Delete {job}, with its payload and its history?")
        .then("{job} is deleted.");
    RETRY_JOBS = Action::post("retry-jobs", "Retry all", Admin, "/v1/jobs/retry").with(FILTER)
        .asking("Retry {which}? Each gets a full set of attempts.")
        .then("Jobs put back in their queues: {reply.count}.");
    CANCEL_JOBS = Action::post("cancel-jobs", "Cancel all", Admin, "/v1/jobs/cancel").with(FILTER)
        .warning("Cancel {which}?")
        .then("Jobs cancelled: {reply.count}.");
    DELETE_JOBS = Action::post("delete-jobs", "Delete all", Admin, "/v1/jobs/delete").with(FILTER)
        .warning("Delete {which}? They cannot be brought back.")
        .then("Jobs deleted: {reply.count}.");

    ENQUEUE = Action::post("enqueue", "Enqueue", Enqueue, "/v1/queues/{queue}/jobs").with(&["delay"])
        .sending(|fields| (JSON, fields.get("payload").into()))
        .then("{reply.id} is in {queue}.");
    PAUSE_QUEUE = Action::post("pause-queue", "Pause", Admin, "/v1/queues/{queue}/pause")
        .then("{queue} is paused. It takes jobs, and starts none.");
    RESUME_QUEUE = Action::post("resume-queue", "Resume", Admin, "/v1/queues/{queue}/resume")
        .then("{queue} starts jobs again.");
    PURGE_QUEUE = Action::post("purge-queue", "Purge", Admin, "/v1/queues/{queue}/purge")
        .warning("Remove every unfinished job of {queue} that is not running? They cannot be brought back.")
        .then("Jobs removed from {queue}: {reply.count}.");
    OVERRIDE_QUEUE = Action::post("override-queue", "Save", Deploy, "/v1/queues/{queue}").by("PATCH")
        .sending(queue_overrides)
        .then("The policy of {queue} is changed.");

    ROLL_BACK = Action::post("roll-back", "Roll back", Deploy, "/v1/workers/{worker}/rollback").with(&["to"])
        .asking("Run {worker} on {which}, from its next job on?")
        .then("Version {reply.version} of {worker} is active.");
    DELETE_WORKER = Action::post("delete-worker", "Delete", Deploy, "/v1/workers/{worker}").by("DELETE")
        .warning("Delete {worker}, with all its versions, schedules and state?")
        .then("{worker} is deleted.");
    SHARE_ROLLOUT = Action::post("share-rollout", "Change", Deploy, "/v1/workers/{worker}/rollout").by("PATCH")
        .sending(|fields| (JSON, json!({ "share": number_or_text(fields.get("share")) }).to_string()))
        .then("The new version takes {share}% of the jobs.");
    PROMOTE_ROLLOUT = Action::post("promote-rollout", "Promote", Deploy, "/v1/workers/{worker}/rollout/promote")
        .asking("Give all the jobs of {worker} to the new version?")
        .then("Version {reply.version} of {worker} is active.");
    DROP_ROLLOUT = Action::post("drop-rollout", "Drop", Deploy, "/v1/workers/{worker}/rollout").by("DELETE")
        .asking("End the rollout, and give all the jobs of {worker} back to the active version?")
        .then("The rollout is dropped.");
    RUN_SCHEDULE = Action::post("run-schedule", "Run now", Enqueue, "/v1/workers/{worker}/schedules/{schedule}/run")
        .asking("Run {schedule} now, beside its usual times?")
        .then("{schedule} has made {reply.id}.");
    DELETE_STATE = Action::post("delete-state", "Delete", Admin, "/v1/workers/{worker}/state/{key}").by("DELETE")
        .with(&["connection"])
        .warning("Delete the key {key} of {worker}?")
        .then("{key} is deleted.");

    ENABLE_CONNECTION = Action::post("enable-connection", "Enable", Deploy, "/v1/connections/{connection}/enable")
        .then("{connection} is enabled.");
    DISABLE_CONNECTION = Action::post("disable-connection", "Disable", Deploy, "/v1/connections/{connection}/disable")
        .then("{connection} is disabled. Its jobs wait.");
    SYNC_CONNECTION = Action::post("sync-connection", "Sync now", Deploy, "/v1/connections/{connection}/sync")
        .then("{connection} is being read.");
    AUTHORIZE = Action::post("authorize", "Make a link", Deploy, "/v1/connections/{connection}/authorize")
        .with(&["upstream"])
        .revealing("url")
        .then("Send this link to whoever can authorise {upstream}. It works once.");

    SET_SECRET = Action::post("set-secret", "Store", Admin, "/v1/secrets/{secret}").by("PUT")
        .sending(|fields| ("text/plain", fields.get("value").into()))
        .then("{secret} is stored.");
    DELETE_SECRET = Action::post("delete-secret", "Delete", Admin, "/v1/secrets/{secret}").by("DELETE")
        .warning("Delete the secret {secret}? Its value cannot be brought back.")
        .then("{secret} is deleted.");
    CREATE_TOKEN = Action::post("create-token", "Make token", Admin, "/v1/tokens")
        .sending(token_request)
        .revealing("token")
        .then("Copy the token {token} now. It is not shown again.");
    REVOKE_TOKEN = Action::post("revoke-token", "Revoke", Admin, "/v1/tokens/{token}").by("DELETE")
        .warning("Revoke {token}? Whatever uses it is refused from now on.")
        .then("{token} is revoked.");
    SUSPEND_NAMESPACE = Action::post("suspend-namespace", "Suspend", Operator, "/v1/namespaces/{tenant}/suspend")
        .warning("Suspend {tenant}? It keeps what it has, starts nothing, and takes nothing new.")
        .then("{tenant} is suspended.");
    RESUME_NAMESPACE = Action::post("resume-namespace", "Resume", Operator, "/v1/namespaces/{tenant}/resume")
        .then("{tenant} is active.");
}

/// What is not a number goes as it is, for the API to refuse in its own words.
fn number_or_text(text: &str) -> Value {
    text.trim().parse::<u64>().map_or_else(|_| text.into(), Value::from)
}

/// A blank field drops its override.
fn queue_overrides(fields: &Fields) -> (&'static str, String) {
    let given = |name: &str| Some(fields.get(name).trim()).filter(|text| !text.is_empty()).map(number_or_text);
    (JSON, json!({"concurrency": given("concurrency"), "rate": given("rate")}).to_string())
}

fn token_request(fields: &Fields) -> (&'static str, String) {
    let given = |name: &str| Some(fields.get(name).trim()).filter(|text| !text.is_empty());
    let names = |name: &str| given(name).map(|list| Vec::from_iter(list.split([',', ' ']).filter(|it| !it.is_empty())));
    let request = json!({
        "name": fields.get("token"),
        "actions": Vec::from_iter(fields.all("may")),
        "queues": names("queues"),
        "workers": names("workers"),
        "secrets": names("secrets"),
        "expires_in": given("expires_in"),
    });
    (JSON, request.to_string())
}
