//! Where tenants stand against their quotas: read for each commit of theirs, and remembered for claims.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use foldhash::HashMap;
use parking_lot::{Mutex, RwLock};
use wharfie_model::{
    change::Change,
    id::QueueId,
    ledger::{Snapshot, Writes},
    name::Name,
    quota::{Account, Held, Stall, Tenancy},
    time::Time,
};

use crate::{
    Result, Store,
    sql::{Batch, Link, Row, Statement},
};

/// How long a claim goes by what was last read. Other nodes' commits show after that.
const FRESH_FOR: Duration = Duration::from_millis(500);

#[derive(Default)]
pub(crate) struct Accounts {
    tenancy: RwLock<Arc<Tenancy>>,
    recent: Mutex<Recent>,
}

#[derive(Default)]
struct Recent {
    /// Each with the time at which it was read.
    accounts: HashMap<Name, (Account, Time)>,
    /// Each with its end.
    stalls: HashMap<QueueId, (Stall, Time)>,
}

impl Accounts {
    pub fn tenancy(&self) -> Arc<Tenancy> {
        self.tenancy.read().clone()
    }

    /// Reads the accounts of the tenants that have a change in `batch`.
    pub async fn load(&self, link: &mut dyn Link, batch: &[Change], snapshot: &mut Snapshot<'_>) -> Result<()> {
        let tenancy = self.tenancy();
        let tenants = BTreeSet::from_iter(batch.iter().filter_map(|change| Some(tenancy.tenant_of(change)?.0)));
        if !tenants.is_empty() {
            let tenants = Vec::from_iter(tenants);
            let held = read(link.fetch(select(&tenants)).await?, &tenants, &tenancy)?;
            let recent = self.recent.lock();
            snapshot.accounts.extend(held.into_iter().map(|(tenant, held)| {
                let rate_free_at = recent.accounts.get(&tenant).map_or(Time(0), |(known, _)| known.rate_free_at);
                (tenant, Account { held, rate_free_at })
            }));
        }
        snapshot.tenancy = tenancy;
        Ok(())
    }

    pub fn committed(&self, writes: &Writes<'_>, now: Time) {
        if writes.accounts.is_empty() {
            return;
        }
        // An account that was judged under ceilings which have since changed starts afresh.
        let tenancy = self.tenancy.read();
        let is_current = |tenant: &Name| has_same_rate(&tenancy, &writes.tenancy, tenant);
        let accounts = writes.accounts.iter().filter(|(tenant, _)| is_current(tenant));
        let mut recent = self.recent.lock();
        recent.accounts.extend(accounts.map(|(tenant, account)| (tenant.clone(), (*account, now))));
        let stalls = writes.stalls.iter().filter(|(queue, _)| tenancy.queues.get(queue).is_some_and(is_current));
        recent.stalls.extend(stalls.map(|(queue, stall)| (*queue, *stall)));
    }
}

fn has_same_rate(one: &Tenancy, other: &Tenancy, tenant: &Name) -> bool {
    let rate = |tenancy: &Tenancy| tenancy.tenants.get(tenant).map(|tenant| tenant.allowance.enqueue_rate);
    rate(one) == rate(other)
}

fn select<'a>(tenants: &[&'a Name]) -> Statement<'a> {
    // The rows of queues that their writer had not heard of have no namespace.
    let namespaces = Vec::from_iter(tenants.iter().map(|tenant| &***tenant).chain([""]));
    Batch::of(0..namespaces.len())
        .with("namespace", namespaces)
        .sql("SELECT namespace, origin, backlog, bytes FROM holdings WHERE namespace IN_BATCH")
}

fn read(rows: Vec<Row>, tenants: &[&Name], tenancy: &Tenancy) -> Result<HashMap<Name, Held>> {
    let mut sums: HashMap<Name, (i64, i64)> = tenants.iter().map(|tenant| ((*tenant).clone(), (0, 0))).collect();
    for row in rows {
        let owner = match (row.next::<&str>()?, row.next::<i64>()?) {
            ("", queue) => tenancy.queues.get(&QueueId(queue)).map(|namespace| &**namespace),
            (namespace, 0) => Some(namespace),
            (namespace, made_at) => {
                tenancy.tenants.get(namespace).filter(|it| it.created_at.0 == made_at).and(Some(namespace))
            }
        };
        if let Some((backlog, bytes)) = owner.and_then(|owner| sums.get_mut(owner)) {
            (*backlog, *bytes) = (*backlog + row.next::<i64>()?, *bytes + row.next::<i64>()?);
        }
    }
    let held = sums.into_iter().map(|(tenant, (backlog, bytes))| {
        let code = tenancy.tenants.get(&tenant).map_or(0, |tenant| tenant.code_bytes);
        (tenant, Held { backlog: backlog.max(0).cast_unsigned(), storage: bytes.max(0).cast_unsigned() + code })
    });
    Ok(held.collect())
}

impl Store {
    /// The namespace that `change` is made in, if it is one namespace's.
    pub fn namespace_of(&self, change: &Change) -> Option<Name> {
        self.context.accounts.tenancy().namespace_of(change).cloned()
    }

    /// Sets whose each queue is, and the quotas that this node's commits apply from now on.
    pub fn set_tenancy(&self, tenancy: Tenancy) {
        let Accounts { tenancy: current, recent } = &self.context.accounts;
        let (mut current, now) = (current.write(), self.now());
        let mut recent = recent.lock();
        // A debt that was run up under one rate says nothing under another.
        let is_kept = |tenant: &Name| has_same_rate(&current, &tenancy, tenant);
        recent.accounts.retain(|tenant, _| is_kept(tenant));
        recent.stalls.retain(|queue, (_, end)| *end > now && tenancy.queues.get(queue).is_some_and(is_kept));
        *current = Arc::new(tenancy);
    }

    /// What each of these tenants holds.
    pub async fn held(&self, tenants: &[&Name]) -> Result<HashMap<Name, Held>> {
        let rows = self.backend.fetch(select(tenants)).await?;
        read(rows, tenants, &self.context.accounts.tenancy())
    }

    /// The quota that keeps the jobs of `queue` from starting on this node, and when to ask again.
    pub async fn stall(&self, queue: QueueId) -> Result<Option<(Stall, Duration)>> {
        let accounts = &self.context.accounts;
        let tenancy = accounts.tenancy();
        let tenant = tenancy.queues.get(&queue).and_then(|namespace| tenancy.tenants.get_key_value(namespace));
        let Some((name, tenant)) = tenant else { return Ok(None) };
        let now = self.now();
        let (known, pause) = {
            let recent = accounts.recent.lock();
            (recent.accounts.get(name).copied(), recent.stalls.get(&queue).copied())
        };
        let held = match known.filter(|(_, read_at)| now.since(*read_at) < FRESH_FOR) {
            Some((account, _)) => account.held,
            None => {
                let held = Box::pin(self.held(&[name])).await?.remove(name).unwrap_or_default();
                let mut recent = accounts.recent.lock();
                let (account, read_at) =
                    recent.accounts.entry(name.clone()).or_insert((Account { held, rate_free_at: Time(0) }, now));
                if *read_at < now {
                    (account.held, *read_at) = (held, now);
                }
                held
            }
        };
        // Asking again soon lets a raised ceiling take effect.
        let pause = pause.filter(|(_, end)| *end > now).map(|(stall, end)| (stall, end.since(now).min(FRESH_FOR)));
        Ok(tenant.allowance.stall(held).map(|stall| (stall, FRESH_FOR)).or(pause))
    }
}
