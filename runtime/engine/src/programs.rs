//! Compiled components, each loaded once however many queues run it, and only while it is in use.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering::Relaxed},
};

use bytes::Bytes;
use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::sync::OnceCell;
use wharfie_model::{BadInput, name::Name};
use wharfie_sandbox::{CompileError, Program, Sandbox};

use crate::{Error, Result, definitions::Definitions, shares::Turnstile};

#[derive(Clone)]
pub(crate) struct Programs {
    sandbox: Sandbox,
    definitions: Definitions,
    by_digest: Arc<Mutex<HashMap<String, Arc<Loading>>>>,
    /// The compiler has two places, and no tenant may hold both.
    compiling: Turnstile,
}

#[derive(Default)]
struct Loading {
    program: OnceCell<Program>,
    failure: Mutex<Option<Error>>,
    /// Since the last look for idle programs.
    was_asked_for: AtomicBool,
}

impl Programs {
    pub fn new(sandbox: Sandbox, definitions: Definitions) -> Self {
        Self { sandbox, definitions, by_digest: Arc::default(), compiling: Turnstile::default() }
    }

    /// The program of a stored component: from memory, from the disk cache, or compiled anew.
    pub async fn get(&self, digest: &str) -> Result<Program> {
        let loading = self.entry(digest);
        loading.was_asked_for.store(true, Relaxed);
        self.load(digest, &loading).await
    }

    /// The program of a component, if it is in memory.
    pub fn loaded(&self, digest: &str) -> Option<Program> {
        let all = self.by_digest.lock();
        let loading = all.get(digest)?;
        loading.was_asked_for.store(true, Relaxed);
        loading.program.get().cloned()
    }

    /// Why the last try to load a program failed, unless it has been loaded since.
    pub fn failure_of(&self, digest: &str) -> Option<Error> {
        self.by_digest.lock().get(digest).filter(|loading| !loading.program.initialized())?.failure.lock().clone()
    }

    /// Why a program that this node should run for `namespace` is not running.
    pub fn trouble_with(&self, namespace: &Name, digest: &str) -> Option<String> {
        let loading = self.by_digest.lock().get(digest).filter(|loading| !loading.program.initialized())?.clone();
        Some(
            loading
                .failure
                .lock()
                .as_ref()
                .map_or("it is being loaded or compiled".into(), |error| error.shown_in(namespace)),
        )
    }

    /// Compiles a stored component unless the disk cache has it, so that its first job need not wait for that.
    pub async fn warm(&self, digest: &str) -> Result<()> {
        if self.sandbox.has_code(digest).await {
            return Ok(());
        }
        let loading = self.entry(digest);
        self.load(digest, &loading).await?;
        if !loading.was_asked_for.load(Relaxed) {
            self.by_digest.lock().remove(digest);
        }
        Ok(())
    }

    /// Makes sure that an upload is in the disk cache. Unless it `may_reuse` what is there, it is compiled anyway.
    pub async fn prepare(&self, namespace: &Name, digest: &str, component: Bytes, may_reuse: bool) -> Result<Program> {
        if may_reuse && let Some(program) = self.sandbox.load(digest).await {
            return Ok(program);
        }
        self.compile(namespace, digest, Some(component)).await
    }

    /// Removes a component's code from the disk cache, unless some version has it.
    pub async fn discard(&self, digest: &str) {
        if self.definitions.catalog().holders_of(digest).next().is_none()
            && let Err(error) = self.sandbox.remove_code(digest).await
        {
            tracing::warn!("cannot remove unused compiled code: {error}");
        }
    }

    /// Lets go of the programs that are no longer active. Running attempts keep theirs.
    pub fn retain(&self, is_active: impl Fn(&str) -> bool) {
        self.by_digest.lock().retain(|digest, _| is_active(digest));
    }

    /// Lets go of those that nothing holds, or has asked for since the last call.
    pub fn drop_idle(&self) {
        let is_idle = |loading: &Arc<Loading>| {
            !loading.was_asked_for.swap(false, Relaxed)
                && Arc::strong_count(loading) == 1
                && !loading.program.get().is_some_and(Program::is_shared)
        };
        // They are unmapped once the lock is free.
        let _idle = Vec::from_iter(self.by_digest.lock().extract_if(|_, loading| is_idle(loading)));
    }

    fn entry(&self, digest: &str) -> Arc<Loading> {
        self.by_digest.lock().entry(digest.to_owned()).or_default().clone()
    }

    async fn load(&self, digest: &str, loading: &Loading) -> Result<Program> {
        let load = || async {
            if let Some(program) = self.sandbox.load(digest).await {
                return Ok(program);
            }
            let holder = self.definitions.catalog().holders_of(digest).next().cloned();
            self.compile(&holder.unwrap_or_else(Name::default_namespace), digest, None).await
        };
        let loaded = loading.program.get_or_try_init(load).await.cloned();
        loaded.inspect_err(|error| *loading.failure.lock() = Some(error.clone()))
    }

    /// The component is read from the store unless it is given.
    async fn compile(&self, namespace: &Name, digest: &str, component: Option<Bytes>) -> Result<Program> {
        let is_tenant = !namespace.is_default();
        let _turn = if is_tenant { Some(self.compiling.turn(namespace).await) } else { None };
        let component = match component {
            Some(component) => component,
            None => self.definitions.file(digest).await?,
        };
        self.sandbox.compile(digest, component).await.map_err(|error| match error {
            CompileError::Rejected(cause) => BadInput::Invalid(cause).into(),
            // The cause may name the node's paths.
            CompileError::Failed(cause) if is_tenant => {
                tracing::error!(%namespace, "cannot compile a component: {cause}");
                Error::Internal("the node failed to compile the component; its log has the cause".into())
            }
            CompileError::Failed(cause) => Error::Internal(cause),
        })
    }
}
