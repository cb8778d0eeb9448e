//! Compiled components, each loaded once however many queues run it.

use std::sync::Arc;

use bytes::Bytes;
use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::sync::OnceCell;
use wharfie_model::BadInput;
use wharfie_sandbox::{CompileError, Program, Sandbox};
use wharfie_store::Store;

use crate::{Error, Result};

#[derive(Clone)]
pub(crate) struct Programs {
    store: Store,
    sandbox: Sandbox,
    by_digest: Arc<Mutex<HashMap<String, Arc<Loading>>>>,
}

#[derive(Default)]
struct Loading {
    program: OnceCell<Program>,
    failure: Mutex<Option<String>>,
}

impl Programs {
    pub fn new(store: Store, sandbox: Sandbox) -> Self {
        Self { store, sandbox, by_digest: Arc::default() }
    }

    /// The program of a stored component: from memory, from the disk cache, or compiled anew.
    pub async fn get(&self, digest: &str) -> Result<Program> {
        let loading = self.by_digest.lock().entry(digest.to_owned()).or_default().clone();
        let loaded = loading.program.get_or_try_init(|| self.prepare(digest, None)).await.cloned();
        loaded.inspect_err(|error| *loading.failure.lock() = Some(error.to_string()))
    }

    /// The program of a component, if it is in memory.
    pub fn loaded(&self, digest: &str) -> Option<Program> {
        self.by_digest.lock().get(digest)?.program.get().cloned()
    }

    /// Why a program that this node should run is not running.
    pub fn trouble_with(&self, digest: &str) -> Option<String> {
        let loading = self.by_digest.lock().get(digest).filter(|loading| !loading.program.initialized())?.clone();
        Some(loading.failure.lock().clone().unwrap_or_else(|| "it is being compiled".into()))
    }

    /// Makes sure that a component is in the disk cache. It is read from the store unless given.
    pub async fn prepare(&self, digest: &str, component: Option<Bytes>) -> Result<Program> {
        if let Some(program) = self.sandbox.load(digest).await {
            return Ok(program);
        }
        let component = match component {
            Some(component) => component,
            None => self.store.artifact(digest).await?,
        };
        self.sandbox.compile(digest, component).await.map_err(|error| match error {
            CompileError::Rejected(cause) => BadInput::Invalid(cause).into(),
            CompileError::Failed(cause) => Error::Internal(cause),
        })
    }

    /// Lets go of the programs that are no longer active. Running attempts keep theirs.
    pub fn retain(&self, is_active: impl Fn(&str) -> bool) {
        self.by_digest.lock().retain(|digest, _| is_active(digest));
    }
}
