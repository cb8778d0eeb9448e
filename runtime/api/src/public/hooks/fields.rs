//! Picking one value from a request's headers, query or form.

use std::borrow::Cow;

use axum::http::request::Parts;

/// A header's value, if it is there and is plain text.
pub fn header_text<'h>(head: &'h Parts, name: &str) -> Option<&'h str> {
    head.headers.get(name)?.to_str().ok()
}

/// The first value of a query parameter.
pub fn parameter<'h>(head: &'h Parts, name: &str) -> Option<Cow<'h, str>> {
    field(head.uri.query()?.as_bytes(), name)
}

/// The first value of a form's field.
pub fn field<'f>(form: &'f [u8], name: &str) -> Option<Cow<'f, str>> {
    form_urlencoded::parse(form).find(|(found, _)| found == name).map(|(_, value)| value)
}

pub fn is_form(content_type: &str) -> bool {
    let essence = content_type.split(';').next().unwrap_or_default();
    essence.trim().eq_ignore_ascii_case("application/x-www-form-urlencoded")
}

/// The first of these headers that is there.
pub fn first_header<'h>(head: &'h Parts, names: &[&str]) -> Result<&'h str, String> {
    let found = names.iter().find_map(|name| header_text(head, name));
    found.ok_or_else(|| format!("the request has no {} header", names.join(" or ")))
}
