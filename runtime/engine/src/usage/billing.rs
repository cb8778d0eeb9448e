//! What each namespace used, by the hour, and again by the day so that a month is quick to read.

use std::{collections::BTreeMap, ops::Range, time::Duration};

use foldhash::HashMap;
use wharfie_model::{
    BadInput,
    name::Name,
    quota::Held,
    time::Time,
    usage::{Breakdown, Consumption, Step, Sum, Work, cover, start_of_month},
};

use super::{
    Entry, Owner, Usage,
    book::{Terms, read_stamp, stamp},
};
use crate::{Error, Quotas, Result};

const KEPT_FOR: Duration = Duration::from_hours(400 * 24);
/// The most lines, one for each worker in each namespace and step, that a report may have.
const MOST_LINES: usize = 100_000;

/// Which usage to report. An hour counts if it starts at `from` or later, and before `to`.
#[derive(Clone, Copy, Default)]
pub struct UsageQuery {
    /// The start of the month, unless given.
    pub from: Option<Time>,
    /// Now, unless given.
    pub to: Option<Time>,
    /// What to break it down by.
    pub by: Option<Breakdown>,
}

/// What was used.
pub struct UsageReport {
    /// The hours that it covers.
    pub hours: Range<Time>,
    /// By namespace, then by time. What used nothing is left out.
    pub parts: Vec<UsagePart>,
}

/// What one namespace used in the whole of a report's hours, or in one step of them.
pub struct UsagePart {
    /// The namespace.
    pub owner: Owner,
    /// Whether it has been deleted since.
    pub is_deleted: bool,
    /// Its first hour.
    pub start: Time,
    /// What it used.
    pub used: Consumption,
}

fn key(owner: &Owner, step: Step, stamp: &str) -> String {
    format!("{owner}/{}/{stamp}", step.0.as_secs())
}

impl Usage {
    /// What `namespace` used, or with none what all did, deleted ones too.
    pub async fn report(&self, namespace: Option<&Name>, query: UsageQuery) -> Result<UsageReport> {
        let catalog = self.definitions.refresh().await?;
        let hours = query.hours(self.store.now())?;
        self.gather();
        let owners = match namespace {
            Some(name) => vec![Owner::of(name, catalog.namespace(name)?)],
            None => self.billed_owners().await?,
        };

        let is_by_hour = query.by == Some(Breakdown::Hour);
        let spans = if is_by_hour { vec![(Step::HOUR, hours.clone())] } else { cover(hours.clone()) };
        let (mut parts, mut lines) = (BTreeMap::<(Owner, Time), Consumption>::new(), 0);
        for owner in &owners {
            let mut take = |key: &str, used: &Consumption| {
                let Some(time) = key.rsplit('/').nth(1).and_then(read_stamp) else { return Ok(()) };
                let start = query.by.map_or(hours.start, |by| by.step().start_of(time).max(hours.start));
                let part = parts.entry((owner.clone(), start)).or_default();
                let before = part.workers.len() + usize::from(!part.stored.is_empty());
                part.add(used);
                lines += part.workers.len() + usize::from(!part.stored.is_empty()) - before;
                if lines > MOST_LINES {
                    let remedy = "ask for a shorter time, a coarser breakdown or one namespace";
                    return Err(BadInput::Invalid(format!("the report has over {MOST_LINES} lines; {remedy}")).into());
                }
                Ok(())
            };
            for (step, times) in &spans {
                let keys = key(owner, *step, &stamp(times.start))..key(owner, *step, &stamp(times.end));
                self.billing.read(keys, &mut take).await?;
            }
        }
        let parts = parts.into_iter().map(|((owner, start), used)| {
            let present = catalog.namespaces.get(&owner.namespace).map(|known| Owner::of(&owner.namespace, known));
            UsagePart { is_deleted: present.as_ref() != Some(&owner), owner, start, used }
        });
        Ok(UsageReport { hours, parts: parts.collect() })
    }

    /// Every namespace that has a bill, deleted or not.
    async fn billed_owners(&self) -> Result<Vec<Owner>> {
        let (mut owners, mut start) = (Vec::new(), String::new());
        while let Some(key) = self.billing.first_key(&start).await? {
            let owner =
                Owner::of_key(&key).ok_or_else(|| Error::Internal(format!("cannot read stored usage {key:?}")))?;
            // The character after the slash is the digit zero.
            start = format!("{owner}0");
            owners.push(owner);
        }
        Ok(owners)
    }

    pub(super) fn enter_work(&self, entry: &Entry<'_>, now: Time) {
        let work = Work::of(entry.traffic, entry.runs);
        if work != Work::default() {
            let workers = [(entry.worker.map(Name::to_string).unwrap_or_default(), work)].into();
            self.bill(&entry.owner, &Consumption { workers, ..Consumption::default() }, now);
        }
    }

    /// Notes each tenant's stored bytes if they pass the hour's peak, which `peaks` keeps from one look to the next.
    pub(super) async fn look_at_storage(&self, peaks: &mut HashMap<Owner, (Time, u64)>) -> Result<()> {
        let catalog = self.definitions.catalog();
        let held =
            Quotas { store: self.store.clone(), definitions: self.definitions.clone() }.held_by_tenants().await?;
        let now = self.store.now();
        let hour = Step::HOUR.start_of(now);
        peaks.retain(|_, (seen_in, _)| *seen_in == hour);
        for (name, Held { storage, .. }) in held {
            let Some(owner) = catalog.namespaces.get(&name).map(|known| Owner::of(&name, known)) else { continue };
            if storage > peaks.get(&owner).map_or(0, |(_, peak)| *peak) {
                self.bill(&owner, &Consumption { stored: [(hour, storage)].into(), ..Consumption::default() }, now);
                peaks.insert(owner, (hour, storage));
            }
        }
        Ok(())
    }

    fn bill(&self, owner: &Owner, used: &Consumption, now: Time) {
        for step in [Step::HOUR, Step::DAY] {
            let terms = Terms { step, kept_for: KEPT_FOR, lag: Duration::ZERO };
            self.billing.add(terms, now, used, |stamp| key(owner, step, stamp));
        }
    }
}

impl UsageQuery {
    /// Both ends move the same way, so that two periods which meet share no hour.
    fn hours(self, now: Time) -> Result<Range<Time>, BadInput> {
        let to = self.to.unwrap_or(Step::HOUR.start_of(now) + Step::HOUR.0);
        let from = self.from.unwrap_or_else(|| start_of_month(to.before(Duration::from_micros(1))));
        if from > to {
            return Err(BadInput::Invalid(format!("`from` ({from}) is after `to` ({to}); give an earlier `from`")));
        }
        let hour = |time: Time| Step::HOUR.first_from(time.clamp(Time(0), Time::LATEST));
        Ok(hour(from)..hour(to))
    }
}
