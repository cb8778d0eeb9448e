//! Servers, databases and guests for tests. Everything lives in temporary folders and on loopback.

mod api;
pub mod clients;
mod command;
mod compiled;
pub mod guests;
pub mod installed;
mod jobs;
pub mod load;
pub mod openssl;
mod port;
pub mod postgres;
mod probe;
pub mod projects;
pub mod rabbitmq;
pub mod s3;
mod server;
mod site;
mod stalled;
pub mod upstream;
mod values;

use std::{
    fmt::Debug,
    str::FromStr,
    time::{Duration, Instant},
};

pub use self::{
    api::{Api, Reply},
    command::{Ran, binary, wharfie},
    port::Port,
    server::Server,
    site::{Db, Site, TOKEN},
    stalled::Stalled,
    values::{assert_mentions, outcomes, pattern, text, time},
};

/// Makes a test on each store from each `async fn name(db: Db)`.
macro_rules! on_both_stores {
    ($($test:ident),+ $(,)?) => {$(
        mod $test {
            #[tokio::test]
            async fn sqlite() {
                super::$test($crate::support::Db::Sqlite).await;
            }

            #[tokio::test]
            async fn postgres() {
                if $crate::support::postgres::is_installed() {
                    super::$test($crate::support::Db::Postgres).await;
                }
            }
        }
    )+};
}

/// Polls until `probe` gives something. The limit is only there to end a test that hangs.
pub async fn eventually<T>(what: &str, mut probe: impl AsyncFnMut() -> Option<T>) -> T {
    let began = Instant::now();
    loop {
        if let Some(found) = probe().await {
            return found;
        }
        assert!(began.elapsed() < Duration::from_secs(120), "gave up waiting until {what}");
        pause_since(began).await;
    }
}

/// The longer a wait has lasted the less often it polls, or polls would crowd out the work that they wait for.
async fn pause_since(began: Instant) {
    tokio::time::sleep((began.elapsed() / 8).clamp(Duration::from_millis(15), Duration::from_millis(500))).await;
}

/// For a test that must act within some time that it sets itself: tries `trial` with ever longer
/// times, from `shortest`, until the machine has kept up and it gives something.
pub async fn given_enough_time<T>(shortest: Duration, mut trial: impl AsyncFnMut(Duration) -> Option<T>) -> T {
    let mut time = shortest;
    loop {
        if let Some(found) = trial(time).await {
            return found;
        }
        assert!(time < Duration::from_secs(15), "even {time:?} was not enough");
        time *= 3;
    }
}

/// A size or a seed, which a run at full scale sets in the environment.
pub fn setting<T: FromStr<Err: Debug>>(variable: &str, default: T) -> T {
    std::env::var(variable).map_or(default, |text| text.parse().expect(variable))
}
