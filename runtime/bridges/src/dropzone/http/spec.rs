//! The routes as the API explorer shows them.

use axum::http::Method;
use utoipa::{
    PartialSchema,
    openapi::{
        Content, HttpMethod, OpenApi, Required, Response,
        path::{OperationBuilder, ParameterBuilder, ParameterIn},
        request_body::RequestBodyBuilder,
        security::{ApiKey, ApiKeyValue, SecurityRequirement, SecurityScheme},
    },
};

use super::routes::{Action, ROUTES, Route};
use crate::dropzone::zones::Metrics;

/// A name or a status, and what it means.
type Line = (&'static str, &'static str);

const RECIPIENT: Line = ("recipient", "Whose line it is. Without one, or with `*`, the general line.");
const TRACKING: Line = ("tracking", "Free text to find the payload by.");
const EXPIRES_ON: Line =
    ("expiresOn", "Like `2030-01-31T09:00:00`, in the server's time zone unless it has an offset.");
const FULL: Line = ("429", "The zone's quota, or the limit on zones, is reached.");
const NO_ZONE_LEFT: Line = ("429", "The zone is new, and the limit on zones is reached.");
const COMMON: [Line; 4] = [
    ("400", "A date, a name or the body is malformed."),
    ("401", "The token is wrong, or the caller's address is locked out."),
    ("404", "DropZone is off."),
    ("503", "DropZone was shut down, or the database is away."),
];

/// A route's summary, its query parameters and its own statuses.
fn describe(action: Action) -> (&'static str, &'static [Line], &'static [Line]) {
    const LABEL: &[Line] = &[RECIPIENT, TRACKING, EXPIRES_ON];
    const STORED: Line = ("201", "It is stored.");
    const DONE: Line = ("200", "It is done.");
    const KEYS: Line = ("200", "A JSON array of keys.");
    match action {
        Action::Heartbeat => ("Check the token", &[], &[("200", "A JSON string that holds the protocol's version.")]),
        Action::DropoffPayload => ("Drop a payload off", LABEL, &[STORED, FULL]),
        Action::PickupPayload => (
            "Take the oldest payload away",
            &[RECIPIENT],
            &[("200", "The payload, which is now gone."), ("204", "Nothing waits."), NO_ZONE_LEFT],
        ),
        Action::PayloadInquiry => {
            ("Ask whether a payload waits", LABEL, &[("200", "`Tracking`, `Found` and `Expiration`."), NO_ZONE_LEFT])
        }
        Action::GetStatistics => ("Read a zone's statistics", &[], &[("200", "A JSON object."), NO_ZONE_LEFT]),
        Action::SetMetrics => ("Replace a zone's quotas", &[], &[STORED, NO_ZONE_LEFT]),
        Action::SetReference => ("Set a reference", &[EXPIRES_ON], &[STORED, FULL]),
        Action::GetReference => {
            ("Read a reference", &[], &[("200", "Its text."), ("204", "It is missing or expired."), NO_ZONE_LEFT])
        }
        Action::DropReference => ("Delete a reference", &[], &[DONE, ("404", "There is no such zone.")]),
        Action::ListReferences => ("List references", &[], &[KEYS, NO_ZONE_LEFT]),
        Action::SetBlob => ("Set a blob", &[], &[STORED]),
        Action::GetBlob => ("Read a blob", &[], &[("200", "Its text, which is empty if it is missing.")]),
        Action::DropBlob => ("Delete a blob", &[], &[DONE]),
        Action::ListBlobs => ("List blobs", &[], &[KEYS]),
        Action::GetSecurityInfo => ("List this node's callers", &[], &[("200", "A JSON array, by address.")]),
        Action::Clear => ("Delete a zone, but not its blobs", &[], &[DONE]),
        Action::Reset => ("Delete every zone, and lift this node's lockouts", &[], &[DONE]),
        Action::Shutdown => ("Stop DropZone on this node until it restarts", &[], &[DONE]),
    }
}

fn scheme_of(header: &str) -> String {
    format!("DropZone{header}")
}

fn operation(Route { action, method, path }: &Route) -> OperationBuilder {
    let (summary, query, statuses) = describe(*action);
    let token = scheme_of(if action.needs_admin() { "AdminToken" } else { "AccessToken" });
    let mut operation = OperationBuilder::new()
        .tag("DropZone")
        .operation_id(Some(format!("dropzone_{action:?}")))
        .summary(Some(summary))
        .security(SecurityRequirement::new(token, [""; 0]));
    let parameter = |name: &str| ParameterBuilder::new().name(name).schema(Some(String::schema()));
    for name in path.split('/').filter_map(|segment| segment.strip_prefix('{')?.strip_suffix('}')) {
        operation = operation.parameter(parameter(name).parameter_in(ParameterIn::Path).required(Required::True));
    }
    for (name, meaning) in query {
        operation = operation.parameter(parameter(name).parameter_in(ParameterIn::Query).description(Some(*meaning)));
    }
    let mut statuses = [&COMMON, statuses].concat();
    if method == Method::POST {
        let (content_type, mut content) = match action {
            Action::SetMetrics => ("application/json", Content::new(Some(serde_json::Value::schema()))),
            _ => ("text/plain", Content::new(Some(String::schema()))),
        };
        content.example = (*action == Action::SetMetrics).then(|| serde_json::json!(Metrics::default()));
        operation = operation.request_body(Some(RequestBodyBuilder::new().content(content_type, content).build()));
        statuses.extend([("413", "The body is over 30,000,000 bytes."), ("415", "The content type is another.")]);
    }
    statuses
        .into_iter()
        .fold(operation, |operation, (status, meaning)| operation.response(status, Response::new(meaning)))
}

pub fn document() -> OpenApi {
    let mut document = OpenApi::default();
    for route in &ROUTES {
        let method = match route.method {
            Method::POST => HttpMethod::Post,
            Method::DELETE => HttpMethod::Delete,
            _ => HttpMethod::Get,
        };
        document.paths.add_path_operation(format!("/dropzone/api/{}", route.path), vec![method], operation(route));
    }
    for header in ["AccessToken", "AdminToken"] {
        let scheme = SecurityScheme::ApiKey(ApiKey::Header(ApiKeyValue::new(header)));
        document.components.get_or_insert_default().add_security_scheme(scheme_of(header), scheme);
    }
    document
}
