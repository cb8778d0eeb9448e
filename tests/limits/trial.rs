//! One way of coming up to a limit, and the judging of what happens there.

use futures_util::future::{LocalBoxFuture, join};

use super::{page::Row, rig::Rig};

/// How much of an amount was taken, or else the words of its refusal.
pub type Verdict<T = ()> = Result<T, String>;

type Attempt = Box<dyn for<'a> Fn(&'a Rig, usize) -> LocalBoxFuture<'a, Verdict<usize>>>;

pub struct Trial {
    /// The first cell of the page's row.
    pub row: &'static str,
    pub is_costly: bool,
    attempt: Attempt,
    past: Past,
    margin: usize,
    is_at_once: bool,
}

/// What happens past the limit.
enum Past {
    /// A refusal with the limit, a remedy and these words for the thing at fault.
    Refused(&'static str),
    /// A refusal with these words, which imply the limit.
    RefusedTersely(&'static str),
    Cut,
}

/// A trial of a limit past which `attempt` is refused, in words that hold `subject`.
pub fn refused(
    row: &'static str,
    subject: &'static str,
    attempt: impl AsyncFn(&Rig, usize) -> Verdict + Copy + 'static,
) -> Trial {
    let attempt: Attempt =
        Box::new(move |rig, amount| Box::pin(async move { attempt(rig, amount).await.map(|()| amount) }));
    Trial { row, is_costly: false, attempt, past: Past::Refused(subject), margin: 0, is_at_once: false }
}

/// A trial of a limit past which less is kept. `attempt` gives how much was.
pub fn cut(row: &'static str, attempt: impl AsyncFn(&Rig, usize) -> usize + Copy + 'static) -> Trial {
    let attempt: Attempt = Box::new(move |rig, amount| Box::pin(async move { Ok(attempt(rig, amount).await) }));
    Trial { row, is_costly: false, attempt, past: Past::Cut, margin: 0, is_at_once: false }
}

impl Trial {
    /// Keeps it out of the usual run.
    pub fn costly(self) -> Self {
        Self { is_costly: true, ..self }
    }

    /// For a limit that counts some overhead too: the lower try is `margin` short of it.
    pub fn within(self, margin: usize) -> Self {
        Self { margin, ..self }
    }

    /// For a length of time, whose two tries wait side by side.
    pub fn waiting(self) -> Self {
        Self { is_at_once: true, ..self.within(2).costly() }
    }

    pub fn tersely(self) -> Self {
        let Past::Refused(words) = self.past else { return self };
        Self { past: Past::RefusedTersely(words), ..self }
    }

    /// Panics unless the limit is where the page says.
    pub async fn run(&self, rig: &Rig) {
        let Row { limit, spellings, .. } = Row::of(self.row);
        let (low, high) = (limit - self.margin, limit + 1);
        let (below, above) = ((self.attempt)(rig, low), (self.attempt)(rig, high));
        let (below, above) = if self.is_at_once { join(below, above).await } else { (below.await, above.await) };
        assert_eq!(below, Ok(low), "{}: {low} is within the limit", self.row);
        match (&self.past, above) {
            (Past::Cut, Ok(kept)) => assert!(kept <= *limit, "{}: {kept} were kept", self.row),
            (Past::RefusedTersely(part), Err(words)) => assert!(words.contains(part), "{}: {words}", self.row),
            (Past::Refused(subject), Err(words)) => {
                let has_limit = spellings.iter().any(|spelling| words.contains(spelling));
                let has_remedy = ["; ", "help: "].iter().any(|lead| words.contains(lead));
                assert!(words.contains(subject) && has_limit && has_remedy, "{}: {words}", self.row);
            }
            (_, other) => panic!("{}: {high} gave {other:?}", self.row),
        }
    }
}
