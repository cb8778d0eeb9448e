//! The export `wharfie:worker/source`, which `#[connector]` puts in the user's own crate.

#![allow(unsafe_code, reason = "generated calls across the component boundary")]
#![allow(missing_docs, reason = "only the macro's expansion uses this")]

use std::marker::PhantomData;

use serde::de::DeserializeOwned;

use self::exports::wharfie::worker::source;
use super::{Host, milliseconds};
use crate::{
    Body, Context, Error,
    connector::{self, Channels, Connector, Next, Notification, Page, Period, Scope, Stop, Wake},
};

wit_bindgen::generate!({
    path: "wit",
    inline: "package wharfie:sdk-source; world source-export { export wharfie:worker/source@0.1.0; }",
    with: { "wharfie:worker/types@0.1.0": super::types },
    pub_export_macro: true,
    export_macro_name: "export_source",
});

/// Exports `$connector`.
#[doc(hidden)]
#[macro_export]
macro_rules! __export_connector {
    ($connector:ty) => {
        const _: () = {
            use $crate::__private::source_export as __source;

            type __Export = __source::Export<$connector>;

    __source::export_source!(__Export with_types_in __source);
        };
    };
}

pub struct Export<C>(PhantomData<C>);

type Reply<T> = Result<T, source::Stop>;

impl<C: Connector> source::Guest for Export<C> {
    fn discover(cursor: Option<String>) -> Reply<source::Next> {
        answer(|context| C::discover(context, &Channels::new(context, cursor)))
    }

    fn synchronise(channel: String, cursor: Option<String>) -> Reply<source::Next> {
        answer(|context| C::synchronise(context, &parse(&channel)?, &Page::new(context, cursor)))
    }

    fn backfill(
        channel: String,
        since: Option<String>,
        until: Option<String>,
        cursor: Option<String>,
    ) -> Reply<source::Next> {
        answer(|context| {
            let [since, until] = [since, until].map(|time| time.map(|time| time.parse()).transpose());
            let period = Period { since: since?, until: until? };
            C::backfill(context, &parse(&channel)?, period, &Page::new(context, cursor))
        })
    }

    fn fetch(binary: String) -> Reply<String> {
        answer(|context| connector::fetch::<C>(context, &parse(&binary)?))
    }

    fn dispose(disposal: String) -> Reply<()> {
        answer(|context| C::dispose(context, &parse(&disposal)?))
    }

    fn notify(body: source::Body, headers: Vec<(String, String)>) -> Reply<Option<Vec<String>>> {
        let notification = Notification { body: Body::new(body.content_type, body.bytes), headers };
        answer(|context| match C::notify(context, &notification)? {
            Wake::All => Ok(None),
            Wake::Channels(ids) => Ok(Some(ids)),
        })
    }
}

fn answer<A: Into<T>, T>(call: impl FnOnce(&Context) -> connector::Result<A>) -> Reply<T> {
    call(&Context { host: Host { queue: String::new() } }).map(Into::into).map_err(lower)
}

fn parse<T: DeserializeOwned>(json: &str) -> Result<T, Error> {
    serde_json::from_str(json).map_err(Error::fatal)
}

impl From<Next> for source::Next {
    fn from(Next { cursor, has_more, delay }: Next) -> Self {
        Self { cursor, has_more, delay: delay.map(milliseconds) }
    }
}

fn lower(stop: Stop) -> source::Stop {
    match stop {
        Stop::Retry(cause) => source::Stop::Retry(cause),
        Stop::Fatal(cause) => source::Stop::Fatal(cause),
        Stop::BackOff(scope, delay) => {
            let scope = match scope {
                Scope::Channel => source::Scope::Channel,
                Scope::Connection => source::Scope::Connection,
                Scope::Connector => source::Scope::Connector,
            };
            source::Stop::BackOff(source::Pause { scope, delay: milliseconds(delay) })
        }
        Stop::Gone => source::Stop::Gone,
        Stop::Unsupported => source::Stop::Unsupported,
    }
}
