//! Keeps a guest apart from the server whose origin it answers on.

use axum::http::{HeaderMap, HeaderName, HeaderValue, header};

use crate::headers::remove_hop_by_hop;

/// A page gets an origin of its own. Browsers apply every policy, so the guest's can only add to this.
const SANDBOX: HeaderValue = HeaderValue::from_static("sandbox allow-scripts allow-forms");

/// Whether a response header acts on the whole origin, or commands a proxy in front of it.
fn reaches_beyond_its_response(name: &HeaderName) -> bool {
    name.as_str().starts_with("x-accel-")
        || matches!(
            name.as_str(),
            "accept-ch"
                | "alt-svc"
                | "clear-site-data"
                | "critical-ch"
                | "expect-ct"
                | "nel"
                | "origin-agent-cluster"
                | "public-key-pins"
                | "report-to"
                | "service-worker-allowed"
                | "set-cookie2"
                | "set-login"
                | "strict-transport-security"
                | "use-as-dictionary"
                | "x-sendfile"
        )
}

/// Takes out Wharfie's own cookies, and what was meant for a proxy.
pub fn request(headers: &mut HeaderMap) {
    remove_hop_by_hop(headers);
    headers.remove(header::PROXY_AUTHORIZATION);
    if headers.contains_key(header::COOKIE) {
        let cookies =
            headers.get_all(header::COOKIE).iter().flat_map(|list| list.as_bytes().split(|byte| *byte == b';'));
        let kept = Vec::from_iter(cookies.filter(|cookie| !is_ours(cookie)).map(<[u8]>::trim_ascii)).join(&b"; "[..]);
        headers.remove(header::COOKIE);
        headers.extend(
            HeaderValue::try_from(kept).ok().filter(|kept| !kept.is_empty()).map(|kept| (header::COOKIE, kept)),
        );
    }
}

pub fn response(headers: &mut HeaderMap) {
    remove_hop_by_hop(headers);
    for name in Vec::from_iter(headers.keys().filter(|name| reaches_beyond_its_response(name)).cloned()) {
        headers.remove(name);
    }
    if headers.contains_key(header::SET_COOKIE) {
        let cookies = headers.get_all(header::SET_COOKIE).iter().filter(|cookie| !is_ours(cookie.as_bytes()));
        let kept = Vec::from_iter(cookies.cloned());
        headers.remove(header::SET_COOKIE);
        kept.into_iter().for_each(|cookie| _ = headers.append(header::SET_COOKIE, cookie));
    }
    headers.append(header::CONTENT_SECURITY_POLICY, SANDBOX);
    headers.insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
}

fn is_ours(cookie: &[u8]) -> bool {
    // A browser sends a cookie with no name as its bare value, so `=wharfie_x=1` would pass for ours.
    let start = cookie.iter().position(|byte| !b"= \t".contains(byte)).unwrap_or(0);
    ["wharfie", "__host-wharfie", "__secure-wharfie"].iter().any(|name| {
        cookie.get(start..start + name.len()).is_some_and(|found| found.eq_ignore_ascii_case(name.as_bytes()))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_guest_sets_its_own_cookies_and_no_spelling_of_ours() {
        let cookies =
            ["a=wharfie", "Wharfie_session=1", " __Host-wharfie=1", "=wharfie=1", "__Secure-wharfie=1", "b=2"];
        let mut headers = HeaderMap::from_iter(cookies.map(|cookie| (header::SET_COOKIE, cookie.parse().unwrap())));
        response(&mut headers);
        assert_eq!(Vec::from_iter(headers.get_all(header::SET_COOKIE)), ["a=wharfie", "b=2"]);
    }
}
