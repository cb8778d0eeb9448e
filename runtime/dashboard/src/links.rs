//! Building addresses from users' text, and judging those that visitors ask to be sent to.

use std::fmt::Display;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

/// Where every page but the first lies.
pub const PREFIX: &str = "/ui";
pub const SIGN_IN: &str = "/ui/sign-in";
pub const SIGN_OUT: &str = "/ui/sign-out";
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');

/// `text` as one segment of a path.
pub fn segment(text: &str) -> impl Display {
    utf8_percent_encode(text, ESCAPED)
}

/// `path` with those of `query` that are not empty.
pub fn with_query(path: &str, query: &[(&str, &str)]) -> String {
    let given = query.iter().filter(|(_, value)| !value.is_empty());
    let query = form_urlencoded::Serializer::new(String::new()).extend_pairs(given).finish();
    if query.is_empty() { path.to_owned() } else { format!("{path}?{query}") }
}

/// The routes of a page: in the token's own namespace, and in one that is named.
pub fn in_any_namespace(path: &str) -> [String; 2] {
    [format!("{PREFIX}{path}"), format!("{PREFIX}/ns/{{namespace}}{path}")]
}

pub fn of_namespace(namespace: &str) -> String {
    format!("{PREFIX}/ns/{}", segment(namespace))
}

/// `target` if it is one of the dashboard's pages, or else the first page. Other paths of this
/// origin will not do, since a guest's hook could send the visitor on to anywhere.
pub fn own_page(target: &str) -> &str {
    let path = target.split(['?', '#']).next().unwrap_or_default();
    let is_inside =
        path == "/" || path.strip_prefix(PREFIX).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'));
    let climbs = path.split('/').any(|segment| segment.to_ascii_lowercase().replace("%2e", ".") == "..");
    let is_plain = target.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'\\');
    if is_inside && is_plain && !climbs { target } else { "/" }
}
