//! Recalls the steps that the recorded attempt recalled. Any other runs, and commits to memory.

use std::collections::HashMap;

use async_trait::async_trait;
use bytes::Bytes;
use wharfie_model::{
    attempt::Outcome,
    flow::{Child, FlowChange, Step},
    state::{Write, added},
};
use wharfie_sandbox::{BodyEnd, Host, Leg, Pause, Steps, Unavailable};

use super::player::Player;
use crate::tape::{
    Ask, Said,
    steps::{sent_writes, writes_of},
};

/// What a replay knows of the state. A key is read anew after each step.
#[derive(Default)]
pub struct KnownState(HashMap<String, Known>);

struct Known {
    value: Option<Bytes>,
    /// Whether a step wrote it as the recorded attempt did not, so that recorded reads no longer hold.
    has_diverged: bool,
}

impl KnownState {
    /// What a read of `key` gives, where the recording says `recorded`; nothing if nobody knows.
    pub fn read(&mut self, key: &str, recorded: Option<Option<Bytes>>) -> Option<Option<Bytes>> {
        if let Some(value) = recorded.filter(|_| !self.0.get(key).is_some_and(|known| known.has_diverged)) {
            self.0.insert(key.into(), Known { value, has_diverged: false });
        }
        self.0.get(key).map(|known| known.value.clone())
    }

    fn write(&mut self, key: String, write: Write, has_diverged: bool) {
        let before = self.0.remove(&key);
        let value = match (write, before) {
            (Write::Set { value, .. }, _) => Some(value),
            (Write::Delete, _) => None,
            (Write::Add(amount), Some(before)) => added(&key, before.value.as_deref(), amount).ok(),
            (Write::Add(_), None) => return,
        };
        self.0.insert(key, Known { value, has_diverged });
    }
}

#[async_trait]
impl Steps for Player {
    async fn recall(&self, name: &str) -> Result<Option<(u32, Step)>, Unavailable> {
        let Some(Said::Step(Some(recalled))) = self.0.answer(&Ask::Step(name.into()), &[]).await else {
            return Ok(None);
        };
        Ok(Some(recalled.into_step(name, self.now())))
    }

    async fn record(&self, leg: Leg, _: BodyEnd) -> Result<(), Unavailable> {
        let (writes, mut script) = (writes_of(&leg.state), self.0.script.lock());
        let is_recorded = script.take(&Ask::EndStep(leg.name), &sent_writes(&writes)).is_some();
        let (has_diverged, mut state) = (!(is_recorded && script.last_sent_the_same), self.0.state.lock());
        writes.into_iter().for_each(|(key, write)| state.write(key, write, has_diverged));
        Ok(())
    }

    /// Nothing on the tape comes after a new wait, so the replay ends there, whatever it waits for.
    async fn wait(&self, leg: Leg, _: Pause) -> Result<Outcome, Unavailable> {
        Ok(match self.0.take(&Ask::EndStep(leg.name.clone()), &[]) {
            Some(Said::Fatal(error)) => Outcome::Fatal(error),
            _ => FlowChange::new(0, 0).sleep(&leg.name, self.now(), self.now()),
        })
    }

    async fn children(&self, number: u32, from: u32) -> Result<Vec<Child>, Unavailable> {
        let ask = Ask::Children(number, from);
        Ok(match self.0.answer(&ask, &[]).await {
            Some(Said::Children(children)) => children.into_iter().map(Into::into).collect(),
            _ => self.0.made_up(&ask, "it was given no results", Vec::new()),
        })
    }

    fn is_throttled(&self) -> bool {
        false
    }
}
