//! The route that Records365 pushes notifications to. Its token is checked before its body is read.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use axum::{
    extract::Request,
    response::{IntoResponse, Response},
    routing::get,
};
use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use http::{HeaderMap, Method, StatusCode, header::AUTHORIZATION};
use serde::Deserialize;
use utoipa::openapi::{
    Content, HttpMethod, ObjectBuilder, OpenApi, Response as Status,
    path::OperationBuilder,
    request_body::RequestBodyBuilder,
    security::{HttpAuthScheme, HttpBuilder, SecurityRequirement, SecurityScheme},
};
use utoipa_axum::router::OpenApiRouter;
use wharfie_api::Problem;
use wharfie_engine::JwtError;
use wharfie_model::{BadInput, hook::Jwt, name::Name, quoted};

use super::{Handled, Sender, shapes};
use crate::records365::{NAME, Push, Records365, api::Api};

/// Which of these Records365 adds to the URL that it is given is not documented.
const PATHS: [&str; 3] = ["/records365/notifications", "/records365/api", "/records365/api/notifications"];
const NOTIFICATION_BYTES: usize = 4 << 20;
/// How long a request waits for its disposal.
const DISPOSAL_WAIT: Duration = Duration::from_secs(20);
const PART: &str = "push";

/// The claims that say who is calling. Entra ID's first kind of token has `appid`, and its second `azp`.
#[derive(Deserialize)]
struct Claims {
    tid: Name,
    iss: String,
    #[serde(default)]
    appid: Option<String>,
    #[serde(default)]
    azp: Option<String>,
}

pub fn routes(bridge: Arc<Records365>) -> OpenApiRouter {
    let handler = async move |request: Request| -> Response { bridge.take_push(request).await.into_response() };
    OpenApiRouter::with_openapi(document()).route("/records365/{*path}", get(handler.clone()).post(handler))
}

fn document() -> OpenApi {
    let operation = |id: &str, summary: &str| {
        let statuses = [
            ("200", "It is accepted."),
            ("401", "The token is missing, or is not a valid one for this application."),
            ("403", "The caller or the notification is not of an allowed tenant or registration."),
            ("404", "No registration on this node has `push`."),
            ("503", "It cannot be seen to yet. Send it again."),
        ];
        let operation = OperationBuilder::new().tag(NAME).operation_id(Some(id)).summary(Some(summary));
        let operation = operation.security(SecurityRequirement::new(NAME, [""; 0]));
        statuses
            .into_iter()
            .fold(operation, |operation, (status, meaning)| operation.response(status, Status::new(meaning)))
    };
    let json = Content::new(Some(ObjectBuilder::new()));
    let push = operation("records365_notify", "Take a notification from Records365")
        .request_body(Some(RequestBodyBuilder::new().content("application/json", json).build()))
        .response("400", Status::new("The notification is malformed."));
    let mut document = OpenApi::default();
    document.paths.add_path_operation(
        PATHS[0],
        vec![HttpMethod::Get],
        operation("records365_ping", "Answer Records365's ping"),
    );
    document.paths.add_path_operation(PATHS[0], vec![HttpMethod::Post], push);
    let scheme = HttpBuilder::new().scheme(HttpAuthScheme::Bearer).bearer_format("JWT").build();
    document.components.get_or_insert_default().add_security_scheme(NAME, SecurityScheme::Http(scheme));
    document
}

impl Records365 {
    async fn take_push(&self, request: Request) -> Result<(), Problem> {
        let (head, body) = request.into_parts();
        if self.pushed_to().is_empty() {
            return Err(Problem::new(
                StatusCode::NOT_FOUND,
                "no Records365 registration in this node's settings has `push`",
            ));
        }
        if !PATHS.iter().any(|path| path.eq_ignore_ascii_case(head.uri.path().trim_end_matches('/'))) {
            return Err(Problem::new(StatusCode::NOT_FOUND, format!("there is no such route; push to {}", PATHS[0])));
        }
        let health = &self.engine.bridges.health;
        let sender = self.sender_of(&head.headers).await;
        let sender = sender.inspect_err(|refusal| health.record(NAME, PART, "refused", 1, refusal.detail.clone()))?;
        if head.method != Method::POST {
            return Ok(());
        }
        let (body, _charge) = self.intake.read("the notification", NOTIFICATION_BYTES, &head.headers, body).await?;
        let json = serde_json::from_slice(&body)
            .map_err(|error| BadInput::Invalid(format!("the notification is not JSON: {error}")))?;
        let notification = shapes::read("the notification", json)?;
        match self.handle(&sender, &notification, Some(DISPOSAL_WAIT)).await? {
            Handled::Done => Ok(()),
            Handled::Foreign(cause) => Err(Problem::new(StatusCode::FORBIDDEN, cause)),
            Handled::UnderWay(job) => Err(Problem::new(
                StatusCode::SERVICE_UNAVAILABLE,
                format!("the record is not destroyed yet, and {job} goes on with it; send the notification again"),
            )),
        }
    }

    fn pushed_to(&self) -> Vec<(&Api, &Push)> {
        self.apis.values().filter_map(|api| Some((api, api.registration.push.as_ref()?))).collect()
    }

    /// The token's tenant, with every registration that takes the token.
    async fn sender_of(&self, headers: &HeaderMap) -> Result<Sender<'_>, Problem> {
        let unauthorised = |cause: &str| Problem::new(StatusCode::UNAUTHORIZED, cause);
        let token = headers.get(AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
        let (_, token) = token
            .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
            .ok_or_else(|| unauthorised("the request has no bearer token"))?;
        // They are believed only once the signature over them is checked.
        let claims = claims_of(token).ok_or_else(|| unauthorised("the token is not a JWT that names a tenant"))?;
        let (mut registrations, mut refusals) = (Vec::new(), Vec::new());
        for (api, push) in self.pushed_to() {
            match self.check_token(api, push, token, &claims).await {
                Ok(()) => registrations.push(api),
                Err(refusal) => refusals.push(refusal),
            }
        }
        // The higher the status, the further the token came.
        match refusals.into_iter().max_by_key(|refusal| refusal.status).filter(|_| registrations.is_empty()) {
            Some(refusal) => Err(refusal),
            None => Ok(Sender { tenant: claims.tid, registrations }),
        }
    }

    async fn check_token(&self, api: &Api, push: &Push, token: &str, claims: &Claims) -> Result<(), Problem> {
        let first_issuer = format!("https://sts.windows.net/{}/", claims.tid);
        let rule = Jwt {
            jwks: api.at_authority("common", "discovery/v2.0/keys").into(),
            issuer: if claims.iss == first_issuer {
                first_issuer
            } else {
                api.at_authority(&claims.tid, "v2.0").into()
            },
            audience: push.audience.clone(),
            claims: BTreeMap::new(),
        };
        let health = &self.engine.bridges.health;
        match self.key_sets.verify(&self.namespace, &rule, token.as_bytes()).await {
            Ok(_) => health.report(NAME, PART, None),
            Err(JwtError::Refused(cause)) => return Err(Problem::new(StatusCode::UNAUTHORIZED, cause)),
            Err(JwtError::Unavailable(cause)) => {
                health.report(NAME, PART, Some(cause));
                return Err(Problem::new(
                    StatusCode::SERVICE_UNAVAILABLE,
                    "the token cannot be checked just now; try again",
                ));
            }
        }
        let caller = claims.azp.as_deref().or(claims.appid.as_deref()).unwrap_or_default();
        if push.callers.as_ref().is_some_and(|all| !all.iter().any(|one| one.eq_ignore_ascii_case(caller))) {
            let detail = format!("the token is of application {}, which `push.callers` does not list", quoted(caller));
            return Err(Problem::new(StatusCode::FORBIDDEN, detail));
        }
        Ok(())
    }
}

fn claims_of(token: &str) -> Option<Claims> {
    serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(token.split('.').nth(1)?).ok()?).ok()
}
