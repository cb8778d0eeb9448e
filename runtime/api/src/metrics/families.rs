//! Every metric. Labels hold only fixed words and the names of things that exist.

use std::{collections::BTreeMap, fmt};

use wharfie_engine::status::{NodeReadings, Readings};
use wharfie_model::{job::JobState, namespace::Status, usage::Runs};

use super::{
    requests::{Answers, CLASSES, METHODS},
    sheet::Sheet,
};

const HELD: [(JobState, &str); 6] = [
    (JobState::Scheduled, "scheduled"),
    (JobState::Blocked, "blocked"),
    (JobState::Ready, "ready"),
    (JobState::Running, "running"),
    (JobState::Waiting, "waiting"),
    (JobState::Dead, "dead"),
];
const ENDED: [(JobState, &str); 4] = [
    (JobState::Done, "done"),
    (JobState::Dead, "dead"),
    (JobState::Cancelled, "cancelled"),
    (JobState::Expired, "expired"),
];

fn and<'a>([one, two]: [(&'static str, &'a str); 2], three: (&'static str, &'a str)) -> [(&'static str, &'a str); 3] {
    [one, two, three]
}

pub fn of_queues(sheet: &mut Sheet<'_>, readings: &Readings) -> fmt::Result {
    let queues = readings.namespaces.iter().flat_map(|namespace| &namespace.queues);
    let queues = queues.map(|it| ([("namespace", &*it.queue.namespace), ("queue", &*it.queue.name)], it));

    let added = queues.clone().map(|(labels, it)| (labels, it.traffic.added));
    sheet.counter("wharfie_jobs_added", "Jobs that this node accepted.", added)?;
    let ended = queues
        .clone()
        .flat_map(|(labels, it)| ENDED.map(|(state, name)| (and(labels, ("outcome", name)), it.traffic.ended(state))));
    sheet.counter("wharfie_jobs_ended", "Jobs whose end this node committed.", ended)?;
    let counted = queues.clone().filter_map(|(labels, it)| Some((labels, it.counts.as_ref()?)));
    let held = counted.flat_map(|(labels, counts)| {
        HELD.map(|(state, name)| (and(labels, ("state", name)), counts.get(&state).copied().unwrap_or(0)))
    });
    sheet.gauge("wharfie_queue_jobs", "Unfinished jobs and dead letters, on all nodes.", held)?;
    let ages = queues.clone().filter_map(|(labels, it)| Some((labels, it.oldest_ready?.as_secs_f64())));
    sheet.gauge("wharfie_queue_oldest_ready_seconds", "How long the oldest ready job has been due.", ages)?;
    let paused = queues.map(|(labels, it)| (labels, u32::from(it.queue.is_stopped())));
    sheet.gauge("wharfie_queue_paused", "Whether the queue is paused or its namespace holds it back.", paused)
}

pub fn of_workers(sheet: &mut Sheet<'_>, readings: &Readings) -> fmt::Result {
    let workers = readings.namespaces.iter().flat_map(|namespace| {
        let labels = move |worker| [("namespace", &*namespace.name), ("worker", worker)];
        namespace.workers.iter().map(move |(name, totals)| (labels(name.as_deref().unwrap_or_default()), totals))
    });
    let runs = workers.clone().map(|(labels, totals)| (labels, &totals.runs));
    let each = |figure: fn(&Runs) -> u64| runs.clone().map(move |(labels, runs)| (labels, figure(runs)));

    let attempts = runs.clone().flat_map(|(labels, runs)| {
        // A series that first appears at 1 shows no increase, so those that alerts watch start at 0.
        let shown = runs.by_ending().filter(|(name, count)| *count > 0 || ["done", "failed", "fatal"].contains(name));
        shown.map(move |(name, count)| (and(labels, ("outcome", name)), count))
    });
    sheet.counter("wharfie_attempts", "Attempts that ended on this node.", attempts)?;
    let durations = runs.clone().map(|(labels, runs)| (labels, &runs.durations));
    sheet.histogram("wharfie_attempt_duration_seconds", "How long attempts ran.", durations)?;
    let waits = runs.clone().map(|(labels, runs)| (labels, &runs.waits));
    sheet.histogram("wharfie_attempt_wait_seconds", "How long jobs had been due when they started.", waits)?;
    let cpu = runs.clone().map(|(labels, runs)| (labels, runs.cpu.as_secs_f64()));
    sheet.counter("wharfie_worker_cpu_seconds", "Guests' time on the processor.", cpu)?;
    sheet.counter("wharfie_worker_in_bytes", "Bytes that attempts were given.", each(|runs| runs.bytes_in))?;
    sheet.counter("wharfie_worker_out_bytes", "Bytes that attempts gave.", each(|runs| runs.bytes_out))?;
    let peaks = workers.map(|(labels, totals)| (labels, totals.recent_peak_memory(readings.at)));
    sheet.gauge(
        "wharfie_worker_peak_memory_bytes",
        "The most that one attempt had in the last 5 to 10 minutes.",
        peaks,
    )?;

    let hooks = readings.namespaces.iter().flat_map(|namespace| {
        let labels = move |worker, hook| [("namespace", &*namespace.name), ("worker", worker), ("hook", hook)];
        namespace.hooks.iter().map(move |it| (labels(&*it.worker, &*it.hook), it))
    });
    let refused = hooks.clone().map(|(labels, hook)| (labels, hook.refused));
    sheet.counter("wharfie_hook_refusals", "Requests that a hook refused.", refused)?;
    sheet.counter(
        "wharfie_hook_failures",
        "Requests that a hook failed at.",
        hooks.map(|(labels, it)| (labels, it.failed)),
    )
}

pub fn of_tenants(sheet: &mut Sheet<'_>, readings: &Readings) -> fmt::Result {
    let tenants =
        readings.namespaces.iter().filter_map(|it| Some((("namespace", &*it.name), it.tenant.as_ref()?, it.held)));
    let suspended = tenants.clone().map(|(name, tenant, _)| ([name], u32::from(tenant.status == Status::Suspended)));
    sheet.gauge("wharfie_namespace_suspended", "Whether the namespace is suspended.", suspended)?;
    // A ceiling may be past what a gauge of whole numbers holds.
    let quotas = |name, backlog: u64, storage: u64| {
        [([name, ("quota", "backlog")], backlog as f64), ([name, ("quota", "storage")], storage as f64)]
    };
    let used = tenants.clone().filter_map(|(name, _, held)| held.map(|held| quotas(name, held.backlog, held.storage)));
    sheet.gauge("wharfie_quota_used", "The unfinished jobs, or the bytes, that a namespace holds.", used.flatten())?;
    let ceilings = tenants.flat_map(|(name, it, _)| quotas(name, it.ceilings.backlog, it.ceilings.storage.0 as u64));
    sheet.gauge("wharfie_quota_ceiling", "The most that it may hold.", ceilings)
}

pub fn of_node(sheet: &mut Sheet<'_>, node: &NodeReadings) -> fmt::Result {
    let NodeReadings { nodes, has_room, commits, disk, memory, resident, bridges } = node;
    let plain = |value: Option<u64>| value.map(|value| ([], value));
    sheet.gauge("wharfie_build_info", "This node's release.", [([("version", env!("CARGO_PKG_VERSION"))], 1_u32)])?;
    sheet.gauge("wharfie_database_up", "Whether the database answers.", plain(Some(nodes.is_some().into())))?;
    sheet.gauge("wharfie_database_full", "Whether commits find no room.", plain(Some((!has_room).into())))?;
    let nodes = nodes.iter().flat_map(|nodes| {
        let up = nodes.iter().filter(|node| node.is_up).count();
        [([("state", "up")], up), ([("state", "lost")], nodes.len() - up)]
    });
    sheet.gauge("wharfie_nodes", "The nodes that share the database.", nodes)?;
    sheet.histogram("wharfie_commit_duration_seconds", "How long commits took.", [([], &commits.durations)])?;
    sheet.counter("wharfie_commit_changes", "The changes in those commits.", plain(Some(commits.changes)))?;
    sheet.counter("wharfie_commit_failures", "Commits that failed.", plain(Some(commits.failures)))?;
    sheet.gauge("wharfie_disk_free_bytes", "What is free on the data folder's disk.", plain(disk.map(|it| it.free)))?;
    sheet.gauge("wharfie_disk_size_bytes", "The size of that disk.", plain(disk.map(|it| it.total)))?;
    sheet.gauge("wharfie_memory_free_bytes", "The memory that is left to take.", plain(memory.map(|it| it.free)))?;
    let size = plain(memory.map(|it| it.total));
    sheet.gauge("wharfie_memory_size_bytes", "The machine's memory, or its control group's.", size)?;
    sheet.gauge("process_resident_memory_bytes", "The memory that the process holds.", plain(*resident))?;

    // Parts have names from other systems, so they are counted and not listed.
    let (mut parts, mut events) = (BTreeMap::<_, [u64; 2]>::new(), BTreeMap::<_, u64>::new());
    for part in bridges {
        parts.entry(part.bridge).or_default()[usize::from(part.trouble.is_some())] += 1;
        part.counts.iter().for_each(|(kind, count)| *events.entry((part.bridge, *kind)).or_default() += count);
    }
    let parts = parts.into_iter().flat_map(|(bridge, [healthy, unhealthy])| {
        [("healthy", healthy), ("unhealthy", unhealthy)].map(|(state, it)| ([("bridge", bridge), ("state", state)], it))
    });
    sheet.gauge("wharfie_bridge_parts", "The parts of a bridge that run on this node.", parts)?;
    let events = events.into_iter().map(|((bridge, kind), count)| ([("bridge", bridge), ("kind", kind)], count));
    sheet.counter("wharfie_bridge_events", "What has happened in those parts.", events)
}

pub fn of_requests(sheet: &mut Sheet<'_>, routes: &BTreeMap<String, Answers>, failed_sign_ins: u64) -> fmt::Result {
    let counts = routes.iter().flat_map(|(route, answers)| {
        METHODS.into_iter().zip(answers.counts).flat_map(move |(method, counts)| {
            let labels = move |status| [("route", route.as_str()), ("method", method), ("status", status)];
            CLASSES.map(labels).into_iter().zip(counts).filter(|(_, count)| *count > 0)
        })
    });
    sheet.counter("wharfie_http_requests", "Requests that were answered, by route.", counts)?;
    let durations = routes.iter().map(|(route, answers)| ([("route", route.as_str())], &answers.durations));
    sheet.histogram("wharfie_http_request_duration_seconds", "The time until a response began.", durations)?;
    sheet.counter("wharfie_sign_in_failures", "Requests with a token that is not valid.", [([], failed_sign_ins)])
}
