//! Opens a PostgreSQL store: connects, migrates, joins, and starts the node's background work.

use std::sync::Arc;

use sqlx::{ConnectOptions, Connection, PgConnection, migrate::Migrator, postgres::PgConnectOptions};
use tokio_util::sync::CancellationToken;
use wharfie_model::time::Time;

use super::{
    Postgres,
    dialect::run_script,
    sessions::{Sessions, name_prefix},
    turns::TURN_CONNECTIONS,
    upkeep::READ_CLOCK,
};
use crate::{
    Clock, NodeProfile, OpenError, Result, StoreError,
    backend::{Backend, Context},
    node::Membership,
    sql::{Link, Statement, only},
};

pub(super) static MIGRATIONS: Migrator = sqlx::migrate!("migrations/postgres");
/// Pooled connections for reads, claims and background work.
const POOL_CONNECTIONS: u32 = 10;

pub(crate) async fn open(
    url: &str,
    profile: NodeProfile,
    clock: Clock,
) -> Result<(Arc<Context>, Arc<dyn Backend>), OpenError> {
    let (mut connection, options, place) = connect(url).await?;
    // The migrator holds an advisory lock, so nodes that start together take turns.
    MIGRATIONS.run_direct(None, &mut connection, false).await.map_err(|error| OpenError::migrating(&place, error))?;
    let context = join(&mut connection, profile, clock).await.map_err(|error| failed(&place, &error))?;
    _ = connection.close().await;

    let options = options.application_name(&format!("{}{}", name_prefix(context.node.installation), context.node.id));
    let backend = Arc::new(Postgres {
        context: context.clone(),
        sessions: Sessions::new(options.clone(), POOL_CONNECTIONS),
        turn_sessions: Sessions::new(options, TURN_CONNECTIONS),
        writer: Default::default(),
        peers: Default::default(),
        dead_rows: 0.into(),
        cut_off_at: None.into(),
        closed: CancellationToken::new(),
    });
    let background = backend.clone();
    tokio::spawn(async move {
        let work = async { tokio::join!(background.keep_in_touch(), background.keep_up()) };
        background.closed.run_until_cancelled(work).await;
    });
    Ok((context, backend))
}

/// Gives a first connection, how to make more, and what to call the database in a message.
pub(super) async fn connect(url: &str) -> Result<(PgConnection, PgConnectOptions, String), OpenError> {
    let options = parse(url)?.disable_statement_logging();
    let place = format!(
        "PostgreSQL database \"{}\" at {}:{} as user \"{}\"",
        options.get_database().unwrap_or(options.get_username()),
        options.get_host(),
        options.get_port(),
        options.get_username()
    );
    let connection = Sessions::new(options.clone(), 1).connect().await.map_err(|error| failed(&place, &error))?;
    Ok((connection, options, place))
}

fn failed(place: &str, error: &StoreError) -> OpenError {
    let remedy = "check that the server is running, and the URL's host, database, user and password";
    OpenError::failed(place, format!("{}; {remedy}", error.cause()))
}

/// No error quotes the URL, or a part that may be a piece of its password.
fn parse(url: &str) -> Result<PgConnectOptions, OpenError> {
    let options = url.parse::<PgConnectOptions>().ok();
    options
        .filter(|options| !url.contains('#') && !options.get_database().is_some_and(|name| name.contains('@')))
        .ok_or_else(|| {
            OpenError::failed(
                "the database",
                "its URL is malformed; write it like postgres://user:password@host:5432/database?sslmode=verify-full, \
             and percent-encode any / ? # @ or % in the password",
            )
        })
}

async fn join(connection: &mut PgConnection, profile: NodeProfile, clock: Clock) -> Result<Arc<Context>> {
    let clock = clock.following(Time(only(connection.fetch(Statement::new(READ_CLOCK)).await?)?.next()?));
    run_script(connection, "BEGIN").await?;
    let node = Membership::join(connection, profile, clock.now()).await?;
    run_script(connection, "DELETE FROM receipts WHERE node NOT IN (SELECT id FROM nodes); COMMIT").await?;
    Ok(Context::new(clock, node))
}
