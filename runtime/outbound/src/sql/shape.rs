//! PostgreSQL's types, sorted by how their values are laid out on the wire.

use sqlx::{
    TypeInfo,
    postgres::{PgTypeInfo, PgTypeKind},
};

/// How deeply domains and arrays may lie within each other. Shapes are made and read by recursion.
const MOST_LEVELS: usize = 16;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Shape {
    Boolean,
    /// With its width in bytes.
    Integer(usize),
    Oid,
    Float4,
    Float8,
    Numeric,
    Text,
    Bytes,
    Json,
    Jsonb,
    Uuid,
    Date,
    Time,
    Timestamp,
    TimestampTz,
    Interval,
    /// `inet` and `cidr`.
    Network,
    Void,
    Array(Box<Shape>),
    /// It can be written, by the server's reading of its text, but not read.
    Other,
}

impl Shape {
    pub fn of(of: &PgTypeInfo) -> Self {
        Self::within(of, MOST_LEVELS)
    }

    fn within(of: &PgTypeInfo, levels: usize) -> Self {
        // The driver's name for a type that it could not look up, and whose kind it panics on.
        if of.name() == "?" || levels == 0 {
            return Self::Other;
        }
        match of.kind() {
            PgTypeKind::Domain(base) => return Self::within(base, levels - 1),
            PgTypeKind::Array(element) => return Self::Array(Box::new(Self::within(element, levels - 1))),
            PgTypeKind::Enum(_) => return Self::Text,
            _ => {}
        }
        // The driver has built-in types in capitals, and others as the database spells them.
        match of.name() {
            "BOOL" => Self::Boolean,
            "INT2" => Self::Integer(2),
            "INT4" => Self::Integer(4),
            "INT8" => Self::Integer(8),
            "OID" => Self::Oid,
            "FLOAT4" => Self::Float4,
            "FLOAT8" => Self::Float8,
            "NUMERIC" => Self::Numeric,
            "TEXT" | "VARCHAR" | "CHAR" | "\"CHAR\"" | "NAME" | "UNKNOWN" | "citext" | "xml" => Self::Text,
            "BYTEA" => Self::Bytes,
            "JSON" => Self::Json,
            "JSONB" => Self::Jsonb,
            "UUID" => Self::Uuid,
            "DATE" => Self::Date,
            "TIME" => Self::Time,
            "TIMESTAMP" => Self::Timestamp,
            "TIMESTAMPTZ" => Self::TimestampTz,
            "INTERVAL" => Self::Interval,
            "INET" | "CIDR" => Self::Network,
            "VOID" => Self::Void,
            _ => Self::Other,
        }
    }

    pub fn is_readable(&self) -> bool {
        match self {
            Self::Array(element) => element.is_readable(),
            other => *other != Self::Other,
        }
    }
}
