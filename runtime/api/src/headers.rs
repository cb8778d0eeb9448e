//! Which of a request's headers become a job's.

use axum::http::{HeaderMap, header, request::Parts};
use wharfie_model::job::Headers;

use crate::problem::{Problem, Result};

const JOB_PREFIX: &str = "wharfie-header-";
const CREDENTIALS: [&str; 3] = ["authorization", "cookie", "proxy-authorization"];
const HOP_BY_HOP: [&str; 8] =
    ["connection", "expect", "keep-alive", "proxy-connection", "te", "trailer", "transfer-encoding", "upgrade"];

/// The `Wharfie-Header-NAME` headers of a request to enqueue.
pub fn of_enqueue(request: &HeaderMap) -> Result<Headers> {
    let mut headers = Headers::new();
    for (name, value) in request {
        let Some(short_name) = name.as_str().strip_prefix(JOB_PREFIX) else { continue };
        if short_name.is_empty() {
            return Err(Problem::invalid("the header Wharfie-Header- has no name; write Wharfie-Header-NAME"));
        }
        let value = str::from_utf8(value.as_bytes())
            .map_err(|_| Problem::invalid(format!("the header {name} is not UTF-8 text; encode its value")))?;
        append(&mut headers, short_name, value);
    }
    Ok(headers)
}

/// What a guest may know of a request to a hook.
pub fn of_hook(request: &Parts) -> Headers {
    let mut headers = Headers::new();
    for (name, value) in &request.headers {
        if !CREDENTIALS.contains(&name.as_str()) && !HOP_BY_HOP.contains(&name.as_str()) {
            append(&mut headers, name.as_str(), &String::from_utf8_lossy(value.as_bytes()));
        }
    }
    named_by_connection(&request.headers).for_each(|name| _ = headers.remove(&name));
    append(&mut headers, ":method", request.method.as_str());
    if let Some(query) = request.uri.query() {
        append(&mut headers, ":query", query);
    }
    headers
}

/// Takes out what concerns one connection only.
pub fn remove_hop_by_hop(headers: &mut HeaderMap) {
    if !headers.keys().any(|name| HOP_BY_HOP.contains(&name.as_str())) {
        return;
    }
    for name in Vec::from_iter(named_by_connection(headers)) {
        headers.remove(name);
    }
    HOP_BY_HOP.iter().for_each(|name| _ = headers.remove(*name));
}

fn named_by_connection(headers: &HeaderMap) -> impl Iterator<Item = String> {
    let lists = headers.get_all(header::CONNECTION).iter().filter_map(|list| list.to_str().ok());
    lists.flat_map(|list| list.split(',')).map(|name| name.trim().to_ascii_lowercase())
}

/// Repeated headers are joined with commas, as HTTP allows.
fn append(headers: &mut Headers, name: &str, value: &str) {
    headers.entry(name.to_owned()).and_modify(|all| all.extend([", ", value])).or_insert_with(|| value.to_owned());
}
