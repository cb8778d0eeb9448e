//! Sessions, and what ends them early.
//!
//! A session lives in its cookie. Only a sign-out is stored, for as long as a copy of that cookie could be shown.

use std::time::Duration;

use axum::http::StatusCode;
use futures_util::future::BoxFuture;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{
    Site,
    api::{Problem, Result},
    cookies::{Content, random_proof},
};

/// Where all nodes keep the times of sign-outs. The errors are not shown to visitors.
pub trait SignOuts: Send + Sync {
    /// The time that was last noted under `key`, unless that has been forgotten.
    fn last<'a>(&'a self, key: &'a str) -> BoxFuture<'a, Result<Option<Timestamp>, String>>;

    /// Notes `time` under `key`, and forgets it after `life`.
    fn note<'a>(&'a self, key: &'a str, time: Timestamp, life: Duration) -> BoxFuture<'a, Result<(), String>>;
}

#[derive(Serialize, Deserialize)]
pub struct Session {
    pub token: String,
    /// What each of its forms must send back.
    pub proof: String,
    began_at: Timestamp,
}

impl Content for Session {
    const NAME: &'static str = "wharfie_session";
    const LIFE: cookie::time::Duration = cookie::time::Duration::hours(12);
}

impl Session {
    pub fn begin(token: &str) -> Self {
        Self { token: token.to_owned(), proof: random_proof(), began_at: Timestamp::now() }
    }

    pub(crate) async fn has_ended(&self, site: &Site) -> Result<bool> {
        let last = site.sign_outs.last(&self.key(site)).await;
        let last = last.map_err(|cause| away(&cause, "the session cannot be checked now; try again shortly"))?;
        Ok(last >= Some(self.began_at))
    }

    pub(crate) async fn end(&self, site: &Site) -> Result<()> {
        let time = Timestamp::now().max(self.began_at);
        site.sign_outs.note(&self.key(site), time, Self::LIFE.unsigned_abs()).await.map_err(|cause| {
            away(
                &cause,
                "this browser is signed out, but the database did not take that, so a copy of its cookie still works",
            )
        })
    }

    /// A token's sessions share 4,096 keys, so that signing in and out without end cannot fill the store.
    fn key(&self, site: &Site) -> String {
        site.seal.digest(&[self.proof.get(..2).unwrap_or_default(), &self.token].concat())
    }
}

fn away(cause: &str, detail: &str) -> Problem {
    tracing::warn!(cause, "cannot use the record of sign-outs");
    Problem::new(StatusCode::SERVICE_UNAVAILABLE, detail)
}
