//! `wharfie:worker/sql`.

use super::{Host, bindings::wharfie::worker::sql};
use crate::{
    error::Cause,
    sql::{Column, Rows, Value, failure},
};

pub(crate) struct OpenTransaction(sql::Transaction);

impl Host {
    pub(crate) fn query(&self, upstream: &str, statement: &str, parameters: Vec<Value>) -> Result<Rows, Cause> {
        Ok(sql::query(upstream, statement, &lower(parameters))?.into())
    }

    pub(crate) fn begin(&self, upstream: &str) -> Result<OpenTransaction, Cause> {
        Ok(OpenTransaction(sql::Transaction::begin(upstream)?))
    }
}

impl OpenTransaction {
    pub(crate) fn query(&self, statement: &str, parameters: Vec<Value>) -> Result<Rows, Cause> {
        Ok(self.0.query(statement, &lower(parameters))?.into())
    }

    pub(crate) fn commit(self) -> Result<(), Cause> {
        Ok(sql::Transaction::commit(self.0)?)
    }
}

fn lower(parameters: Vec<Value>) -> Vec<sql::Value> {
    let lower = |value| match value {
        Value::Null => sql::Value::Null,
        Value::Boolean(value) => sql::Value::Boolean(value),
        Value::Integer(value) => sql::Value::Integer(value),
        Value::Float(value) => sql::Value::Float(value),
        Value::Text(value) => sql::Value::Text(value),
        Value::Bytes(value) => sql::Value::Bytes(value),
        Value::Json(value) => sql::Value::Json(value),
    };
    parameters.into_iter().map(lower).collect()
}

fn lift(cell: sql::Value) -> Value {
    match cell {
        sql::Value::Null => Value::Null,
        sql::Value::Boolean(value) => Value::Boolean(value),
        sql::Value::Integer(value) => Value::Integer(value),
        sql::Value::Float(value) => Value::Float(value),
        sql::Value::Text(value) => Value::Text(value),
        sql::Value::Bytes(value) => Value::Bytes(value),
        sql::Value::Json(value) => Value::Json(value),
    }
}

impl From<sql::Rows> for Rows {
    fn from(sql::Rows { columns, rows, affected }: sql::Rows) -> Self {
        Self {
            columns: columns.into_iter().map(|sql::Column { name, type_name }| Column { name, type_name }).collect(),
            rows: rows.into_iter().map(|cells| cells.into_iter().map(lift).collect()).collect(),
            affected,
        }
    }
}

impl From<sql::Failure> for Cause {
    fn from(sql::Failure { message, code, is_transient }: sql::Failure) -> Self {
        failure(code, message, is_transient)
    }
}
