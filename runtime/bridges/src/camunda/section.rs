//! The `[bridges.camunda]` section of a manifest.

use std::{collections::BTreeMap, ops::Range};

use serde::Deserialize;
use toml::Spanned;
use wharfie_engine::{Bridges, Worker};
use wharfie_model::{BadInput, manifest::Fault, name::Name, quoted};

use super::{
    BRIDGE,
    inbound::{Route, RouteSection},
    jobs::{Activation, JobSection},
};
use crate::foreign::Plan;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Section {
    /// The job types to run.
    #[serde(default)]
    jobs: BTreeMap<Spanned<String>, JobSection>,
    /// The worker's queues whose jobs become messages or process instances.
    #[serde(default)]
    queues: BTreeMap<Spanned<Name>, RouteSection>,
}

/// What a worker asks for.
#[derive(Default)]
pub(super) struct Wishes {
    /// One for each job type, so that each has a long poll and slots of its own.
    pub plans: Vec<Plan<Activation>>,
    pub routes: BTreeMap<Name, Route>,
}

/// Reads workers' sections, and judges those of new ones.
pub(super) struct Planner {
    pub bridges: Bridges,
    pub has_cluster: bool,
}

impl Planner {
    /// What a deployed worker asks for.
    pub fn read(&self, worker: &Worker) -> Wishes {
        let read = worker.manifest.bridges.read(BRIDGE, |section: Section| section.wishes(worker));
        let log = |fault: &BadInput| tracing::error!(namespace = %worker.namespace, worker = %worker.manifest.name, "it does no work for Camunda: {fault}");
        read.inspect_err(log).ok().flatten().unwrap_or_default()
    }

    /// The job types that a tenant's worker would take.
    pub fn claims(&self, worker: &Worker) -> Result<Vec<String>, BadInput> {
        // A queue's expressions are code that runs outside the sandbox, where no share of the processor holds.
        let job_types = |section: Section| match section.queues.keys().next() {
            Some(queue) => {
                let cause = "only the default namespace's workers can send Camunda messages or start its processes";
                Err(Fault::new(cause, queue.span(), "call its API as an upstream, with credentials of your own"))
            }
            None => Ok(section.jobs.into_keys().map(Spanned::into_inner).collect()),
        };
        Ok(worker.manifest.bridges.read(BRIDGE, job_types)?.unwrap_or_default())
    }

    /// Refuses a section that is wrong in itself, or beside the settings and the other workers.
    pub fn check(&self, worker: &Worker) -> Result<(), BadInput> {
        let judge = |section: Spanned<Section>| {
            let (place, section) = (section.span(), section.into_inner());
            section.wishes(worker)?;
            self.check_setting(&section, place)?;
            self.check_clashes(worker, &section)
        };
        worker.manifest.bridges.read(BRIDGE, judge).map(drop)
    }

    fn check_setting(&self, section: &Section, place: Range<usize>) -> Result<(), Fault> {
        let (cause, help) = if section.jobs.is_empty() && section.queues.is_empty() {
            ("[bridges.camunda] names no job type and no queue", "add a section like [bridges.camunda.jobs.greet]")
        } else if !self.has_cluster {
            ("this server knows no Camunda cluster", "start Wharfie with CAMUNDA_REST_ADDRESS or --camunda-url")
        } else {
            return Ok(());
        };
        Err(Fault::new(cause, place, help))
    }

    fn check_clashes(&self, worker: &Worker, section: &Section) -> Result<(), Fault> {
        let ours = &worker.manifest.name;
        for other in self.bridges.known_workers(&worker.namespace).iter().filter(|it| it.manifest.name != *ours) {
            let plans = self.read(other).plans;
            if let Some((job_type, _)) = plans.iter().find_map(|plan| section.jobs.get_key_value(plan.group.as_str())) {
                let (theirs, shown) = (&other.manifest.name, quoted(job_type.get_ref()));
                let cause = format!("workers \"{theirs}\" and \"{ours}\" both take the job type {shown}");
                return Err(Fault::new(cause, job_type.span(), "remove it from one of the two, or change its type"));
            }
        }
        Ok(())
    }
}

impl Section {
    fn wishes(&self, worker: &Worker) -> Result<Wishes, Fault> {
        let plans = self.jobs.iter().map(|(job_type, section)| section.plan(&worker.manifest, job_type));
        let routes = self.queues.iter().map(|(queue, section)| Ok((queue.get_ref().clone(), section.route(queue)?)));
        Ok(Wishes { plans: plans.collect::<Result<_, _>>()?, routes: routes.collect::<Result<_, Fault>>()? })
    }
}
