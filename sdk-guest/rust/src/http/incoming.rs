//! An upstream's response, and which statuses are worth a retry.

use std::{
    fmt,
    io::{self, BufRead, Read},
};

use serde::de::DeserializeOwned;

use super::find_header;
use crate::{CallError, Refusal, body::from_json, error::Cause, host::ResponseBody, pieces::Piece};

const BUFFER_BYTES: usize = 32 << 20;
/// How much of a failed call's body goes into the error.
const EXCERPT_BYTES: usize = 512;

/// A response as a host gives it.
pub(crate) struct Received {
    pub(crate) status: u16,
    pub(crate) headers: Vec<(String, String)>,
    pub(crate) body: ResponseBody,
}

/// An upstream's response. Take its body whole, or stream it with [`Read`] or [`BufRead`].
pub struct Incoming {
    subject: String,
    status: u16,
    headers: Vec<(String, String)>,
    body: ResponseBody,
    piece: Piece,
    limit: usize,
}

impl Incoming {
    pub(super) fn new(subject: String, Received { status, headers, body }: Received) -> Self {
        Self { subject, status, headers, body, piece: Piece::default(), limit: BUFFER_BYTES }
    }

    /// The status, such as 200.
    pub fn status(&self) -> u16 {
        self.status
    }

    /// The headers, with names in lower case.
    pub fn headers(&self) -> &[(String, String)] {
        &self.headers
    }

    /// The first value of the header `name`, in any case.
    pub fn header(&self, name: &str) -> Option<&str> {
        find_header(&self.headers, name)
    }

    /// Fails unless the status is 2xx or 304, with the start of the body in the message.
    ///
    /// Under `?` the job is retried after a 408, 409, 423, 425, 429 or 5xx, which pass, and after a
    /// 401, 403 or 407, which a new secret mends. Any other status, a redirect too, is fatal.
    pub fn error_for_status(mut self) -> Result<Self, CallError> {
        let refusal = match self.status {
            200..=299 | 304 => return Ok(self),
            401 | 403 | 407 => Refusal::Denied,
            408 | 409 | 423 | 425 | 429 | 500.. => Refusal::Other,
            _ => Refusal::Invalid,
        };
        let mut message = format!("the upstream answered {}", self.status);
        if let (300..=399, Some(location)) = (self.status, self.header("location")) {
            let location = location.split('?').next().unwrap_or_default();
            message += &format!(", a redirect to {location:?}, which is not followed; call that URL");
        }
        let mut start = Vec::new();
        // The status says enough if the body breaks off.
        _ = self.by_ref().take(EXCERPT_BYTES as u64 + 1).read_to_end(&mut start);
        if start.len() > EXCERPT_BYTES {
            // By this mark the host knows to mask a secret of which only the start is left.
            start.truncate(EXCERPT_BYTES);
            start.extend_from_slice("…".as_bytes());
        }
        let start = String::from_utf8_lossy(&start);
        for (index, word) in start.split(char::is_control).map(str::trim).filter(|word| !word.is_empty()).enumerate() {
            message.extend([if index == 0 { ": " } else { " " }, word]);
        }
        Err(Cause::new(refusal, message).with_status(self.status).during("calling", &self.subject))
    }

    /// Sets how long a body [`Self::bytes`], [`Self::text`] and [`Self::json`] take, in place of 32 MiB.
    pub fn limit(mut self, bytes: usize) -> Self {
        self.limit = bytes;
        self
    }

    /// The whole body.
    pub fn bytes(self) -> Result<Vec<u8>, CallError> {
        self.whole(Ok)
    }

    /// The whole body, with U+FFFD for what is not UTF-8.
    pub fn text(self) -> Result<String, CallError> {
        self.whole(|bytes| Ok(String::from_utf8_lossy(&bytes).into_owned()))
    }

    /// The whole body, read as JSON. A failure is fatal, and names the field at fault.
    pub fn json<T: DeserializeOwned>(self) -> Result<T, CallError> {
        self.whole(|bytes| from_json(&bytes).map_err(|fault| Cause::invalid(format!("its body {fault}"))))
    }

    fn whole<T>(mut self, convert: impl FnOnce(Vec<u8>) -> Result<T, Cause>) -> Result<T, CallError> {
        self.buffer().and_then(convert).map_err(|cause| cause.during("reading the response to", &self.subject))
    }

    fn buffer(&mut self) -> Result<Vec<u8>, Cause> {
        let mut bytes = Vec::new();
        loop {
            let piece = self.piece.fill(|| self.body.next())?;
            let length = piece.len();
            if length == 0 {
                return Ok(bytes);
            } else if length > self.limit - bytes.len() {
                let message = format!("its body is past {} bytes; stream it with `Read`, or raise `limit`", self.limit);
                return Err(Cause::new(Refusal::TooLarge, message));
            }
            bytes.extend_from_slice(piece);
            self.piece.consume(length);
        }
    }
}

impl BufRead for Incoming {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        let piece = self.piece.fill(|| self.body.next());
        Ok(piece.map_err(|cause| cause.during("reading the response to", &self.subject))?)
    }

    fn consume(&mut self, amount: usize) {
        self.piece.consume(amount);
    }
}

impl Read for Incoming {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        crate::pieces::read(self, into)
    }
}

impl fmt::Debug for Incoming {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Incoming").field("status", &self.status).field("headers", &self.headers).finish_non_exhaustive()
    }
}
