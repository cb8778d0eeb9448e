//! SQL upstreams.

use wharfie_model::{
    name::{Name, Scope},
    secret::{SecretValues, Template},
    sql::{Rows, SqlError, Value},
    upstream::SqlUpstream,
};

/// The pools. Clones share them.
#[derive(Clone, Default)]
pub struct Databases;

impl Databases {
    /// One worker's database; `url` is the operator's override. No I/O. The same owner, name and settings get the same pool.
    pub fn bind(
        &self,
        owner: &Scope,
        name: &Name,
        upstream: &SqlUpstream,
        url: Option<&Template>,
        secrets: &SecretValues,
    ) -> Result<Database, SqlError> {
        todo!()
    }
}

#[derive(Clone)]
pub struct Database;

impl Database {
    /// Dropping the future cancels the statement.
    pub async fn query(&self, statement: &str, parameters: Vec<Value>) -> Result<Rows, SqlError> {
        todo!()
    }

    pub async fn begin(&self) -> Result<Transaction, SqlError> {
        todo!()
    }
}

/// Dropping it rolls back.
pub struct Transaction;

impl Transaction {
    pub async fn query(&mut self, statement: &str, parameters: Vec<Value>) -> Result<Rows, SqlError> {
        todo!()
    }

    pub async fn commit(self) -> Result<(), SqlError> {
        todo!()
    }
}
