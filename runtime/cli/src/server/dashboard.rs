//! Puts the dashboard in front of the API.

use std::{sync::Arc, time::Duration};

use axum::{Router, http::Extensions};
use futures_util::future::BoxFuture;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use wharfie_api::Peer;
use wharfie_dashboard::{Settings, SignOuts};
use wharfie_engine::Engine;
use wharfie_model::{
    change::Change,
    name::{Name, Scope},
    state::Write,
};

use super::listeners::Bound;

/// The routes of `api` and of the dashboard, to be served on `listener`.
pub fn beside(api: Router, listener: &Bound, admin_token: &str, engine: &Engine) -> Router {
    let is_tls = listener.listener.tls.is_some();
    let scope = Scope::of_server(Name::default_namespace(), "dashboard");
    let sign_outs = Arc::new(StoredSignOuts { engine: engine.clone(), scope });
    let settings = Settings { api: api.clone(), connection_of, is_tls, secret: admin_token.into(), sign_outs };
    api.merge(wharfie_dashboard::router(settings))
}

/// The throttle and the audit log go by the visitor's own address.
fn connection_of(request: &Extensions) -> Extensions {
    let mut kept = Extensions::new();
    if let Some(peer) = request.get::<Peer>() {
        kept.insert(*peer);
    }
    kept
}

struct StoredSignOuts {
    engine: Engine,
    scope: Scope,
}

#[derive(Serialize, Deserialize)]
struct SignOut {
    at: Timestamp,
}

impl SignOuts for StoredSignOuts {
    fn last<'a>(&'a self, key: &'a str) -> BoxFuture<'a, Result<Option<Timestamp>, String>> {
        plainly(async move {
            let Some(entry) = self.engine.bridges.state(&self.scope, key).await? else { return Ok(None) };
            Ok(Some(serde_json::from_slice::<SignOut>(&entry.value)?.at))
        })
    }

    fn note<'a>(&'a self, key: &'a str, at: Timestamp, life: Duration) -> BoxFuture<'a, Result<(), String>> {
        plainly(async move {
            let write = Write::Set { value: serde_json::to_vec(&SignOut { at })?.into(), expires_in: Some(life) };
            self.engine.bridges.commit(Change::write(self.scope.clone(), key.to_owned(), write)).await??;
            Ok(())
        })
    }
}

fn plainly<'a, T>(work: impl Future<Output = anyhow::Result<T>> + Send + 'a) -> BoxFuture<'a, Result<T, String>> {
    Box::pin(async move { work.await.map_err(|error| error.to_string()) })
}
