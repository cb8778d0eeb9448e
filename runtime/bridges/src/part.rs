//! A task's place on the health board, for as long as it works.

use std::{
    collections::BTreeMap,
    sync::{Arc, Weak},
};

use parking_lot::Mutex;
use wharfie_engine::HealthBoard;

/// Lets a task share its part with the one that replaces it, so that a deploy keeps the activity.
pub(crate) struct Parts {
    bridge: &'static str,
    board: HealthBoard,
    live: Mutex<BTreeMap<String, Weak<Part>>>,
}

impl Parts {
    pub fn new(bridge: &'static str, board: HealthBoard) -> Self {
        Self { bridge, board, live: Mutex::default() }
    }

    pub fn named(&self, title: String) -> Arc<Part> {
        let mut live = self.live.lock();
        live.retain(|_, part| part.strong_count() > 0);
        live.get(&title).and_then(Weak::upgrade).unwrap_or_else(|| {
            let part = Arc::new(Part::new(self.bridge, &self.board, title.clone()));
            live.insert(title, Arc::downgrade(&part));
            part
        })
    }
}

/// Leaves the board when it is dropped.
pub(crate) struct Part {
    bridge: &'static str,
    board: HealthBoard,
    pub title: String,
}

impl Part {
    pub fn new(bridge: &'static str, board: &HealthBoard, title: String) -> Self {
        Self { bridge, board: board.clone(), title }
    }

    pub fn report(&self, trouble: Option<String>) {
        self.board.report(self.bridge, &self.title, trouble);
    }

    /// Notes what became of a batch's `messages`.
    pub fn count(&self, kind: &'static str, messages: usize) {
        if messages > 0 {
            self.board.record(self.bridge, &self.title, kind, messages, format!("{messages} in one batch"));
        }
    }

    /// Notes what became of one message.
    pub fn note(&self, kind: &'static str, detail: impl Into<String>) {
        self.board.record(self.bridge, &self.title, kind, 1, detail.into());
    }
}

impl Drop for Part {
    fn drop(&mut self) {
        self.board.forget(self.bridge, &self.title);
    }
}
