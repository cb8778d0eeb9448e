//! What a statement returns, and its reading into the user's types.

use serde::{
    Deserializer,
    de::{
        DeserializeOwned, Error as _, IntoDeserializer, Visitor,
        value::{MapDeserializer, SeqDeserializer},
    },
    forward_to_deserialize_any,
};
use serde_json::Error;

use super::Value;
use crate::{CallError, error::Cause};

/// What a statement returned.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Rows {
    /// The columns, in order.
    pub columns: Vec<Column>,
    /// The cells of each row.
    pub rows: Vec<Vec<Value>>,
    /// How many rows the statement changed or returned.
    pub affected: u64,
}

/// One column of [`Rows`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Column {
    /// Its name.
    pub name: String,
    /// The database's name for its type, in lower case.
    pub type_name: String,
}

impl Rows {
    /// Reads every row: into a struct or a map by the columns' names, into a tuple by their order,
    /// or into a plain value if there is one column. A row that does not fit is fatal under `?`.
    pub fn all<T: DeserializeOwned>(&self) -> Result<Vec<T>, CallError> {
        self.rows.iter().enumerate().map(|(index, cells)| self.read(index, cells)).collect()
    }

    /// Like [`Self::all`], for the first row alone.
    pub fn first<T: DeserializeOwned>(&self) -> Result<Option<T>, CallError> {
        self.rows.first().map(|cells| self.read(0, cells)).transpose()
    }

    fn read<T: DeserializeOwned>(&self, index: usize, cells: &[Value]) -> Result<T, CallError> {
        let row = Row { columns: &self.columns, cells };
        // Tracking the path allocates for every column, so it is left to a second pass.
        T::deserialize(row).or_else(|_| serde_path_to_error::deserialize(row)).map_err(|error| {
            let names: Vec<&str> = self.columns.iter().map(|column| &*column.name).collect();
            Cause::invalid(format!("row {} does not fit the type asked for: {error}", index + 1))
                .during("reading the columns", &names.join(", "))
        })
    }
}

#[derive(Clone, Copy)]
struct Row<'a> {
    columns: &'a [Column],
    cells: &'a [Value],
}

impl<'a> Row<'a> {
    fn only_cell(self) -> Result<Cell<'a>, Error> {
        match self.cells {
            [only] => Ok(Cell(only)),
            cells => Err(Error::custom(format!("it has {} columns; read it into a struct or a tuple", cells.len()))),
        }
    }
}

macro_rules! forward_to_only_cell {
    ($($method:ident)+) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
            self.only_cell()?.$method(visitor)
        }
    )+};
}

impl<'de> Deserializer<'de> for Row<'de> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        let names = self.columns.iter().map(|column| &*column.name);
        MapDeserializer::new(names.zip(self.cells.iter().map(Cell))).deserialize_any(visitor)
    }

    fn deserialize_tuple<V: Visitor<'de>>(self, _: usize, visitor: V) -> Result<V::Value, Error> {
        SeqDeserializer::new(self.cells.iter().map(Cell)).deserialize_any(visitor)
    }

    fn deserialize_tuple_struct<V: Visitor<'de>>(self, _: &str, length: usize, visitor: V) -> Result<V::Value, Error> {
        self.deserialize_tuple(length, visitor)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &str, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        name: &'static str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        self.only_cell()?.deserialize_enum(name, variants, visitor)
    }

    forward_to_only_cell! {
        deserialize_bool deserialize_i8 deserialize_i16 deserialize_i32 deserialize_i64 deserialize_u8 deserialize_u16
        deserialize_u32 deserialize_u64 deserialize_f32 deserialize_f64 deserialize_char deserialize_str
        deserialize_string deserialize_bytes deserialize_byte_buf deserialize_option deserialize_seq
    }

    forward_to_deserialize_any! { unit unit_struct map struct identifier ignored_any }
}

struct Cell<'a>(&'a Value);

impl<'de> IntoDeserializer<'de, Error> for Cell<'de> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

/// A `numeric`, which `sum` and `avg` give, comes as text.
macro_rules! numbers {
    ($($method:ident)+) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
            let number = if let Value::Text(text) = self.0 { text.parse::<serde_json::Number>().ok() } else { None };
            match number {
                Some(number) => number.deserialize_any(visitor),
                None => self.deserialize_any(visitor),
            }
        }
    )+};
}

impl<'de> Deserializer<'de> for Cell<'de> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.0 {
            Value::Null => visitor.visit_unit(),
            Value::Boolean(value) => visitor.visit_bool(*value),
            Value::Integer(value) => visitor.visit_i64(*value),
            Value::Float(value) => visitor.visit_f64(*value),
            Value::Text(text) => visitor.visit_borrowed_str(text),
            Value::Bytes(bytes) => SeqDeserializer::new(bytes.iter().copied()).deserialize_any(visitor),
            Value::Json(json) => serde_json::Deserializer::from_str(json).deserialize_any(visitor),
        }
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.0 {
            Value::Null => visitor.visit_none(),
            Value::Json(json) if json == "null" => visitor.visit_none(),
            _ => visitor.visit_some(self),
        }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &str, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        name: &'static str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        match self.0 {
            Value::Text(text) => visitor.visit_enum(text.as_str().into_deserializer()),
            Value::Json(json) => serde_json::Deserializer::from_str(json).deserialize_enum(name, variants, visitor),
            _ => self.deserialize_any(visitor),
        }
    }

    numbers! {
        deserialize_i8 deserialize_i16 deserialize_i32 deserialize_i64 deserialize_u8 deserialize_u16 deserialize_u32
        deserialize_u64 deserialize_f32 deserialize_f64
    }

    forward_to_deserialize_any! {
        bool char str string bytes byte_buf unit unit_struct seq tuple tuple_struct map struct identifier ignored_any
    }
}
