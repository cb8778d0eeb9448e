//! Masks the credentials that an upstream sends back, before the guest sees them.

use std::{
    pin::Pin,
    task::{Context, Poll, ready},
};

use bytes::Bytes;
use http::{HeaderMap, HeaderValue, Response, header::CONTENT_LENGTH};
use http_body::{Body, Frame};
use http_body_util::BodyExt;
use wharfie_model::upstream::{CallBody, CallError};

use crate::mask::{Mask, MaskedStream};

pub(super) fn masked(mut response: Response<CallBody>, mask: &Mask) -> Response<CallBody> {
    if mask.is_empty() {
        return response;
    }
    mask_fields(response.headers_mut(), mask);
    let (stream, mask) = (MaskedStream::new(mask.clone()), mask.clone());
    response.map(|body| MaskedBody { body: Some(body), stream, mask, trailers: None }.boxed_unsync())
}

fn mask_fields(fields: &mut HeaderMap, mask: &Mask) {
    for (_, value) in fields.iter_mut().filter(|(name, _)| *name != CONTENT_LENGTH) {
        if let Some(masked) = mask.masked(value.as_bytes()) {
            *value = HeaderValue::from_bytes(&masked).unwrap_or(HeaderValue::from_static("*"));
        }
    }
}

struct MaskedBody {
    /// Absent once it has ended.
    body: Option<CallBody>,
    stream: MaskedStream,
    mask: Mask,
    /// They wait for the bytes that were held back.
    trailers: Option<HeaderMap>,
}

impl Body for MaskedBody {
    type Data = Bytes;
    type Error = CallError;

    fn poll_frame(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, CallError>>> {
        let this = self.get_mut();
        while let Some(body) = &mut this.body {
            let (chunk, is_last) = match ready!(Pin::new(&mut *body).poll_frame(cx)).transpose() {
                Ok(Some(frame)) if frame.is_data() => (frame.into_data().unwrap_or_default(), body.is_end_stream()),
                Ok(end) => {
                    this.trailers = end.and_then(|frame| frame.into_trailers().ok());
                    (Bytes::new(), true)
                }
                Err(error) => {
                    // What is held back may be most of a secret, so it is never passed on.
                    this.body = None;
                    return Poll::Ready(Some(Err(error)));
                }
            };
            this.body.take_if(|_| is_last);
            let passed = this.stream.pass(chunk, is_last);
            if !passed.is_empty() {
                return Poll::Ready(Some(Ok(Frame::data(passed))));
            }
        }
        Poll::Ready(this.trailers.take().map(|mut trailers| {
            mask_fields(&mut trailers, &this.mask);
            Ok(Frame::trailers(trailers))
        }))
    }
}
