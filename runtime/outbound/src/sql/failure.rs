//! The ways a statement fails, and the words that a guest gets for each.

use sqlx::postgres::{PgDatabaseError, PgErrorPosition, PgSeverity};
use wharfie_model::{
    limits::{self, show_bytes},
    sql::SqlError,
    time::Period,
};

use super::connect::Target;

const QUERY_CANCELED: &str = "57014";
const SERIALIZATION_FAILURE: &str = "40001";
const IN_FAILED_TRANSACTION: &str = "25P02";

#[derive(Debug)]
pub(super) enum Failure {
    /// No connection could be made.
    Connect(sqlx::Error),
    /// Every connection stayed in use.
    PoolBusy,
    /// The namespace may not use the database for now. The text has the cause.
    Barred(String),
    /// The statement, or a parameter, was not sent. The text has the cause and the remedy.
    Refused(String),
    /// The database refused the statement, or the connection broke.
    Driver(sqlx::Error),
    /// The statement no longer fits the tables as it was prepared, and did not run.
    Outdated(sqlx::Error),
    /// The rows were left unread. The text has the cause and the remedy.
    Unreadable(String),
    /// The rows are past their limit.
    TooLarge,
    /// The database did not even say that the time was up.
    Silent,
    /// An earlier statement of the transaction failed.
    Aborted,
}

impl From<sqlx::Error> for Failure {
    fn from(error: sqlx::Error) -> Self {
        Self::Driver(error)
    }
}

impl Failure {
    /// For a statement that the database has prepared. It finds fault with the types of such a one only after a
    /// change to the schema, and then with a code that says that no retry can help.
    pub fn of_prepared(error: sqlx::Error) -> Self {
        let is_outdated = answer_in(&error).is_some_and(|answer| match answer.code() {
            // The columns have changed.
            "0A000" => answer.routine() == Some("RevalidateCachedQuery"),
            // A parameter's type has. Only the parser gives a position.
            "42804" | "42883" => matches!(answer.position(), Some(PgErrorPosition::Original(_))),
            _ => false,
        });
        if is_outdated { Self::Outdated(error) } else { Self::Driver(error) }
    }

    /// Whether the server has finished with the statement, and can take another.
    pub fn is_settled(&self) -> bool {
        match self {
            Self::Driver(error) => answer_in(error).is_some_and(|answer| answer.severity() == PgSeverity::Error),
            other => matches!(other, Self::Refused(_) | Self::Outdated(_)),
        }
    }

    /// Whether it may come of a prepared statement that is older than a change to the schema.
    pub fn may_be_stale(&self) -> bool {
        let Self::Driver(error) = self else { return true };
        // Broken constraints and conflicts between transactions are everyday events.
        !answer_in(error).is_some_and(|answer| matches!(answer.code().get(..2), Some("23" | "40")))
    }

    pub fn told(self, target: &Target) -> SqlError {
        let timeout = Period(target.timeout);
        let code = match &self {
            Self::Connect(error) | Self::Driver(error) => answer_in(error).map(PgDatabaseError::code),
            Self::Outdated(_) => Some(SERIALIZATION_FAILURE),
            Self::Silent => Some(QUERY_CANCELED),
            Self::Aborted => Some(IN_FAILED_TRANSACTION),
            _ => None,
        };
        let cause = match &self {
            Self::Connect(sqlx::Error::Configuration(cause)) => format!("cannot connect: {cause}"),
            Self::Connect(error) => format!(
                "cannot connect: {}; check that the database is running, and the URL's host, database, user and password",
                words_of(error)
            ),
            Self::PoolBusy => format!(
                "all of its {} connection(s) stayed in use for {timeout}; end transactions sooner, or raise \
                 `connections` in the manifest",
                target.connections
            ),
            Self::Barred(cause) | Self::Refused(cause) | Self::Unreadable(cause) => cause.clone(),
            Self::Driver(error) if code == Some(QUERY_CANCELED) => {
                format!("{}; the upstream's `timeout` in the manifest is {timeout}", words_of(error))
            }
            Self::Driver(error) if code.is_some() => words_of(error),
            Self::Driver(error) => {
                format!("the connection broke: {error}; the statement may or may not have taken effect")
            }
            Self::Outdated(error) => {
                format!("the schema has changed since the statement was prepared, so try again: {}", words_of(error))
            }
            Self::TooLarge => format!(
                "the rows are past the limit of {}; select fewer columns, or read them in pages with LIMIT",
                show_bytes(limits::SQL_RESULT_BYTES)
            ),
            Self::Silent => format!(
                "no answer came within the upstream's `timeout` of {timeout}; the statement may or may not have \
                 taken effect"
            ),
            Self::Aborted => "an earlier statement failed, so the transaction was rolled back; begin another".into(),
        };
        let mut cause = cause;
        target.mask.apply(&mut cause);
        cause.truncate(cause.floor_char_boundary(limits::ERROR_BYTES));
        let is_transient = match &self {
            Self::Refused(_) | Self::Unreadable(_) | Self::TooLarge => false,
            Self::Driver(_) => code.is_none_or(may_pass),
            Self::Connect(_) | Self::PoolBusy | Self::Barred(_) | Self::Outdated(_) | Self::Silent | Self::Aborted => {
                true
            }
        };
        let message = format!("SQL upstream \"{}\": {cause}", target.name);
        SqlError { message, code: code.map(str::to_owned), is_transient }
    }
}

/// Judges the database's refusal of a statement by its SQLSTATE.
fn may_pass(code: &str) -> bool {
    match code {
        // A grant, or a migration that adds the missing table or column, mends these.
        "42501" | "42P01" | "42703" => true,
        // An exception that the user's own function or trigger raised.
        "P0001" => false,
        // Unsupported, too many rows, bad data, a broken constraint, bad syntax, a view's check, a limit.
        _ => !matches!(code.get(..2), Some("0A" | "21" | "22" | "23" | "42" | "44" | "54")),
    }
}

fn answer_in(error: &sqlx::Error) -> Option<&PgDatabaseError> {
    error.as_database_error()?.try_downcast_ref()
}

fn words_of(error: &sqlx::Error) -> String {
    let Some(answer) = answer_in(error) else { return error.to_string() };
    let place = match answer.position() {
        Some(PgErrorPosition::Original(character)) => format!(" at character {character}"),
        _ => String::new(),
    };
    let more =
        String::from_iter([answer.detail(), answer.hint()].into_iter().flatten().map(|text| format!("; {text}")));
    format!("{}{place} (SQLSTATE {}){more}", answer.message(), answer.code())
}
