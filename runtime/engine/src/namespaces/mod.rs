//! Tenants' namespaces: making them, changing their ceilings, suspending and deleting them.

mod clearing;
mod hold;
mod room;

use std::{future::ready, sync::Arc};

use wharfie_model::{
    name::Name,
    namespace::{Ceilings, NamespaceDefinition, Status},
};
use wharfie_store::Store;

pub use self::hold::Hold;
pub(crate) use self::{
    hold::suspended,
    room::{Footprint, make_room},
};
use crate::{
    Bridges, Error, Result,
    catalog::{Namespace, no_namespace},
    definitions::{Definitions, Edit},
};

/// Makes, changes and reads namespaces.
#[derive(Clone)]
pub struct Namespaces {
    pub(crate) store: Store,
    pub(crate) definitions: Definitions,
    pub(crate) bridges: Bridges,
}

/// A namespace as it stands.
pub struct NamespaceStatus {
    /// Its name.
    pub name: Name,
    /// Its status and ceilings. `default` has none.
    pub tenant: Option<Arc<NamespaceDefinition>>,
    /// How many workers it has.
    pub workers: usize,
}

impl NamespaceStatus {
    fn of(name: &Name, known: &Namespace) -> Self {
        Self { name: name.clone(), tenant: known.tenant.clone(), workers: known.workers.len() }
    }
}

impl Namespaces {
    /// Every namespace, by name, with those that are being deleted.
    pub async fn list(&self) -> Result<Vec<NamespaceStatus>> {
        let catalog = self.definitions.refresh().await?;
        let all = catalog.namespaces.iter().chain(&catalog.leaving);
        let mut all = Vec::from_iter(all.map(|(name, known)| NamespaceStatus::of(name, known)));
        all.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(all)
    }

    /// One of those.
    pub async fn get(&self, name: &Name) -> Result<NamespaceStatus> {
        let catalog = self.definitions.refresh().await?;
        Ok(NamespaceStatus::of(name, catalog.any(name).ok_or_else(|| no_namespace(name))?))
    }

    /// Makes a namespace, or replaces its ceilings. Says whether it is new.
    pub async fn put(&self, name: &Name, ceilings: Ceilings) -> Result<(NamespaceStatus, bool)> {
        let before = self.next_version();
        if self.definitions.refresh().await?.any(name).is_none() {
            // A guest of an earlier namespace of this name may have answered a hook after that was gone.
            self.clear_state(name, before).await?;
        }
        self.change(name, |known| {
            let (created_at, status) = match known {
                Some(known) => (not_leaving(name, Some(known))?.created_at, known.status),
                None => (self.store.now(), Status::Active),
            };
            Ok(NamespaceDefinition { created_at, status, ceilings: ceilings.clone() })
        })
        .await
    }

    /// Replaces a namespace's ceilings with what `amend` makes of them.
    pub async fn amend(&self, name: &Name, amend: impl Fn(&Ceilings) -> Result<Ceilings>) -> Result<NamespaceStatus> {
        let define = |known: Option<&NamespaceDefinition>| {
            let known = not_leaving(name, known)?;
            Ok(NamespaceDefinition { ceilings: amend(&known.ceilings)?, ..known.clone() })
        };
        Ok(self.change(name, define).await?.0)
    }

    /// Suspends a namespace, resumes it, or begins its deletion, from which there is no way back.
    pub async fn set_status(&self, name: &Name, status: Status) -> Result<NamespaceStatus> {
        let define = |known: Option<&NamespaceDefinition>| match known {
            Some(known) if known.status == status => Ok(known.clone()),
            _ => Ok(NamespaceDefinition { status, ..not_leaving(name, known)?.clone() }),
        };
        Ok(self.change(name, define).await?.0)
    }

    async fn change(
        &self,
        name: &Name,
        define: impl Fn(Option<&NamespaceDefinition>) -> Result<NamespaceDefinition>,
    ) -> Result<(NamespaceStatus, bool)> {
        if name.is_default() {
            let cause = "namespace \"default\" is the operator's own: it has no ceilings, and cannot be suspended \
                         or deleted; name another";
            return Err(Error::Conflict(cause.into()));
        }
        let decide = |known: &Namespace| -> Result<_> {
            let before = known.tenant.as_deref();
            let after = define(before)?;
            if before.is_none_or(|before| before.ceilings != after.ceilings) {
                self.check(name, &after.ceilings)?;
            }
            let tenant = (before != Some(&after)).then(|| Some(after.clone()));
            let status = NamespaceStatus { tenant: Some(Arc::new(after)), ..NamespaceStatus::of(name, known) };
            Ok((Edit { tenant, ..Edit::default() }, (status, before.is_none())))
        };
        self.definitions.edit_any(name, |known| ready(decide(&known))).await
    }

    fn check(&self, name: &Name, ceilings: &Ceilings) -> Result<()> {
        ceilings.check()?;
        let catalog = self.definitions.catalog();
        for grant in &ceilings.bridges {
            self.bridges.check_serves_tenants(&grant.bridge).map_err(|fault| fault.at("field `bridges`"))?;
            for (other, known) in catalog.namespaces.iter().filter(|(other, _)| *other != name) {
                let mut theirs = known.tenant.iter().flat_map(|tenant| &tenant.ceilings.bridges);
                if let Some(theirs) = theirs.find(|theirs| theirs.overlaps(grant)) {
                    return Err(Error::Conflict(format!(
                        "field `bridges`: \"{grant}\" overlaps \"{theirs}\" of namespace \"{other}\", so each could \
                         take the other's work; narrow one of them"
                    )));
                }
            }
        }
        Ok(())
    }
}

fn not_leaving<'a>(name: &Name, known: Option<&'a NamespaceDefinition>) -> Result<&'a NamespaceDefinition> {
    let known = known.ok_or_else(|| no_namespace(name))?;
    if known.status == Status::Deleting {
        return Err(Error::Conflict(format!("namespace \"{name}\" is being deleted; make it anew once it is gone")));
    }
    Ok(known)
}
