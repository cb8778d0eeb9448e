//! Payloads as jobs: putting them into a zone's queue, finding them and taking them out.
//!
//! A payload is a ready job. One with a recipient has a tag and a lower priority, so that each
//! recipient's line, and the general one, is a run of an index.

use bytes::Bytes;
use sha2::{Digest, Sha256};
use wharfie_engine::{ReadyJob, Strand};
use wharfie_model::{
    BadInput,
    change::Ceiling,
    job::{Body, Headers, Job, JobOptions, JobRef, NewJob},
    life::Standing,
    limits::{LABEL_BYTES, PAGE_ENTRIES},
    quoted,
    state::Write,
    time::Time,
};

use super::{Failure, Result, Step, TEXT, Zone, Zones, size_of_text};

pub const ZONE_HEADER: &str = "dropzone-zone";
const RECIPIENT_HEADER: &str = "dropzone-recipient";
const TRACKING_HEADER: &str = "dropzone-tracking";
const EXPIRES_HEADER: &str = "dropzone-expires";
/// The name of the line for payloads with no recipient.
pub(super) const GENERAL: &str = "*";
pub(super) const RECIPIENT_TAG: &str = "to:";
const TRACKING_TAG: &str = "tracking:";
const RECIPIENT_BYTES: usize = 500;
const _: () = assert!(RECIPIENT_TAG.len() + RECIPIENT_BYTES <= LABEL_BYTES);
const TRACKING_BYTES: usize = 8 << 10;
const GENERAL_PRIORITY: i16 = 0;
const ADDRESSED_PRIORITY: i16 = -1;
pub(super) const COUNT_KEY: &str = "payloads/count";
pub(super) const SIZE_KEY: &str = "payloads/size";

/// The recipient that a caller means, or nothing for the general line.
pub fn recipient_named(given: Option<&str>) -> Result<Option<&str>, BadInput> {
    match given.filter(|name| !name.trim().is_empty() && *name != GENERAL) {
        Some(name) if name.len() > RECIPIENT_BYTES || name.contains(char::is_control) => {
            Err(BadInput::Invalid(format!(
                "{} is not a recipient's name; give up to {RECIPIENT_BYTES} bytes with no control character",
                quoted(name)
            )))
        }
        recipient => Ok(recipient),
    }
}

/// What comes with a payload.
#[derive(Clone, Copy, Default)]
pub struct Label<'a> {
    pub recipient: Option<&'a str>,
    pub tracking: Option<&'a str>,
    pub expires: Option<Time>,
}

impl<'a> Label<'a> {
    pub fn new(recipient: Option<&'a str>, tracking: Option<&'a str>, expires: Option<Time>) -> Result<Self, BadInput> {
        if tracking.is_some_and(|tracking| tracking.len() > TRACKING_BYTES) {
            return Err(BadInput::Invalid(format!("the tracking text is over {TRACKING_BYTES} bytes; shorten it")));
        }
        Ok(Self { recipient: recipient_named(recipient)?, tracking: tracking.filter(|text| !text.is_empty()), expires })
    }

    pub fn of(job: &'a Job) -> Result<Self, BadInput> {
        let header = |name: &str| job.headers.get(name).map(String::as_str);
        let expires = header(EXPIRES_HEADER).map(str::parse::<Time>).transpose().map_err(|bad| bad.at(EXPIRES_HEADER));
        Self::new(header(RECIPIENT_HEADER), header(TRACKING_HEADER), expires?)
    }

    fn headers(&self) -> Headers {
        let texts = [
            (RECIPIENT_HEADER, self.recipient.map(str::to_owned)),
            (TRACKING_HEADER, self.tracking.map(str::to_owned)),
            (EXPIRES_HEADER, self.expires.map(|time| time.to_string())),
        ];
        texts.into_iter().filter_map(|(name, text)| text.map(|text| (name.to_owned(), text))).collect()
    }

    /// A digest, since tracking is free text that a tag could not always hold.
    fn tracking_tag(&self) -> Option<String> {
        let tracking = self.tracking?;
        let digest = Sha256::digest([self.recipient.unwrap_or(GENERAL), tracking].join("\n"));
        Some(format!("{TRACKING_TAG}{}", hex::encode(&digest[..16])))
    }
}

fn recipient_tag(recipient: &str) -> String {
    [RECIPIENT_TAG, recipient].concat()
}

/// A text and its label.
pub struct Payload<'a> {
    pub text: Bytes,
    pub label: Label<'a>,
}

impl<'a> Payload<'a> {
    /// What a job in a zone's queue stands for. One that an operator put there may have a label that makes no sense.
    pub fn of(job: &'a Job) -> Self {
        Self { text: job.payload.bytes.clone(), label: Label::of(job).unwrap_or_default() }
    }

    pub fn has_expired(&self, now: Time) -> bool {
        self.label.expires.is_some_and(|expiry| expiry <= now)
    }

    fn body(&self) -> Body {
        Body { content_type: TEXT.into(), bytes: self.text.clone() }
    }

    fn for_zone(&self) -> (Body, JobOptions) {
        let label = &self.label;
        let priority = if label.recipient.is_some() { ADDRESSED_PRIORITY } else { GENERAL_PRIORITY };
        let tags = label.recipient.map(recipient_tag).into_iter().chain(label.tracking_tag()).collect();
        (self.body(), JobOptions { priority, tags, headers: label.headers(), ..JobOptions::default() })
    }

    /// The job that a worker gets for it from `zone`.
    pub fn for_worker(&self, zone: &str) -> (Body, JobOptions) {
        let recipient = self.label.recipient.or(Some(GENERAL));
        let mut headers = Label { recipient, expires: None, ..self.label }.headers();
        headers.insert(ZONE_HEADER.into(), zone.into());
        (self.body(), JobOptions { headers, ..JobOptions::default() })
    }
}

fn adding(zone: &Zone, count: i64, size: i64) -> Vec<(String, Write)> {
    vec![(zone.key(COUNT_KEY), Write::Add(count)), (zone.key(SIZE_KEY), Write::Add(size))]
}

impl Zones {
    pub async fn drop_off(&self, name: &str, payload: Payload<'_>) -> Result<()> {
        let payloads = &[payload];
        self.with_zone(name, |zone| async move {
            let outcome = self.put(&zone, payloads, Vec::new()).await;
            if let Err(Failure::Full(_)) = outcome {
                self.note(&zone, |notes, _| notes.failed_dropoffs += 1);
            }
            outcome
        })
        .await
    }

    /// Adds all of `payloads` or none, in place of the jobs that are `taken`.
    pub async fn put(&self, zone: &Zone, payloads: &[Payload<'_>], taken: Vec<JobRef>) -> Result<()> {
        let (mut jobs, mut size) = (Vec::with_capacity(payloads.len()), 0);
        for payload in payloads {
            let (body, options) = payload.for_zone();
            jobs.push(self.engine.bridges.new_job_in(zone.record.queue, body, options)?);
            size += size_of_text(&payload.text);
        }
        let metrics = &zone.record.metrics;
        let by_count = Ceiling { write: 0, most: metrics.max_payload_count };
        let by_size = Ceiling { write: 1, most: metrics.max_payload_size };
        let (writes, ceilings) = (adding(zone, jobs.len() as i64, size), vec![by_size, by_count]);
        let Some(ceiling) = self.commit(zone, Step { taken, jobs, writes, ceilings, read: None }).await? else {
            self.note(zone, |notes, now| {
                notes.last_dropoff = Some(now);
                payloads.iter().filter_map(|payload| payload.label.recipient).for_each(|name| notes.meet(name));
            });
            return Ok(());
        };
        // Even empty notes have the zone's counters checked.
        self.note(zone, |_, _| {});
        Err(Failure::Full(format!(
            "zone {} has no room: its {} is {}; pick payloads up, or raise its metrics",
            quoted(&zone.name),
            if ceiling == by_size { "MaxPayloadSize" } else { "MaxPayloadCount" },
            ceiling.most
        )))
    }

    /// Puts `jobs` in place of all of a zone's `taken`, or none. Those that have expired by `now` are noted.
    pub async fn take(&self, zone: &Zone, taken: &[Job], jobs: Vec<NewJob>, now: Time) -> Result<()> {
        let size: i64 = taken.iter().map(|job| size_of_text(&job.payload.bytes)).sum();
        let writes = adding(zone, -(taken.len() as i64), -size);
        self.commit(zone, Step { taken: taken.iter().map(Job::reference).collect(), jobs, writes, ..Step::default() })
            .await?;
        let expired = taken.iter().filter(|job| Payload::of(job).has_expired(now)).count();
        self.note(zone, |notes, now| {
            notes.expired_payloads += expired as u64;
            notes.last_pickup = notes.last_pickup.max((expired < taken.len()).then_some(now));
        });
        Ok(())
    }

    /// Up to `most` of a recipient's payloads, oldest first.
    pub async fn waiting(
        &self,
        zone: &Zone,
        recipient: Option<&str>,
        after: Option<&Standing>,
        most: usize,
    ) -> Result<Vec<ReadyJob>> {
        let tag = recipient.map(recipient_tag);
        let strand = tag.as_deref().map_or(Strand::Priority(GENERAL_PRIORITY), Strand::Tag);
        Ok(self.engine.bridges.ready_jobs(zone.record.queue, strand, after, most).await?)
    }

    /// The job with all of its content. It is stale if it has gone.
    pub async fn whole(&self, ready: ReadyJob) -> Result<Job> {
        self.engine.bridges.whole_job(ready).await?.ok_or(Failure::Stale)
    }

    /// If a payload with the recipient and tracking of `label` waits: the expiry of the first.
    pub async fn inquire(&self, name: &str, label: Label<'_>) -> Result<Option<Option<Time>>> {
        self.with_zone(name, |zone| async move {
            let first = match label.tracking_tag() {
                Some(tag) => self.engine.bridges.ready_jobs(zone.record.queue, Strand::Tag(&tag), None, 1).await?.pop(),
                None => self.first_untracked(&zone, label.recipient).await?,
            };
            self.confirm(&zone).await?;
            let Some(first) = first else { return Ok(None) };
            Ok(Some(Payload::of(&self.whole(first).await?).label.expires))
        })
        .await
    }

    async fn first_untracked(&self, zone: &Zone, recipient: Option<&str>) -> Result<Option<ReadyJob>> {
        let is_untracked = |ready: &ReadyJob| !ready.job.tags.iter().any(|tag| tag.starts_with(TRACKING_TAG));
        let mut after = None;
        loop {
            let most = if after.is_none() { 1 } else { PAGE_ENTRIES };
            let page = self.waiting(zone, recipient, after.as_ref(), most).await?;
            after = page.last().map(|last| last.standing.clone());
            let found = page.into_iter().find(is_untracked);
            if found.is_some() || after.is_none() {
                return Ok(found);
            }
        }
    }
}
