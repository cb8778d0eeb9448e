//! Tables for people, plain enough for `grep` and `awk`: no borders, and a row is always one line.

use anyhow::Result;
use comfy_table::{Table, presets::NOTHING};

use super::escape;

/// Prints `rows` under `header`.
pub fn list<const N: usize>(header: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> Result<()> {
    let mut table = Table::new();
    table.set_header(header).add_rows(rows.into_iter().map(|row| row.map(|cell| escape::inline(&cell))));
    print(table)
}

/// Prints `rows` under `header`, less the columns that no row fills. Other gaps show as `-`.
pub fn sparse<const N: usize>(header: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> Result<()> {
    let rows = Vec::from_iter(rows);
    let filled = Vec::from_iter((0..N).filter(|column| rows.iter().any(|row| !row[*column].is_empty())));
    let shown = |cell: &str| if cell.is_empty() { "-".into() } else { escape::inline(cell) };
    let mut table = Table::new();
    table.set_header(filled.iter().map(|column| header[*column]));
    table.add_rows(rows.iter().map(|row| filled.iter().map(|column| shown(&row[*column]))));
    print(table)
}

/// Prints labelled values, which may have several lines. Empty ones are left out.
pub fn fields<const N: usize>(fields: [(&str, String); N]) -> Result<()> {
    let mut table = Table::new();
    for (label, value) in fields.into_iter().filter(|(_, value)| !value.is_empty()) {
        table.add_row([label.to_owned(), escape::block(value.trim_end())]);
    }
    print(table)
}

fn print(mut table: Table) -> Result<()> {
    table.load_style(NOTHING);
    for column in table.column_iter_mut() {
        column.set_padding((0, 2));
    }
    super::line(table.trim_fmt())
}
