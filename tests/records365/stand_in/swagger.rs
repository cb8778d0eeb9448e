//! Holds requests against Records365's swagger file, which `TEST_RECORDS365_SWAGGER` names.
//!
//! It is stricter than the file in one way: a field or a parameter that the file lacks is a fault.

use std::{collections::HashMap, fs, io::Write, sync::OnceLock};

use axum::http::request::Parts;
use jsonschema::Validator;
use reqwest::Url;
use serde_json::{Value, json};

pub struct Swagger(HashMap<(String, String), Operation>);

struct Operation {
    query: Validator,
    required_headers: Vec<String>,
    content_types: Vec<String>,
    body: Option<Validator>,
}

pub fn swagger() -> Option<&'static Swagger> {
    static LOADED: OnceLock<Option<Swagger>> = OnceLock::new();
    let load = || {
        let Some(path) = std::env::var_os("TEST_RECORDS365_SWAGGER").filter(|path| !path.is_empty()) else {
            // Straight to the stream, since the harness hides what a passing test prints.
            _ = writeln!(std::io::stderr(), "TEST_RECORDS365_SWAGGER is not set, so requests are not validated");
            return None;
        };
        let text = fs::read_to_string(path).expect("TEST_RECORDS365_SWAGGER must name a file");
        Some(Swagger::new(serde_json::from_str(text.trim_start_matches('\u{feff}')).unwrap()))
    };
    LOADED.get_or_init(load).as_ref()
}

impl Swagger {
    fn new(mut file: Value) -> Self {
        for definition in file["definitions"].as_object_mut().unwrap().values_mut() {
            definition["additionalProperties"] = false.into();
        }
        let mut operations = HashMap::new();
        for (path, methods) in file["paths"].as_object().unwrap() {
            for (method, operation) in methods.as_object().unwrap() {
                let path = format!("{}{path}", file["basePath"].as_str().unwrap());
                operations.insert((method.to_uppercase(), path), Operation::new(operation, &file["definitions"]));
            }
        }
        Self(operations)
    }

    pub fn check(&self, head: &Parts, body: &Value) -> Result<(), String> {
        let operation =
            self.0.get(&(head.method.to_string(), head.uri.path().to_owned())).ok_or("no such operation")?;
        if let Some(name) = operation.required_headers.iter().find(|name| !head.headers.contains_key(*name)) {
            return Err(format!("no {name} header"));
        }
        operation.query.validate(&query_of(head)).map_err(|error| format!("query: {error}"))?;
        let Some(schema) = &operation.body else { return Ok(()) };
        if !operation.content_types.iter().any(|taken| head.headers.get("content-type").is_some_and(|is| is == taken)) {
            return Err("another content type".into());
        }
        schema.validate(body).map_err(|error| format!("body at {}: {error}", error.instance_path()))
    }
}

impl Operation {
    fn new(operation: &Value, definitions: &Value) -> Self {
        let placed = |place: &'static str| {
            operation["parameters"].as_array().unwrap().iter().filter(move |parameter| parameter["in"] == place)
        };
        let name = |parameter: &Value| parameter["name"].as_str().unwrap().to_owned();
        let required = |place| Vec::from_iter(placed(place).filter(|one| one["required"] == true).map(name));
        let compile = |schema| jsonschema::options().should_validate_formats(true).build(&schema).unwrap();
        let as_text = |parameter: &Value| match parameter["type"].as_str().unwrap() {
            "boolean" => json!({"enum": ["true", "false"]}),
            "integer" => json!({"pattern": "^-?[0-9]+$"}),
            _ => parameter.get("format").map_or(json!({}), |format| json!({ "format": format })),
        };
        let properties = Value::Object(placed("query").map(|one| (name(one), as_text(one))).collect());
        Self {
            query: compile(
                json!({"properties": properties, "required": required("query"), "additionalProperties": false}),
            ),
            required_headers: required("header"),
            content_types: serde_json::from_value(operation["consumes"].clone()).unwrap_or_default(),
            body: placed("body")
                .next()
                .map(|body| compile(json!({"allOf": [body["schema"]], "definitions": definitions}))),
        }
    }
}

pub fn query_of(head: &Parts) -> Value {
    form_of(head.uri.query().unwrap_or_default())
}

pub fn form_of(text: &str) -> Value {
    if text.is_empty() {
        return json!({});
    }
    Url::parse(&format!("form:?{text}")).unwrap().query_pairs().map(|(name, value)| (name, json!(value))).collect()
}

#[test]
fn the_validation_refuses_each_kind_of_fault() {
    let Some(swagger) = swagger() else { return };
    let check = |method: &str, route: &str, headers: &[(&str, &str)], body: &Value| {
        let request = axum::http::Request::builder().method(method).uri(format!("/connector/api/{route}"));
        let request = headers.iter().fold(request, |request, (name, value)| request.header(*name, *value));
        swagger.check(&request.body(()).unwrap().into_parts().0, body)
    };
    let headers = [("authorization", "Bearer x"), ("content-type", "application/json")];
    let good = json!({"connectorId": "c", "eventExternalId": "e", "eventType": "viewed", "itemExternalId": "i"});
    let with = |field: &str, value: Value| {
        let mut body = good.clone();
        body[field] = value;
        check("PUT", "AuditEvents", &headers, &body)
    };
    assert_eq!(check("PUT", "AuditEvents", &headers, &good), Ok(()));
    for (verdict, cause) in [
        (check("POST", "AuditEvents", &headers, &good), "no such operation"),
        (check("PUT", "AuditEvents", &headers[1..], &good), "Authorization"),
        (check("PUT", "AuditEvents", &headers[..1], &good), "content type"),
        (check("PUT", "AuditEvents", &headers, &json!({})), "required"),
        (check("POST", "Binaries?ConnectorId=c&ItemExternalId=i", &headers, &Value::Null), "BinaryExternalId"),
        (check("GET", "Notifications?receiveAll=true", &headers, &Value::Null), "receiveAll"),
        (with("eventType", "x".repeat(256).into()), "255"),
        (with("createdDate", "yesterday".into()), "date-time"),
        (with("userId", Value::Null), "userId"),
        (with("colour", "red".into()), "colour"),
        (with("sourceProperties", json!([{"name": "n", "value": 1}])), "/sourceProperties/0/value"),
    ] {
        assert!(verdict.as_ref().is_err_and(|fault| fault.contains(cause)), "{cause}: {verdict:?}");
    }
}
