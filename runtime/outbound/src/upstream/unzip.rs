//! Unpacks an answer that came compressed although it was asked not to, so that credentials in it can be masked.

use std::{io::Write, mem, sync::Arc};

use bytes::Bytes;
use flate2::write::MultiGzDecoder;
use futures_util::stream;
use http::{
    Response,
    header::{CONTENT_ENCODING, CONTENT_LENGTH, TRANSFER_ENCODING},
};
use http_body::{Body, Frame};
use http_body_util::{BodyExt, StreamBody};
use wharfie_model::upstream::{CallBody, CallError, CallFault};

use crate::client::Peer;

/// So much is unpacked at once. It can come to about a thousand times that.
const STEP_BYTES: usize = 256;

/// The answer as its sender had it. Fails if it is packed in another way than gzip.
pub(super) fn plain(mut response: Response<CallBody>, peer: Arc<Peer>) -> Result<Response<CallBody>, CallError> {
    let fields = [CONTENT_ENCODING, TRANSFER_ENCODING].into_iter().flat_map(|name| response.headers().get_all(name));
    let codings = fields.flat_map(|value| value.as_bytes().split(|byte| *byte == b','));
    let codings = Vec::from_iter(codings.map(|coding| coding.trim_ascii().to_ascii_lowercase()));
    // Servers put other things there too, such as a character set, and pack nothing.
    let is_packing =
        |coding: &&[u8]| matches!(*coding, b"gzip" | b"x-gzip" | b"deflate" | b"compress" | b"br" | b"zstd");
    match Vec::from_iter(codings.iter().map(Vec::as_slice).filter(is_packing))[..] {
        [] => return Ok(response),
        _ if response.body().is_end_stream() => return Ok(response),
        [b"gzip" | b"x-gzip"] => {}
        _ => {
            let fault = "sent a compressed answer, in which credentials cannot be masked; \
                         have it honour `Accept-Encoding: identity`, or use gzip";
            return Err(peer.error(CallFault::Broken, fault));
        }
    }
    for name in [CONTENT_ENCODING, CONTENT_LENGTH] {
        response.headers_mut().remove(name);
    }
    Ok(response.map(|body| {
        let decoder = MultiGzDecoder::new(Vec::new());
        let unzipper = Unzipper { body, packed: Bytes::new(), decoder, has_begun: false, given: 0, peer };
        let pieces = stream::try_unfold(unzipper, |mut unzipper| async {
            Ok(unzipper.next().await?.map(|piece| (Frame::data(piece), unzipper)))
        });
        StreamBody::new(pieces).boxed_unsync()
    }))
}

struct Unzipper {
    body: CallBody,
    packed: Bytes,
    decoder: MultiGzDecoder<Vec<u8>>,
    /// Whether any byte has come. A body without a length may turn out to have none, which is no damage.
    has_begun: bool,
    given: usize,
    peer: Arc<Peer>,
}

impl Unzipper {
    async fn next(&mut self) -> Result<Option<Bytes>, CallError> {
        let damaged = |_| self.peer.error(CallFault::Broken, "sent an answer whose gzip is damaged or cut short");
        while self.decoder.get_ref().is_empty() {
            if !self.packed.is_empty() {
                let step = self.packed.split_to(self.packed.len().min(STEP_BYTES));
                self.decoder.write_all(&step).and_then(|()| self.decoder.flush()).map_err(damaged)?;
            } else if let Some(frame) = self.body.frame().await {
                self.packed = frame?.into_data().unwrap_or_default();
                self.has_begun |= !self.packed.is_empty();
            } else if self.has_begun {
                return self.decoder.try_finish().map(|()| None).map_err(damaged);
            } else {
                return Ok(None);
            }
        }
        let piece = mem::take(self.decoder.get_mut());
        self.given += piece.len();
        if self.given > self.peer.max_response { Err(self.peer.too_large()) } else { Ok(Some(piece.into())) }
    }
}
