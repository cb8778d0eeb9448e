//! Leases that lapse in a queue with lease terms: each is a failure, retried as the queue says.

use futures_util::future::join_all;
use wharfie_model::{attempt::Outcome, change::Change, job::JobRef, life::Event};
use wharfie_store::Store;

use super::recent::Particulars;
use crate::{Result, definitions::Definitions};

/// The error of an attempt whose lease lapsed in a queue with lease terms.
pub const LEASE_LAPSED: &str = "the outside worker did not answer before its lease ran out; extend leases in time, \
                                or raise the queue's `lease.timeout` or `lease.total`";

/// Takes the jobs of such queues out of `lapsed`, and fails them. Says whether any of them moved.
pub(crate) async fn fail_lapsed(store: &Store, definitions: &Definitions, lapsed: &mut Vec<JobRef>) -> Result<bool> {
    let catalog = definitions.catalog();
    let with_terms = |id| {
        let queue = catalog.namespaces.values().find_map(|known| known.queues_by_id.get(&id));
        queue.filter(|queue| queue.worker.is_none() && !queue.policy.lease.is_unset())
    };
    let ids = Vec::from_iter(lapsed.extract_if(.., |job| with_terms(job.queue).is_some()).map(|job| job.id));
    if ids.is_empty() {
        return Ok(false);
    }
    let (jobs, now) = (store.summaries(&ids).await?, store.now());
    let failures = Vec::from_iter(jobs.iter().filter_map(|summary| {
        let claim = summary.fate.standing()?.claim.filter(|claim| claim.until <= now)?;
        let job = Particulars::of(&summary.job, Some(claim));
        let report = job.report(with_terms(summary.job.queue)?, Outcome::Retry(LEASE_LAPSED.into()), Vec::new(), now);
        Some(store.commit(Change::event(job.reference, Event::Ended(claim.lease, report))))
    }));
    Ok(join_all(failures).await.iter().any(|verdict| matches!(verdict, Ok(Ok(_)))))
}
