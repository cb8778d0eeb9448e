//! `wharfie usage`.

use anyhow::{Result, anyhow};
use clap::Args;
use jiff::{Timestamp, ToSpan, civil::Date};
use serde::Deserialize;
use wharfie_model::{limits::show_bytes, time::Time};

use super::Format;
use crate::{
    client::Client,
    exit::Status,
    output::{self, table, words},
};

const CSV_HEADER: &str = "namespace,namespace_created_at,deleted,start,kind,worker,jobs,attempts,failures,cpu_seconds,\
                          bytes_in,bytes_out,peak_stored_bytes,stored_byte_hours";

#[derive(Args)]
pub struct Usage {
    /// Count the hours from this time, or from this day in UTC [default: the start of the month]
    #[arg(long, value_name = "TIME", value_parser = time_or_day)]
    from: Option<Time>,
    /// Count the hours before this time, or before this day in UTC [default: now]
    #[arg(long, value_name = "TIME", value_parser = time_or_day)]
    to: Option<Time>,
    /// Count one month in UTC, like 2030-01
    #[arg(long, value_name = "MONTH", value_parser = month, conflicts_with_all = ["from", "to"])]
    month: Option<(Time, Time)>,
    /// Give each hour or day its own rows
    #[arg(long, value_parser = ["hour", "day"])]
    by: Option<String>,
    /// Show every namespace, deleted ones too
    #[arg(long)]
    all: bool,
    /// Print CSV
    #[arg(long)]
    csv: bool,
}

#[derive(Deserialize)]
struct Report {
    from: Time,
    to: Time,
    usage: Vec<Part>,
}

#[derive(Deserialize)]
struct Part {
    namespace: String,
    created_at: Option<Time>,
    deleted: bool,
    start: Time,
    peak_stored_bytes: u64,
    stored_byte_hours: u64,
    workers: Vec<Work>,
}

#[derive(Deserialize)]
struct Work {
    worker: Option<String>,
    jobs: u64,
    attempts: u64,
    failures: u64,
    cpu_seconds: f64,
    bytes_in: u64,
    bytes_out: u64,
}

impl Usage {
    pub(super) async fn run(self, client: &Client, format: Format) -> Result<()> {
        if self.csv && format == Format::Json {
            return Err(Status::Usage.because("--csv and --json ask for different things; keep one"));
        }
        let (from, to) = self.month.map_or((self.from, self.to), |(from, to)| (Some(from), Some(to)));
        let request = client.get(if self.all { &["usage", "all"] } else { &["usage"] });
        let request = request.query(&[("from", from), ("to", to)]).query(&[("by", &self.by)]);
        format.one(&client.read::<Report>(request).await?, |report| {
            if self.csv {
                let rows = report.usage.iter().flat_map(Part::csv_rows);
                return output::line(words::joined([CSV_HEADER.to_owned()].into_iter().chain(rows), "\n"));
            }
            let hours = format!("from {} to {}", utc(report.from), utc(report.to));
            if report.usage.is_empty() {
                output::note(format_args!("Nothing was used {hours}."));
                return Ok(());
            }
            output::note(format_args!("Usage {hours}"));
            let header =
                ["NAMESPACE", "START", "WORKER", "JOBS", "ATTEMPTS", "FAILURES", "CPU", "IN", "OUT", "PEAK STORED"];
            table::sparse(header, report.usage.iter().flat_map(|part| part.table_rows(self.by.is_some())))
        })
    }
}

impl Part {
    fn table_rows(&self, has_start: bool) -> Vec<[String; 10]> {
        let namespace = format!("{}{}", self.namespace, if self.deleted { " (deleted)" } else { "" });
        let start = words::optional(has_start.then(|| utc(self.start)));
        let size = |bytes: u64| show_bytes(bytes as usize);
        let mut rows = Vec::from_iter(self.workers.iter().map(|work| {
            let worker = work.worker.clone().unwrap_or_else(|| "(outside)".into());
            let [jobs, attempts, failures] = [work.jobs, work.attempts, work.failures].map(|count| count.to_string());
            let (cpu, [given, gave]) = (format!("{:.3}s", work.cpu_seconds), [work.bytes_in, work.bytes_out].map(size));
            [namespace.clone(), start.clone(), worker, jobs, attempts, failures, cpu, given, gave, String::new()]
        }));
        if self.peak_stored_bytes > 0 {
            let mut row = <[String; 10]>::default();
            (row[0], row[1], row[9]) = (namespace, start, size(self.peak_stored_bytes));
            rows.push(row);
        }
        rows
    }

    /// No row repeats another's figures, so a column can be summed as it is.
    fn csv_rows(&self) -> Vec<String> {
        let created_at = words::optional(self.created_at);
        let start = format!("{},{created_at},{},{}", cell(&self.namespace), self.deleted, utc(self.start));
        let of_workers = self.workers.iter().map(|work| {
            let Work { worker, jobs, attempts, failures, cpu_seconds, bytes_in, bytes_out } = work;
            let (kind, name) = worker.as_deref().map_or(("outside", String::new()), |name| ("worker", cell(name)));
            format!("{start},{kind},{name},{jobs},{attempts},{failures},{cpu_seconds:.6},{bytes_in},{bytes_out},,")
        });
        let stored = format!("{start},storage,,,,,,,,{},{}", self.peak_stored_bytes, self.stored_byte_hours);
        of_workers.chain((self.peak_stored_bytes > 0).then_some(stored)).collect()
    }
}

/// Text that a spreadsheet keeps as it is. One would run `=A1` as a formula, and make numbers or dates of `007`
/// and `1-2`, so all that starts with neither a letter nor `_` gets an apostrophe first.
fn cell(text: &str) -> String {
    let mark = if text.starts_with(|first: char| first.is_alphabetic() || first == '_') { "" } else { "'" };
    let text = format!("{mark}{}", output::escape::inline(text));
    if text.contains([',', ';', '"']) { format!("\"{}\"", text.replace('"', "\"\"")) } else { text }
}

fn utc(time: Time) -> String {
    format!("{:.0}", Timestamp::from(time))
}

fn midnight(day: Date) -> Result<Time> {
    Ok(format!("{day}T00:00:00Z").parse()?)
}

fn time_or_day(text: &str) -> Result<Time> {
    // The parser of dates would also take a time, and drop all but its date.
    let day = text.parse::<Date>().ok().filter(|day| day.to_string() == text);
    day.map_or_else(|| Ok(text.parse()?), midnight)
}

fn month(text: &str) -> Result<(Time, Time)> {
    let first = format!("{text}-01").parse::<Date>().ok().filter(|_| text.len() == "2030-01".len());
    let first = first.ok_or_else(|| anyhow!("write a month like 2030-01"))?;
    Ok((midnight(first)?, midnight(first.checked_add(1.month())?)?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_text_becomes_a_formula_a_number_or_a_second_cell() {
        let cells = ["mail", "=A1", "@x", "-1", "007", "a,=B\"", "\t=1", "a\n=1"].map(cell);
        assert_eq!(cells, ["mail", "'=A1", "'@x", "'-1", "'007", "\"a,=B\"\"\"", "'\\t=1", "a\\n=1"]);
    }

    #[test]
    fn a_month_ends_where_the_next_begins() {
        assert_eq!(month("2030-12").unwrap(), (time_or_day("2030-12-01").unwrap(), time_or_day("2031-01-01").unwrap()));
        assert!(month("2030-13").is_err() && time_or_day("2030-01-01T10:00:00").is_err());
    }
}
