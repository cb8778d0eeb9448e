//! Stored tokens: making, listing and revoking them, and finding one by what its holder shows.

use std::{
    collections::BTreeMap,
    future::ready,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use foldhash::HashMap;
use parking_lot::RwLock;
use sha2::{Digest, Sha256};
use tokio::{
    sync::Mutex,
    time::{Instant, sleep_until},
};
use wharfie_model::{
    name::Name,
    namespace::Status,
    time::Time,
    token::{self, Grant, MOST_TOKENS, TokenDefinition},
};
use wharfie_store::Store;

use super::{Actor, with_grant};
use crate::{
    Error, Result,
    catalog::{Catalog, Namespace, not_found},
    definitions::{Definitions, Edit},
};

/// However many unknown tokens come, the store is asked no more often than this.
const LOOK_INTERVAL: Duration = Duration::from_millis(20);

type Named = Arc<BTreeMap<Name, Arc<TokenDefinition>>>;
/// When a look for other nodes' tokens began, and how it went.
type Look = (Instant, Result<()>);

/// A stored token, as a request in progress holds it.
pub struct Pass {
    /// The one namespace that it reaches.
    pub namespace: Name,
    /// Its name there.
    pub name: Name,
    definition: Arc<TokenDefinition>,
    is_revoked: AtomicBool,
}

impl Pass {
    /// What it may do.
    pub fn grant(&self) -> &Grant {
        &self.definition.grant
    }

    pub(super) fn is_revoked(&self) -> bool {
        self.is_revoked.load(Relaxed)
    }
}

/// The tokens of every namespace.
#[derive(Clone)]
pub struct StoredTokens {
    store: Store,
    definitions: Definitions,
    index: Arc<RwLock<Index>>,
    last_look: Arc<Mutex<Option<Look>>>,
}

impl StoredTokens {
    pub(crate) async fn start(store: Store, definitions: Definitions) -> Self {
        let index = Arc::<RwLock<Index>>::default();
        let follower = index.clone();
        definitions.observe(move |catalog| follower.write().follow(catalog)).await;
        Self { store, definitions, index, last_look: Arc::default() }
    }

    /// The token with this SHA-256, as this node last heard of it. It may have expired.
    pub fn known(&self, digest: &[u8; 32]) -> Option<Arc<Pass>> {
        self.index.read().by_digest.get(digest).cloned()
    }

    /// The same, as the store has it now. Callers at about the same time share one read.
    pub async fn current(&self, digest: &[u8; 32]) -> Result<Option<Arc<Pass>>> {
        let asked_at = Instant::now();
        let mut last = self.last_look.lock().await;
        let looked = match last.clone() {
            Some((began, looked)) if began > asked_at => looked,
            earlier => {
                sleep_until(earlier.map_or(asked_at, |(began, _)| began + LOOK_INTERVAL)).await;
                let began = Instant::now();
                let looked = Box::pin(self.definitions.refresh()).await.map(drop);
                *last = Some((began, looked.clone()));
                looked
            }
        };
        looked.map(|()| self.known(digest))
    }

    /// Whether a token has neither expired nor been revoked.
    pub fn is_valid(&self, pass: &Pass) -> bool {
        !pass.is_revoked() && pass.grant().expires_at.is_none_or(|expiry| expiry > self.store.now())
    }

    /// The time that expiries are judged by.
    pub fn now(&self) -> Time {
        self.store.now()
    }

    /// A namespace's tokens by name, but for any that is wider than the present actor's own.
    pub async fn list(&self, namespace: &Name) -> Result<Vec<(Name, Arc<TokenDefinition>)>> {
        let known = self.definitions.current(namespace).await?;
        Ok(within_reach(&known).map(|(name, token)| (name.clone(), token.clone())).collect())
    }

    /// Makes a token, in place of any expired one of its name. This is the only time that its text is known.
    pub async fn create(&self, namespace: &Name, name: &Name, grant: Grant) -> Result<(String, TokenDefinition)> {
        let now = self.store.now();
        grant.check(now)?;
        with_grant(|own| check_within(own, &grant)).transpose()?;
        let text = format!("{}{}", token::PREFIX, hex::encode(rand::random::<[u8; 32]>()));
        let (digest, created_by) = (hex::encode(Sha256::digest(&text)), Actor::current_or_server().label());
        let definition = TokenDefinition { digest, grant, created_at: now, created_by };
        let decide = |known: Arc<Namespace>| {
            ready(match known.tokens.get(name) {
                Some(earlier) if !earlier.grant.has_expired(now) => Err(Error::Conflict(format!(
                    "there is a token \"{name}\" already; choose another name, or revoke that one first"
                ))),
                None if known.tokens.len() >= MOST_TOKENS => Err(Error::Forbidden(format!(
                    "the namespace has {MOST_TOKENS} tokens, which is the limit; revoke those that are unused or expired"
                ))),
                _ => Ok((Edit { tokens: vec![(name.clone(), Some(definition.clone()))], ..Edit::default() }, ())),
            })
        };
        self.definitions.edit(namespace, decide).await?;
        Ok((text, definition))
    }

    /// Deletes a token.
    pub async fn revoke(&self, namespace: &Name, name: &Name) -> Result<()> {
        let decide = |known: Arc<Namespace>| {
            let names = || within_reach(&known).map(|(name, _)| name);
            ready(match names().any(|other| other == name) {
                true => Ok((Edit { tokens: vec![(name.clone(), None)], ..Edit::default() }, ())),
                false => Err(not_found("token", name, names(), "it has been revoked, or is wider than this one")),
            })
        };
        self.definitions.edit(namespace, decide).await
    }
}

fn within_reach(known: &Namespace) -> impl Iterator<Item = (&Name, &Arc<TokenDefinition>)> {
    known.tokens.iter().filter(|(_, token)| with_grant(|own| own.lacks(&token.grant).is_none()).unwrap_or(true))
}

fn check_within(own: &Grant, wanted: &Grant) -> Result<()> {
    if let Some(excess) = own.lacks(wanted) {
        return Err(Error::Forbidden(format!(
            "the new token would have {excess}, which this token lacks; a token cannot make a wider one, so narrow it"
        )));
    }
    match own.expires_at.filter(|own| wanted.expires_at.is_none_or(|wanted| wanted > *own)) {
        Some(end) => Err(Error::Forbidden(format!(
            "the new token would outlive this one, which expires at {end}; give `expires_at` no later than that"
        ))),
        None => Ok(()),
    }
}

#[derive(Default)]
struct Index {
    by_digest: HashMap<[u8; 32], Arc<Pass>>,
    /// What `by_digest` was made of.
    sources: HashMap<Name, Named>,
}

impl Index {
    fn follow(&mut self, catalog: &Catalog) {
        let Self { by_digest, sources } = self;
        let is_in_use = |known: &&Arc<Namespace>| known.tenant.as_ref().is_none_or(|it| it.status != Status::Deleting);
        let present = |namespace: &Name| catalog.namespaces.get(namespace).filter(is_in_use).map(|it| &it.tokens);
        sources.retain(|namespace, before| {
            let after = present(namespace);
            if after.is_some_and(|after| Arc::ptr_eq(before, after)) {
                return true;
            }
            let gone = before.iter().filter(|(name, token)| after.and_then(|after| after.get(*name)) != Some(*token));
            for pass in gone.filter_map(|(_, token)| by_digest.remove(&digest_of(token)?)) {
                pass.is_revoked.store(true, Relaxed);
            }
            false
        });
        for namespace in catalog.namespaces.keys() {
            let Some(tokens) = present(namespace).filter(|_| !sources.contains_key(namespace)) else { continue };
            sources.insert(namespace.clone(), tokens.clone());
            for (name, token) in tokens.iter() {
                let Some(digest) = digest_of(token) else { continue };
                by_digest.entry(digest).or_insert_with(|| {
                    let (namespace, name, definition) = (namespace.clone(), name.clone(), token.clone());
                    Arc::new(Pass { namespace, name, definition, is_revoked: AtomicBool::new(false) })
                });
            }
        }
    }
}

fn digest_of(token: &TokenDefinition) -> Option<[u8; 32]> {
    hex::decode(&token.digest).ok()?.try_into().ok()
}
