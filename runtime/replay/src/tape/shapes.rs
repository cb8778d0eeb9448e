//! The stored form of values that other crates define.

use bytes::Bytes;
use http::HeaderMap;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use wharfie_model::{
    BadInput,
    sql::{Column, Rows, SqlError, Value},
    upstream::{CallError, CallFault},
};
use wharfie_sandbox::Refused;

/// Writes a `Vec` of bytes as one run, which can be masked, and not a byte at a time.
pub mod as_bytes {
    use super::{Bytes, Deserialize, Deserializer, Serializer};

    pub fn serialize<S: Serializer>(bytes: &[u8], serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(bytes)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<u8>, D::Error> {
        Bytes::deserialize(deserializer).map(Vec::from)
    }
}

/// Headers or trailers.
#[derive(Serialize, Deserialize)]
pub struct Fields(Vec<(String, Bytes)>);

impl From<&HeaderMap> for Fields {
    fn from(map: &HeaderMap) -> Self {
        Self(map.iter().map(|(name, value)| (name.to_string(), Bytes::copy_from_slice(value.as_bytes()))).collect())
    }
}

impl From<Fields> for HeaderMap {
    fn from(Fields(fields): Fields) -> Self {
        let mut map = Self::new();
        for (name, value) in fields {
            if let (Ok(name), Ok(value)) = (name.parse::<http::HeaderName>(), (*value).try_into()) {
                _ = map.try_append(name, value);
            }
        }
        map
    }
}

#[derive(Serialize, Deserialize)]
pub struct Table {
    columns: Vec<(String, String)>,
    rows: Vec<Vec<Cell>>,
    affected: u64,
}

#[derive(Serialize, Deserialize)]
struct Cell(#[serde(with = "ValueShape")] Value);

impl Table {
    /// Puts zero in the place of each number whose digits hold a secret, since those are not written as text.
    pub fn mask_numbers(&mut self, masking: &dyn crate::Masking) {
        let is_secret = |digits: String| masking.whole(digits.as_bytes()).is_some();
        for Cell(value) in self.rows.iter_mut().flatten() {
            match value {
                Value::Integer(number) if is_secret(number.to_string()) => *number = 0,
                Value::Float(number) if is_secret(number.to_string()) => *number = 0.0,
                _ => {}
            }
        }
    }
}

impl From<Rows> for Table {
    fn from(Rows { columns, rows, affected }: Rows) -> Self {
        let columns = columns.into_iter().map(|column| (column.name, column.type_name)).collect();
        Self { columns, rows: rows.into_iter().map(|row| row.into_iter().map(Cell).collect()).collect(), affected }
    }
}

impl From<Table> for Rows {
    fn from(Table { columns, rows, affected }: Table) -> Self {
        let columns = columns.into_iter().map(|(name, type_name)| Column { name, type_name }).collect();
        let rows = rows.into_iter().map(|row| row.into_iter().map(|Cell(value)| value).collect()).collect();
        Self { columns, rows, affected }
    }
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Value")]
enum ValueShape {
    Null,
    Boolean(bool),
    Integer(i64),
    Float(f64),
    Text(String),
    Bytes(#[serde(with = "as_bytes")] Vec<u8>),
    Json(String),
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "SqlError")]
pub struct SqlErrorShape {
    message: String,
    code: Option<String>,
    is_transient: bool,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "CallError")]
pub struct CallErrorShape {
    #[serde(with = "CallFaultShape")]
    kind: CallFault,
    message: String,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "CallFault")]
enum CallFaultShape {
    Denied,
    Prohibited,
    Invalid,
    Credentials,
    Dns,
    Connect,
    Tls,
    Timeout,
    Broken,
    TooLarge,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Refused")]
pub enum RefusedShape {
    Denied(String),
    Bad(#[serde(with = "BadInputShape")] BadInput),
    Failed(String),
    Undeclared(String),
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "BadInput")]
enum BadInputShape {
    Invalid(String),
    TooLarge(String),
}
