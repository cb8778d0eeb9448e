//! Each limit that `docs/reference/limits.md` states, tried from both sides under a cap on memory and time.

mod attempts;
mod bridges;
mod cuts;
mod definitions;
mod installation;
mod jobs;
mod page;
mod rig;
mod tenants;
mod trial;

use std::{
    collections::BTreeSet,
    panic::AssertUnwindSafe,
    time::{Duration, Instant},
};

use futures_util::FutureExt;

use self::{rig::Rig, trial::Trial};
use crate::support::{Db, postgres, setting};

/// Ends a trial that hangs. The longest waits for five minutes.
const TIME_CAP: Duration = Duration::from_secs(420);
/// The most that the server may hold at any moment. It is four times the largest input.
const MEMORY_CAP: usize = 1 << 30;

fn all() -> impl Iterator<Item = Trial> {
    let groups = [jobs::trials, attempts::trials, cuts::trials, definitions::trials, tenants::trials, bridges::trials];
    groups.into_iter().flat_map(|trials| trials()).chain(installation::trials())
}

/// Runs them on one server, and tells of every one that fails. `TEST_LIMITS` picks rows by a part of their name,
/// or by several with `|` between.
async fn run(db: Db, trials: impl Iterator<Item = Trial>) {
    let (rig, mut failed) = (Rig::start(db).await, Vec::new());
    let chosen = setting("TEST_LIMITS", String::new());
    for trial in trials.filter(|trial| chosen.split('|').any(|part| trial.row.contains(part))) {
        let began = Instant::now();
        rig.begin_trial();
        let ending = tokio::time::timeout(TIME_CAP, AssertUnwindSafe(trial.run(&rig)).catch_unwind()).await;
        let peak = rig.peak_memory();
        println!("{:6.2} s {:5} MiB  {}", began.elapsed().as_secs_f64(), peak >> 20, trial.row);
        if !matches!(ending, Ok(Ok(()))) || peak > MEMORY_CAP {
            failed.push(trial.row);
        }
    }
    assert_eq!(failed, [""; 0]);
}

#[test]
fn every_row_of_the_page_has_a_trial() {
    let stated = BTreeSet::from_iter(page::ROWS.iter().map(|row| row.what.as_str()));
    let tried = BTreeSet::from_iter(all().map(|trial| trial.row));
    assert_eq!(stated.len(), page::ROWS.len(), "two rows have one name");
    assert_eq!(Vec::from_iter(stated.symmetric_difference(&tried).copied()), [""; 0]);
}

#[tokio::test]
async fn each_limit_is_where_the_page_says() {
    // Some trials have a SQL upstream.
    if postgres::is_installed() {
        run(Db::Sqlite, all().filter(|trial| !trial.is_costly)).await;
    }
}

#[tokio::test]
#[ignore = "takes minutes; docs/development.md has the command"]
async fn each_costly_limit_is_too() {
    run(Db::Sqlite, all().filter(|trial| trial.is_costly)).await;
}

#[tokio::test]
#[ignore = "takes minutes; docs/development.md has the command"]
async fn every_limit_is_the_same_on_postgres() {
    run(Db::Postgres, all()).await;
}
