//! Parameters and cells.

/// A parameter, or one cell of a row. The host converts a parameter to the type that the statement
/// needs, so text serves for a numeric, a UUID, a date or an enum too.
#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    /// `NULL`.
    Null,
    /// A `boolean`.
    Boolean(bool),
    /// A whole number.
    Integer(i64),
    /// A `real` or a `double precision`.
    Float(f64),
    /// Text, and the written form of types that have no case here. Times are in RFC 3339.
    Text(String),
    /// A `bytea`.
    Bytes(Vec<u8>),
    /// The text of a `json` or `jsonb`, or an array as JSON.
    Json(String),
}

macro_rules! values_from {
    ($($case:ident: $($source:ty),+;)+) => {$($(
        impl From<$source> for Value {
            fn from(value: $source) -> Self {
                Self::$case(value.into())
            }
        }
    )+)+};
}

values_from! {
    Boolean: bool;
    Integer: i8, i16, i32, i64, u8, u16, u32;
    Float: f32, f64;
    Text: &str, &String, String;
    Bytes: &[u8], Vec<u8>;
}

impl From<u64> for Value {
    fn from(number: u64) -> Self {
        i64::try_from(number).map_or_else(|_| Self::Text(number.to_string()), Self::Integer)
    }
}

impl From<&serde_json::Value> for Value {
    fn from(json: &serde_json::Value) -> Self {
        Self::Json(json.to_string())
    }
}

impl From<serde_json::Value> for Value {
    fn from(json: serde_json::Value) -> Self {
        Self::from(&json)
    }
}

impl<T: Into<Value>> From<Option<T>> for Value {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Into::into)
    }
}

/// A statement's parameters: a tuple of up to 16 values, or a `Vec<Value>`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be a statement's parameters",
    note = "give a tuple, such as `()`, `(id,)` or `(id, &name)`, or a `Vec<wharfie_sdk::sql::Value>`"
)]
pub trait Parameters {
    /// The values of `$1`, `$2`, and so on.
    fn into_values(self) -> Vec<Value>;
}

impl Parameters for Vec<Value> {
    fn into_values(self) -> Vec<Value> {
        self
    }
}

macro_rules! tuples {
    () => { tuples!(@one); };
    ($first:ident $($rest:ident)*) => { tuples!(@one $first $($rest)*); tuples!($($rest)*); };
    (@one $($name:ident)*) => {
        impl<$($name: Into<Value>),*> Parameters for ($($name,)*) {
            #[allow(non_snake_case, reason = "each value is named after its type")]
            fn into_values(self) -> Vec<Value> {
                let ($($name,)*) = self;
                vec![$($name.into()),*]
            }
        }
    };
}

tuples!(A B C D E F G H I J K L M N O P);
