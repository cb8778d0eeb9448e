//! The access tokens that this node has at hand, so that a call reads nothing from the store.

use std::sync::{Arc, Weak};

use foldhash::HashMap;
use parking_lot::Mutex;
use wharfie_model::{secret::ExposeSecret, upstream::CallError};
use wharfie_outbound::{
    Mask,
    oauth::{Bearer, Provider},
    token::{Issued, TokenSlot},
};

use super::{Consents, record::Account};
use crate::{Connection, Error};

/// Why a call cannot have a token.
pub(crate) enum NoToken {
    /// It is not the job's doing: the connection needs consent, or the store is away.
    Wait,
    /// The provider or a setting is at fault, and the guest is told.
    Failed(CallError),
}

#[derive(Default)]
pub(super) struct Cache(Mutex<HashMap<Account, Arc<Entry>>>);

struct Entry {
    /// A new consent or a revocation writes the definition anew, and so ends the entry on every node.
    connection: Weak<Connection>,
    slot: Arc<TokenSlot>,
    refresh_mask: Mutex<Mask>,
    /// Held by a renewal, which outlives the attempt that began it.
    turn: Arc<tokio::sync::Mutex<()>>,
}

impl Cache {
    fn entry(&self, account: &Account, connection: &Arc<Connection>) -> Arc<Entry> {
        let (mut entries, connection) = (self.0.lock(), Arc::downgrade(connection));
        let turn = match entries.get(account) {
            Some(entry) if entry.connection.ptr_eq(&connection) => return entry.clone(),
            earlier => earlier.map(|entry| entry.turn.clone()).unwrap_or_default(),
        };
        let entry = Arc::new(Entry { connection, slot: Arc::default(), refresh_mask: Mutex::default(), turn });
        if entries.len() == entries.capacity() {
            entries.retain(|_, entry| entry.connection.strong_count() > 0);
        }
        entries.insert(account.clone(), entry.clone());
        entry
    }
}

impl Consents {
    /// The token for a call that `connection` makes to the upstream of `provider`.
    pub(crate) async fn bearer(&self, connection: &Connection, provider: Arc<Provider>) -> Result<Bearer, NoToken> {
        let account = Account::of(connection, &provider.upstream);
        let known = self.definitions.known(&account.namespace)?;
        let connection =
            account.connection_in(&known).filter(|it| !it.definition.lacks_consent.contains_key(&account.upstream));
        let entry = self.cache.entry(&account, connection.ok_or(NoToken::Wait)?);
        let token = entry.slot.try_get(|| Box::pin(self.fetch(&entry, account, provider))).await?;
        let (slot, mask) = (entry.slot.clone(), entry.refresh_mask.lock().clone());
        Ok(Bearer { slot, token: token.map_err(NoToken::Failed)?, mask })
    }

    async fn fetch(
        &self,
        entry: &Entry,
        account: Account,
        provider: Arc<Provider>,
    ) -> Result<Result<Issued, CallError>, NoToken> {
        let began = self.store.now();
        let (this, refused, turn) = (self.clone(), entry.slot.refused(), entry.turn.clone().lock_owned().await);
        let obtaining = tokio::spawn(async move {
            let _turn = turn;
            this.obtain(&account, &provider, refused.as_ref().map(|token| token.value.expose_secret())).await
        });
        match obtaining.await.map_err(Error::internal)? {
            Ok((access, refresh)) => {
                *entry.refresh_mask.lock() = Mask::of(refresh.as_deref());
                Ok(Ok(Issued { value: access.value.into(), lifetime: access.ends_at.since(began) }))
            }
            Err(NoToken::Failed(error)) => Ok(Err(error)),
            Err(NoToken::Wait) => Err(NoToken::Wait),
        }
    }
}
