//! Deploys the components in a folder and those that `CONNECTOR_…` variables declare, and follows their changes.

mod environment;
mod follower;
mod placements;
mod scan;
mod sources;

use std::{
    path::{self, Path},
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use tokio::{
    sync::oneshot,
    task::spawn_blocking,
    time::{sleep, timeout},
};
use wharfie_engine::{Engine, access::Actor};

use self::{
    environment::Environment,
    follower::Follower,
    scan::{Scanner, Survey},
};

/// Its name on the health board and for its state.
const NAME: &str = "discovery";
/// The part on the health board that stands for the whole.
const SCAN: &str = "scan";
const SCAN_EVERY: Duration = Duration::from_millis(500);
/// How often the store is asked what operators and other nodes have done, while no file changes.
const REVIEW_EVERY: Duration = Duration::from_secs(5);
const REREAD_EVERY: Duration = Duration::from_secs(30);
/// How long a start waits for the workers that are there already.
const START_WAIT: Duration = Duration::from_secs(30);

pub struct Discovery(Scanner);

impl Discovery {
    /// Nothing if there is neither a folder nor a declaration. Fails on a folder that cannot be read.
    pub fn new(folder: Option<&Path>) -> Result<Option<Self>> {
        let environment = Environment::read()?;
        let checked =
            |folder| sources::in_folder(folder).and_then(|_| Ok(path::absolute(folder)?.components().collect()));
        let folder = folder.map(checked).transpose().context("--workers takes a folder of .wasm files")?;
        Ok((folder.is_some() || !environment.sources().is_empty()).then(|| Self(Scanner::new(folder, environment))))
    }

    /// Follows the sources until the node stops. Returns once those that are there have been tried.
    pub async fn start(self, engine: &Engine) {
        let (started, first_pass) = oneshot::channel();
        let following = Actor::part(NAME).perform(follow(self.0, engine.clone(), started));
        tokio::spawn(engine.bridges.stopping().clone().run_until_cancelled_owned(following));
        _ = timeout(START_WAIT, first_pass).await;
    }
}

async fn follow(mut scanner: Scanner, engine: Engine, started: oneshot::Sender<()>) {
    let folder = scanner.folder.as_ref().map(|folder| folder.display().to_string());
    let mut follower = Follower::new(engine.clone(), scanner.environment.clone(), folder);
    let (mut started, mut followed) = (Some(started), Survey::default());
    let (mut review_at, mut reread_at) = (Instant::now(), Instant::now() + REREAD_EVERY);
    loop {
        if reread_at <= Instant::now() {
            scanner.forget_faults();
            reread_at = Instant::now() + REREAD_EVERY;
        }
        let Ok((scanned, returned)) = spawn_blocking(move || (scanner.scan(), scanner)).await else {
            return engine.bridges.health.report(
                NAME,
                SCAN,
                Some("it hit an internal fault; restart the server".into()),
            );
        };
        scanner = returned;
        let pass = async {
            let survey = scanned?;
            if survey != followed || review_at <= Instant::now() {
                let is_pending = follower.follow(&survey).await?;
                (followed, review_at) =
                    (survey, Instant::now() + if is_pending { SCAN_EVERY * 2 } else { REVIEW_EVERY });
            }
            anyhow::Ok(())
        };
        let trouble = pass.await.err().map(|error| format!("{error:#}"));
        engine.bridges.health.report(NAME, SCAN, trouble);
        drop(started.take());
        sleep(SCAN_EVERY).await;
    }
}
