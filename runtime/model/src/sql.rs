//! What passes between a guest and a SQL upstream.

/// A parameter, or one cell of a row.
#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    /// NULL.
    Null,
    /// A boolean.
    Boolean(bool),
    /// A whole number of any width.
    Integer(i64),
    /// A floating-point number of any width.
    Float(f64),
    /// Text, and the written form of types that have no case here: numerics, UUIDs, dates and times.
    Text(String),
    /// A `bytea`.
    Bytes(Vec<u8>),
    /// The text of a `json` or `jsonb`, or an array as JSON.
    Json(String),
}

/// One column of a result.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Column {
    /// Its name.
    pub name: String,
    /// The database's name for its type, in lower case.
    pub type_name: String,
}

/// What a statement gave.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Rows {
    /// The columns.
    pub columns: Vec<Column>,
    /// The rows, each with a value for every column.
    pub rows: Vec<Vec<Value>>,
    /// How many rows it changed or returned.
    pub affected: u64,
}

/// Why a statement failed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct SqlError {
    /// The cause, and the remedy if there is one. It holds no secret.
    pub message: String,
    /// The SQLSTATE, if the database gave one.
    pub code: Option<String>,
    /// Whether the same statement may succeed later, if need be after a grant, a migration or a deploy.
    pub is_transient: bool,
}
