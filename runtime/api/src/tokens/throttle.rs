//! This node's record of failed sign-ins, by address.

use std::{
    cmp::Reverse,
    collections::HashMap,
    net::{IpAddr, Ipv6Addr},
    time::Duration,
};

use parking_lot::Mutex;
use serde::Serialize;
use utoipa::ToSchema;
use wharfie_model::time::Time;

/// How many different wrong tokens an address may try in a [`WINDOW`].
const GUESSES: usize = 10;
const WINDOW: Duration = Duration::from_secs(60);
/// Beyond this many, the address that failed longest ago is forgotten.
const MOST_ADDRESSES: usize = 1_000;

/// The failed sign-ins from one address.
#[derive(Clone, Serialize, ToSchema)]
#[schema(as = FailedSignIns)]
pub struct Failures {
    /// For IPv6, the start of the /64 network.
    #[schema(value_type = String)]
    address: IpAddr,
    count: u64,
    first_at: Time,
    last_at: Time,
    /// The last expired token that it sent, as `namespace/name`.
    expired_token: Option<String>,
    /// Until when it gets 429 for any new wrong token.
    throttled_until: Option<Time>,
}

struct Record {
    failures: Failures,
    window_ends: Time,
    /// The digests of this window's wrong tokens. To repeat one is no guess: that is a client whose token
    /// was revoked, and it must go on hearing so.
    tried: Vec<[u8; 32]>,
}

#[derive(Default)]
pub struct Throttle(Mutex<HashMap<IpAddr, Record>>);

impl Throttle {
    /// Notes a failure. If it is one guess too many, gives the time until the address may try again.
    pub fn fail(&self, address: IpAddr, digest: &[u8; 32], expired: Option<String>, now: Time) -> Option<Duration> {
        let address = match address {
            // One party has a whole network of these.
            IpAddr::V6(own) if !own.is_loopback() => Ipv6Addr::from_bits(own.to_bits() >> 64 << 64).into(),
            other => other,
        };
        let mut records = self.0.lock();
        if records.len() >= MOST_ADDRESSES && !records.contains_key(&address) {
            let stalest = records.values().min_by_key(|record| record.failures.last_at)?.failures.address;
            records.remove(&stalest);
        }
        let Record { failures, window_ends, tried } = records.entry(address).or_insert_with(|| Record {
            failures: Failures {
                address,
                count: 0,
                first_at: now,
                last_at: now,
                expired_token: None,
                throttled_until: None,
            },
            window_ends: now,
            tried: Vec::new(),
        });
        (failures.count, failures.last_at) = (failures.count + 1, now);
        failures.expired_token = expired.or(failures.expired_token.take());
        if *window_ends <= now {
            (*window_ends, *tried) = (now + WINDOW, Vec::new());
        }
        if tried.contains(digest) {
            return None;
        } else if tried.len() < GUESSES {
            tried.push(*digest);
            return None;
        }
        if failures.throttled_until.replace(*window_ends) != Some(*window_ends) {
            tracing::warn!(%address, failures = failures.count, "throttling an address that sends wrong tokens");
        }
        Some(window_ends.since(now))
    }

    pub fn list(&self, now: Time) -> Vec<Failures> {
        let mut all = Vec::from_iter(self.0.lock().values().map(|record| record.failures.clone()));
        all.iter_mut().for_each(|failures| _ = failures.throttled_until.take_if(|until| *until <= now));
        all.sort_by_key(|failures| Reverse(failures.last_at));
        all
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_new_guesses_are_throttled_and_only_for_their_window() {
        let (throttle, start) = (Throttle::default(), Time(0));
        let fail = |host: u16, guess: u8, now| {
            throttle.fail([0x2001, 0xdb8, 0, 0, 0, 0, 0, host].into(), &[guess; 32], None, now)
        };
        (0..10).for_each(|guess| assert_eq!(fail(guess.into(), guess, start), None));
        assert_eq!(fail(99, 10, start), Some(WINDOW));
        assert_eq!(fail(99, 3, start), None);
        assert_eq!(fail(99, 10, start + WINDOW), None);
    }

    #[test]
    fn the_latest_addresses_are_kept_and_no_more() {
        let throttle = Throttle::default();
        for number in 0..1_100_u32 {
            throttle.fail(number.to_be_bytes().into(), &[0; 32], None, Time(number.into()));
        }
        let kept = throttle.list(Time(0));
        assert_eq!((kept.len(), kept[0].last_at, kept[999].last_at), (MOST_ADDRESSES, Time(1_099), Time(100)));
    }
}
