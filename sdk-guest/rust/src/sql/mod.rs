//! Queries to a PostgreSQL upstream, and which of its errors are worth a retry.
//!
//! ```
//! # fn f(ctx: &wharfie_sdk::Context) -> wharfie_sdk::Result<()> {
//! let orders = ctx.sql("orders");
//! orders.execute("INSERT INTO orders (id, total) VALUES ($1, $2) ON CONFLICT DO NOTHING", ("A-1", 250))?;
//! let large: Vec<(String, i64)> = orders.query("SELECT id, total FROM orders WHERE total > $1", (100,))?.all()?;
//! # Ok(()) }
//! ```
//!
//! Statements are no part of the attempt's commit, so a retried job makes them again.

mod rows;
mod value;

pub use rows::{Column, Rows};
pub use value::{Parameters, Value};

use crate::{
    CallError, Refusal,
    error::Cause,
    host::{Host, OpenTransaction},
};

const QUERYING: &str = "querying upstream";

/// One SQL upstream. Each statement commits by itself.
#[derive(Clone, Copy)]
pub struct Sql<'a> {
    pub(crate) host: &'a Host,
    pub(crate) upstream: &'a str,
}

impl<'a> Sql<'a> {
    /// Runs one statement with `$1`, `$2`, … bound to `parameters`.
    pub fn query(self, statement: &str, parameters: impl Parameters) -> Result<Rows, CallError> {
        let rows = self.host.query(self.upstream, statement, parameters.into_values());
        rows.map_err(|cause| cause.during(QUERYING, self.upstream))
    }

    /// Like [`Self::query`], and returns how many rows the statement changed.
    pub fn execute(self, statement: &str, parameters: impl Parameters) -> Result<u64, CallError> {
        Ok(self.query(statement, parameters)?.affected)
    }

    /// Starts a transaction.
    pub fn begin(self) -> Result<Transaction<'a>, CallError> {
        let open = self.host.begin(self.upstream);
        let open = open.map_err(|cause| cause.during("starting a transaction on upstream", self.upstream))?;
        Ok(Transaction { upstream: self.upstream, open })
    }
}

/// Statements that take effect together. Dropping it rolls them back.
#[must_use = "a transaction is rolled back unless it is committed"]
pub struct Transaction<'a> {
    upstream: &'a str,
    open: OpenTransaction,
}

impl Transaction<'_> {
    /// Like [`Sql::query`]. After a failure, the transaction can only be dropped.
    pub fn query(&self, statement: &str, parameters: impl Parameters) -> Result<Rows, CallError> {
        self.open.query(statement, parameters.into_values()).map_err(|cause| cause.during(QUERYING, self.upstream))
    }

    /// Like [`Sql::execute`].
    pub fn execute(&self, statement: &str, parameters: impl Parameters) -> Result<u64, CallError> {
        Ok(self.query(statement, parameters)?.affected)
    }

    /// Makes the statements take effect.
    pub fn commit(self) -> Result<(), CallError> {
        self.open.commit().map_err(|cause| cause.during("committing to upstream", self.upstream))
    }
}

/// The host says whether a failure may pass. Its SQLSTATE only says more closely why.
#[cold]
pub(crate) fn failure(code: Option<String>, message: String, is_transient: bool) -> Cause {
    let refusal = match (is_transient, code.as_deref().and_then(|code| code.get(..2))) {
        (true, Some("42")) => Refusal::Denied,
        (true, _) => Refusal::Other,
        (false, Some("54")) => Refusal::TooLarge,
        (false, _) => Refusal::Invalid,
    };
    Cause::new(refusal, message).with_sql_state(code)
}
