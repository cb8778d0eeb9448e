//! Customers' consents: asking for them, keeping their tokens, and giving them up.
//!
//! The tokens are sealed in state that no guest or caller can name. Whether a connection lacks
//! consent follows from that state, and is copied to its definition, which is what parks its jobs.

mod cache;
mod links;
mod record;
mod renewal;
mod reseal;

use std::{sync::Arc, time::Duration};

use tokio::time::timeout;
use tokio_util::task::TaskTracker;
use wharfie_model::{
    BadInput, cut,
    limits::ERROR_BYTES,
    name::Name,
    oauth::NEVER_ASKED,
    quoted,
    secret::{ExposeSecret, Secret},
};
use wharfie_outbound::{Outbound, oauth::Provider};
use wharfie_store::Store;

pub use self::links::{Authorized, ConsentLink};
use self::{
    cache::Cache,
    record::{Account, Record, Tokens},
};
pub(crate) use self::{cache::NoToken, record::CONSENTS_SCOPE};
use crate::{
    Error, Result, Secrets, access,
    catalog::Namespace,
    definitions::{Definitions, Edit},
};

/// How long a node that is stopping waits for tokens that are on their way.
const LAST_WAIT: Duration = Duration::from_secs(30);

/// Keeps the consents that connections' customers have given.
#[derive(Clone)]
pub struct Consents {
    store: Store,
    definitions: Definitions,
    secrets: Secrets,
    outbound: Outbound,
    cache: Arc<Cache>,
    /// The exchanges whose answers would be lost if the node stopped.
    exchanges: TaskTracker,
}

/// A consent that has been given up.
#[derive(Debug)]
pub struct Revocation {
    /// The upstream that it was for.
    pub upstream: Name,
    /// Whether the provider has revoked it too, or why it failed to.
    pub at_provider: Result<bool, String>,
}

impl Consents {
    pub(crate) fn new(store: Store, definitions: Definitions, secrets: Secrets, outbound: Outbound) -> Self {
        Self { store, definitions, secrets, outbound, cache: Arc::default(), exchanges: TaskTracker::new() }
    }

    /// Takes a refresh token that was issued elsewhere, and resumes the connection's work.
    pub async fn import(&self, namespace: &Name, name: &str, upstream: Option<&str>, token: &Secret) -> Result<()> {
        let (account, _) = self.account(namespace, name, upstream).await?;
        let tokens = Tokens::imported(token.expose_secret());
        self.to_the_end(|this| async move {
            // A script that runs twice must not bring back a token that has been spent since.
            let (record, _) = this.read(&account).await?;
            let held = record.and_then(|record| this.open(&account, &record).ok().flatten());
            if held.is_none_or(|held| held.import_digest != tokens.import_digest) {
                this.replace(&account, &this.sealed(&account, &tokens)?).await?;
            }
            this.publish(&account).await
        })
        .await
    }

    /// Forgets a consent's tokens, parks the connection's work, and then tells the provider.
    pub async fn revoke(&self, namespace: &Name, name: &str, upstream: Option<&str>) -> Result<Revocation> {
        let (account, provider) = self.account(namespace, name, upstream).await?;
        self.to_the_end(|this| async move {
            let before = this.replace(&account, &Record::Lost("its consent was revoked".into())).await?;
            this.publish(&account).await?;
            let telling = async {
                let tokens = before.map(|record| this.open(&account, &record)).transpose();
                let Some(tokens) = tokens.map_err(|error| error.to_string())?.flatten() else { return Ok(false) };
                let (hint, token) = match (&tokens.refresh, &tokens.access) {
                    (Some(refresh), _) => ("refresh_token", refresh),
                    (None, Some(access)) => ("access_token", &access.value),
                    (None, None) => return Ok(false),
                };
                provider.map_err(|error| error.to_string())?.revoke(hint, token).await.map_err(|error| error.message)
            };
            Ok(Revocation { at_provider: telling.await, upstream: account.upstream })
        })
        .await
    }

    /// Waits for the exchanges that are under way.
    pub(crate) async fn finish(&self) {
        self.exchanges.close();
        if timeout(LAST_WAIT, self.exchanges.wait()).await.is_err() {
            tracing::warn!("stopping while a token is being renewed; its connection may need consent again");
        }
    }

    /// The account of a connection with `upstream`, or with its only one, and that upstream's provider.
    async fn account(
        &self,
        namespace: &Name,
        name: &str,
        upstream: Option<&str>,
    ) -> Result<(Account, Result<Provider>)> {
        let known = self.definitions.current(namespace).await?;
        let connection = known.connection(name)?;
        let worker = known.worker(&connection.definition.worker)?;
        access::check_holds(&known, worker)?;
        let manifest = &worker.manifest;
        let all = Vec::from_iter(manifest.consent_upstreams());
        let names = || Vec::from_iter(all.iter().map(|(name, _)| &***name)).join(", ");
        let chosen = match (upstream, &all[..]) {
            (_, []) => Err(format!(
                "worker \"{}\" has no upstream that takes consent; give one an `oauth` with grant = \"authorization-code\"",
                manifest.name
            )),
            (None, [only]) => Ok(only),
            (None, _) => Err(format!("several upstreams take consent; name one as `upstream`: {}", names())),
            (Some(wanted), _) => all.iter().find(|(name, _)| ***name == *wanted).ok_or_else(|| {
                format!("there is no upstream {} that takes consent; use one of: {}", quoted(wanted), names())
            }),
        };
        let &(upstream, settings) = chosen.map_err(BadInput::Invalid)?;
        let secrets = self.secrets.values_of(worker, connection);
        let provider = self.outbound.provider(&connection.scope(), (upstream, settings), &secrets);
        let provider =
            provider.map_err(|cause| Error::Conflict(format!("upstream \"{upstream}\" cannot be authorised: {cause}")));
        Ok((Account::of(connection, upstream), provider))
    }

    /// Makes the connection's status agree with the account's record. A consent is written even if the
    /// status stays, since that is what makes every node drop the access token of the one before.
    async fn publish(&self, account: &Account) -> Result<()> {
        let decide = |known: Arc<Namespace>| async move {
            let connection = account.connection_in(&known).ok_or_else(|| account.gone())?;
            let mut definition = connection.definition.clone();
            let takes_consent =
                known.worker(&account.worker)?.manifest.consents_to_ask_for().contains_key(&account.upstream);
            let lack = match self.read(account).await?.0 {
                Some(Record::Held(_)) => None,
                Some(Record::Lost(reason)) => Some(cut(reason, ERROR_BYTES)),
                None => Some(NEVER_ASKED.to_owned()),
            };
            match lack.filter(|_| takes_consent) {
                Some(reason) if definition.lacks_consent.get(&account.upstream) == Some(&reason) => {
                    return Ok((Edit::default(), ()));
                }
                Some(reason) => _ = definition.lacks_consent.insert(account.upstream.clone(), reason),
                None => _ = definition.lacks_consent.remove(&account.upstream),
            }
            Ok((Edit { connections: vec![(account.connection.clone(), Some(definition))], ..Edit::default() }, ()))
        };
        let published = self.definitions.edit(&account.namespace, decide).await;
        if let Err(Error::Gone(_)) = published {
            // The record may have been written after the connection's state was cleared away.
            self.erase(account).await?;
        }
        published
    }

    /// Runs `work` to its end, even if the caller goes away.
    async fn to_the_end<T, F>(&self, work: impl FnOnce(Self) -> F) -> Result<T>
    where
        T: Send + 'static,
        F: Future<Output = Result<T>> + Send + 'static,
    {
        self.exchanges.spawn(work(self.clone())).await.map_err(Error::internal)?
    }
}
