//! What a namespace's status and ceilings mean for the workers that it already has.

use wharfie_model::{
    name::Name,
    namespace::{NamespaceDefinition, Status},
};

use crate::{Error, Queue, Result, Worker, catalog::Namespace};

/// Why nothing of a worker or queue may start.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Hold {
    /// Its namespace is suspended, so it takes no new jobs either.
    Suspended,
    /// It names something that its namespace's ceilings no longer allow, as this says.
    Barred(String),
}

impl Hold {
    /// The hold on all that a namespace has.
    pub(crate) fn on_all_of(tenant: &NamespaceDefinition) -> Option<Self> {
        (tenant.status != Status::Active).then_some(Self::Suspended)
    }
}

impl Worker {
    /// This worker with the limits and the hold that its namespace gives it.
    pub(crate) fn under(mut self, tenant: Option<&NamespaceDefinition>) -> Self {
        let Some(tenant @ NamespaceDefinition { ceilings, .. }) = tenant else { return self };
        self.manifest.fit_under(ceilings);
        let allowed = self.manifest.check_folders_under(ceilings);
        let allowed = allowed.and_then(|()| ceilings.check_claims(&self.definition.bridge_claims));
        self.hold = Hold::on_all_of(tenant).or(allowed.err().map(Hold::Barred));
        self
    }

    /// Why it may not run, if so.
    pub(crate) fn held_because(&self) -> Option<String> {
        Some(match self.hold.as_ref()? {
            Hold::Suspended => suspended(&self.namespace),
            Hold::Barred(cause) => format!("worker \"{}\" may not run: {cause}", self.manifest.name),
        })
    }
}

impl Queue {
    /// Whether none of its jobs may start.
    pub fn is_stopped(&self) -> bool {
        self.definition.is_paused || self.hold.is_some()
    }
}

impl Namespace {
    /// Refuses new work while this, which is called `name`, is suspended.
    pub fn check_active(&self, name: &Name) -> Result<()> {
        self.tenant.as_deref().and_then(Hold::on_all_of).map_or(Ok(()), |_| Err(Error::Forbidden(suspended(name))))
    }
}

pub(crate) fn suspended(namespace: &Name) -> String {
    format!("namespace \"{namespace}\" is suspended, and takes no new work until the operator resumes it")
}
