//! A subscription's or a publisher's place on the health board.

use std::{
    collections::BTreeMap,
    sync::{Arc, Weak},
};

use parking_lot::Mutex;
use wharfie_engine::HealthBoard;

use super::BRIDGE;

/// Lets a task share its part with the one that replaces it, so that a deploy keeps the activity.
pub(super) struct Parts {
    board: HealthBoard,
    live: Mutex<BTreeMap<String, Weak<Part>>>,
}

impl Parts {
    pub fn new(board: HealthBoard) -> Self {
        Self { board, live: Mutex::default() }
    }

    pub fn named(&self, title: String) -> Arc<Part> {
        let mut live = self.live.lock();
        live.retain(|_, part| part.strong_count() > 0);
        live.get(&title).and_then(Weak::upgrade).unwrap_or_else(|| {
            let part = Arc::new(Part { board: self.board.clone(), title: title.clone() });
            live.insert(title, Arc::downgrade(&part));
            part
        })
    }
}

/// Leaves the board when it is dropped.
pub(super) struct Part {
    board: HealthBoard,
    pub title: String,
}

impl Part {
    pub fn report(&self, trouble: Option<String>) {
        self.board.report(BRIDGE, &self.title, trouble);
    }

    /// Notes what became of a batch's `messages`.
    pub fn count(&self, kind: &'static str, messages: usize) {
        if messages > 0 {
            self.board.record(BRIDGE, &self.title, kind, messages, format!("{messages} in one batch"));
        }
    }

    /// Notes a message that went wrong.
    pub fn note_failure(&self, kind: &'static str, cause: &str) {
        self.board.record(BRIDGE, &self.title, kind, 1, cause.to_owned());
    }
}

impl Drop for Part {
    fn drop(&mut self) {
        self.board.forget(BRIDGE, &self.title);
    }
}
