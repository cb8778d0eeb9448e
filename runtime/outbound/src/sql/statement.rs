//! Running one statement on a connection. One that the connection has seen before takes one round trip.

use futures_util::TryStreamExt;
use sqlx::{
    AssertSqlSafe, Column as _, Either, Executor, PgConnection, Row, SqlSafeStr, Statement, TypeInfo,
    postgres::PgColumn,
};
use wharfie_model::{
    limits, quoted,
    sql::{Column, Rows, Value},
};

use super::{
    cells::{self, Unreadable},
    failure::Failure,
    parameters,
    shape::Shape,
};

/// Data belongs in parameters, so this is far more than a statement needs.
const STATEMENT_BYTES: usize = 4 << 20;
/// A longer statement does not stay prepared, since the host would hold its text.
pub(super) const KEPT_STATEMENT_BYTES: usize = 64 << 10;

/// Refuses the statements that cannot do what their author means on a pooled connection.
pub(super) fn check(statement: &str) -> Result<(), Failure> {
    limits::check_size("the statement", statement.len(), STATEMENT_BYTES)
        .map_err(|bad| Failure::Refused(bad.to_string()))?;
    if statement.contains('\0') {
        return Err(Failure::Refused(
            "the statement holds a NUL character; pass such data as a bytes parameter".into(),
        ));
    }
    let mut rest = statement;
    let first = next_word(&mut rest).to_ascii_uppercase();
    let remedy = match &*first {
        "ROLLBACK" if (0..2).any(|_| next_word(&mut rest).eq_ignore_ascii_case("TO")) => return Ok(()),
        "BEGIN" | "START" | "COMMIT" | "END" | "ROLLBACK" | "ABORT" => {
            "use the `transaction` of the interface, which commits when asked and otherwise rolls back"
        }
        "PREPARE" | "DEALLOCATE" | "DISCARD" => "the host prepares statements and resets connections by itself",
        "COPY" => "use SELECT, or INSERT with `unnest` over arrays",
        _ => return Ok(()),
    };
    Err(Failure::Refused(format!("{first} cannot be sent as a statement; {remedy}")))
}

/// Takes the next keyword off `rest`, past spaces, comments and empty statements.
fn next_word<'s>(rest: &mut &'s str) -> &'s str {
    let mut depth = 0_usize;
    loop {
        let skipped = match rest.as_bytes() {
            [b'/', b'*', ..] => {
                depth += 1;
                2
            }
            [b'*', b'/', ..] if depth > 0 => {
                depth -= 1;
                2
            }
            [_, ..] if depth > 0 => rest.ceil_char_boundary(1),
            [b'-', b'-', ..] => rest.find(['\n', '\r']).unwrap_or(rest.len()),
            [b';' | b' ' | b'\t'..=b'\r', ..] => 1,
            _ => break,
        };
        *rest = &rest[skipped..];
    }
    let word;
    (word, *rest) = rest.split_at(rest.find(|letter: char| !letter.is_ascii_alphabetic()).unwrap_or(rest.len()));
    word
}

pub(super) async fn run(connection: &mut PgConnection, text: &str, values: Vec<Value>) -> Result<Rows, Failure> {
    // The guest writes the whole statement; what keeps data out of it is the binding of parameters.
    let sql = AssertSqlSafe(text.to_owned()).into_sql_str();
    let prepared = connection.prepare(sql.clone()).await?;
    // Before it runs, so that a write does not take effect only to be reported as a failure.
    let (mut columns, mut shapes) = describe(prepared.columns()).map_err(Failure::Refused)?;
    let types = prepared.parameters().and_then(Either::left).unwrap_or_default();
    let arguments = parameters::bind(connection, types, values).await?;

    let (mut rows, mut affected, mut room) = (Vec::new(), 0, limits::SQL_RESULT_BYTES);
    let mut stream = connection.fetch_many(sqlx::query_with(sql, arguments));
    while let Some(item) = stream.try_next().await.map_err(Failure::of_prepared)? {
        let row = match item {
            Either::Left(done) => {
                affected = done.rows_affected();
                continue;
            }
            Either::Right(row) => row,
        };
        if rows.is_empty() {
            // The driver prepares the statement again if its tables have changed.
            (columns, shapes) = describe(row.columns()).map_err(Failure::Unreadable)?;
        }
        let mut values = Vec::with_capacity(shapes.len());
        room = room.checked_sub(size_of::<Vec<Value>>()).ok_or(Failure::TooLarge)?;
        for (index, (shape, column)) in shapes.iter().zip(&columns).enumerate() {
            let value = cells::read(shape, row.try_get_raw(index)?.as_bytes().ok(), &mut room);
            values.push(value.map_err(|unreadable| match unreadable {
                Unreadable::TooLarge => Failure::TooLarge,
                Unreadable::OutOfRange => {
                    Failure::Unreadable(cast_to_text(column, "holds a value beyond the range of"))
                }
            })?);
        }
        rows.push(values);
    }
    Ok(Rows { columns, affected: affected.max(rows.len() as u64), rows })
}

fn describe(columns: &[PgColumn]) -> Result<(Vec<Column>, Vec<Shape>), String> {
    let described = columns.iter().map(|found| {
        let column = Column { name: found.name().to_owned(), type_name: found.type_info().name().to_lowercase() };
        match Shape::of(found.type_info()) {
            shape if shape.is_readable() => Ok((column, shape)),
            _ => Err(cast_to_text(&column, "has a type that is not among")),
        }
    });
    described.collect()
}

fn cast_to_text(Column { name, type_name }: &Column, fault: &str) -> String {
    format!("column {} ({type_name}) {fault} those that can be read; cast it to text with `::text`", quoted(name))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_statements_that_would_take_over_the_connection_are_refused() {
        for text in ["begin", " ;\r\nCOMMIT;", "-- x\nEnd", "/* é /* b */ */START TRANSACTION", "ROLLBACK AND CHAIN"] {
            assert!(check(text).is_err(), "{text}");
        }
        for text in ["", "/*", "SELECT 'BEGIN'", "-- BEGIN\nSELECT 1", "rollback work to a", "DO $$ BEGIN END $$", "é"]
        {
            assert!(check(text).is_ok(), "{text}");
        }
    }
}
