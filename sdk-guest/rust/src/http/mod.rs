//! A blocking HTTP client. The host holds the connections, checks the manifest and adds credentials.
//!
//! ```
//! # fn f(ctx: &wharfie_sdk::Context, name: &str) -> wharfie_sdk::Result<serde_json::Value> {
//! let user = ctx.upstream("github").get("/users/{name}").param("name", name).send()?.error_for_status()?.json()?;
//! # Ok(user) }
//! ```
//!
//! Redirects are not followed: a guest does not know the real URL of a named upstream, so it could
//! not tell where a `Location` leads.

mod call;
mod incoming;

pub use call::Call;
pub(crate) use call::{Content, Outgoing};
pub use incoming::Incoming;
pub(crate) use incoming::Received;

use crate::host::Host;

/// Starts calls, either to paths of one upstream or to whole URLs.
#[derive(Clone, Copy)]
pub struct Client<'a> {
    pub(crate) host: &'a Host,
    pub(crate) upstream: Option<&'a str>,
}

impl<'a> Client<'a> {
    /// Starts a call with any method.
    pub fn request(self, method: &str, target: &str) -> Call<'a> {
        let url = match self.upstream {
            None => target.to_owned(),
            Some(name) if target.is_empty() || target.starts_with(['/', '?']) => {
                format!("http://{name}.upstream{target}")
            }
            // Without the slash, the target could name another host.
            Some(name) => format!("http://{name}.upstream/{target}"),
        };
        Call::new(self.host, method, url)
    }

    /// Starts a `GET`.
    pub fn get(self, target: &str) -> Call<'a> {
        self.request("GET", target)
    }

    /// Starts a `POST`.
    pub fn post(self, target: &str) -> Call<'a> {
        self.request("POST", target)
    }

    /// Starts a `PUT`.
    pub fn put(self, target: &str) -> Call<'a> {
        self.request("PUT", target)
    }

    /// Starts a `PATCH`.
    pub fn patch(self, target: &str) -> Call<'a> {
        self.request("PATCH", target)
    }

    /// Starts a `DELETE`.
    pub fn delete(self, target: &str) -> Call<'a> {
        self.request("DELETE", target)
    }
}

/// The first value of the header `name`, in any case.
pub(crate) fn find_header<'a>(headers: &'a [(String, String)], name: &str) -> Option<&'a str> {
    headers.iter().find(|(header, _)| header.eq_ignore_ascii_case(name)).map(|(_, value)| &**value)
}

/// Sets a header in place of any of that name.
pub(crate) fn set_header(headers: &mut Vec<(String, String)>, name: &str, value: String) {
    headers.retain(|(header, _)| !header.eq_ignore_ascii_case(name));
    headers.push((name.to_ascii_lowercase(), value));
}
