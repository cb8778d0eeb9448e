//! The limits as the manual states them.

use std::{fs, sync::LazyLock, time::Duration};

use wharfie_model::time::Period;

use crate::support::guests::repository;

pub static ROWS: LazyLock<Vec<Row>> = LazyLock::new(|| {
    let page = fs::read_to_string(repository().join("docs/reference/limits.md")).unwrap();
    page.lines().filter(|line| line.starts_with("| ") && !line.starts_with("| What |")).map(Row::read).collect()
});

pub struct Row {
    pub what: String,
    /// In bytes, seconds or things.
    pub limit: usize,
    /// The ways in which a message may write it.
    pub spellings: Vec<String>,
}

impl Row {
    fn read(line: &str) -> Self {
        let cells = Vec::from_iter(line.split('|').map(str::trim));
        let stated = cells[2].replace(',', "");
        let (number, unit) = stated.split_once(' ').unwrap_or((&stated, ""));
        let limit = number.parse::<usize>().expect(line)
            * match unit {
                "" | "bytes" | "characters" | "seconds" => 1,
                "MB" => 1_000_000,
                "KiB" => 1 << 10,
                "MiB" => 1 << 20,
                "GiB" => 1 << 30,
                "minutes" => 60,
                "hours" => 3600,
                "days" => 24 * 3600,
                _ => panic!("the unit is unknown in {line}"),
            };
        let as_time = Period(Duration::from_secs(limit as u64)).to_string();
        Self { what: cells[1].into(), limit, spellings: vec![stated.clone(), limit.to_string(), as_time] }
    }

    pub fn of(what: &str) -> &'static Self {
        ROWS.iter().find(|row| row.what == what).unwrap_or_else(|| panic!("the page has no row {what:?}"))
    }
}
