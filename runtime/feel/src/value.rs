//! FEEL's values. Lists and contexts are shared, and know how large they would be if written out.

use std::collections::BTreeMap;
use std::ops::Deref;
use std::sync::Arc;

use rust_decimal::Decimal;

use crate::error::{Fault, Outcome, unsupported};
use crate::temporal::Temporal;

const ITEM_BYTES: usize = 16;
const CONTEXT_BYTES: usize = 128;

/// What `instance of` may ask for.
pub const TYPES: [&str; 11] = [
    "Any",
    "boolean",
    "number",
    "string",
    "list",
    "context",
    "date and time",
    "date",
    "time",
    "days and time duration",
    "years and months duration",
];

pub type Entries = BTreeMap<Arc<str>, Value>;

#[derive(Clone, Default)]
pub enum Value {
    #[default]
    Null,
    Bool(bool),
    Number(Decimal),
    /// A JSON number that no decimal holds. It can be passed on, but not computed with.
    Wide(serde_json::Number),
    Text(Arc<str>),
    Temporal(Temporal),
    List(Arc<Measured<Vec<Value>>>),
    Context(Arc<Measured<Entries>>),
}

pub struct Measured<T> {
    content: T,
    size: usize,
    depth: usize,
}

impl<T> Deref for Measured<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.content
    }
}

impl Value {
    pub fn size(&self) -> usize {
        match self {
            Self::Text(text) => ITEM_BYTES + text.len(),
            Self::List(list) => list.size,
            Self::Context(context) => context.size,
            _ => ITEM_BYTES,
        }
    }

    pub fn depth(&self) -> usize {
        match self {
            Self::List(list) => list.depth,
            Self::Context(context) => context.depth,
            _ => 0,
        }
    }

    pub fn type_name(&self) -> &'static str {
        match self {
            Self::Null => "null",
            Self::Bool(_) => "boolean",
            Self::Number(_) | Self::Wide(_) => "number",
            Self::Text(_) => "string",
            Self::Temporal(temporal) => temporal.type_name(),
            Self::List(_) => "list",
            Self::Context(_) => "context",
        }
    }

    pub fn is_null(&self) -> bool {
        matches!(self, Self::Null)
    }

    pub fn truth(&self) -> Option<bool> {
        if let Self::Bool(truth) = self { Some(*truth) } else { None }
    }

    pub fn text(&self) -> Outcome<&Arc<str>> {
        if let Self::Text(text) = self { Ok(text) } else { Err(Fault::Null) }
    }

    pub fn number(&self) -> Outcome<Decimal> {
        match self {
            Self::Number(number) => Ok(*number),
            Self::Wide(_) => Err(too_wide()),
            _ => Err(Fault::Null),
        }
    }

    /// The whole part of a number.
    pub fn integer(&self) -> Outcome<i64> {
        i64::try_from(self.number()?).map_err(|_| Fault::Null)
    }
}

pub fn too_wide() -> Fault {
    Fault::Stop(unsupported("computing with a number of over 28 digits"))
}

/// Where FEEL's `position`, counted from 1 or from the end if negative, falls among `length` items.
pub fn offset(position: i64, length: usize) -> Option<usize> {
    let distance = usize::try_from(position.unsigned_abs()).ok()?;
    let offset = if position < 0 { length.checked_sub(distance) } else { distance.checked_sub(1) };
    offset.filter(|offset| *offset < length)
}

impl From<Vec<Value>> for Value {
    fn from(content: Vec<Value>) -> Self {
        let size = content.iter().map(Value::size).fold(ITEM_BYTES, usize::saturating_add);
        let depth = 1 + content.iter().map(Value::depth).max().unwrap_or(0);
        Self::List(Arc::new(Measured { content, size, depth }))
    }
}

impl From<Entries> for Value {
    fn from(content: Entries) -> Self {
        let sizes = content.iter().map(|(key, value)| ITEM_BYTES + key.len() + value.size());
        let size = sizes.fold(CONTEXT_BYTES, usize::saturating_add);
        let depth = 1 + content.values().map(Value::depth).max().unwrap_or(0);
        Self::Context(Arc::new(Measured { content, size, depth }))
    }
}

impl FromIterator<Value> for Value {
    fn from_iter<I: IntoIterator<Item = Value>>(items: I) -> Self {
        Vec::from_iter(items).into()
    }
}

impl<const N: usize> From<[(&str, Value); N]> for Value {
    fn from(entries: [(&str, Value); N]) -> Self {
        Entries::from(entries.map(|(key, value)| (key.into(), value))).into()
    }
}

impl<T: Into<Value>> From<Option<T>> for Value {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Into::into)
    }
}

macro_rules! scalars {
    ($($scalar:ty => $variant:ident),*) => {$(
        impl From<$scalar> for Value {
            fn from(scalar: $scalar) -> Self {
                Self::$variant(scalar.into())
            }
        }
    )*};
}

scalars!(bool => Bool, Decimal => Number, i64 => Number, usize => Number, &str => Text, String => Text, Temporal => Temporal);
