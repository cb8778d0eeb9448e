//! One attempt's log, which keeps its first and last lines however much is written.

use std::{collections::VecDeque, mem};

use wharfie_model::{
    attempt::{LogLevel, LogLine},
    cut,
    limits::{ATTEMPT_LOG_BYTES, show_bytes},
    time::Time,
};

/// Longer lines are cut.
const LINE_BYTES: usize = ATTEMPT_LOG_BYTES / 4;
/// What a line costs beside its text, so that empty ones are bounded too.
const LINE_OVERHEAD: usize = 32;
/// The room for lines, less that for the note on those that were dropped.
const ROOM: usize = ATTEMPT_LOG_BYTES - 256;

/// A guest's output stream.
#[derive(Clone, Copy)]
pub enum Stream {
    Stdout,
    Stderr,
}

impl Stream {
    fn level(self) -> LogLevel {
        match self {
            Self::Stdout => LogLevel::Stdout,
            Self::Stderr => LogLevel::Stderr,
        }
    }
}

#[derive(Default)]
pub struct Logbook {
    first: Vec<LogLine>,
    last: VecDeque<LogLine>,
    cost: usize,
    dropped_lines: u64,
    dropped_bytes: usize,
    /// For each stream, a line that has not ended yet and when it was last added to.
    unfinished: [Option<(Time, Vec<u8>)>; 2],
}

impl Logbook {
    pub fn add_line(&mut self, at: Time, level: LogLevel, message: String) {
        let line = LogLine { at, level, message: cut(message, LINE_BYTES) };
        self.cost += line.message.len() + LINE_OVERHEAD;
        if self.last.is_empty() && self.cost <= ROOM / 2 {
            return self.first.push(line);
        }
        self.last.push_back(line);
        while self.cost > ROOM
            && let Some(dropped) = self.last.pop_front()
        {
            self.cost -= dropped.message.len() + LINE_OVERHEAD;
            self.dropped_lines += 1;
            self.dropped_bytes += dropped.message.len();
        }
    }

    /// Splits a stream's bytes into lines.
    pub fn add_output(&mut self, at: Time, stream: Stream, bytes: &[u8]) {
        for piece in bytes.split_inclusive(|byte| *byte == b'\n') {
            let mut line = self.unfinished[stream as usize].take().map(|(_, line)| line).unwrap_or_default();
            let text = piece.strip_suffix(b"\n");
            // One byte more than is kept, so that the line is marked as cut.
            line.extend(text.unwrap_or(piece).iter().take(LINE_BYTES + 1 - line.len()));
            match text {
                Some(_) => self.end_line(at, stream, &line),
                None => self.unfinished[stream as usize] = Some((at, line)),
            }
        }
    }

    fn end_line(&mut self, at: Time, stream: Stream, line: &[u8]) {
        let text = String::from_utf8_lossy(line.strip_suffix(b"\r").unwrap_or(line));
        self.add_line(at, stream.level(), text.into_owned());
    }

    /// Takes all that was kept.
    pub fn take_lines(&mut self) -> Vec<LogLine> {
        for stream in [Stream::Stdout, Stream::Stderr] {
            if let Some((at, line)) = self.unfinished[stream as usize].take() {
                self.end_line(at, stream, &line);
            }
        }
        let Self { first: mut lines, last, dropped_lines, dropped_bytes, .. } = mem::take(self);
        if let Some(next) = last.front().filter(|_| dropped_lines > 0) {
            let message = format!(
                "{dropped_lines} lines ({}) were dropped here: an attempt's log keeps {}",
                show_bytes(dropped_bytes),
                show_bytes(ATTEMPT_LOG_BYTES)
            );
            lines.push(LogLine { at: next.at, level: LogLevel::Warn, message });
        }
        lines.extend(last);
        lines
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn messages(mut log: Logbook) -> Vec<String> {
        log.take_lines().into_iter().map(|line| line.message).collect()
    }

    #[test]
    fn a_flood_keeps_its_first_and_last_lines_and_counts_the_rest() {
        let mut log = Logbook::default();
        for number in 0..50_000 {
            log.add_line(Time(0), LogLevel::Info, number.to_string());
        }
        let kept = messages(log);
        assert_eq!((kept[0].as_str(), kept[kept.len() - 1].as_str()), ("0", "49999"));
        assert!(kept.iter().map(|line| line.len() + LINE_OVERHEAD).sum::<usize>() <= ATTEMPT_LOG_BYTES);
        let note = format!("{} lines", 50_000 - (kept.len() - 1));
        assert_eq!(kept.iter().filter(|line| line.starts_with(&note)).count(), 1);
    }

    #[test]
    fn streams_split_into_lines_wherever_the_writes_end() {
        let mut log = Logbook::default();
        log.add_output(Time(0), Stream::Stdout, b"caf\xc3");
        log.add_output(Time(0), Stream::Stderr, b"oops\xff\n");
        log.add_output(Time(0), Stream::Stdout, b"\xa9\r\n\nno end");
        assert_eq!(messages(log), ["oops\u{fffd}", "café", "", "no end"]);
    }

    #[test]
    fn an_endless_line_is_cut() {
        let mut log = Logbook::default();
        for _ in 0..100 {
            log.add_output(Time(0), Stream::Stdout, "é".repeat(1000).as_bytes());
        }
        log.add_output(Time(0), Stream::Stdout, b"\nnext\n");
        let kept = messages(log);
        assert!(kept[0].len() <= LINE_BYTES && kept[0].ends_with("é…"));
        assert_eq!(kept[1..], ["next"]);
    }
}
