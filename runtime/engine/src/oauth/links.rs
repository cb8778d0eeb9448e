//! The links that ask a customer for consent, and what happens when the provider sends them back.
//!
//! A link's `state` is 256 random bits. Only its digest is stored, with all that it stands for, so
//! any node can take the answer, and the commit that deletes the entry makes it the only one.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use wharfie_model::{
    BadInput,
    change::Change,
    name::{Name, Scope},
    state::Write,
    time::{Period, Time},
};

use super::{
    Consents,
    record::{Account, Tokens, decode, encode},
};
use crate::{Error, Result, swap::write_if_unchanged};

const USUAL_LIFE: Duration = Duration::from_secs(3600);
const LONGEST_LIFE: Duration = Duration::from_secs(7 * 24 * 3600);

/// A link for a customer to open.
#[derive(Debug)]
pub struct ConsentLink {
    /// The link.
    pub url: String,
    /// The upstream that it asks for.
    pub upstream: Name,
    /// When it stops working.
    pub expires_at: Time,
}

/// A consent that has just been given.
#[derive(Debug)]
pub struct Authorized {
    /// The connection that has it.
    pub connection: Name,
    /// The upstream that it is for.
    pub upstream: Name,
}

/// A link that has not been used.
#[derive(Serialize, Deserialize)]
struct Pending {
    account: Account,
    redirect_uri: String,
    verifier: String,
}

impl Consents {
    /// Makes a link that is good once, for `life`. The provider sends the customer on to `redirect_uri`.
    pub async fn link(
        &self,
        namespace: &Name,
        name: &str,
        upstream: Option<&str>,
        redirect_uri: &str,
        life: Option<Duration>,
    ) -> Result<ConsentLink> {
        let life = life.unwrap_or(USUAL_LIFE);
        if life.is_zero() || life > LONGEST_LIFE {
            return Err(BadInput::Invalid(format!(
                "`expires_in` must be above zero and at most {}",
                Period(LONGEST_LIFE)
            ))
            .into());
        }
        let (account, provider) = self.account(namespace, name, upstream).await?;
        let [state, verifier] = [(); 2].map(|()| hex::encode(rand::random::<[u8; 32]>()));
        let provider = provider?;
        provider.check_within_ceilings().map_err(Error::Forbidden)?;
        let url = provider.link(redirect_uri, &state, &verifier);
        let link = ConsentLink { url, upstream: account.upstream.clone(), expires_at: self.store.now() + life };
        let (scope, key) = place(&state);
        let pending = self.seal(&key, &Pending { account, redirect_uri: redirect_uri.to_owned(), verifier })?;
        let write = Write::Set { value: encode(&pending)?.into(), expires_in: Some(life) };
        self.store.commit(Change::write(scope, key, write)).await??;
        Ok(link)
    }

    /// Spends the link that has `state`, trades `code` for tokens, and resumes the connection's work.
    pub async fn redeem(&self, state: &str, code: &str) -> Result<Authorized> {
        let (state, code) = (state.to_owned(), code.to_owned());
        self.to_the_end(|this| async move {
            let Pending { account, redirect_uri, verifier } = this.spend(&state).await?;
            let found = this.account(&account.namespace, &account.connection, Some(&account.upstream)).await;
            let provider = match found {
                Ok((current, provider)) if current == account => provider?,
                Ok(_) | Err(Error::NotFound(_) | Error::Bad(_)) => return Err(no_such_link()),
                Err(error) => return Err(error),
            };
            let asked_at = this.store.now();
            let granted = provider.redeem(&code, &redirect_uri, &verifier).await;
            let refused = |cause: String| {
                let Account { namespace, connection, .. } = &account;
                tracing::warn!(%namespace, %connection, "a provider gave no tokens for a customer's consent: {cause}");
                BadInput::Invalid(cause)
            };
            let granted = granted.map_err(|refusal| refused(refusal.error.message))?;
            let tokens = Tokens::default().updated(&granted, asked_at);
            granted.access.map_err(|error| refused(error.message))?;
            this.replace(&account, &this.sealed(&account, &tokens)?).await?;
            this.publish(&account).await?;
            Ok(Authorized { connection: account.connection, upstream: account.upstream })
        })
        .await
    }

    /// Spends the link that has `state`, which the customer or the provider has turned down.
    pub async fn decline(&self, state: &str) -> Result<()> {
        self.spend(state).await.map(drop)
    }

    async fn spend(&self, state: &str) -> Result<Pending> {
        let (scope, key) = place(state);
        // An entry that has changed was spent by another, or only sealed anew.
        loop {
            let entry = self.store.state(&scope, &key).await?.ok_or_else(no_such_link)?;
            let pending = self.unseal(&key, &decode(&entry.value)?)?;
            if write_if_unchanged(&self.store, scope.clone(), key.clone(), Some(entry.version), Write::Delete).await? {
                return Ok(pending);
            }
        }
    }
}

/// The callback names no namespace, so all links lie together.
pub(super) fn scope() -> Scope {
    Scope::of_server(Name::default_namespace(), "oauth")
}

fn place(state: &str) -> (Scope, String) {
    (scope(), hex::encode(Sha256::digest(state)))
}

fn no_such_link() -> Error {
    Error::Gone("this link has been used or has expired, or its connection is gone".into())
}
