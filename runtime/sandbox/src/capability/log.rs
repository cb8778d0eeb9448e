//! `wharfie:worker/log`, stdout and stderr, which all write to the attempt's log.

use std::{
    io, mem,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll},
};

use async_trait::async_trait;
use bytes::Bytes;
use parking_lot::Mutex;
use tokio::io::AsyncWrite;
use wasmtime_wasi::{
    cli::{IsTerminal, StdoutStream},
    p2::{OutputStream, Pollable, StreamError, StreamResult},
};
use wharfie_model::{
    attempt::{LogLevel, LogLine},
    time::Time,
};

use super::wharfie::worker::log::{self, Level};
use crate::{
    guest::Guest,
    host::Host,
    logbook::{Logbook, Stream},
};

/// Bytes in one write, which keeps each call far shorter than a slice.
const WRITE_BYTES: usize = 16 << 10;

/// An attempt's log, shared with its streams.
#[derive(Clone, Default)]
pub struct Log(Arc<Mutex<Shared>>);

#[derive(Default)]
struct Shared {
    book: Logbook,
    /// Dates what the streams write. They outlive a job if their instance is reused.
    clock: Option<Arc<dyn Host>>,
}

impl Log {
    pub fn output(&self, stream: Stream, host: &Arc<dyn Host>) -> Output {
        self.set_clock(host);
        Output { log: self.clone(), stream }
    }

    pub fn set_clock(&self, host: &Arc<dyn Host>) {
        self.0.lock().clock = Some(host.clone());
    }

    /// Keeps the lines, and gives an empty log to which the streams write from now on.
    pub fn pass_on(&mut self) -> Self {
        let ended = mem::take(&mut *self.0.lock());
        mem::replace(self, Self(Arc::new(Mutex::new(ended))))
    }

    pub fn add(&self, at: Time, level: LogLevel, message: String) {
        self.0.lock().book.add_line(at, level, message);
    }

    pub fn take_lines(&self) -> Vec<LogLine> {
        self.0.lock().book.take_lines()
    }
}

impl log::Host for Guest {
    fn write(&mut self, level: Level, message: String) -> wasmtime::Result<()> {
        let level = match level {
            Level::Debug => LogLevel::Debug,
            Level::Info => LogLevel::Info,
            Level::Warn => LogLevel::Warn,
            Level::Error => LogLevel::Error,
        };
        self.log.add(self.host.now(), level, message);
        Ok(())
    }
}

/// Stdout or stderr. It is always ready.
#[derive(Clone)]
pub struct Output {
    log: Log,
    stream: Stream,
}

impl Output {
    fn add(&self, bytes: &[u8]) {
        if let Shared { book, clock: Some(clock) } = &mut *self.log.0.lock() {
            book.add_output(clock.now(), self.stream, bytes);
        }
    }
}

impl IsTerminal for Output {
    fn is_terminal(&self) -> bool {
        false
    }
}

impl StdoutStream for Output {
    fn p2_stream(&self) -> Box<dyn OutputStream> {
        Box::new(self.clone())
    }

    fn async_stream(&self) -> Box<dyn AsyncWrite + Send + Sync> {
        Box::new(self.clone())
    }
}

#[async_trait]
impl Pollable for Output {
    async fn ready(&mut self) {}
}

impl OutputStream for Output {
    fn check_write(&mut self) -> StreamResult<usize> {
        Ok(WRITE_BYTES)
    }

    fn write(&mut self, bytes: Bytes) -> StreamResult<()> {
        if bytes.len() > WRITE_BYTES {
            return Err(StreamError::trap("it wrote more to a stream than `check-write` permitted"));
        }
        self.add(&bytes);
        Ok(())
    }

    fn flush(&mut self) -> StreamResult<()> {
        Ok(())
    }
}

impl AsyncWrite for Output {
    fn poll_write(self: Pin<&mut Self>, _: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        let taken = bytes.len().min(WRITE_BYTES);
        self.add(&bytes[..taken]);
        Poll::Ready(Ok(taken))
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}
