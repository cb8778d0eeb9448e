//! A compiled component with its imports and exports resolved, and why one may be refused.

use std::sync::Arc;

use wasmtime::{
    Engine,
    component::{Component, Linker, types::ComponentItem},
};
use wasmtime_wasi_http::p2::bindings::ProxyPre;
use wharfie_model::{
    BadInput, cut,
    limits::{ERROR_BYTES, show_bytes},
    manifest::Manifest,
    quoted,
};

use crate::{
    capability::{self, TaskWorkerPre, exports::wharfie::worker::task::Outcome},
    compiler::CompileError,
    ending::Stop,
    guest::Guest,
    meter::ELEMENT_BYTES,
};

const TASK: &str = "wharfie:worker/task@0.1.0";
const HANDLER: &str = "wasi:http/incoming-handler@0.2.12";
const PAGE_BYTES: u64 = 64 << 10;
const EXPORTS_SHOWN: usize = 10;

/// A component that is ready to run. Clones share the code.
#[derive(Clone)]
pub struct Program(Arc<Linked>);

struct Linked {
    engine: Engine,
    task: Option<TaskWorkerPre<Guest>>,
    handler: Option<ProxyPre<Guest>>,
    /// The largest memory and the largest table, as they start.
    initial_bytes: usize,
}

impl Program {
    /// Refuses a manifest that asks for an export which the program lacks, or under which it could
    /// not even start.
    pub fn check_fits(&self, manifest: &Manifest) -> Result<(), BadInput> {
        let replying = manifest.hooks.iter().find(|(_, hook)| hook.queue.is_none());
        if let Some((hook, _)) = replying.filter(|_| self.0.handler.is_none()) {
            return Err(BadInput::Invalid(format!(
                "hook \"{hook}\" has `reply = true`, but the component does not export {HANDLER}; \
                 export it, in Rust by marking a function with #[wharfie_sdk::reply]"
            )));
        }
        let has_jobs = !manifest.has_implicit_queue
            || !manifest.schedules.is_empty()
            || manifest.hooks.values().any(|hook| hook.queue.is_some());
        if self.0.task.is_none() && (has_jobs || replying.is_none()) {
            return Err(BadInput::Invalid(format!(
                "the component answers HTTP requests and does not export {TASK}, so it can run no job; \
                 give it a manifest with no queue or schedule, and a hook like this one:\n\
                 [hooks.web]\nverify = \"none\"\nreply = true"
            )));
        }
        let limits = &manifest.limits;
        if self.0.initial_bytes <= limits.memory {
            return Ok(());
        }
        Err(BadInput::Invalid(format!(
            "the component needs {} of memory just to start, past its limit of {}; \
             raise `memory` under [limits] in wharfie.toml",
            show_bytes(self.0.initial_bytes),
            show_bytes(limits.memory)
        )))
    }

    pub(crate) fn engine(&self) -> &Engine {
        &self.0.engine
    }

    pub(crate) fn task(&self) -> Result<&TaskWorkerPre<Guest>, Stop> {
        self.0.task.as_ref().ok_or(Stop::NoExport(TASK))
    }

    pub(crate) fn handler(&self) -> Result<&ProxyPre<Guest>, Stop> {
        self.0.handler.as_ref().ok_or(Stop::NoExport(HANDLER))
    }
}

/// Turns compiled components into programs.
pub struct Loader(Linker<Guest>);

impl Loader {
    pub fn new(engine: &Engine) -> wasmtime::Result<Self> {
        let mut linker = Linker::new(engine);
        capability::link(&mut linker)?;
        Ok(Self(linker))
    }

    /// Links a component that was just `loaded`, or says why it was not.
    pub fn link(&self, loaded: wasmtime::Result<Component>) -> Result<Program, CompileError> {
        let component = loaded.map_err(load_failure)?;
        let (has_task, has_handler) = check_exports(&component)?;
        let instance = self.0.instantiate_pre(&component).map_err(|error| {
            rejected(format!(
                "the component has an import that Wharfie lacks: {error:#}; \
                 a worker may import only WASI 0.2 and wharfie:worker@0.1"
            ))
        })?;
        let task = has_task.then(|| TaskWorkerPre::new(instance.clone())).transpose().map_err(wrong_task)?;
        let handler = has_handler.then(|| ProxyPre::new(instance)).transpose().map_err(|error| {
            rejected(format!("the component's export does not match {HANDLER}: {error:#}; build it against WASI 0.2"))
        })?;
        component.initialize_copy_on_write_image().map_err(load_failure)?;

        let initial_bytes = component.resources_required().map_or(0, |needs| {
            let memory = needs.max_initial_memory_size.unwrap_or(0).saturating_mul(PAGE_BYTES);
            let table = needs.max_initial_table_size.unwrap_or(0).saturating_mul(ELEMENT_BYTES as u64);
            usize::try_from(memory.saturating_add(table)).unwrap_or(usize::MAX)
        });
        Ok(Program(Arc::new(Linked { engine: component.engine().clone(), task, handler, initial_bytes })))
    }
}

/// Says whether it has each of the exports [`TASK`] and [`HANDLER`].
fn check_exports(component: &Component) -> Result<(bool, bool), CompileError> {
    let has_handler = component.get_export_index(None, HANDLER).is_some();
    let ty = component.component_type();
    let Some(task) = component.get_export_index(None, TASK) else {
        if has_handler {
            return Ok((false, true));
        }
        let names: Vec<String> =
            ty.exports(component.engine()).take(EXPORTS_SHOWN).map(|(name, _)| quoted(name)).collect();
        let found = if names.is_empty() { "nothing".to_owned() } else { names.join(", ") };
        return Err(rejected(format!(
            "the component has no export that Wharfie can run: it exports {found}; \
             export {TASK}, in Rust by marking a function with #[wharfie_sdk::task], or {HANDLER}"
        )));
    };
    // The generated bindings would find a wrong type only when a job runs.
    let Some((ComponentItem::ComponentFunc(run), _)) = component.get_export(Some(&task), "run") else {
        return Err(wrong_task(wasmtime::format_err!("it has no function `run`")));
    };
    run.typecheck::<(&str, &[u8]), (Outcome,)>(&ty.instance_type()).map_err(wrong_task)?;
    Ok((true, has_handler))
}

fn wrong_task(error: wasmtime::Error) -> CompileError {
    rejected(format!(
        "the component's export does not match {TASK}: {error:#}; build it against Wharfie's own WIT files"
    ))
}

fn load_failure(error: wasmtime::Error) -> CompileError {
    let cause = format!("{error:#}");
    // Wasmtime gives these refusals no type of their own.
    if cause.contains("pooling allocator") {
        rejected(format!("the component is too large for a sandbox: {cause}; make it smaller, or split it"))
    } else {
        CompileError::Failed(format!("cannot load the compiled component: {cause}"))
    }
}

fn rejected(text: String) -> CompileError {
    CompileError::Rejected(cut(text, ERROR_BYTES))
}
