//! SQL upstreams: a guest's statements, run on the user's own PostgreSQL through a pool of the host's.

mod allowance;
mod cells;
mod connect;
mod failure;
mod numeric;
mod parameters;
mod pool;
mod relay;
mod shape;
mod statement;
mod times;

use std::{
    sync::{Arc, Weak},
    time::Duration,
};

use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::runtime::Handle;
use wharfie_model::{
    name::{Name, Scope},
    secret::{SecretValues, Template},
    sql::{Rows, SqlError, Value},
    upstream::SqlUpstream,
};

pub(crate) use self::connect::tenants_host;
use self::{
    connect::Target,
    failure::Failure,
    pool::{Lease, Pool},
};
use crate::Outbound;

/// How often unused connections and pools are looked for.
const SWEEP: Duration = Duration::from_secs(10);

/// By owner and upstream. There are several while attempts that began before a rotation go on.
type Pools = Mutex<HashMap<(Scope, Name), Vec<Arc<Pool>>>>;

/// The pools. Clones share them.
#[derive(Clone)]
pub struct Databases {
    pools: Arc<Pools>,
    runtime: Handle,
}

impl Default for Databases {
    /// Must be called on the runtime that is to look after the connections.
    fn default() -> Self {
        let (pools, runtime) = (Arc::default(), Handle::current());
        runtime.spawn(sweep(Arc::downgrade(&pools)));
        Self { pools, runtime }
    }
}

impl Databases {
    /// One worker's database; `url` is the operator's override. It does no I/O, and the same owner,
    /// name and settings get the same pool.
    pub fn bind(
        &self,
        outbound: &Outbound,
        owner: &Scope,
        name: &Name,
        upstream: &SqlUpstream,
        url: Option<&Template>,
        secrets: &SecretValues,
    ) -> Result<Database, SqlError> {
        let unusable = |cause: String| SqlError {
            message: format!("SQL upstream \"{name}\": {cause}"),
            code: None,
            is_transient: true,
        };
        let url = url.unwrap_or(&upstream.url).fill(secrets).map_err(|missing| unusable(missing.to_string()))?;
        let tenancy = outbound.client.tenants.of(&owner.namespace).map_err(|cause| unusable(format!("it {cause}")))?;
        let mut all = self.pools.lock();
        let pools = all.entry((owner.clone(), name.clone())).or_default();
        if let Some(pool) = pools.iter().find(|pool| pool.target.is_for(&url, upstream, &tenancy)) {
            return Ok(Database(pool.clone()));
        }
        for earlier in pools.iter() {
            earlier.close_idle(Duration::ZERO);
        }
        let target = Target::new(outbound, (owner, tenancy), name, upstream, url).map_err(unusable)?;
        let pool = Arc::new(Pool::new(target, self.runtime.clone()));
        pools.push(pool.clone());
        Ok(Database(pool))
    }
}

async fn sweep(pools: Weak<Pools>) {
    loop {
        tokio::time::sleep(SWEEP).await;
        let Some(all) = pools.upgrade() else { return };
        all.lock().retain(|_, pools| {
            pools.retain(|pool| {
                // In this order: a lease puts its connection back before it lets go of the pool.
                let is_in_use = Arc::strong_count(pool) > 1;
                pool.close_idle(pool::LONGEST_IDLE) > 0 || is_in_use
            });
            !pools.is_empty()
        });
    }
}

/// One worker's way to one database.
#[derive(Clone)]
pub struct Database(Arc<Pool>);

impl Database {
    /// Runs one statement and commits it. Dropping the future stops the statement on the server.
    pub async fn query(&self, statement: &str, parameters: Vec<Value>) -> Result<Rows, SqlError> {
        let rows = async {
            statement::check(statement)?;
            self.0.lease().await?.query(statement, parameters).await
        };
        rows.await.map_err(|failure| failure.told(&self.0.target))
    }

    /// Opens a transaction, which has a connection to itself until it ends.
    pub async fn begin(&self) -> Result<Transaction, SqlError> {
        let lease = async { self.0.lease().await?.begin().await };
        let lease = lease.await.map_err(|failure| failure.told(&self.0.target))?;
        Ok(Transaction { pool: self.0.clone(), lease: Some(lease) })
    }
}

/// Statements that take effect together. Dropping it rolls them back, and so does any failure.
pub struct Transaction {
    pool: Arc<Pool>,
    /// Nothing, once a statement has failed.
    lease: Option<Lease>,
}

impl Transaction {
    /// Runs one statement.
    pub async fn query(&mut self, statement: &str, parameters: Vec<Value>) -> Result<Rows, SqlError> {
        let rows = async {
            let mut lease = self.lease.take().ok_or(Failure::Aborted)?;
            self.pool.target.check_ceilings_stand()?;
            statement::check(statement)?;
            let rows = lease.query(statement, parameters).await?;
            self.lease = Some(lease);
            Ok::<_, Failure>(rows)
        };
        rows.await.map_err(|failure| failure.told(&self.pool.target))
    }

    /// Commits. It fails if any statement did.
    pub async fn commit(self) -> Result<(), SqlError> {
        let Self { pool, lease } = self;
        let committed = async { lease.ok_or(Failure::Aborted)?.commit().await };
        committed.await.map_err(|failure| failure.told(&pool.target))
    }
}
