//! W3C Trace Context: the two headers that say which trace something belongs to.
//!
//! The SDK's own reader takes ids of any length, and so would make a trace of a value that was cut short.

use http::HeaderMap;
use opentelemetry::trace::{SpanContext, SpanId, TraceFlags, TraceId};
use wharfie_model::{
    job::{Headers, header_bytes},
    limits::HEADER_BYTES,
};

const PARENT: &str = "traceparent";
const STATE: &str = "tracestate";
/// The least that the standard asks to be passed on.
const STATE_BYTES: usize = 512;

pub(super) fn of_job(headers: &Headers) -> Option<SpanContext> {
    read(headers.get(PARENT)?, headers.get(STATE).map(String::as_str))
}

pub(super) fn of_request(headers: &HeaderMap) -> Option<SpanContext> {
    let mut parents = headers.get_all(PARENT).iter();
    let (Some(parent), None) = (parents.next(), parents.next()) else { return None };
    let states = headers.get_all(STATE).iter().filter_map(|state| state.to_str().ok());
    read(parent.to_str().ok()?, Some(&Vec::from_iter(states).join(",")))
}

/// A job whose headers are too near their limit is left as it is.
pub(super) fn put_on_job(context: &SpanContext, headers: &mut Headers) {
    let (parent, state) = written(context);
    let added = PARENT.len() + parent.len() + STATE.len() + state.as_ref().map_or(0, String::len);
    if header_bytes(headers) + added <= HEADER_BYTES {
        headers.remove(STATE);
        headers.insert(PARENT.into(), parent);
        headers.extend(state.map(|state| (STATE.into(), state)));
    }
}

/// A request that has a `traceparent` keeps it, since a signature may cover it.
pub(super) fn put_on_request(context: &SpanContext, headers: &mut HeaderMap) {
    if headers.contains_key(PARENT) {
        return;
    }
    let (parent, state) = written(context);
    for (name, value) in [(PARENT, Some(parent)), (STATE, state)] {
        if let Some(value) = value.and_then(|value| value.try_into().ok()) {
            headers.insert(name, value);
        }
    }
}

fn read(parent: &str, state: Option<&str>) -> Option<SpanContext> {
    let mut fields = parent.trim().split('-');
    let mut hex = |digits: usize| {
        let is_hex = |field: &&str| field.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'));
        u128::from_str_radix(fields.next().filter(|field| field.len() == digits).filter(is_hex)?, 16).ok()
    };
    let (version, trace, span, flags) = (hex(2)?, hex(32)?, hex(16)?, hex(2)?);
    // A later version may add fields.
    if version == 0xff || (version == 0 && fields.next().is_some()) {
        return None;
    }
    let state = state.filter(|state| state.len() <= STATE_BYTES).and_then(|state| state.parse().ok());
    let flags = TraceFlags::new(flags as u8) & TraceFlags::SAMPLED;
    let context =
        SpanContext::new(TraceId::from(trace), SpanId::from(span as u64), flags, true, state.unwrap_or_default());
    context.is_valid().then_some(context)
}

fn written(context: &SpanContext) -> (String, Option<String>) {
    let parent = format!("00-{}-{}-{:02x}", context.trace_id(), context.span_id(), u8::from(context.is_sampled()));
    (parent, Some(context.trace_state().header()).filter(|state| !state.is_empty()))
}

#[cfg(test)]
mod tests {
    use super::*;

    const GOOD: &str = "00-0123456789abcdef0123456789abcdef-00000000000000a1-01";

    #[test]
    fn only_a_whole_well_formed_traceparent_is_taken() {
        assert_eq!(written(&read(GOOD, Some("a=1,b=2")).unwrap()), (GOOD.into(), Some("a=1,b=2".into())));
        assert_eq!(written(&read(&format!("07{}-more", &GOOD[2..]), Some("?")).unwrap()), (GOOD.into(), None));
        for bad in [
            String::new(),
            GOOD.to_uppercase(),
            GOOD[..GOOD.len() - 1].to_owned(),
            GOOD.replace("a1-", "00-"),
            GOOD.replace("-0123", "-+123"),
            GOOD.replace("-0123", "-123"),
            format!("ff{}", &GOOD[2..]),
            format!("{GOOD}-more"),
            format!("{GOOD}, {GOOD}"),
        ] {
            assert_eq!(read(&bad, None), None, "{bad}");
        }
    }
}
