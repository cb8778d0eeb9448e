//! Judging Wharfie's tokens, for the API and for the bridges that take them.

mod throttle;

use std::{
    future::poll_fn,
    net::IpAddr,
    pin::pin,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    task::Poll,
    time::Duration,
};

use axum::http::StatusCode;
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;
use wharfie_engine::{
    Engine,
    access::{Actor, Pass, StoredTokens, Who},
};
use wharfie_model::token;

pub use self::throttle::Failures;
use self::throttle::Throttle;
use crate::problem::{Problem, Result};

/// How long the answer to a throttled guess is held back.
const PENALTY: Duration = Duration::from_millis(250);

/// The tokens that are valid on this server.
#[derive(Clone)]
pub struct Tokens(Arc<Known>);

struct Known {
    /// SHA-256 digests, so that comparing takes the same time whatever the length.
    admin: [u8; 32],
    metrics: Option<[u8; 32]>,
    stored: StoredTokens,
    throttle: Throttle,
    failed: AtomicU64,
}

impl Tokens {
    /// The operator's token, the one that opens `/metrics` alone, and those that `engine` stores.
    pub fn new(engine: &Engine, admin: &str, metrics: Option<&str>) -> Self {
        let (admin, metrics) = (digest(admin.as_bytes()), metrics.map(|token| digest(token.as_bytes())));
        Self(Arc::new(Known {
            admin,
            metrics,
            stored: engine.tokens.clone(),
            throttle: Throttle::default(),
            failed: AtomicU64::new(0),
        }))
    }

    /// Who holds `token`. A failure counts against `address`, but never stops a valid token from there.
    pub async fn sign_in(&self, token: &[u8], address: Option<IpAddr>) -> Result<Actor> {
        let (digest, stored) = (digest(token), &self.0.stored);
        let who = if digest.ct_eq(&self.0.admin).into() {
            Who::Operator
        } else if let Some(pass) = stored.known(&digest).filter(|pass| stored.is_valid(pass)) {
            Who::Token(pass)
        } else {
            Who::Token(Box::pin(self.look_again(token, digest, address)).await?)
        };
        Ok(Actor { who, address, via: None })
    }

    async fn look_again(&self, token: &[u8], digest: [u8; 32], address: Option<IpAddr>) -> Result<Arc<Pass>> {
        let Known { stored, throttle, .. } = &*self.0;
        let pass = match stored.known(&digest) {
            // Another node may have made it a moment ago. Why that cannot be told is not for a stranger.
            None if token::is_well_formed(token) => stored.current(&digest).await.map_err(|_| {
                Problem::new(StatusCode::SERVICE_UNAVAILABLE, "the token cannot be checked now; try again shortly")
            })?,
            known => known,
        };
        if let Some(pass) = pass.as_ref().filter(|pass| stored.is_valid(pass)) {
            return Ok(pass.clone());
        }
        self.0.failed.fetch_add(1, Relaxed);
        let expired = pass.as_ref().map(|pass| format!("{}/{}", pass.namespace, pass.name));
        if let Some(wait) = address.and_then(|address| throttle.fail(address, &digest, expired, stored.now())) {
            tokio::time::sleep(PENALTY).await;
            let detail = "too many wrong tokens have come from this address; a valid one still works, so check yours";
            return Err(Problem::too_many(detail, wait));
        }
        let cause = match pass.and_then(|pass| pass.grant().expires_at) {
            Some(expiry) => format!("the token expired at {expiry}"),
            None => "the token is not valid on this server".into(),
        };
        Err(Problem::new(StatusCode::UNAUTHORIZED, cause))
    }

    /// Does `work` as `actor`, and drops it if their token is revoked or expires. That is looked at
    /// whenever the work is about to go on, so a long wait costs nothing and yet yields nothing more.
    pub async fn attend<T>(&self, actor: Actor, work: impl Future<Output = T>) -> Result<T> {
        let pass = actor.pass().cloned();
        let mut work = pin!(actor.perform(work));
        poll_fn(|context| match &pass {
            Some(pass) if !self.0.stored.is_valid(pass) => Poll::Ready(Err(lapsed())),
            _ => work.as_mut().poll(context).map(Ok),
        })
        .await
    }

    /// Whether `token` is the one that opens `/metrics` alone.
    pub fn opens_metrics(&self, token: &[u8]) -> bool {
        self.0.metrics.is_some_and(|metrics| digest(token).ct_eq(&metrics).into())
    }

    /// Whether `word` is one of the tokens that the operator chose, which may have any form.
    pub(crate) fn is_chosen(&self, word: &[u8]) -> bool {
        let digest = digest(word);
        [self.0.admin].iter().chain(&self.0.metrics).any(|chosen| digest.ct_eq(chosen).into())
    }

    /// How many requests have had a token that is not valid.
    pub(crate) fn failed(&self) -> u64 {
        self.0.failed.load(Relaxed)
    }

    /// The addresses that wrong tokens have lately come from, latest first.
    pub(crate) fn failures(&self) -> Vec<Failures> {
        self.0.throttle.list(self.0.stored.now())
    }
}

pub(crate) fn lapsed() -> Problem {
    let detail = "the token expired or was revoked while this request was in progress; with another token, check \
                  whether the request took effect";
    Problem::new(StatusCode::UNAUTHORIZED, detail)
}

fn digest(token: &[u8]) -> [u8; 32] {
    Sha256::digest(token).into()
}
