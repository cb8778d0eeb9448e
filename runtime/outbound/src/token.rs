//! Cached access tokens. How one is obtained is the caller's business.

use std::{convert::Infallible, sync::Arc, time::Duration};

use foldhash::HashMap;
use futures_util::FutureExt;
use parking_lot::Mutex;
use tokio::time::Instant;
use wharfie_model::{
    name::Scope,
    secret::{ExposeSecret, Secret},
    upstream::CallError,
};

use crate::{
    Mask,
    tenant::{Tenancy, is_same},
};

/// A token is renewed this long before its end, or for the last quarter of a short life.
const RENEW_AHEAD: Duration = Duration::from_secs(60);
const LONGEST_LIFE: Duration = Duration::from_secs(24 * 3600);
const LONGEST_REST: Duration = Duration::from_secs(30);

/// What an issuer answers.
pub struct Issued {
    /// The token.
    pub value: Secret,
    /// How long it is good for.
    pub lifetime: Duration,
}

/// A token in use.
pub struct Token {
    /// The token.
    pub value: Secret,
    /// Masks it, and the one before it.
    pub mask: Mask,
}

/// The slots by owner and credentials, so that a token outlives a deploy but not a rotation.
#[derive(Default)]
pub(crate) struct Tokens(Mutex<HashMap<(Scope, String), Arc<TokenSlot>>>);

impl Tokens {
    pub fn slot(&self, owner: &Scope, credentials: String) -> Arc<TokenSlot> {
        let mut slots = self.0.lock();
        slots.retain(|_, slot| Arc::strong_count(slot) > 1 || slot.state.lock().valid().is_some());
        slots.entry((owner.clone(), credentials)).or_default().clone()
    }
}

/// The token for one set of credentials.
#[derive(Default)]
pub struct TokenSlot {
    state: Mutex<State>,
    fetching: tokio::sync::Mutex<()>,
}

#[derive(Default)]
struct State {
    held: Option<Held>,
    /// The last fetch's failure, and until when it stands for new ones.
    failure: Option<(CallError, Instant)>,
    /// Failed fetches and refused tokens since a token was last accepted.
    setbacks: u32,
    /// The ceilings that all this was learnt under.
    tenancy: Tenancy,
}

struct Held {
    token: Arc<Token>,
    renew_at: Instant,
    ends_at: Instant,
    is_refused: bool,
}

impl TokenSlot {
    /// The cached token, or one from `fetch`. Only one fetch runs at a time, and none soon after a failure.
    pub async fn get<F>(&self, fetch: impl FnOnce() -> F) -> Result<Arc<Token>, CallError>
    where
        F: Future<Output = Result<Issued, CallError>>,
    {
        let Ok(answer) = self.try_get(|| fetch().map(Ok::<_, Infallible>)).await;
        answer
    }

    /// Like [`Self::get`], for a fetch that can also end with an `E`, which is not held against the issuer.
    pub async fn try_get<F, E>(&self, fetch: impl FnOnce() -> F) -> Result<Result<Arc<Token>, CallError>, E>
    where
        F: Future<Output = Result<Result<Issued, CallError>, E>>,
    {
        let valid = {
            let state = self.state.lock();
            if let Some(settled) = state.settled() {
                return Ok(settled);
            }
            state.valid()
        };
        let _turn = match (self.fetching.try_lock(), valid) {
            (Ok(turn), _) => turn,
            (Err(_), Some(token)) => return Ok(Ok(token)),
            (Err(_), None) => self.fetching.lock().await,
        };
        if let Some(settled) = self.state.lock().settled() {
            return Ok(settled);
        }
        let (asked_at, answer) = (Instant::now(), fetch().await?);
        let mut state = self.state.lock();
        Ok(match answer {
            Ok(issued) => Ok(state.hold(issued, asked_at)),
            Err(error) => {
                state.setbacks = state.setbacks.saturating_add(1);
                state.failure = Some((error.clone(), Instant::now() + rest_after(state.setbacks)));
                state.valid().ok_or(error)
            }
        })
    }

    /// Forgets all that came of other ceilings than these.
    pub(crate) fn keep_within(&self, tenancy: Tenancy) {
        let mut state = self.state.lock();
        if !is_same(&state.tenancy, &tenancy) {
            *state = State { tenancy, ..State::default() };
        }
    }

    /// The latest token, if a service has refused it.
    pub fn refused(&self) -> Option<Arc<Token>> {
        self.state.lock().held.as_ref().filter(|held| held.is_refused).map(|held| held.token.clone())
    }

    /// The latest token, even if it is no longer good.
    pub(crate) fn latest(&self) -> Option<Arc<Token>> {
        self.state.lock().held.as_ref().map(|held| held.token.clone())
    }

    /// Notes how a service took `token`. A refused one is dropped: at once, unless those before it were refused too.
    pub fn report(&self, token: &Arc<Token>, is_refused: bool) {
        let State { held, setbacks, failure, .. } = &mut *self.state.lock();
        let Some(held) = held.as_mut().filter(|held| Arc::ptr_eq(&held.token, token) && !held.is_refused) else {
            return;
        };
        if is_refused {
            let end = held.ends_at.min(Instant::now() + rest_after(setbacks.saturating_sub(1)));
            (held.renew_at, held.ends_at, held.is_refused) = (end, end, true);
            *setbacks = setbacks.saturating_add(1);
        } else if failure.is_none() {
            *setbacks = 0;
        }
    }
}

impl State {
    fn valid(&self) -> Option<Arc<Token>> {
        self.held.as_ref().filter(|held| Instant::now() < held.ends_at).map(|held| held.token.clone())
    }

    /// The answer, if no fetch is called for.
    fn settled(&self) -> Option<Result<Arc<Token>, CallError>> {
        match (&self.held, &self.failure) {
            (Some(held), _) if Instant::now() < held.renew_at => Some(Ok(held.token.clone())),
            (_, Some((error, until))) if Instant::now() < *until => Some(self.valid().ok_or_else(|| error.clone())),
            _ => None,
        }
    }

    fn hold(&mut self, Issued { value, lifetime }: Issued, asked_at: Instant) -> Arc<Token> {
        let values = self.held.iter().map(|held| &held.token.value).chain([&value]);
        let token = Arc::new(Token { mask: Mask::of(values.map(ExposeSecret::expose_secret)), value });
        let lifetime = lifetime.min(LONGEST_LIFE);
        let ends_at = asked_at + lifetime;
        let renew_at = ends_at - renew_ahead(lifetime);
        (self.held, self.failure) = (Some(Held { token: token.clone(), renew_at, ends_at, is_refused: false }), None);
        token
    }
}

/// How long before its end a token of this `lifetime` is renewed.
pub fn renew_ahead(lifetime: Duration) -> Duration {
    RENEW_AHEAD.min(lifetime / 4)
}

/// Nothing, then a second, doubling.
fn rest_after(setbacks: u32) -> Duration {
    Duration::from_secs((1 << setbacks.min(6)) / 2).min(LONGEST_REST)
}

#[cfg(test)]
mod tests {
    use wharfie_model::upstream::CallFault;

    use super::*;

    /// The token that the slot gives if a fetch would give `next`, where an empty one fails.
    async fn get(slot: &TokenSlot, next: &str) -> Option<String> {
        let answer = match next {
            "" => Err(CallError { kind: CallFault::Credentials, message: String::new() }),
            _ => Ok(Issued { value: next.into(), lifetime: Duration::from_secs(3600) }),
        };
        Some(slot.get(async || answer).await.ok()?.value.expose_secret().to_owned())
    }

    fn make_due(slot: &TokenSlot) {
        slot.state.lock().held.as_mut().unwrap().renew_at = Instant::now();
    }

    #[tokio::test]
    async fn a_token_is_renewed_early_and_serves_on_if_that_fails() {
        let slot = TokenSlot::default();
        assert_eq!([get(&slot, "a").await.unwrap(), get(&slot, "b").await.unwrap()], ["a", "a"]);
        assert!(slot.state.lock().held.as_ref().is_some_and(|held| held.ends_at - held.renew_at == RENEW_AHEAD));
        make_due(&slot);
        assert_eq!(get(&slot, "b").await.unwrap(), "b");
        make_due(&slot);
        assert_eq!(get(&slot, "").await.unwrap(), "b");
    }

    #[tokio::test]
    async fn an_issuer_that_keeps_failing_is_left_to_rest() {
        let slot = TokenSlot::default();
        slot.state.lock().setbacks = 10;
        assert_eq!([get(&slot, "").await, get(&slot, "a").await], [None, None]);
        slot.state.lock().failure.as_mut().unwrap().1 = Instant::now();
        assert_eq!(get(&slot, "a").await.unwrap(), "a");

        let token = slot.state.lock().valid().unwrap();
        slot.report(&token, true);
        assert_eq!(get(&slot, "b").await.unwrap(), "a");
    }
}
