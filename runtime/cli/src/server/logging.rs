//! The server's log: one line for each event, whatever text the event holds.

use std::{
    backtrace::{Backtrace, BacktraceStatus},
    env, fmt,
    io::{self, IsTerminal, Write},
};

use anyhow::{Context, Result};
use clap::ValueEnum;
use serde::Deserialize;
use tracing_subscriber::{
    EnvFilter,
    field::RecordFields,
    fmt::{
        FormatFields,
        format::{DefaultFields, Writer},
    },
};

use crate::output::escape;

/// The AMQP client warns of each returned message, which its job reports already. `wasi:http` warns of each malformed
/// request, with which a guest could flood the log. A later directive overrides these.
const SILENCED: &str = "lapin::returned_messages=off,wasmtime_wasi_http=off";

#[derive(Clone, Copy, Default, Deserialize, ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum LogFormat {
    #[default]
    Text,
    Json,
}

/// Sends logs to stderr, filtered by `WHARFIE_LOG` or else by `default_filter`.
pub fn start(format: LogFormat, default_filter: &str) -> Result<()> {
    let chosen = env::var("WHARFIE_LOG").ok().filter(|filter| !filter.trim().is_empty());
    let filter = EnvFilter::try_new(format!("{SILENCED},{}", chosen.as_deref().unwrap_or(default_filter)))
        .context("WHARFIE_LOG is not a filter like `debug` or `info,wharfie_engine=debug`")?;
    // Its report of a closed stderr would go to stderr, and panic.
    let log = tracing_subscriber::fmt().with_env_filter(filter).with_target(false).log_internal_errors(false);
    match format {
        LogFormat::Text => {
            let is_coloured =
                io::stderr().is_terminal() && env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
            log.with_ansi(is_coloured).fmt_fields(EscapedFields).with_writer(io::stderr).init();
        }
        LogFormat::Json => log.json().flatten_event(true).with_span_list(false).with_writer(|| JsonLine).init(),
    }
    // A panic's message may quote anything, too.
    std::panic::set_hook(Box::new(|panic| {
        let backtrace = Some(Backtrace::capture()).filter(|it| it.status() == BacktraceStatus::Captured);
        tracing::error!(backtrace = backtrace.map(tracing::field::display), "internal fault: {panic}");
    }));
    Ok(())
}

struct EscapedFields;

impl<'w> FormatFields<'w> for EscapedFields {
    fn format_fields<R: RecordFields>(&self, mut writer: Writer<'w>, fields: R) -> fmt::Result {
        let mut text = String::new();
        DefaultFields::new().format_fields(Writer::new(&mut text), fields)?;
        writer.write_str(&escape::inline(&text))
    }
}

/// Is given each event whole. JSON's own escapes leave some characters that a terminal obeys.
struct JsonLine;

impl Write for JsonLine {
    fn write(&mut self, event: &[u8]) -> io::Result<usize> {
        let line = escape::json(&String::from_utf8_lossy(event)) + "\n";
        io::stderr().write_all(line.as_bytes()).map(|()| event.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
