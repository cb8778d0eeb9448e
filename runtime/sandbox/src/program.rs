//! A compiled component with its imports and exports resolved, and why one may be refused.

use wasmtime::{
    Engine,
    component::{Component, ComponentNamedList, Lift, Linker, Lower, types::ComponentItem},
};
use wasmtime_wasi_http::p2::bindings::ProxyPre;
use wharfie_model::{
    BadInput, cut,
    limits::{ERROR_BYTES, show_bytes},
    manifest::{Manifest, Stage},
    quoted,
    shared::Shared,
};

use crate::{
    capability::{self, TaskWorkerPre, exports::wharfie::worker::task::Outcome},
    compiler::CompileError,
    ending::Stop,
    guest::Guest,
    meter::ELEMENT_BYTES,
    source::{
        SourceWorkerPre,
        export::{self as source, Next},
    },
};

const TASK: &str = "wharfie:worker/task@0.1.0";
const SOURCE: &str = "wharfie:worker/source@0.1.0";
const HANDLER: &str = "wasi:http/incoming-handler@0.2.12";
const PAGE_BYTES: u64 = 64 << 10;
const EXPORTS_SHOWN: usize = 10;

/// A component that is ready to run. Clones share the code.
#[derive(Clone)]
pub struct Program(Shared<Linked>);

struct Linked {
    engine: Engine,
    task: Option<TaskWorkerPre<Guest>>,
    source: Option<SourceWorkerPre<Guest>>,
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
        self.check_source(manifest)?;
        let is_for_task = |queue: &str| manifest.stage_of(queue).is_none();
        let has_jobs = (!manifest.has_implicit_queue && manifest.queues.keys().any(|queue| is_for_task(queue)))
            || manifest.schedules.values().any(|schedule| is_for_task(&schedule.queue))
            || manifest.hooks.values().filter_map(|hook| hook.queue.as_deref()).any(is_for_task);
        if self.0.task.is_none() && has_jobs && manifest.connector.is_some() {
            return Err(BadInput::Invalid(format!(
                "the manifest has a queue, hook or schedule for plain jobs, but the component does not export {TASK}; \
                 mark a function with #[wharfie_sdk::task], or send a hook to the queue \"{}\"",
                Stage::Notify.queue(&manifest.name)
            )));
        }
        if self.0.task.is_none() && manifest.connector.is_none() && (has_jobs || replying.is_none()) {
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

    /// Whether a clone of it exists.
    pub fn is_shared(&self) -> bool {
        self.0.has_others()
    }

    fn check_source(&self, manifest: &Manifest) -> Result<(), BadInput> {
        match (&manifest.connector, &self.0.source) {
            (Some(_), None) => Err(BadInput::Invalid(format!(
                "the manifest has a [connector] section, but the component does not export {SOURCE}; \
                 export it, in Rust by marking `impl Connector` with #[wharfie_sdk::connector]"
            ))),
            (None, Some(_)) => Err(BadInput::Invalid(format!(
                "the component exports {SOURCE}, which nothing would call; add the line [connector] to wharfie.toml"
            ))),
            _ => Ok(()),
        }
    }

    pub(crate) fn engine(&self) -> &Engine {
        &self.0.engine
    }

    pub(crate) fn task(&self) -> Result<&TaskWorkerPre<Guest>, Stop> {
        self.0.task.as_ref().ok_or(Stop::NoExport(TASK))
    }

    pub(crate) fn source(&self) -> Result<&SourceWorkerPre<Guest>, Stop> {
        self.0.source.as_ref().ok_or(Stop::NoExport(SOURCE))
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
        let [has_task, has_source, has_handler] = check_exports(&component)?;
        let instance = self.0.instantiate_pre(&component).map_err(|error| {
            rejected(format!(
                "the component has an import that Wharfie lacks: {error:#}; \
                 a worker may import only WASI 0.2 and wharfie:worker@0.1"
            ))
        })?;
        let task = has_task.then(|| TaskWorkerPre::new(instance.clone())).transpose();
        let task = task.map_err(|error| mismatch(TASK, &error))?;
        let source = has_source.then(|| SourceWorkerPre::new(instance.clone())).transpose();
        let source = source.map_err(|error| mismatch(SOURCE, &error))?;
        let handler = has_handler.then(|| ProxyPre::new(instance)).transpose().map_err(|error| {
            rejected(format!("the component's export does not match {HANDLER}: {error:#}; build it against WASI 0.2"))
        })?;
        component.initialize_copy_on_write_image().map_err(load_failure)?;

        let initial_bytes = component.resources_required().map_or(0, |needs| {
            let memory = needs.max_initial_memory_size.unwrap_or(0).saturating_mul(PAGE_BYTES);
            let table = needs.max_initial_table_size.unwrap_or(0).saturating_mul(ELEMENT_BYTES as u64);
            usize::try_from(memory.saturating_add(table)).unwrap_or(usize::MAX)
        });
        Ok(Program(Shared::new(Linked { engine: component.engine().clone(), task, source, handler, initial_bytes })))
    }
}

/// Says whether it has each of the exports [`TASK`], [`SOURCE`] and [`HANDLER`].
fn check_exports(component: &Component) -> Result<[bool; 3], CompileError> {
    let has @ [has_task, has_source, _] =
        [TASK, SOURCE, HANDLER].map(|name| component.get_export_index(None, name).is_some());
    if !has.contains(&true) {
        let ty = component.component_type();
        let names: Vec<String> =
            ty.exports(component.engine()).take(EXPORTS_SHOWN).map(|(name, _)| quoted(name)).collect();
        let found = if names.is_empty() { "nothing".to_owned() } else { names.join(", ") };
        return Err(rejected(format!(
            "the component has no export that Wharfie can run: it exports {found}; \
             export {TASK}, in Rust by marking a function with #[wharfie_sdk::task], or {SOURCE} or {HANDLER}"
        )));
    }
    // The generated bindings would find a wrong type only when a job runs.
    if has_task {
        check_function::<(&str, &[u8]), Outcome>(component, TASK, "run")?;
    }
    if has_source {
        type Text<'a> = Option<&'a str>;
        type Reply<T> = Result<T, source::Stop>;
        check_function::<(Text,), Reply<Next>>(component, SOURCE, "discover")?;
        check_function::<(&str, Text), Reply<Next>>(component, SOURCE, "synchronise")?;
        check_function::<(&str, Text, Text, Text), Reply<Next>>(component, SOURCE, "backfill")?;
        check_function::<(&str,), Reply<String>>(component, SOURCE, "fetch")?;
        check_function::<(&str,), Reply<()>>(component, SOURCE, "dispose")?;
        check_function::<(&source::Body, &[(String, String)]), Reply<Option<Vec<String>>>>(
            component, SOURCE, "notify",
        )?;
    }
    Ok(has)
}

fn check_function<P: ComponentNamedList + Lower, R: Lift>(
    component: &Component,
    interface: &str,
    name: &str,
) -> Result<(), CompileError> {
    let export = component.get_export(component.get_export_index(None, interface).as_ref(), name);
    let Some((ComponentItem::ComponentFunc(function), _)) = export else {
        return Err(mismatch(interface, &wasmtime::format_err!("it has no function `{name}`")));
    };
    function
        .typecheck::<P, (R,)>(&component.component_type().instance_type())
        .map_err(|error| mismatch(interface, &error))
}

fn mismatch(interface: &str, error: &wasmtime::Error) -> CompileError {
    rejected(format!(
        "the component's export does not match {interface}: {error:#}; build it against Wharfie's own WIT files"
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
