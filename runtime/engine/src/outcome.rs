//! Getting a claim holder's changes committed, whatever the store does meanwhile.

use std::time::Duration;

use futures_util::future::join_all;
use tokio::time::sleep;
use wharfie_model::{
    attempt::Outcome,
    change::{Change, Refusal, Verdict},
    life::{Event, Report},
};
use wharfie_store::{Answer, Claimed, Store, StoreError};

pub(crate) const RETRY_AFTER: Duration = Duration::from_millis(250);
/// The error of an attempt during which the server's own code panicked.
pub(crate) const PANICKED: &str = "the server hit an internal fault during the attempt; its log has the details";

/// Commits an attempt's outcome, or the failure that it turns out to be. If its reads are stale,
/// gives the keys that changed, and the change back.
pub(crate) async fn commit_outcome(store: &Store, change: Change) -> Option<(Vec<String>, Change)> {
    commit_outcome_then(store, change, || (), |_| ()).await
}

/// Like [`commit_outcome`], and calls `stands` if the outcome commits just as it is, or
/// `fails` with the report of the failure that is to commit in its place.
pub(crate) async fn commit_outcome_then(
    store: &Store,
    change: Change,
    stands: impl FnOnce(),
    fails: impl FnOnce(&mut Report),
) -> Option<(Vec<String>, Change)> {
    let (answer, Some(change)) = commit_until_answered(store, change).await else {
        stands();
        return None;
    };
    if let Ok(Err(Refusal::Conflict(keys))) = answer {
        return Some((keys, change));
    }
    let namespace = store.namespace_of(&change);
    let namespace = namespace.as_deref();
    let Some(outcome) = failure_for(answer) else {
        tracing::info!(
            namespace,
            "dropping an attempt's outcome, because the job has ended or is no longer this node's"
        );
        return None;
    };
    let Change::Job(job, Event::Ended(lease, mut report), _) = change else { return None };
    report.outcome = outcome;
    fails(&mut report);
    let (id, failure) = (job.id, Change::event(job, Event::Ended(lease, report)));
    if let (Err(error), _) = commit_until_answered(store, failure).await {
        tracing::error!(namespace, job = %id, "cannot store a job's failure: {error}");
    }
    None
}

/// The failure of an attempt whose effects got this `answer`, if they are to blame for it.
pub(crate) fn failure_for(answer: Result<Verdict, StoreError>) -> Option<Outcome> {
    match answer {
        Ok(Err(Refusal::BadWrite(bad))) => Some(Outcome::Fatal(bad.to_string())),
        Ok(Err(gone @ Refusal::BlobGone(_))) => Some(Outcome::Retry(gone.to_string())),
        Err(refused) => {
            // The database's words may name the operator's hosts and roles, and a tenant can read a job's error.
            tracing::error!("cannot store an attempt's outcome: {refused}");
            Some(Outcome::Fatal("the database refused the attempt's outcome; the server's log says why".into()))
        }
        Ok(_) => None,
    }
}

/// Repeats a change that shows a lease for as long as the store cannot take it. The lease makes
/// that safe: once the change is made, a repeat is refused.
pub(crate) async fn commit_until_answered(store: &Store, mut change: Change) -> Answer {
    loop {
        match store.commit_or_return(change).await {
            (Err(StoreError::Unavailable(_) | StoreError::Full(_) | StoreError::InDoubt(_)), Some(unmade)) => {
                sleep(RETRY_AFTER).await;
                change = unmade;
            }
            answer => return answer,
        }
    }
}

/// Gives back jobs with no attempt spent. They keep their places in line.
pub(crate) async fn hand_back(store: &Store, jobs: Vec<Claimed>) {
    join_all(jobs.iter().map(|job| commit_until_answered(store, job.handing_back()))).await;
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_jobs_error_does_not_quote_the_database() {
        let failure = failure_for(Err(StoreError::Rejected("permission denied for role billing".into())));
        assert!(matches!(failure, Some(Outcome::Fatal(text)) if !text.contains("billing")));
    }
}
