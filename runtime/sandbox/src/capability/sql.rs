//! `wharfie:worker/sql`: statements for the manifest's SQL upstreams.

use wasmtime::{Result, component::Resource};
use wharfie_model::sql::{Rows, SqlError, Value};

use super::wharfie::worker::sql;
use crate::{ending::Stop, guest::Guest, host};

/// The `transaction` resource.
pub struct Transaction(Box<dyn host::Transaction>);

type Reply<T> = Result<Result<T, sql::Failure>>;

impl sql::Host for Guest {
    async fn query(&mut self, upstream: String, statement: String, parameters: Vec<sql::Value>) -> Reply<sql::Rows> {
        let answer = self.host.outside().query(&upstream, &statement, converted(parameters)).await;
        Ok(answer.map_err(Stop::from)?.map(Into::into).map_err(Into::into))
    }
}

impl sql::HostTransaction for Guest {
    async fn begin(&mut self, upstream: String) -> Reply<Resource<Transaction>> {
        Ok(match self.host.outside().begin(&upstream).await {
            Ok(transaction) => Ok(self.resources.push(Transaction(transaction))?),
            Err(error) => Err(error.into()),
        })
    }

    async fn query(
        &mut self,
        handle: Resource<Transaction>,
        statement: String,
        parameters: Vec<sql::Value>,
    ) -> Reply<sql::Rows> {
        let rows = self.resources.get_mut(&handle)?.0.query(&statement, converted(parameters)).await;
        Ok(rows.map(Into::into).map_err(Into::into))
    }

    async fn commit(&mut self, handle: Resource<Transaction>) -> Reply<()> {
        let Transaction(transaction) = self.resources.delete(handle)?;
        self.host.outside().before_write().await.map_err(Stop::from)?;
        Ok(transaction.commit().await.map_err(Into::into))
    }

    fn drop(&mut self, handle: Resource<Transaction>) -> Result<()> {
        Ok(self.resources.delete(handle).map(drop)?)
    }
}

fn converted<A, B: From<A>>(values: Vec<A>) -> Vec<B> {
    values.into_iter().map(B::from).collect()
}

/// The two types have the same cases, and only one of them is free to change.
macro_rules! convert_values {
    ($from:ty => $to:ty) => {
        impl From<$from> for $to {
            fn from(value: $from) -> Self {
                type From = $from;
                match value {
                    From::Null => Self::Null,
                    From::Boolean(value) => Self::Boolean(value),
                    From::Integer(value) => Self::Integer(value),
                    From::Float(value) => Self::Float(value),
                    From::Text(value) => Self::Text(value),
                    From::Bytes(value) => Self::Bytes(value),
                    From::Json(value) => Self::Json(value),
                }
            }
        }
    };
}

convert_values!(sql::Value => Value);
convert_values!(Value => sql::Value);

impl From<Rows> for sql::Rows {
    fn from(Rows { columns, rows, affected }: Rows) -> Self {
        let columns = columns.into_iter().map(|column| sql::Column { name: column.name, type_name: column.type_name });
        Self { columns: columns.collect(), rows: rows.into_iter().map(converted).collect(), affected }
    }
}

impl From<SqlError> for sql::Failure {
    fn from(SqlError { message, code, is_transient }: SqlError) -> Self {
        Self { message, code, is_transient }
    }
}
