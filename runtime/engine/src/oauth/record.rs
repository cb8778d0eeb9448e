//! What is stored of one consent, and how it is read and replaced.

use std::{sync::Arc, time::Duration};

use serde::{Deserialize, Serialize, de::DeserializeOwned};
use sha2::{Digest, Sha256};
use wharfie_model::{
    change::Change,
    definition::SealedSecret,
    name::{Name, Scope},
    secret::ExposeSecret,
    state::{Version, Write},
    time::Time,
};
use wharfie_outbound::{oauth::Granted, token::renew_ahead};

use super::Consents;
use crate::{Connection, Error, Result, catalog::Namespace, swap::write_if_unchanged};

/// The reserved scope of a worker's that holds the records.
pub(crate) const CONSENTS_SCOPE: &str = "consents";

/// One connection's standing with one upstream.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(super) struct Account {
    pub namespace: Name,
    pub worker: Name,
    pub connection: Name,
    /// The connection's id, which a later one of the same name does not have.
    pub id: i64,
    pub upstream: Name,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Record {
    Held(Held),
    /// There was a consent, and this is what became of it.
    Lost(String),
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Held {
    /// Tells these tokens from their successors, whichever key seals them.
    pub id: i64,
    /// [`Tokens`].
    pub tokens: SealedSecret,
    pub claim: Option<Claim>,
}

/// One node's sole right to use the refresh token.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(super) struct Claim {
    pub id: i64,
    /// By when the provider will have answered.
    pub until: Time,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Tokens {
    pub refresh: Option<String>,
    pub access: Option<Access>,
    /// The digest of the imported refresh token that these descend from.
    pub import_digest: Option<String>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Access {
    pub value: String,
    pub renew_at: Time,
    pub ends_at: Time,
}

impl Account {
    pub fn of(connection: &Connection, upstream: &Name) -> Self {
        Self {
            namespace: connection.namespace.clone(),
            worker: connection.definition.worker.clone(),
            connection: connection.name.clone(),
            id: connection.definition.id,
            upstream: upstream.clone(),
        }
    }

    pub fn connection_in<'a>(&self, known: &'a Namespace) -> Option<&'a Arc<Connection>> {
        known.connections.get(&self.connection).filter(|connection| connection.definition.id == self.id)
    }

    pub fn gone(&self) -> Error {
        Error::Gone(format!("connection \"{}\" has been deleted", self.connection))
    }

    fn scope(&self) -> Scope {
        Scope::reserved(self.namespace.clone(), self.worker.clone(), CONSENTS_SCOPE)
    }

    fn key(&self) -> String {
        format!("{}/{}/{}", self.connection, self.id, self.upstream)
    }

    pub fn place(&self) -> String {
        place_of(&self.namespace, &self.key())
    }
}

/// What the tokens under `key` are bound to.
pub(super) fn place_of(namespace: &Name, key: &str) -> String {
    format!("consent/{namespace}/{key}")
}

impl Tokens {
    pub fn imported(refresh: &str) -> Self {
        Self {
            refresh: Some(refresh.to_owned()),
            access: None,
            import_digest: Some(hex::encode(Sha256::digest(refresh))),
        }
    }

    /// These, with what the provider has `granted` for a request made at `asked_at`.
    pub fn updated(self, granted: &Granted, asked_at: Time) -> Self {
        let refresh = granted.refresh.as_ref().map(|token| token.expose_secret().to_owned()).or(self.refresh);
        let access = granted.access.as_ref().ok().map(|issued| {
            // One that has no stated end and cannot be renewed serves until it is refused.
            let ends_at =
                if granted.has_expiry || refresh.is_some() { asked_at + issued.lifetime } else { Time::LATEST };
            let ahead = if refresh.is_some() { renew_ahead(issued.lifetime) } else { Duration::ZERO };
            Access { value: issued.value.expose_secret().to_owned(), renew_at: ends_at.before(ahead), ends_at }
        });
        Self { refresh, access, ..self }
    }
}

impl Consents {
    pub(super) async fn read(&self, account: &Account) -> Result<(Option<Record>, Option<Version>)> {
        let Some(entry) = self.store.state(&account.scope(), &account.key()).await? else { return Ok((None, None)) };
        Ok((Some(decode(&entry.value)?), Some(entry.version)))
    }

    /// Stores `record` in a commit of its own, unless the one that was `seen` has changed. Says whether it did.
    pub(super) async fn swap(&self, account: &Account, seen: Option<Version>, record: &Record) -> Result<bool> {
        let write = Write::Set { value: encode(record)?.into(), expires_in: None };
        write_if_unchanged(&self.store, account.scope(), account.key(), seen, write).await
    }

    /// Stores `record` whatever is there, and gives that.
    pub(super) async fn replace(&self, account: &Account, record: &Record) -> Result<Option<Record>> {
        loop {
            let (before, seen) = self.read(account).await?;
            if self.swap(account, seen, record).await? {
                return Ok(before);
            }
        }
    }

    pub(super) async fn erase(&self, account: &Account) -> Result<()> {
        self.store.commit(Change::write(account.scope(), account.key(), Write::Delete)).await??;
        Ok(())
    }

    pub(super) fn sealed(&self, account: &Account, tokens: &Tokens) -> Result<Record> {
        Ok(Record::Held(Held {
            id: self.store.mint(self.store.now()),
            tokens: self.seal(&account.place(), tokens)?,
            claim: None,
        }))
    }

    /// A record's tokens, unless they are lost.
    pub(super) fn open(&self, account: &Account, record: &Record) -> Result<Option<Tokens>> {
        let Record::Held(held) = record else { return Ok(None) };
        self.unseal(&account.place(), &held.tokens).map(Some)
    }

    pub(super) fn seal(&self, place: &str, value: &impl Serialize) -> Result<SealedSecret> {
        self.secrets.seal_at(place, &encode(value)?.into())
    }

    pub(super) fn unseal<T: DeserializeOwned>(&self, place: &str, sealed: &SealedSecret) -> Result<T> {
        let text = self.secrets.open_at(place, sealed).ok_or_else(|| {
            Error::Conflict(format!(
                "the consent is encrypted with the key whose id is {}, and this node cannot open it; \
                 give it that key in WHARFIE_SECRETS_KEY, or authorise the connection again",
                sealed.key
            ))
        })?;
        decode(text.expose_secret().as_bytes())
    }
}

pub(super) fn encode(value: &impl Serialize) -> Result<String> {
    serde_json::to_string(value).map_err(Error::internal)
}

/// The parser's own words could quote a token.
pub(super) fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    serde_json::from_slice(bytes).map_err(|_| {
        Error::Internal("cannot read a stored consent; if a newer release wrote it, upgrade this node".into())
    })
}
