//! The request that a hook stored as a job.

use serde::de::DeserializeOwned;

use crate::{
    Context, Error, FromPayload, Result,
    body::{from_form, parse_json},
    error::Cause,
    http::find_header,
};

/// A hook's request, as a handler's payload. What does not fit the type asked for is fatal.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Delivery {
    content_type: String,
    headers: Vec<(String, String)>,
    body: Vec<u8>,
}

impl Delivery {
    /// The request's method. A job that no hook made counts as a `POST`.
    pub fn method(&self) -> &str {
        self.header(":method").unwrap_or("POST")
    }

    /// The value of the header `name`, in any case. The host has removed credentials.
    pub fn header(&self, name: &str) -> Option<&str> {
        find_header(&self.headers, name)
    }

    /// Reads the query into a struct, a map or a list of pairs.
    pub fn query<T: DeserializeOwned>(&self) -> Result<T> {
        from_form(self.header(":query").unwrap_or_default().as_bytes()).map_err(fatal("the query"))
    }

    /// The body as it came.
    pub fn body(&self) -> &[u8] {
        &self.body
    }

    /// Reads the body as a URL-encoded form.
    pub fn form<T: DeserializeOwned>(&self) -> Result<T> {
        from_form(&self.body).map_err(fatal("the form"))
    }

    /// Reads the body as JSON; or, of a form, the field `payload`, where GitHub and Slack put theirs.
    pub fn json<T: DeserializeOwned>(&self) -> Result<T> {
        let media_type = self.content_type.split(';').next().unwrap_or_default().trim();
        let is_form = media_type.eq_ignore_ascii_case("application/x-www-form-urlencoded");
        let fields: Vec<(String, String)> = if is_form { self.form()? } else { Vec::new() };
        // `curl -d` labels JSON as a form, so one without the field is read whole.
        let json = fields.iter().find(|(name, _)| name == "payload").map_or(&*self.body, |(_, json)| json.as_bytes());
        parse_json(json).map_err(fatal("the payload"))
    }
}

fn fatal(subject: &'static str) -> impl Fn(Cause) -> Error {
    move |fault| Error::Fatal(format!("{subject} {fault}"))
}

impl FromPayload for Delivery {
    fn from_payload(context: &Context, body: Vec<u8>) -> Result<Self> {
        Ok(Self { content_type: context.job().content_type(), headers: context.job().headers(), body })
    }
}
