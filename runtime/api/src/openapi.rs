//! Assembling the OpenAPI file. Handlers describe what is their own; what follows from being a
//! `/v1` route, taking a body or writing is added here.

use utoipa::{
    OpenApi as _, ToSchema,
    openapi::{
        Content, OpenApi, Ref, RefOr, Required, Response,
        path::{Operation, Paths},
        schema::{AnyOf, Object, Schema, SchemaType, Type},
        security::{Http, HttpAuthScheme, SecurityScheme},
    },
};
use wharfie_model::time::Period;

use crate::{need::Requirement, paging::Limit, problem};

pub const TOKEN: &str = "token";
/// These take an empty body, but utoipa calls any body with several content types required.
const BODY_IS_OPTIONAL: [&str; 3] = ["enqueue", "complete_lease", "fail_lease"];

/// Bytes, as they are.
#[derive(ToSchema)]
#[schema(value_type = String, format = Binary)]
#[expect(dead_code, reason = "it only lends its schema")]
pub struct RawBytes(Vec<u8>);

#[derive(utoipa::OpenApi)]
#[openapi(
    info(
        title = "Wharfie",
        description = "Deploy WebAssembly workers, and run jobs on them from durable queues and hooks.\n\n\
                       Put `/ns/{namespace}` before any `/v1` or `/hooks` path to pick a namespace. Each route's \
                       `security` names the action that a token needs for it; `admin` includes the others, and \
                       `operator` is the server's admin token."
    ),
    components(schemas(problem::Document, Limit, Period))
)]
struct Frame;

pub fn document(mut v1: OpenApi, mut hooks: OpenApi, probes: OpenApi) -> OpenApi {
    for (_, operation) in operations(&mut v1.paths) {
        operation.security.get_or_insert_with(|| Requirement::Operator.security(TOKEN));
        add_status(operation, "401", "The token is missing, wrong, expired or revoked.");
        add_status(operation, "403", "The token, or its namespace's status or ceilings, do not allow it.");
        add_status(operation, "429", "It is past a quota, or too many wrong tokens have come from this address.");
        let is_optional = operation.operation_id.as_deref().is_some_and(|id| BODY_IS_OPTIONAL.contains(&id));
        if let (true, Some(RefOr::T(body))) = (is_optional, &mut operation.request_body) {
            body.required = Some(Required::False);
        }
    }
    for (method, operation) in operations(&mut v1.paths).chain(operations(&mut hooks.paths)) {
        add_common_statuses(method, operation);
    }
    // One handler takes both methods, but an id must be unique.
    for (method, operation) in operations(&mut hooks.paths) {
        operation.operation_id = operation.operation_id.take().map(|id| format!("{id}_by_{method}"));
    }

    let mut spec = Frame::openapi().merge_from(v1).merge_from(hooks).merge_from(probes);
    operations(&mut spec.paths).for_each(|(_, operation)| describe_replies(operation));
    // OpenAPI has no way to write a parameter that may hold slashes.
    let paths = std::mem::take(&mut spec.paths.paths);
    spec.paths.paths = paths.into_iter().map(|(path, item)| (path.replace("{*", "{"), item)).collect();
    let bearer = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
    let components = spec.components.get_or_insert_default();
    components.add_security_scheme(TOKEN, bearer);
    components.schemas.values_mut().for_each(allow_absent_parts);
    spec
}

pub fn operations(paths: &mut Paths) -> impl Iterator<Item = (&'static str, &mut Operation)> {
    let slots = paths.paths.values_mut().flat_map(|item| {
        [
            ("get", &mut item.get),
            ("put", &mut item.put),
            ("post", &mut item.post),
            ("patch", &mut item.patch),
            ("delete", &mut item.delete),
        ]
    });
    slots.filter_map(|(method, slot)| Some((method, slot.as_mut()?)))
}

fn add_common_statuses(method: &str, operation: &mut Operation) {
    add_status(operation, "400", "Something in the request is malformed, unknown or out of range.");
    add_status(operation, "404", "The request names something that does not exist.");
    add_status(operation, "500", "The server failed.");
    add_status(operation, "503", "The server or its database is away or busy. Try again after `Retry-After`.");
    if method != "get" {
        add_status(operation, "409", "The request clashes with how things stand.");
        add_status(operation, "507", "The database has no room left.");
    }
    if operation.request_body.is_some() {
        add_status(operation, "408", "The body stopped arriving.");
        add_status(operation, "413", "Something in the request is past its limit.");
        add_status(operation, "415", "The body has a `Content-Encoding`.");
    }
}

fn add_status(operation: &mut Operation, status: &str, description: &str) {
    operation.responses.responses.entry(status.to_owned()).or_insert_with(|| Response::new(description).into());
}

fn describe_replies(operation: &mut Operation) {
    for (status, response) in &mut operation.responses.responses {
        let RefOr::T(response) = response else { continue };
        if status.starts_with(['4', '5']) && response.content.is_empty() {
            let problem = Content::new(Some(Ref::from_schema_name(problem::Document::name())));
            response.content.insert(problem::CONTENT_TYPE.to_owned(), problem.into());
        }
        // A schema would be held against bytes that happen to be JSON.
        if let Some(RefOr::T(bytes)) = response.content.get_mut("*/*") {
            bytes.schema = None;
        }
    }
}

/// utoipa writes a flattened `Option` as "its fields, or null", but without them the object is still an object.
fn allow_absent_parts(schema: &mut RefOr<Schema>) {
    let is_null = |schema: &RefOr<Schema>| {
        matches!(schema, RefOr::T(Schema::Object(Object { schema_type: SchemaType::Type(Type::Null), .. })))
    };
    let RefOr::T(Schema::AllOf(whole)) = schema else { return };
    for part in &mut whole.items {
        if let RefOr::T(Schema::OneOf(choice)) = part
            && choice.items.iter().any(is_null)
        {
            let mut any = AnyOf::default();
            any.items.extend(choice.items.drain(..).filter(|item| !is_null(item)));
            any.items.push(RefOr::T(Schema::Object(Object::new())));
            *part = RefOr::T(Schema::AnyOf(any));
        }
    }
}
