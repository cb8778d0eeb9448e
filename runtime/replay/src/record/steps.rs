//! Records what a run learns of its job's durable steps.

use async_trait::async_trait;
use wharfie_model::{
    attempt::Outcome,
    flow::{Child, Step},
};
use wharfie_sandbox::{BodyEnd, Leg, Pause, Steps, Unavailable};

use super::Recorder;
use crate::tape::{
    Ask, Said,
    steps::{Recalled, sent_writes, writes_of},
};

impl Recorder {
    fn own_steps(&self) -> Result<&dyn Steps, Unavailable> {
        self.host.steps().ok_or(Unavailable)
    }
}

#[async_trait]
impl Steps for Recorder {
    async fn recall(&self, name: &str) -> Result<Option<(u32, Step)>, Unavailable> {
        let recalled = self.own_steps()?.recall(name).await?;
        self.note(Ask::Step(name.into()), Said::Step(recalled.as_ref().map(Recalled::of)));
        Ok(recalled)
    }

    async fn record(&self, leg: Leg, end: BodyEnd) -> Result<(), Unavailable> {
        let place = self.reel.ask(Ask::EndStep(leg.name.clone()), &sent_writes(&writes_of(&leg.state)));
        self.reel.answer(place, Said::Yes);
        self.own_steps()?.record(leg, end).await
    }

    async fn wait(&self, leg: Leg, pause: Pause) -> Result<Outcome, Unavailable> {
        let name = leg.name.clone();
        let outcome = self.own_steps()?.wait(leg, pause).await?;
        if let Outcome::Fatal(error) = &outcome {
            self.note(Ask::EndStep(name), Said::Fatal(error.clone()));
        }
        Ok(outcome)
    }

    async fn children(&self, number: u32, from: u32) -> Result<Vec<Child>, Unavailable> {
        let children = self.own_steps()?.children(number, from).await?;
        self.note(Ask::Children(number, from), Said::Children(children.iter().map(Into::into).collect()));
        Ok(children)
    }

    fn is_throttled(&self) -> bool {
        self.own_steps().is_ok_and(Steps::is_throttled)
    }

    fn weight(&self) -> usize {
        self.own_steps().map_or(0, Steps::weight)
    }
}
