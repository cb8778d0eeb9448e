//! A recording as it grows, within its own limit and the node's.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::{Instant, SystemTime},
};

use parking_lot::Mutex;
use tokio::task::JoinHandle;
use wharfie_model::limits::show_bytes;
use wharfie_sandbox::{Ambient, Clock};

use crate::tape::{Ask, Call, End, Heard, Said, add_sent};

/// What all of a node's unfinished recordings may hold, beyond [`UNCOUNTED_BYTES`] each.
const NODE_BYTES: usize = 256 << 20;
/// Most recordings stay under this, and so touch nothing that is shared.
const UNCOUNTED_BYTES: usize = 64 << 10;
/// After this many readings a clock moves in steps, so that a guest that spins on it fills no recording.
const EXACT_READINGS: usize = 1024;
const STEP_NANOSECONDS: u64 = 1_000_000;

/// The memory that a node's recorders share.
#[derive(Clone, Default)]
pub struct Allowance(Arc<AtomicUsize>);

pub struct Reel {
    pub state: Mutex<State>,
    began: Instant,
}

pub struct State {
    pub heard: Heard,
    /// The tasks that read on in bodies which the guest dropped.
    pub readers: Vec<JoinHandle<()>>,
    open_calls: usize,
    size: usize,
    limit: usize,
    allowance: Allowance,
}

/// A call's place in the recording. It has none if the recording had been cut short.
#[derive(Clone, Copy)]
pub struct Place(Option<usize>);

impl Reel {
    pub fn new(limit: usize, allowance: Allowance) -> Self {
        let state = State { heard: Heard::default(), readers: Vec::new(), open_calls: 0, size: 0, limit, allowance };
        Self { state: Mutex::new(state), began: Instant::now() }
    }

    pub fn ask(&self, ask: Ask, sent: &[u8]) -> Place {
        let mut state = self.state.lock();
        if !state.make_room(size_of::<Call>() + ask.weight()) {
            return Place(None);
        }
        let call = Call { ask, sent: Vec::new(), overlaps: state.open_calls > 0, answer: Said::Nothing };
        state.open_calls += 1;
        state.heard.calls.push(call);
        let place = Place(Some(state.heard.calls.len() - 1));
        state.add_sent(place, sent);
        place
    }

    pub fn answer(&self, place: Place, answer: Said) {
        let size = postcard::serialize_with_flavor(&answer, postcard::ser_flavors::Size::default());
        let mut state = self.state.lock();
        state.open_calls = state.open_calls.saturating_sub(1);
        if let Some(call) = state.grow(place, size.unwrap_or_default()) {
            call.answer = answer;
        }
    }

    pub fn add_piece(&self, place: Place, piece: &[u8]) {
        let mut state = self.state.lock();
        if let Some(stream) = state.grow(place, size_of::<usize>() + piece.len()).and_then(|it| it.answer.stream()) {
            stream.bytes.extend_from_slice(piece);
            stream.pieces.push(piece.len());
        }
    }

    pub fn end_stream(&self, place: Place, end: End) {
        let mut state = self.state.lock();
        let stream = state.grow(place, 0).and_then(|call| call.answer.stream());
        if let Some(stream) = stream.filter(|stream| matches!(stream.end, End::Open)) {
            stream.end = end;
        }
    }
}

impl State {
    pub fn add_sent(&mut self, place: Place, bytes: &[u8]) {
        let added = self.grow(place, 0).map_or(0, |call| add_sent(&mut call.sent, bytes));
        self.make_room(added);
    }

    fn grow(&mut self, Place(index): Place, bytes: usize) -> Option<&mut Call> {
        self.make_room(bytes).then(|| self.heard.calls.get_mut(index?))?
    }

    /// Cuts the recording short if there is none.
    fn make_room(&mut self, bytes: usize) -> bool {
        if self.heard.cut.is_some() {
            return false;
        }
        if bytes > self.limit - self.size {
            self.heard.cut = Some(format!(
                "the recording was cut short at its limit of {}; raise `max_size` under [recording] in \
                 wharfie.toml, deploy, and record again with `wharfie jobs retry --record`",
                show_bytes(self.limit)
            ));
            return false;
        }
        let more = counted(self.size + bytes) - counted(self.size);
        let take = |used: usize| Some(used + more).filter(|used| *used <= NODE_BYTES);
        if more > 0 && self.allowance.0.try_update(Relaxed, Relaxed, take).is_err() {
            self.heard.cut = Some(format!(
                "the recording was cut short, because those of running attempts had filled the {} that a node \
                 has for them; record again with `wharfie jobs retry --record` when fewer are running",
                show_bytes(NODE_BYTES)
            ));
            return false;
        }
        self.size += bytes;
        true
    }
}

fn counted(size: usize) -> usize {
    size.saturating_sub(UNCOUNTED_BYTES)
}

impl Drop for State {
    fn drop(&mut self) {
        if counted(self.size) > 0 {
            self.allowance.0.fetch_sub(counted(self.size), Relaxed);
        }
    }
}

impl Ambient for Reel {
    fn seed(&self) -> [u8; 32] {
        *self.state.lock().heard.seed.get_or_insert_with(rand::random)
    }

    fn read(&self, clock: Clock) -> u64 {
        let now = match clock {
            Clock::Wall => SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default(),
            Clock::Monotonic => self.began.elapsed(),
        };
        let now = u64::try_from(now.as_nanos()).unwrap_or(u64::MAX);
        let mut state = self.state.lock();
        let readings = &mut state.heard.clocks[clock as usize];
        if readings.len() >= EXACT_READINGS
            && let Some((last, times)) = readings.last_mut().filter(|(last, _)| now.abs_diff(*last) < STEP_NANOSECONDS)
        {
            *times += 1;
            return *last;
        }
        if state.make_room(size_of::<(u64, u32)>()) {
            state.heard.clocks[clock as usize].push((now, 1));
        }
        now
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn recordings_share_the_nodes_memory_and_give_it_back() {
        let allowance = Allowance::default();
        let [first, second] = [(); 2].map(|()| Reel::new(usize::MAX, allowance.clone()));
        assert!(first.state.lock().make_room(NODE_BYTES + UNCOUNTED_BYTES));
        assert!(second.state.lock().make_room(UNCOUNTED_BYTES));
        assert!(!second.state.lock().make_room(1));
        assert!(second.state.lock().heard.cut.as_ref().unwrap().contains("when fewer are running"));
        drop((first, second));
        assert_eq!(allowance.0.load(Relaxed), 0);
    }
}
