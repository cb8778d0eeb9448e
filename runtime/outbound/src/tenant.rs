//! Tenants as their calls meet them: the ceilings in force, and each one's own allowance of connections.

use std::sync::{Arc, OnceLock};

use foldhash::HashMap;
use parking_lot::RwLock;
use tokio::sync::Semaphore;
use wharfie_model::{name::Name, namespace::NamespaceDefinition};

use crate::Bounds;

/// For each attempt that a tenant may run at once: the connections that it may be using, and may keep unused.
const IN_USE_PER_ATTEMPT: usize = 8;
const IDLE_PER_ATTEMPT: usize = 2;
/// So that a low `concurrency` takes nothing from what one attempt may do.
const FEWEST_ATTEMPTS: u32 = 16;
const MOST_ATTEMPTS: u32 = 1 << 16;
/// A look-up holds one of the node's threads until the name server answers, whoever has stopped waiting.
const LOOKUPS: usize = 8;
/// The large SQL answers that it may be reading at once. Each is held whole until its guest has it.
const LARGE_ANSWERS: usize = 2;

pub(crate) type FindTenant = Box<dyn Fn(&Name) -> Option<Arc<NamespaceDefinition>> + Send + Sync>;

#[derive(Default)]
pub(crate) struct Tenants {
    pub find: OnceLock<FindTenant>,
    known: RwLock<HashMap<Name, Arc<Tenant>>>,
}

/// One tenant under one set of ceilings. Whatever is kept for it, such as a connection or a token, serves
/// only while this is the same `Arc`.
pub(crate) struct Tenant {
    name: Name,
    pub definition: Arc<NamespaceDefinition>,
    pub most_in_use: usize,
    pub in_use: Arc<Semaphore>,
    pub idle: Arc<Semaphore>,
    pub lookups: Arc<Semaphore>,
    pub large_answers: Arc<Semaphore>,
}

/// A namespace's [`Tenant`], or nothing for the operator's own.
pub(crate) type Tenancy = Option<Arc<Tenant>>;

pub(crate) fn is_same(a: &Tenancy, b: &Tenancy) -> bool {
    a.as_ref().map(Arc::as_ptr) == b.as_ref().map(Arc::as_ptr)
}

impl Tenants {
    /// How `namespace` stands at this moment. One that is unknown may call nothing; the error is a predicate.
    pub fn of(&self, namespace: &Name) -> Result<Tenancy, String> {
        if namespace.is_default() {
            return Ok(None);
        }
        let find = |name: &Name| self.find.get().and_then(|find| find(name));
        let definition =
            find(namespace).ok_or_else(|| format!("is closed, since namespace \"{namespace}\" is gone"))?;
        let current =
            |known: &HashMap<Name, Arc<Tenant>>| known.get(namespace).filter(|it| it.is_for(&definition)).cloned();
        if let Some(tenant) = current(&self.known.read()) {
            return Ok(Some(tenant));
        }
        let mut known = self.known.write();
        Ok(current(&known).or_else(|| {
            known.retain(|name, _| find(name).is_some());
            let tenant = Arc::new(Tenant::new(namespace.clone(), definition.clone()));
            known.insert(namespace.clone(), tenant.clone());
            Some(tenant)
        }))
    }
}

impl Tenant {
    fn new(name: Name, definition: Arc<NamespaceDefinition>) -> Self {
        let attempts = definition.ceilings.concurrency.clamp(FEWEST_ATTEMPTS, MOST_ATTEMPTS) as usize;
        let most_in_use = attempts * IN_USE_PER_ATTEMPT;
        let [in_use, idle, lookups, large_answers] = [most_in_use, attempts * IDLE_PER_ATTEMPT, LOOKUPS, LARGE_ANSWERS]
            .map(|permits| Arc::new(Semaphore::new(permits)));
        Self { name, definition, most_in_use, in_use, idle, lookups, large_answers }
    }

    fn is_for(&self, definition: &Arc<NamespaceDefinition>) -> bool {
        let (before, now) = (&self.definition.ceilings, &definition.ceilings);
        Arc::ptr_eq(&self.definition, definition)
            || (self.definition.created_at, &before.hosts, &before.private_addresses, before.concurrency)
                == (definition.created_at, &now.hosts, &now.private_addresses, now.concurrency)
    }

    pub fn bounds(&self) -> Bounds<'_> {
        Bounds { namespace: &self.name, ceilings: &self.definition.ceilings }
    }

    /// What is said of a server that cannot be called for want of a connection.
    pub fn exhausted(&self) -> String {
        format!(
            "cannot be called, since namespace \"{}\" is using all of its {} connections on this node; finish \
             responses and transactions sooner, or ask the operator to raise `concurrency`",
            self.name, self.most_in_use
        )
    }
}
