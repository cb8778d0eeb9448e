//! A connector that asks its upstream `script` what to answer to each call. With `records` in its
//! config it asks nobody, and makes that many up. Its task is a destination that reads each item.

use std::{io::Write, time::Duration};

use serde::Deserialize;
use serde_json::{Value, json};
use wharfie_sdk::{
    Context,
    connector::{
        Binary, Channel, Channels, Connector, Delivered, Disposal, Entry, Item, Next, Notification, Page, Period,
        Property, Result, Scope, Stop, Wake,
    },
};

const MADE_UP_PAGE: u64 = 1000;

#[derive(Deserialize)]
struct Config {
    /// Tells the script which connection is asking.
    #[serde(default)]
    account: String,
    records: Option<u64>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Answer {
    items: Vec<Item>,
    /// So many records more.
    filler: u64,
    channels: Vec<String>,
    cursor: Option<String>,
    more: bool,
    bytes: String,
    stop: Option<Ending>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Ending {
    Retry,
    Fatal,
    Gone,
    Unsupported,
    PauseChannel,
    PauseConnection,
    PauseConnector,
}

fn ask(ctx: &Context, call: &str, subject: &str, detail: Value) -> Result<Answer> {
    let Config { account, records: None } = ctx.all_config()? else { return Err(Stop::Unsupported) };
    let question = json!({"account": account, "call": call, "subject": subject, "detail": detail});
    let answer: Answer = ctx.upstream("script").post("/").json(&question).send()?.error_for_status()?.json()?;
    let pause = |scope| Stop::BackOff(scope, Duration::from_secs(3600));
    Err(match answer.stop {
        None => return Ok(answer),
        Some(Ending::Retry) => Stop::retry("the source is down"),
        Some(Ending::Fatal) => Stop::fatal("the source is broken"),
        Some(Ending::Gone) => Stop::Gone,
        Some(Ending::Unsupported) => Stop::Unsupported,
        Some(Ending::PauseChannel) => pause(Scope::Channel),
        Some(Ending::PauseConnection) => pause(Scope::Connection),
        Some(Ending::PauseConnector) => pause(Scope::Connector),
    })
}

impl Answer {
    fn fill(self, ctx: &Context, page: &Page) -> Result<Next> {
        let next = self.next();
        ctx.state().add("items", self.items.len() as i64)?;
        for item in self.items {
            match item {
                Item::Record(record) => page.record(record),
                Item::Aggregation(folder) => page.aggregation(folder),
                Item::AuditEvent(event) => page.audit_event(event),
                other => page.removal(other.id()),
            }
        }
        (0..self.filler).for_each(|number| page.record(made_up(number)));
        next
    }

    fn next(&self) -> Result<Next> {
        match &self.cursor {
            Some(cursor) if self.more => Next::more(cursor),
            Some(cursor) => Next::caught_up(cursor),
            None => Ok(Next::done()),
        }
    }
}

fn made_up(number: u64) -> Entry {
    Entry {
        version: Some("1".into()),
        location: Some(format!("https://source.example/records/{number}")),
        author: Some("Ada Lovelace".into()),
        metadata: vec![Property::new("department", "Engines")],
        ..Entry::new(format_args!("record-{number:09}"), format!("Record {number}"))
    }
}

struct Scripted;

#[wharfie_sdk::connector]
impl Connector for Scripted {
    fn synchronise(ctx: &Context, channel: &Channel, page: &Page) -> Result<Next> {
        let Some(records) = ctx.all_config::<Config>()?.records else {
            return ask(ctx, "sync", &channel.id, json!(page.cursor::<String>()?))?.fill(ctx, page);
        };
        let start = page.cursor()?.unwrap_or(0);
        let end = records.min(start + MADE_UP_PAGE);
        (start..end).for_each(|number| page.record(made_up(number)));
        if end < records { Next::more(&end) } else { Next::caught_up(&end) }
    }

    fn discover(ctx: &Context, channels: &Channels) -> Result<Next> {
        let answer = ask(ctx, "discover", "", json!(channels.cursor::<String>()?))?;
        answer.channels.iter().for_each(|id| channels.add(&Channel::new(id, id.to_uppercase())));
        answer.next()
    }

    fn backfill(ctx: &Context, channel: &Channel, period: Period, page: &Page) -> Result<Next> {
        let detail = page.cursor::<String>()?.or(period.since.map(|since| since.to_string()));
        ask(ctx, "backfill", &channel.id, json!(detail))?.fill(ctx, page)
    }

    fn fetch(ctx: &Context, binary: &Binary, out: &mut dyn Write) -> Result<()> {
        Ok(out.write_all(ask(ctx, "fetch", &binary.record, json!(binary.locator))?.bytes.as_bytes())?)
    }

    fn dispose(ctx: &Context, record: &Disposal) -> Result<()> {
        ask(ctx, "dispose", &record.id, Value::Null).map(drop)
    }

    fn notify(_: &Context, notification: &Notification) -> Result<Wake> {
        let channels: Option<Vec<String>> = serde_json::from_slice(&notification.body.bytes)?;
        Ok(channels.map_or(Wake::All, Wake::Channels))
    }
}

#[wharfie_sdk::task]
fn take(delivered: Delivered) -> wharfie_sdk::Result<String> {
    Ok(delivered.item.id().to_owned())
}
