//! How many messages a subscription lets the broker send ahead. Brokers count messages and not bytes,
//! so the window narrows while large ones pile up, and widens again after them.

/// The most that a subscription holds in uncommitted jobs, beyond the one that passes it.
const HELD_BYTES: usize = 64 << 20;
/// A narrow window is judged by the largest of this many messages.
const SAMPLE: usize = 1_000;

pub(super) struct Window {
    pub size: u16,
    widest: u16,
    seen: usize,
    largest: usize,
}

impl Window {
    pub fn new(prefetch: u16) -> Self {
        Self { size: prefetch, widest: prefetch, seen: 0, largest: 1 }
    }

    /// Notes a message of `bytes`, with which `held` bytes are uncommitted. Says whether the size has changed.
    pub fn adapt(&mut self, bytes: usize, held: usize) -> bool {
        (self.seen, self.largest) = (self.seen + 1, self.largest.max(bytes));
        let fitting = u16::try_from(HELD_BYTES / 2 / self.largest).unwrap_or(u16::MAX).clamp(1, self.widest);
        let size = match held > HELD_BYTES {
            true => fitting.min(self.size.div_ceil(2)),
            false if self.seen < SAMPLE => return false,
            // Each change costs a connection, so a small gain is not worth one.
            false if fitting == self.widest || fitting / 2 >= self.size => fitting,
            false => self.size,
        };
        (self.seen, self.largest) = (0, 1);
        std::mem::replace(&mut self.size, size) != size
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_window_narrows_only_when_large_messages_pile_up_and_widens_after_them() {
        const LARGE: usize = 8 << 20;
        let mut window = Window::new(2_000);
        assert!((0..2 * SAMPLE).all(|_| !window.adapt(LARGE, LARGE)));
        assert!(window.adapt(LARGE, HELD_BYTES + 1));
        assert_eq!(window.size, 4);

        assert!((0..SAMPLE).all(|_| !window.adapt(LARGE, 4 * LARGE)));
        assert_eq!((0..3 * SAMPLE).filter(|_| window.adapt(500, 500)).count(), 1);
        assert_eq!(window.size, 2_000);
    }
}
