//! Bars, which show only on a terminal and leave nothing behind.

use anyhow::Result;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

pub fn bar(length: Option<u64>, template: &str) -> Result<ProgressBar> {
    let bar = length.map_or_else(ProgressBar::no_length, ProgressBar::new);
    Ok(bar.with_style(ProgressStyle::with_template(template)?).with_finish(ProgressFinish::AndClear))
}

pub fn of_bytes(size: Option<u64>) -> Result<ProgressBar> {
    match size {
        Some(_) => bar(size, "{wide_bar} {bytes} of {total_bytes}, {bytes_per_sec}"),
        None => bar(size, "{bytes}, {bytes_per_sec}"),
    }
}
