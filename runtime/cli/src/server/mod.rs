//! Wires the store, the sandbox, the engine and the API into one node, and takes them down in order.

mod admin_token;
mod blobs;
mod bridges;
mod dashboard;
mod discovery;
mod listeners;
pub mod logging;
pub mod mounts;
mod places;
pub mod process;
mod secrets;
pub mod settings;
mod traces;

use std::{
    fs::DirBuilder,
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr},
    os::unix::fs::DirBuilderExt,
    path::Path,
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use futures_util::future::{OptionFuture, join};
use tokio::{task::JoinSet, time::timeout};
use tokio_util::sync::CancellationToken;
use wharfie_api::Tokens;
use wharfie_bridges::Footing;
use wharfie_engine::Engine;
use wharfie_model::time::Period;
use wharfie_outbound::Outbound;
use wharfie_sandbox::{CompilerCommand, Sandbox, scheduling};
use wharfie_store::{Clock, Location, NodeProfile, Store};

pub use self::{
    blobs::{blob_store, blob_store_exists},
    bridges::conductor::ConductorOptions,
    secrets::{KEY_FILE, save_key},
};
use self::{discovery::Discovery, listeners::Bound, settings::Settings};
use crate::{output, token_record::TokenRecord};

/// Where the server listens, and the client looks for it, unless they are told otherwise.
pub const DEFAULT_ADDRESS: &str = "127.0.0.1:7420";
/// The generated admin token's file in the data folder.
pub const TOKEN_FILE: &str = "admin-token";
/// Requests in flight get at least this long at shutdown, however short the jobs' grace is.
const LEAST_REQUEST_GRACE: Duration = Duration::from_secs(2);
/// How long bridges get to deliver the last results, once the last job has ended.
const BRIDGES_GRACE: Duration = Duration::from_secs(3);

/// How to reach a running server from its own machine.
pub struct Access {
    pub address: SocketAddr,
    pub admin_token: String,
}

/// Serves until a signal comes or `alongside` ends, which starts once requests are accepted.
pub async fn run(settings: &Settings, alongside: impl AsyncFnOnce(Access) -> Result<()>) -> Result<()> {
    let chosen_token = admin_token::from_environment()?;
    ensure!(
        chosen_token.is_some() || matches!(settings.store, Location::Sqlite(_)),
        "nodes that share a database must share an admin token, and each would generate its own; \
         set WHARFIE_ADMIN_TOKEN to the same long random text on every node"
    );
    let stop = process::stop_on_signal()?;
    process::raise_open_files_limit();
    create_data_folder(&settings.data)?;

    // The profile needs the real port. A failure to get one is told after the store's, because for
    // a second server on the same data another port is not the remedy.
    let bound = Bound::new(&settings.listen, "--listen").await;
    let profile = NodeProfile {
        host: rustix::system::uname().nodename().to_string_lossy().into_owned(),
        listen: bound.as_ref().map_or_else(|_| settings.listen.address.clone(), |bound| bound.address.to_string()),
        release: env!("CARGO_PKG_VERSION").into(),
        workers: settings.workers.clone(),
    };
    let store = Store::open(&settings.store, profile, Clock::default()).await?;
    let served = async { serve(settings, &store, bound?, chosen_token, stop, alongside).await }.await;
    store.close().await;
    served
}

async fn serve(
    settings: &Settings,
    store: &Store,
    main: Bound,
    chosen_token: Option<String>,
    stop: CancellationToken,
    alongside: impl AsyncFnOnce(Access) -> Result<()>,
) -> Result<()> {
    let public_url = settings.public_url.as_deref().map(str::parse).transpose().context("public-url is not valid")?;
    let public = OptionFuture::from(settings.public_listen.as_ref().map(Bound::public)).await.transpose()?;
    let discovery = Discovery::new(settings.workers_folder.as_deref())?;
    let local_address = as_reached_locally(main.address);
    let (admin_token, record) = match chosen_token {
        Some(token) => (token, None),
        None => generated_token(settings, local_address)?,
    };
    let metrics_token = admin_token::for_metrics(&admin_token)?;
    let sandbox = Sandbox::start(wharfie_sandbox::Settings {
        cache_dir: settings.data.join("cache"),
        compiler: CompilerCommand::this_program().context("cannot find this executable")?,
        memory_budget: settings.memory_budget,
    })?;
    tokio::spawn(stop.clone().run_until_cancelled_owned(scheduling::follow_hogs(sandbox.clone())));
    let is_shared = matches!(settings.store, Location::Postgres(_));
    let outbound = Outbound::new(&wharfie_outbound::Settings { extra_cas: settings.extra_cas.clone() })?;
    // Jobs start with the engine, and their guests may call these at once.
    settings.conductor.provide(&outbound)?;
    let export = traces::Export::start(&outbound, store.node_id());
    let given = wharfie_engine::Settings {
        data: settings.data.clone(),
        only_workers: settings.workers.clone(),
        outbound: outbound.clone(),
        secrets: settings.secrets.open(&settings.data, is_shared)?,
        blobs: settings.blobs.open(&settings.data, is_shared)?,
        mounts: settings.mounts.clone(),
        traces: export.traces(),
    };
    let engine = Engine::start(store.clone(), sandbox, given).await?;
    wharfie_connectors::Connectors::new(&engine).start();
    let tokens = Tokens::new(&engine, &admin_token, metrics_token.as_deref());
    let bridges = bridges::open(settings, &Footing { engine: engine.clone(), outbound, tokens: tokens.clone() })?;
    let bridge_routes = bridges.iter().map(|bridge| bridge.clone().routes()).reduce(|all, next| all.merge(next));
    let routers = wharfie_api::routers(engine.clone(), tokens, public_url, bridge_routes.unwrap_or_default());
    let public_routes = bridges.iter().fold(routers.public, |all, bridge| all.merge(bridge.clone().public_routes()));
    let bridges: JoinSet<()> = bridges.into_iter().map(|bridge| bridge.run()).collect();
    if let Some(discovery) = discovery {
        stop.run_until_cancelled(discovery.start(&engine)).await;
    }
    let public_line = public.as_ref().map(|public| format!("\nserving hooks on {}", public.url()));
    let greeting = format!("listening on {}{}", main.url(), public_line.unwrap_or_default());
    let all_routes = dashboard::beside(routers.all, &main, &admin_token, &engine);
    let closing = CancellationToken::new();
    let serving = |bound: Bound, router| wharfie_api::serve(bound.listener, router, closing.clone().cancelled_owned());
    let public = OptionFuture::from(public.map(|public| serving(public, public_routes)));
    let mut api = tokio::spawn(join(serving(main, all_routes), public));

    tracing::info!(release = env!("CARGO_PKG_VERSION"), node = store.node_id(), data = %settings.data.display(), "started");
    // A server has work to do even if nobody reads its output.
    let _ = output::line(greeting);
    let ended = tokio::select! {
        biased;
        () = stop.cancelled() => Ok(()),
        ended = alongside(Access { address: local_address, admin_token }) => ended,
        failed = &mut api => {
            engine.drain(settings.shutdown_grace).await;
            return failed.map(drop).context("the API stopped");
        }
    };

    tracing::info!(grace = %Period(settings.shutdown_grace), "stopping once running jobs finish; signal again to stop now");
    // The record goes before the port does, so it never vouches for the port's next owner.
    drop(record);
    closing.cancel();
    let requests = timeout(settings.shutdown_grace.max(LEAST_REQUEST_GRACE), api);
    let drained = async {
        engine.drain(settings.shutdown_grace).await;
        // What a bridge has not delivered by then is stored, for the next start or another node.
        _ = timeout(BRIDGES_GRACE, bridges.join_all()).await;
    };
    if tokio::join!(drained, requests).1.is_err() {
        tracing::warn!("some requests did not finish in time, and were dropped");
    }
    // Requests and bridges may have outlasted the drain.
    engine.usage.finish().await;
    export.stop().await;
    ended
}

pub fn create_data_folder(data: &Path) -> Result<()> {
    let created = DirBuilder::new().recursive(true).mode(0o700).create(data);
    created.with_context(|| format!("cannot create the data folder {}; choose another with --data", data.display()))
}

fn generated_token(settings: &Settings, address: SocketAddr) -> Result<(String, Option<TokenRecord>)> {
    let path = settings.data.join(TOKEN_FILE);
    let token = admin_token::from_file(&path)?;
    tracing::info!("the admin token is in {}", path.display());
    let record = TokenRecord::publish(address, &token).inspect_err(|error| {
        tracing::warn!(%error, "commands will not find the admin token by themselves; give it to them in WHARFIE_TOKEN");
    });
    Ok((token, record.ok()))
}

/// Turns "every address", which cannot be dialled, into the loopback one.
pub fn as_reached_locally(mut address: SocketAddr) -> SocketAddr {
    match address.ip() {
        IpAddr::V4(Ipv4Addr::UNSPECIFIED) => address.set_ip(Ipv4Addr::LOCALHOST.into()),
        IpAddr::V6(Ipv6Addr::UNSPECIFIED) => address.set_ip(Ipv6Addr::LOCALHOST.into()),
        _ => {}
    }
    address
}
