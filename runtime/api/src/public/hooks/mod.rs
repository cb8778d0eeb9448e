//! Hooks: a request from anyone is verified, and then stored as a job or answered by a guest.

mod delivery;
mod fields;
mod graph;
mod handshake;
mod mishap;
pub mod origin;
mod pointer;
mod redact;
pub mod replies;
mod token;
mod twilio;
mod verify;

use std::sync::Arc;

use axum::{
    body::Body,
    extract::{Request, State},
    http::{HeaderValue, Method, StatusCode, header, request::Parts},
    response::{IntoResponse, Response},
    routing::any,
};
use bytes::Bytes;
use percent_encoding::percent_decode_str;
use utoipa_axum::routes;
use wharfie_engine::Endpoint;
use wharfie_model::{
    attempt::LogLine,
    hook::{Hook, HookEvent, HookEventKind, Scheme, Verify},
    limits,
};

pub use self::mishap::no_such_hook;
pub use self::pointer::find as find_in_json;
use self::{delivery::Receipt, mishap::Mishap, origin::Origin, verify::Proof};
use super::{Lobby, Routes};
use crate::{namespace::Namespace, openapi::RawBytes, problem::Problem, reply::sized_work};

pub fn routes() -> Routes {
    // Which methods a hook takes depends on the hook.
    let (schemas, paths, _) = routes!(call_hook);
    Routes::default()
        .routes((schemas, paths, any(call_hook)))
        .route("/hooks/{worker}/{hook}/", any(call_hook))
        .route("/hooks/{worker}/{hook}/{*rest}", any(call_hook))
}

/// Call a hook
///
/// The hook's own `verify` checks the request. The body, of up to 32 MiB, is then a job's payload.
/// The job's headers are the request's, less credentials and hop-by-hop ones, plus `:method` and
/// any `:query`. A hook with `reply = true` takes any method and any path below its own, and its
/// guest gives the response. With `WORKER@CONNECTION` for the worker, it is that connection's hook.
#[utoipa::path(
    method(post, put), path = "/hooks/{worker}/{hook}", tag = "hooks",
    params(("worker" = String, Path), ("hook" = String, Path)),
    request_body(content((Option<Value> = "application/json"), (RawBytes = "*/*"))),
    responses(
        (status = 200, description = "The request is stored, now or by an earlier delivery.", body = Receipt),
        (status = 401, description = "The signature or token is wrong, stale or missing."),
    ),
)]
async fn call_hook(State(lobby): State<Arc<Lobby>>, request: Request) -> Response {
    let (head, body) = request.into_parts();
    let (worker, hook, rest) = split_path(head.uri.path());
    // Some senders encode the `@` before a connection's name.
    let worker = percent_decode_str(worker).decode_utf8_lossy();
    let endpoint = match lobby.engine.hooks.find(Namespace::of(&head.extensions).name(), &worker, hook).await {
        Ok(endpoint) if endpoint.queue.is_some() && rest.len() > 1 => return no_such_hook().into_response(),
        Ok(endpoint) => endpoint,
        Err(error) => return Mishap::from(error).problem.into_response(),
    };
    let visit = Visit { lobby: &lobby, endpoint: &endpoint };
    visit.answer(head, body).await.unwrap_or_else(|mishap| visit.turn_away(mishap, Vec::new()))
}

/// The worker, the hook, and what follows them. Names never need percent-encoding.
fn split_path(path: &str) -> (&str, &str, &str) {
    let (worker, after) = path.strip_prefix("/hooks/").and_then(|names| names.split_once('/')).unwrap_or_default();
    let (hook, rest) = after.split_at(after.find('/').unwrap_or(after.len()));
    (worker, hook, rest)
}

/// One request to a hook that exists.
#[derive(Clone, Copy)]
struct Visit<'a> {
    lobby: &'a Lobby,
    endpoint: &'a Endpoint,
}

impl Visit<'_> {
    async fn answer(self, mut head: Parts, body: Body) -> Result<Response, Mishap> {
        let (hooks, hook) = (&self.lobby.engine.hooks, self.endpoint.hook());
        if let Some(response) = handshake::on_head(hook, &head, || hooks.secrets(self.endpoint))? {
            return Ok(response);
        }
        if let Some(response) = self.refuse_method(hook, &head.method) {
            return Ok(response);
        }
        let proof = self.examine(&hook.verify, &head).await?;

        let limit = if hook.queue.is_some() { limits::PAYLOAD_BYTES } else { limits::REPLY_BYTES };
        let (mut body, _charge) =
            self.lobby.intake.of(&self.endpoint.worker.namespace).read("the body", limit, &head.headers, body).await?;
        if let Some(proof) = proof {
            let sent = body.len();
            body = self.confirm(proof, body).await?;
            // It has lost a secret, and a guest may hold it to the length in the head.
            if body.len() != sent {
                head.headers.insert(header::CONTENT_LENGTH, body.len().into());
            }
        }
        if let Some(response) = handshake::on_body(hook, &head, &body)? {
            return Ok(response);
        }

        redact::credentials(&mut head, &hook.verify)?;
        redact::own_tokens(&mut head.headers, &self.lobby.tokens);
        let Some(queue) = &self.endpoint.queue else { return replies::answer(self, head, body).await };
        let (endpoint, size) = (self.endpoint.clone(), body.len());
        let read = move || Ok::<_, Problem>(delivery::read(endpoint.hook(), &head, body));
        let id = hooks.accept(queue, self.endpoint, sized_work(size, read).await?).await?;
        Ok(delivery::receipt(&hook.verify, id)?)
    }

    fn refuse_method(self, hook: &Hook, method: &Method) -> Option<Response> {
        let is_twilio = matches!(hook.verify.scheme(), Some(Scheme::Twilio));
        let (is_allowed, allowed) = match (&hook.queue, is_twilio) {
            // A success would turn the connection into a tunnel.
            (None, _) => (method != Method::CONNECT, "GET,HEAD,POST,PUT,PATCH,DELETE,OPTIONS"),
            (Some(_), true) => (matches!(*method, Method::GET | Method::POST | Method::PUT), "GET,POST,PUT"),
            (Some(_), false) => (matches!(*method, Method::POST | Method::PUT), "POST,PUT"),
        };
        (!is_allowed).then(|| {
            let detail = format!("this hook does not take {:.20}; use a method from the Allow header", method.as_str());
            let mut response = self.turn_away(Problem::new(StatusCode::METHOD_NOT_ALLOWED, detail).into(), Vec::new());
            response.headers_mut().insert(header::ALLOW, HeaderValue::from_static(allowed));
            response
        })
    }

    /// Checks all that the head allows, and gives what the body has yet to bear out.
    async fn examine(self, verify: &Verify, head: &Parts) -> Result<Option<Proof>, Mishap> {
        let hooks = &self.lobby.engine.hooks;
        match verify {
            Verify::None => Ok(None),
            Verify::Jwt(rule, place) => {
                let token = token::find(place, head).map_err(Mishap::unverified)?;
                Box::pin(hooks.check_jwt(self.endpoint, rule, &token)).await?;
                Ok(None)
            }
            Verify::Secret { scheme, secrets, tolerance } => {
                let values = hooks.secrets(self.endpoint);
                let keys = verify::keys(secrets, &values)?;
                let origin = || Origin::of(self.lobby.public_url.as_ref(), head);
                verify::examine(scheme, head, &keys, (hooks.now(), *tolerance), origin).map_err(Mishap::unverified)
            }
        }
    }

    async fn confirm(self, proof: Proof, body: Bytes) -> Result<Bytes, Mishap> {
        let (endpoint, values) = (self.endpoint.clone(), self.lobby.engine.hooks.secrets(self.endpoint));
        let size = body.len();
        let check = move || {
            let keys = verify::keys(endpoint.hook().verify.secrets(), &values)?;
            proof.confirm(&keys, body).map_err(Mishap::unverified)
        };
        sized_work(size, || Ok::<_, Problem>(check())).await?
    }

    /// Tells the operator the reason, and the caller only what it may know.
    fn turn_away(self, Mishap { problem, mut reason, tells_of_node }: Mishap, logs: Vec<LogLine>) -> Response {
        if tells_of_node && !self.endpoint.worker.namespace.is_default() {
            reason = "the server or its database failed, and the operator can see why".into();
        }
        self.note(problem.status, Some(reason), logs);
        problem.into_response()
    }

    fn note(self, status: StatusCode, reason: Option<String>, logs: Vec<LogLine>) {
        let kind = match reason {
            None => HookEventKind::Logged,
            Some(_) if status.is_server_error() => HookEventKind::Failed,
            Some(_) => HookEventKind::Refused,
        };
        let hooks = &self.lobby.engine.hooks;
        hooks.note(self.endpoint, HookEvent { at: hooks.now(), kind, status: status.as_u16(), reason, logs });
    }
}
