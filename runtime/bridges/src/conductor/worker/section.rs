//! The `[bridges.conductor]` section of a manifest.

use std::{collections::BTreeMap, ops::Range, time::Duration};

use serde::Deserialize;
use toml::Spanned;
use wharfie_engine::{Bridges, Worker};
use wharfie_model::{
    BadInput,
    manifest::Fault,
    name::Name,
    policy::{Backoff, RetryPolicy},
    quoted,
    time::Period,
};

use super::BRIDGE;
use crate::{
    conductor::client::Poll,
    foreign::{
        Binding, Plan,
        section::{concurrency, label},
    },
};

const POLL_INTERVAL: Period = Period(Duration::from_millis(100));
const MAX_POLL_INTERVAL: Period = Period::seconds(1);
const INTERVALS: Range<Duration> = Duration::from_millis(1)..Duration::from_secs(3601);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Section {
    /// A server from the settings. Default: `default`.
    server: Option<Spanned<Name>>,
    /// Tasks at once on each node, over all of the types; up to 10,000. A poll asks only for free slots. Default: 64.
    concurrency: Option<Spanned<usize>>,
    /// The domain to poll.
    domain: Option<Spanned<String>>,
    /// The wait after a poll that finds nothing, from 1ms to 1h. One that finds tasks is followed at once. Default:
    /// 100ms.
    poll_interval: Option<Spanned<Period>>,
    /// How that wait grows, for each type by itself: `exponential`, `linear` or `fixed`. Default: `exponential`.
    backoff: Option<Backoff>,
    /// Where it stops growing. Default: 1s, or `poll_interval` if that is longer.
    max_poll_interval: Option<Spanned<Period>>,
    /// The task types to run.
    #[serde(default)]
    tasks: BTreeMap<Spanned<String>, TaskSection>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct TaskSection {
    /// The queue of the type's handler. Default: the only one.
    queue: Option<Spanned<Name>>,
    /// Free slots go to the highest first. Types without one come last, in random order.
    priority: Option<i32>,
}

/// Reads workers' sections, and judges those of new ones.
pub(super) struct Planner {
    pub bridges: Bridges,
    pub servers: Vec<Name>,
}

impl Planner {
    /// What a deployed worker asks for.
    pub fn plan(&self, worker: &Worker) -> Option<Plan<Poll>> {
        let read = worker
            .manifest
            .bridges
            .read(BRIDGE, |section: Spanned<Section>| self.plan_of(worker, section.get_ref(), section.span()));
        read.inspect_err(
            |fault| tracing::error!(namespace = %worker.namespace, worker = %worker.manifest.name, "its tasks are not polled for: {fault}"),
        )
        .ok()?
    }

    /// The task types that a worker would take, in any domain, each as `SERVER/TYPE`.
    pub fn claims(&self, worker: &Worker) -> Result<Vec<String>, BadInput> {
        let task_types = |section: Spanned<Section>| {
            let Plan { server, bindings, .. } = self.plan_of(worker, section.get_ref(), section.span())?;
            Ok(bindings.iter().map(|binding| format!("{server}/{}", binding.kind.task_type)).collect())
        };
        Ok(worker.manifest.bridges.read(BRIDGE, task_types)?.unwrap_or_default())
    }

    /// Refuses a section that is wrong in itself, or beside the settings and the other workers.
    pub fn check(&self, worker: &Worker) -> Result<(), BadInput> {
        let judge = |section: Spanned<Section>| {
            let (place, section) = (section.span(), section.get_ref());
            let plan = self.plan_of(worker, section, place.clone())?;
            if !self.servers.contains(&plan.server) {
                let help = match Vec::from_iter(self.servers.iter().map(|name| &**name)).join(", ") {
                    _ if !worker.namespace.is_default() => "ask the operator for its name".into(),
                    none if none.is_empty() => {
                        "start Wharfie with --conductor-url, or [conductor.servers.NAME] in its settings file".into()
                    }
                    names => format!("set `server` to one of: {names}"),
                };
                let place = section.server.as_ref().map_or(place, Spanned::span);
                return Err(Fault::new(format!("there is no Conductor server \"{}\"", plan.server), place, help));
            }
            self.check_clashes(worker, section, &plan.server)
        };
        worker.manifest.bridges.read(BRIDGE, judge).map(drop)
    }

    fn check_clashes(&self, worker: &Worker, section: &Section, server: &Name) -> Result<(), Fault> {
        let domain = section.domain.as_ref().map(Spanned::get_ref);
        for other in self.bridges.known_workers(&worker.namespace) {
            let name = &other.manifest.name;
            let Some(theirs) = self.plan(&other).filter(|plan| *name != worker.manifest.name && plan.server == *server)
            else {
                continue;
            };
            let polls =
                theirs.bindings.iter().map(|binding| &binding.kind).filter(|poll| poll.domain.as_ref() == domain);
            if let Some((task_type, _)) =
                { polls }.find_map(|poll| section.tasks.get_key_value(poll.task_type.as_str()))
            {
                let cause = format!("worker \"{name}\" already takes the task type {}", quoted(task_type.get_ref()));
                return Err(Fault::new(
                    cause,
                    task_type.span(),
                    "remove it from one of the two, or give one a `domain`",
                ));
            }
        }
        Ok(())
    }

    fn plan_of(&self, worker: &Worker, section: &Section, place: Range<usize>) -> Result<Plan<Poll>, Fault> {
        if section.tasks.is_empty() {
            let help = "add a section for each, like [bridges.conductor.tasks.send_email]";
            return Err(Fault::new("[bridges.conductor] names no task type", place, help));
        }
        let domain = section.domain.as_ref().map(|domain| label("the domain", domain)).transpose()?;
        let bindings = section.tasks.iter().map(|(task_type, TaskSection { queue, priority })| {
            let (place, task_type) = (task_type.span(), label("the task type", task_type)?);
            let queue =
                worker.manifest.fed_queue(&format!("task type {}", quoted(&task_type)), queue.clone(), place)?;
            let worker_id = format!("{}@wharfie-{}", worker.manifest.name, self.bridges.this_node());
            let kind = Poll { task_type: task_type.clone(), domain: domain.clone(), worker_id };
            Ok(Binding { title: task_type, kind, queue, priority: *priority })
        });
        Ok(Plan {
            server: section.server.clone().map_or_else(Name::default_namespace, Spanned::into_inner),
            group: String::new(),
            concurrency: concurrency(section.concurrency.as_ref())?,
            while_idle: section.while_idle()?,
            bindings: bindings.collect::<Result<_, Fault>>()?,
        })
    }
}

impl Section {
    fn while_idle(&self) -> Result<RetryPolicy, Fault> {
        let mut given = [&self.poll_interval, &self.max_poll_interval].into_iter().flatten();
        if let Some(interval) = given.find(|interval| !INTERVALS.contains(&interval.get_ref().0)) {
            return Err(Fault::new("this interval is out of range", interval.span(), "give one from 1ms to 1h"));
        }
        let longest = self.max_poll_interval.as_ref();
        let delay = match &self.poll_interval {
            Some(interval) => *interval.get_ref(),
            None => longest.map_or(POLL_INTERVAL, |longest| POLL_INTERVAL.min(*longest.get_ref())),
        };
        if let Some(longest) = longest.filter(|longest| *longest.get_ref() < delay) {
            let cause = "`max_poll_interval` is shorter than `poll_interval`";
            return Err(Fault::new(cause, longest.span(), "raise it, or leave it out"));
        }
        let max_delay = longest.map_or(MAX_POLL_INTERVAL.max(delay), |longest| *longest.get_ref());
        let backoff = self.backoff.unwrap_or(Backoff::Exponential);
        Ok(RetryPolicy { attempts: u32::MAX, delay, backoff, max_delay, jitter: false })
    }
}

#[cfg(test)]
mod tests {
    use wharfie_model::policy::Jitter;

    use super::*;

    #[test]
    fn idle_waits_grow_as_asked_and_stay_at_their_cap() {
        let waits = |text: &str| {
            let policy = toml::from_str::<Section>(text).unwrap().while_idle().ok().unwrap();
            [1, 2, 3, 40, u32::MAX].map(|polls| policy.delay_after(polls, Jitter(0.5)).as_millis())
        };
        assert_eq!(waits(""), [100, 200, 400, 1000, 1000]);
        assert_eq!(waits("backoff = 'linear'\nmax_poll_interval = '5s'"), [100, 200, 300, 4000, 5000]);
        assert_eq!(waits("backoff = 'fixed'\npoll_interval = '2s'"), [2000; 5]);
    }
}
