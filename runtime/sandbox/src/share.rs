//! Those among whom a node is divided: first parties, and then each party's shares.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::Relaxed},
};

use wharfie_model::name::Name;

use crate::{
    budget::{PartyUsage, Usage},
    turns::Tab,
};

/// One namespace's part of the node's slots, memory and processor time. Clones are the same party.
#[derive(Clone)]
pub struct Party(pub(crate) Arc<PartyHoldings>);

pub(crate) struct PartyHoldings {
    /// For the log.
    pub namespace: Option<Name>,
    /// The most slots that it may hold, or `usize::MAX`. Both change only under the lock of the slots.
    pub ceiling: AtomicUsize,
    pub slots: AtomicUsize,
    pub usage: Arc<PartyUsage>,
    pub tab: Arc<Tab>,
}

impl Party {
    /// A party that may run `ceiling` attempts at once. One with no ceiling is the operator's own.
    pub fn new(ceiling: Option<usize>) -> Self {
        Self::of(None, ceiling)
    }

    /// The same, with the namespace that lines in the log are to name.
    pub fn of(namespace: Option<Name>, ceiling: Option<usize>) -> Self {
        let (slots, usage, tab) = Default::default();
        Self(Arc::new(PartyHoldings { namespace, ceiling: ceiling.unwrap_or(usize::MAX).into(), slots, usage, tab }))
    }

    /// A new share of what the party gets. Keep one for each worker.
    pub fn share(&self) -> Share {
        let (usage, (slots, tab, lanes)) = (Arc::new(Usage::within(self.0.usage.clone())), Default::default());
        Share(Arc::new(ShareHoldings { party: self.clone(), slots, usage, tab, lanes }))
    }

    /// How many more attempts its ceiling allows just now, if it has one.
    pub fn room(&self) -> Option<usize> {
        self.ceiling().map(|ceiling| ceiling.saturating_sub(self.0.slots.load(Relaxed)))
    }

    pub(crate) fn ceiling(&self) -> Option<usize> {
        Some(self.0.ceiling.load(Relaxed)).filter(|ceiling| *ceiling != usize::MAX)
    }
}

/// One worker's part of what its party gets. Clones are the same share, and only they are equal.
#[derive(Clone)]
pub struct Share(pub(crate) Arc<ShareHoldings>);

pub(crate) struct ShareHoldings {
    pub party: Party,
    /// Changes only under the lock of the slots.
    pub slots: AtomicUsize,
    pub usage: Arc<Usage>,
    pub tab: Arc<Tab>,
    /// By [`crate::turns::Lane`].
    pub lanes: [Arc<Tab>; 2],
}

impl Share {
    /// The party that it is a share of.
    pub fn party(&self) -> &Party {
        &self.0.party
    }

    pub(crate) fn usage(&self) -> &Arc<Usage> {
        &self.0.usage
    }
}

impl PartialEq for Share {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}
