//! From a guest's values to parameters of the types that a statement needs.
//!
//! The driver sends only binary forms. The everyday ones are made here; for the rest, one more round
//! trip has the server read their text, so that whatever PostgreSQL accepts is accepted.

use serde_json::value::RawValue;
use sqlx::{
    Arguments, AssertSqlSafe, Encode, Executor, PgConnection, Postgres, Row, Type, TypeInfo,
    encode::IsNull,
    error::BoxDynError,
    postgres::{PgArgumentBuffer, PgArguments, PgTypeInfo},
};
use wharfie_model::sql::Value;

use super::{cells::MOST_DIMENSIONS, failure::Failure, numeric, shape::Shape, times};

enum Form {
    Null,
    Binary(Vec<u8>),
    /// Text for the server to read.
    Written(String),
}

pub(super) async fn bind(
    connection: &mut PgConnection,
    types: &[PgTypeInfo],
    values: Vec<Value>,
) -> Result<PgArguments, Failure> {
    if types.len() != values.len() {
        let (needed, given) = (types.len(), values.len());
        return Err(Failure::Refused(format!(
            "the statement has {needed} parameter(s), and {given} were given; write them as $1, $2, … and give one \
             value for each"
        )));
    }
    let forms = types.iter().zip(values).zip(1..).map(|((of, value), number)| {
        convert(&Shape::of(of), value).map_err(|cause| {
            Failure::Refused(format!("parameter ${number} must be of type {}, and {cause}", of.name().to_lowercase()))
        })
    });
    let mut forms = forms.collect::<Result<Vec<_>, _>>()?;
    // PostgreSQL has a limit on a row's columns, and a lower one than on parameters.
    for (types, forms) in types.chunks(1_000).zip(forms.chunks_mut(1_000)) {
        have_server_read(connection, types, forms).await?;
    }
    let mut arguments = PgArguments::default();
    for (of, form) in types.iter().zip(forms) {
        arguments.add(Parameter { of, form }).map_err(sqlx::Error::Encode)?;
    }
    Ok(arguments)
}

fn convert(shape: &Shape, value: Value) -> Result<Form, String> {
    let binary = |bytes: &[u8]| Form::Binary(bytes.to_vec());
    Ok(match (shape, value) {
        (_, Value::Null) => Form::Null,
        (Shape::Boolean, Value::Boolean(value)) => binary(&[value.into()]),
        (&Shape::Integer(width), Value::Integer(value)) => match value >> (width * 8 - 1) {
            0 | -1 => binary(&value.to_be_bytes()[8 - width..]),
            _ => return Err(format!("{value} is out of its range")),
        },
        (Shape::Float8, Value::Float(value)) => binary(&value.to_be_bytes()),
        (Shape::Float8, Value::Integer(value)) => binary(&(value as f64).to_be_bytes()),
        (Shape::Float4, Value::Float(value)) if (value as f32).is_normal() => binary(&(value as f32).to_be_bytes()),
        (Shape::Bytes, Value::Bytes(bytes)) => Form::Binary(bytes),
        (Shape::Bytes, Value::Text(text)) => Form::Binary(text.into()),
        (Shape::Uuid, Value::Bytes(bytes)) if bytes.len() == 16 => Form::Binary(bytes),
        (_, Value::Bytes(_)) => return Err("this is bytes; pass text, or cast the parameter to bytea".into()),
        (Shape::Array(element), Value::Json(json)) => {
            let mut literal = String::new();
            write_array(element, &json, MOST_DIMENSIONS, &mut literal)
                .map_err(|_| "this is not a JSON array of such values")?;
            Form::Written(literal)
        }
        // Either would be taken for a date if its digits happened to look like one.
        (Shape::Date | Shape::Time | Shape::Timestamp | Shape::TimestampTz, Value::Integer(_) | Value::Float(_)) => {
            return Err("this is a number; pass RFC 3339 text, or use to_timestamp for seconds since 1970".into());
        }
        (Shape::Bytes, _) => return Err("this is neither bytes nor text".into()),
        (_, Value::Text(text) | Value::Json(text)) => from_text(shape, text),
        (_, Value::Boolean(value)) => from_text(shape, value.to_string()),
        (_, Value::Integer(value)) => from_text(shape, value.to_string()),
        (_, Value::Float(value)) => from_text(shape, numeric::written_float(value)),
    })
}

fn from_text(shape: &Shape, text: String) -> Form {
    let binary = match shape {
        Shape::Text | Shape::Json => return Form::Binary(text.into()),
        Shape::Jsonb => Some([&[1], text.as_bytes()].concat()),
        Shape::Numeric => numeric::write(&text),
        Shape::Uuid => hex::decode(text.replacen('-', "", 4)).ok().filter(|bytes| bytes.len() == 16),
        Shape::Date => times::write_date(&text),
        Shape::Timestamp => times::write_timestamp(&text),
        Shape::TimestampTz => times::write_timestamp_tz(&text),
        _ => None,
    };
    binary.map_or(Form::Written(text), Form::Binary)
}

/// Writes a JSON array as PostgreSQL's text for one. Numbers keep all of their digits.
fn write_array(element: &Shape, json: &str, dimensions: usize, literal: &mut String) -> serde_json::Result<()> {
    literal.push('{');
    for (index, item) in serde_json::from_str::<Vec<&RawValue>>(json)?.into_iter().map(RawValue::get).enumerate() {
        literal.extend((index > 0).then_some(','));
        let text = match item.bytes().next() {
            Some(b'n') => {
                *literal += "NULL";
                continue;
            }
            _ if matches!(element, Shape::Json | Shape::Jsonb) => item.to_owned(),
            Some(b'[') if dimensions > 1 => {
                write_array(element, item, dimensions - 1, literal)?;
                continue;
            }
            Some(b'"') => serde_json::from_str(item)?,
            _ => item.to_owned(),
        };
        literal.extend(["\"", &text.replace('\\', "\\\\").replace('"', "\\\""), "\""]);
    }
    literal.push('}');
    Ok(())
}

async fn have_server_read(
    connection: &mut PgConnection,
    types: &[PgTypeInfo],
    forms: &mut [Form],
) -> Result<(), Failure> {
    let (mut casts, mut texts, mut places) = (Vec::new(), PgArguments::default(), Vec::new());
    for (of, form) in types.iter().zip(forms) {
        if let Form::Written(text) = form {
            texts.add(text.as_str()).map_err(sqlx::Error::Encode)?;
            casts.push(format!("${}::text::{}", texts.len(), name_in_cast(of)));
            places.push(form);
        }
    }
    if places.is_empty() {
        return Ok(());
    }
    let select = AssertSqlSafe(format!("SELECT {}", casts.join(", ")));
    let row = connection.fetch_one(sqlx::query_with(select, texts)).await?;
    for (index, place) in places.into_iter().enumerate() {
        *place = row.try_get_raw(index)?.as_bytes().map_or(Form::Null, |bytes| Form::Binary(bytes.to_vec()));
    }
    Ok(())
}

/// A name that is not built in comes from the database, already quoted.
fn name_in_cast(of: &PgTypeInfo) -> &str {
    match of.name() {
        // With no length, these would cut each value down to one bit or one character.
        "BIT" => "\"bit\"",
        "BIT[]" => "\"bit\"[]",
        "CHAR[]" => "bpchar[]",
        "\"CHAR\"[]" => "\"char\"[]",
        name => name,
    }
}

struct Parameter<'t> {
    of: &'t PgTypeInfo,
    form: Form,
}

impl Type<Postgres> for Parameter<'_> {
    /// Never asked for, since each value names its own.
    fn type_info() -> PgTypeInfo {
        PgTypeInfo::with_name("unknown")
    }
}

impl Encode<'_, Postgres> for Parameter<'_> {
    fn encode_by_ref(&self, buffer: &mut PgArgumentBuffer) -> Result<IsNull, BoxDynError> {
        match &self.form {
            Form::Null => return Ok(IsNull::Yes),
            Form::Binary(bytes) => buffer.extend_from_slice(bytes),
            Form::Written(_) => return Err("a parameter was left as text".into()),
        }
        Ok(IsNull::No)
    }

    fn produces(&self) -> Option<PgTypeInfo> {
        Some(self.of.clone())
    }
}
