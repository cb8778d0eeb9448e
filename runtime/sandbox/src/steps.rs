//! How a run's durable steps reach whoever keeps them.

use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use wharfie_model::{
    attempt::Outcome,
    blob::Blob,
    flow::{Child, Step},
    job::NewJob,
    state::Draft,
};

use crate::host::Unavailable;

/// A job's steps, as one run sees them. The sandbox sees to it that they have names of their own,
/// do not nest, and keep within the limits.
#[async_trait]
pub trait Steps: Send + Sync {
    /// The number and the record of a step that an earlier run made. Asked once for each step, as it begins.
    async fn recall(&self, name: &str) -> Result<Option<(u32, Step)>, Unavailable>;

    /// Takes a step whose body has ended. From here on, the run's reads must see the leg's effects.
    async fn record(&self, leg: Leg, end: BodyEnd) -> Result<(), Unavailable>;

    /// Takes a step that waits, and gives the outcome that the run ends with.
    async fn wait(&self, leg: Leg, pause: Pause) -> Result<Outcome, Unavailable>;

    /// Some of the children of the step with this `number`, from the place `from` on.
    async fn children(&self, number: u32, from: u32) -> Result<Vec<Child>, Unavailable>;

    /// Whether an upstream has asked for a pause, so that no failure is final.
    fn is_throttled(&self) -> bool;

    /// The bytes that are held for the run's recalls.
    fn weight(&self) -> usize {
        0
    }
}

/// A step's name, and all that the run has made since the step before.
#[derive(Debug)]
pub struct Leg {
    /// The name.
    pub name: String,
    /// The state writes, with the reads that they rest on.
    pub state: Draft,
    /// The jobs.
    pub jobs: Vec<NewJob>,
    /// The blobs.
    pub blobs: Vec<Blob>,
}

/// How a step's body ended.
#[derive(Debug)]
pub enum BodyEnd {
    /// With this value.
    Finished(Bytes),
    /// With a failure that is final, which the guest may go on to handle.
    Failed {
        /// The cause.
        message: String,
        /// Whether the job has no retry left.
        is_last_try: bool,
    },
}

/// What a step waits for.
#[derive(Debug)]
pub enum Pause {
    /// This much time.
    Sleep(Duration),
    /// The signal of this name, for this long at most.
    Signal(String, Duration),
    /// The ends of these new jobs.
    Children(Vec<NewJob>),
}
