//! Getting an access token: the stored one, or the next.
//!
//! A refresh token may be good only once, and a provider that sees it twice may revoke the consent.
//! So a node commits a claim before it sends one, the others wait, and the successor is committed
//! before any call is made with what came with it.

use std::time::Duration;

use tokio::time::{Instant, sleep};
use wharfie_model::{
    state::Version,
    upstream::{CallError, CallFault},
};
use wharfie_outbound::oauth::Provider;

use super::{
    Consents,
    cache::NoToken,
    record::{Access, Account, Claim, Held, Record, Tokens},
};
use crate::{Error, Result, outcome::RETRY_AFTER};

/// How often a node that waits for another's renewal looks.
const POLL: Duration = Duration::from_millis(50);
/// A claim that has run out is taken only after the store has answered for this long, since its
/// holder may have the successor and be waiting for the store too.
const TAKEOVER_AFTER: Duration = Duration::from_secs(15);

/// An access token, and the refresh token that is stored with it.
pub(super) type Usable = (Access, Option<String>);

impl Consents {
    /// An access token other than `refused`. This must not be cancelled.
    pub(super) async fn obtain(
        &self,
        account: &Account,
        provider: &Provider,
        refused: Option<&str>,
    ) -> Result<Usable, NoToken> {
        let (mut lapsed, mut refused) = (None::<(Claim, Instant)>, refused);
        loop {
            let (record, seen) = self.read(account).await?;
            let tokens = record.as_ref().map(|record| self.open(account, record)).transpose()?.flatten();
            let (Some(Record::Held(held)), Some(tokens)) = (record, tokens) else {
                self.publish(account).await?;
                return Err(NoToken::Wait);
            };
            let now = self.store.now();
            let access = tokens.access.clone().filter(|access| now < access.ends_at && refused != Some(&access.value));
            if let Some(access) = access.clone().filter(|access| now < access.renew_at) {
                return Ok((access, tokens.refresh));
            }
            if let Some(claim) = held.claim {
                lapsed = (claim.until < now)
                    .then(|| lapsed.filter(|(known, _)| *known == claim).unwrap_or((claim, Instant::now())));
                if lapsed.is_none_or(|(_, since)| since.elapsed() < TAKEOVER_AFTER) {
                    match access.filter(|_| lapsed.is_none()) {
                        Some(access) => return Ok((access, tokens.refresh)),
                        None => sleep(POLL).await,
                    }
                    continue;
                }
            }
            let Some(refresh) = tokens.refresh.clone() else {
                let reason = "its access token has expired or was refused, and the provider gave no refresh token";
                self.swap(account, seen, &Record::Lost(reason.into())).await?;
                continue;
            };
            let _unfinished = self.exchanges.token();
            let Some(claimed) = self.claim(account, seen, held, provider.timeout()).await else {
                sleep(POLL).await;
                continue;
            };
            match self.renew(account, provider, &claimed, tokens, &refresh).await? {
                Ok(Some(usable)) => return Ok(usable),
                Ok(None) => refused = None,
                Err(error) => {
                    let access = access.filter(|access| self.store.now() < access.ends_at);
                    return access.map(|access| (access, Some(refresh))).ok_or(NoToken::Failed(error));
                }
            }
        }
    }

    /// The record with this node's claim on it, if it has won the right to use the refresh token.
    async fn claim(&self, account: &Account, seen: Option<Version>, held: Held, within: Duration) -> Option<Held> {
        let now = self.store.now();
        let claimed = Held { claim: Some(Claim { id: self.store.mint(now), until: now + within }), ..held };
        match self.swap(account, seen, &Record::Held(claimed.clone())).await {
            Ok(false) => None,
            Ok(true) if self.store.now().since(now) < TAKEOVER_AFTER / 2 => Some(claimed),
            // It is in doubt, or took so long that it could be taken over before the provider answers.
            _ => {
                self.release(account, &claimed).await;
                sleep(RETRY_AFTER).await;
                None
            }
        }
    }

    async fn release(&self, account: &Account, claimed: &Held) {
        // The key may have been rotated since they were read.
        let resealed =
            self.secrets.resealed_at(std::slice::from_ref(&claimed.tokens.key), &account.place(), &claimed.tokens);
        let tokens = resealed.unwrap_or_else(|| claimed.tokens.clone());
        let free = Record::Held(Held { id: claimed.id, tokens, claim: None });
        self.conclude(account, |stored| stored.claim == claimed.claim, &free).await;
    }

    /// Uses the refresh token, and stores what comes of it. Gives nothing if the record must be read again.
    async fn renew(
        &self,
        account: &Account,
        provider: &Provider,
        held: &Held,
        tokens: Tokens,
        refresh: &str,
    ) -> Result<Result<Option<Usable>, CallError>> {
        // A new consent or a revocation in the meantime stands.
        let is_same = |stored: &Held| stored.id == held.id;
        let asked_at = self.store.now();
        match provider.refresh(refresh).await {
            Ok(granted) => {
                let tokens = tokens.updated(&granted, asked_at);
                if !self.conclude(account, is_same, &self.sealed(account, &tokens)?).await {
                    return Ok(Ok(None));
                }
                Ok(granted.access.map(|_| tokens.access.map(|access| (access, tokens.refresh))))
            }
            Err(refusal) if refusal.is_grant_dead => {
                let Account { namespace, connection, .. } = account;
                tracing::warn!(%namespace, %connection, "a consent has ended: {}", refusal.error);
                self.conclude(account, is_same, &Record::Lost(refusal.error.message)).await;
                Ok(Ok(None))
            }
            Err(refusal) => {
                self.release(account, held).await;
                Ok(Err(refusal.error))
            }
        }
    }

    /// Stores `next` in the place of a record that `is_meant`, however long the store is away.
    /// Says whether it is known to have.
    async fn conclude(&self, account: &Account, is_meant: impl Fn(&Held) -> bool, next: &Record) -> bool {
        let mut has_warned = false;
        loop {
            let tried = match self.read(account).await {
                Ok((Some(Record::Held(stored)), seen)) if is_meant(&stored) => self.swap(account, seen, next).await,
                Ok(_) => return false,
                Err(error) => Err(error),
            };
            match tried {
                Ok(true) => return true,
                Ok(false) => {}
                Err(error) => {
                    if !std::mem::replace(&mut has_warned, true) {
                        let Account { namespace, connection, .. } = account;
                        tracing::warn!(%namespace, %connection, "cannot store a consent's tokens yet: {error}");
                    }
                    sleep(RETRY_AFTER).await;
                }
            }
        }
    }
}

impl From<Error> for NoToken {
    fn from(error: Error) -> Self {
        match error {
            Error::Store(_) | Error::Unavailable(_) | Error::Gone(_) | Error::NotFound(_) => Self::Wait,
            other => Self::Failed(CallError { kind: CallFault::Credentials, message: other.to_string() }),
        }
    }
}
