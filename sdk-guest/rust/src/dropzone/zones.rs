//! The jobs that the DropZone bridge makes from a zone's payloads, and those that it moves into a zone.

use crate::{Body, CallError, Context, Error, FromPayload, Options, Result, http::find_header};

const OUTBOX: &str = "dropzone.outbox";
const TEXT: &str = "text/plain; charset=utf-8";
const ZONE: &str = "dropzone-zone";
const RECIPIENT: &str = "dropzone-recipient";
const TRACKING: &str = "dropzone-tracking";
const EXPIRES: &str = "dropzone-expires";
/// The recipient of what is addressed to nobody.
const GENERAL: &str = "*";

/// A payload from a zone that the manifest lists under `consume`, as a handler's payload.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Pickup {
    /// The zone that it came from.
    pub zone: String,
    /// Whom it was addressed to, or `None` for the zone's general queue.
    pub recipient: Option<String>,
    /// The sender's label for it.
    pub tracking: Option<String>,
    /// The text as it was dropped off. From the C# client, that is an envelope to [`open`](super::open).
    pub text: String,
}

impl FromPayload for Pickup {
    fn from_payload(context: &Context, bytes: Vec<u8>) -> Result<Self> {
        let headers = context.job().headers();
        let header = |name| find_header(&headers, name).filter(|value| !value.is_empty()).map(str::to_owned);
        let zone = header(ZONE).ok_or_else(|| {
            Error::fatal(format_args!("the job came from no zone, for it has no `{ZONE}` header; drop it off instead"))
        })?;
        let text =
            String::from_utf8(bytes).map_err(|error| Error::Fatal(format!("the payload is not text: {error}")))?;
        let recipient = header(RECIPIENT).filter(|recipient| recipient != GENERAL);
        Ok(Self { zone, recipient, tracking: header(TRACKING), text })
    }
}

/// A payload for a zone that the manifest lists under `drop_into`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use = "nothing is dropped off until `send`"]
pub struct Dropoff {
    /// The zone that it goes to.
    pub zone: String,
    /// Who alone can pick it up, or `None` for the zone's general queue.
    pub recipient: Option<String>,
    /// A label to inquire about it by.
    pub tracking: Option<String>,
    /// When it is no longer handed out, in RFC 3339.
    pub expires: Option<String>,
    /// The text. The C# client reads only what [`seal`](super::seal) makes.
    pub text: String,
}

impl Dropoff {
    /// An untracked payload for the general queue of `zone`, which never expires.
    pub fn new(zone: impl Into<String>, text: impl Into<String>) -> Self {
        Self { zone: zone.into(), recipient: None, tracking: None, expires: None, text: text.into() }
    }

    /// Drops it off, if and when this attempt commits.
    pub fn send(self, context: &Context) -> Result<(), CallError> {
        let headers =
            [(ZONE, Some(self.zone)), (RECIPIENT, self.recipient), (TRACKING, self.tracking), (EXPIRES, self.expires)];
        let headers = headers.into_iter().filter_map(|(name, value)| Some((name.to_owned(), value?))).collect();
        let body = Body::new(TEXT, self.text);
        context.enqueue_with(OUTBOX, body, &Options { headers, ..Options::new() }).map(drop)
    }
}

#[cfg(not(target_arch = "wasm32"))]
impl crate::testing::TestWorker {
    /// Runs the handler of `queue` on a payload that a client dropped off, as [`Self::run`] does.
    pub fn run_dropoff(&mut self, queue: &str, dropoff: Dropoff) -> Result<crate::Outcome<Body>> {
        let Dropoff { zone, recipient, tracking, text, .. } = dropoff;
        let headers = &mut self.job.headers;
        headers.insert(ZONE.into(), zone);
        headers.insert(RECIPIENT.into(), recipient.unwrap_or_else(|| GENERAL.into()));
        match tracking {
            Some(tracking) => headers.insert(TRACKING.into(), tracking),
            None => headers.remove(TRACKING),
        };
        self.run(queue, Body::new(TEXT, text))
    }

    /// What committed attempts dropped off, oldest first.
    pub fn dropoffs(&self) -> Vec<Dropoff> {
        let outbox = self.enqueued().iter().filter(|job| job.queue == OUTBOX);
        let dropoffs = outbox.map(|job| {
            let header = |name| find_header(&job.options.headers, name).map(str::to_owned);
            let text = String::from_utf8_lossy(&job.payload.bytes).into_owned();
            let zone = header(ZONE).unwrap_or_default();
            Dropoff { zone, recipient: header(RECIPIENT), tracking: header(TRACKING), expires: header(EXPIRES), text }
        });
        dropoffs.collect()
    }
}
