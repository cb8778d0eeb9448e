//! Secrets.

#![allow(missing_docs, unused)]

use std::{path::PathBuf, sync::Arc};

use wharfie_model::{manifest::Manifest, name::Name, secret::SecretValues};
use wharfie_store::Store;

use crate::{Result, definitions::Definitions};

/// The installation's key, which is kept outside the database.
#[derive(Clone)]
pub struct SecretsKey;

impl SecretsKey {
    /// A key for another purpose, from which this one cannot be learnt.
    pub fn derive(&self, purpose: &str) -> [u8; 32] {
        todo!()
    }
}

#[derive(Clone, Default)]
pub struct SecretSources {
    pub key: Option<SecretsKey>,
    pub environment: SecretValues,
    pub folder: Option<PathBuf>,
}

#[derive(Clone)]
pub struct Secrets;

impl Secrets {
    pub(crate) async fn start(
        store: Store,
        definitions: Definitions,
        sources: SecretSources,
        stopping: tokio_util::sync::CancellationToken,
    ) -> Result<Self> {
        Ok(Self)
    }

    /// Cheap, and the same `Arc` until a value changes.
    pub fn values(&self, namespace: &Name) -> Arc<SecretValues> {
        Arc::default()
    }

    /// Refuses a worker that needs secrets which are not set, and names them all.
    pub(crate) fn check_present(&self, worker: &crate::Worker) -> Result<()> {
        Ok(())
    }
}
