//! A run of the `source` export, from a call to an answer.

use std::{mem, pin::pin, time::Duration};

use serde_json::to_string as json;
use wasmtime::Store;
use wharfie_model::{
    BadInput,
    attempt::Outcome,
    content::{BackOffScope, CURSOR_BYTES, ID_BYTES, PAGE_ITEMS, Page, SourceAnswer, SourceCall},
    cut,
    job::Body,
    limits::{ERROR_BYTES, check_size},
    quoted,
};

pub(crate) use self::bindings::{SourceWorkerPre, exports::wharfie::worker::source as export};
use crate::{
    capability::page::Findings,
    ending::Stop,
    guest::Guest,
    program::Program,
    run::{Bounds, TaskRun, conclude},
    slots::Slot,
    ticker::Ticker,
};

mod bindings {
    wasmtime::component::bindgen!({
        path: "wit",
        inline: "package wharfie:host; world source-worker { export wharfie:worker/source@0.1.0; }",
        exports: { default: async },
        with: { "wharfie:worker/types": crate::capability::wharfie::worker::types },
    });
}

pub(crate) async fn run(
    ticker: &Ticker,
    slot: &Slot,
    program: &Program,
    mut store: Store<Guest>,
    call: SourceCall,
) -> (TaskRun, Option<SourceAnswer>) {
    let bounds = Bounds::of(store.data());
    let ended = bounds.drive(ticker, pin!(ask(program, &mut store, call))).await;
    let is_stopped = matches!(ended, Ok(Err(_)));
    let mut answer = None;
    let outcome = ended.map(|ended| match ended.or_else(judge) {
        Ok(given) => {
            answer = Some(given);
            Outcome::Done(Body::json(Vec::new()))
        }
        Err(failure) => failure,
    });
    let run = conclude(store, outcome, slot);
    (if is_stopped { TaskRun { outcome: run.outcome, logs: run.logs, ..TaskRun::default() } } else { run }, answer)
}

async fn ask(
    program: &Program,
    store: &mut Store<Guest>,
    call: SourceCall,
) -> wasmtime::Result<Result<SourceAnswer, export::Stop>> {
    let instance = program.source()?.instantiate_async(&mut *store).await?;
    let source = instance.wharfie_worker_source();
    let answer = match call {
        SourceCall::Discover { cursor } => {
            let next = source.call_discover(open_page(store), cursor.as_deref()).await?;
            next.map(|next| take_page(store, next))
        }
        SourceCall::Synchronise { channel, cursor } => {
            match source.call_synchronise(open_page(store), &json(&channel)?, cursor.as_deref()).await? {
                Err(export::Stop::Unsupported) => {
                    Err(export::Stop::Fatal("the connector does not support `synchronise`, which it must".into()))
                }
                next => next.map(|next| take_page(store, next)),
            }
        }
        SourceCall::Backfill { channel, from, to, cursor } => {
            let (channel, [from, to]) = (json(&channel)?, [from, to].map(|time| time.map(|time| time.to_string())));
            let call =
                source.call_backfill(open_page(store), &channel, from.as_deref(), to.as_deref(), cursor.as_deref());
            call.await?.map(|next| take_page(store, next))
        }
        SourceCall::Fetch(binary) => {
            source.call_fetch(&mut *store, &json(&binary)?).await?.map(|id| fetched(store.data(), &id))
        }
        SourceCall::Dispose(disposal) => {
            source.call_dispose(store, &json(&disposal)?).await?.map(|()| Ok(SourceAnswer::Disposed))
        }
        SourceCall::Notify(body, headers) => {
            let body = export::Body { content_type: body.content_type.to_string(), bytes: body.bytes.into() };
            source.call_notify(store, &body, &Vec::from_iter(headers)).await?.map(wake)
        }
    };
    match answer {
        Ok(checked) => Ok(Ok(checked.map_err(Stop::Total)?)),
        Err(stop) => Ok(Err(stop)),
    }
}

fn open_page(store: &mut Store<Guest>) -> &mut Store<Guest> {
    store.data_mut().page = Some(Findings::default());
    store
}

fn take_page(store: &mut Store<Guest>, next: export::Next) -> Result<SourceAnswer, BadInput> {
    let export::Next { cursor, has_more, delay } = next;
    check_size("the connector's cursor", cursor.as_ref().map_or(0, String::len), CURSOR_BYTES)?;
    let found = store.data_mut().page.get_or_insert_default();
    let (items, channels) = (mem::take(&mut found.items), mem::take(&mut found.channels));
    Ok(SourceAnswer::Page(Page { items, channels, cursor, has_more, delay: delay.map(Duration::from_millis) }))
}

fn fetched(guest: &Guest, id: &str) -> Result<SourceAnswer, BadInput> {
    let blob = id.parse().ok().filter(|id| guest.blobs.iter().any(|blob| blob.id == *id));
    blob.map(SourceAnswer::Fetched).ok_or_else(|| {
        BadInput::Invalid(format!("`fetch` returned {}; return the id of a blob that the same call wrote", quoted(id)))
    })
}

fn wake(channels: Option<Vec<String>>) -> Result<SourceAnswer, BadInput> {
    if channels.as_ref().is_some_and(|ids| ids.len() > PAGE_ITEMS || ids.iter().any(|id| id.len() > ID_BYTES)) {
        return Err(BadInput::TooLarge(format!(
            "`notify` named more than {PAGE_ITEMS} channels, or one past {ID_BYTES} bytes; wake all of them instead"
        )));
    }
    Ok(SourceAnswer::Wake(channels))
}

/// Some ways to stop are answers, and the others are failures.
fn judge(stop: export::Stop) -> Result<SourceAnswer, Outcome> {
    match stop {
        export::Stop::Retry(error) => Err(Outcome::Retry(cut(error, ERROR_BYTES))),
        export::Stop::Fatal(error) => Err(Outcome::Fatal(cut(error, ERROR_BYTES))),
        export::Stop::BackOff(export::Pause { scope, delay }) => {
            let scope = match scope {
                export::Scope::Channel => BackOffScope::Channel,
                export::Scope::Connection => BackOffScope::Connection,
                export::Scope::Connector => BackOffScope::Connector,
            };
            Ok(SourceAnswer::BackOff(scope, Duration::from_millis(delay)))
        }
        export::Stop::Gone => Ok(SourceAnswer::Gone),
        export::Stop::Unsupported => Ok(SourceAnswer::Unsupported),
    }
}
