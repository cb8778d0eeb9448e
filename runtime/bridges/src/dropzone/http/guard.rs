//! Tokens, lockouts, and the record of who has called. All of it is in this node's memory, within bounds.

use std::{
    collections::{BTreeMap, VecDeque},
    net::{IpAddr, SocketAddr},
    str::FromStr,
    time::Duration,
};

use axum::http::{HeaderMap, HeaderName};
use foldhash::HashMap;
use ipnet::IpNet;
use parking_lot::Mutex;
use subtle::ConstantTimeEq;
use wharfie_model::{BadInput, quoted, time::Time};

use super::routes::{Action, Call};
use crate::dropzone::{Settings, zones::check_zone_name};

const ACCESS_TOKEN: HeaderName = HeaderName::from_static("accesstoken");
const ADMIN_TOKEN: HeaderName = HeaderName::from_static("admintoken");
/// Stands for the zone of a route that has none.
const GLOBAL: &str = "*global*";
const MOST_CALLERS: usize = 4_096;
/// How many zones are listed for one caller, and how many of them refused calls may add.
const MOST_ZONES: usize = 100;
const MOST_ZONES_OF_STRANGERS: usize = 8;

/// The address of a proxy, or a network of them.
#[derive(Clone, Copy, Debug, serde::Deserialize)]
#[serde(try_from = "String")]
pub struct Proxy(IpNet);

impl FromStr for Proxy {
    type Err = BadInput;

    fn from_str(text: &str) -> Result<Self, BadInput> {
        let network = text.trim().parse().or_else(|_| text.trim().parse::<IpAddr>().map(IpNet::from));
        network.map(Self).map_err(|_| {
            BadInput::Invalid(format!("{} is not an address or a network like 10.0.0.7 or 10.0.0.0/24", quoted(text)))
        })
    }
}

impl TryFrom<String> for Proxy {
    type Error = BadInput;

    fn try_from(text: String) -> Result<Self, BadInput> {
        text.parse()
    }
}

/// What is known of one address.
#[derive(Clone)]
pub struct Caller {
    pub address: IpAddr,
    /// How often it has called each route, by zone.
    pub calls: BTreeMap<String, BTreeMap<Action, u32>>,
    pub attempts: u64,
    pub failures: u64,
    /// The times of the failures that still count, oldest first.
    pub recent_failures: VecDeque<Time>,
    pub first: Time,
    pub latest: Time,
}

impl Caller {
    fn new(address: IpAddr, now: Time) -> Self {
        let (calls, recent_failures) = Default::default();
        Self { address, calls, attempts: 0, failures: 0, recent_failures, first: now, latest: now }
    }

    fn forgive(&mut self, lockout: Duration, now: Time) {
        self.recent_failures.retain(|time| now.since(*time) < lockout);
    }

    fn count(&mut self, zone: &str, action: Action, most_zones: usize) {
        if let Some(calls) = self.calls.get_mut(zone) {
            let count = calls.entry(action).or_default();
            *count = (*count + 1).min(i32::MAX.unsigned_abs());
        } else if self.calls.len() < most_zones && check_zone_name(zone).is_ok() {
            self.calls.insert(zone.to_owned(), BTreeMap::from([(action, 1)]));
        }
    }
}

pub struct Guard {
    settings: Settings,
    callers: Mutex<HashMap<IpAddr, Caller>>,
}

impl Guard {
    pub fn new(settings: Settings) -> Self {
        Self { settings, callers: Mutex::default() }
    }

    /// Records a call, and says whether it may go on.
    pub fn admits(&self, peer: IpAddr, headers: &HeaderMap, call: &Call<'_>, now: Time) -> bool {
        let Settings { access_token, admin_token, lockout_after, lockout, .. } = &self.settings;
        let action = call.route.action;
        let (name, token) =
            if action.needs_admin() { (ADMIN_TOKEN, admin_token) } else { (ACCESS_TOKEN, access_token) };
        let is_right = bool::from(headers.get(name).map_or(&[][..], |sent| sent.as_bytes()).ct_eq(token.as_bytes()));
        let address = self.origin(peer, headers);

        let mut callers = self.callers.lock();
        if callers.len() >= MOST_CALLERS && !callers.contains_key(&address) {
            self.make_room(&mut callers, now);
        }
        let caller = callers.entry(address).or_insert_with(|| Caller::new(address, now));
        (caller.attempts, caller.latest) = (caller.attempts + 1, now);
        let zone = if call.zone.is_empty() { GLOBAL } else { &call.zone };
        caller.count(zone, action, if is_right { MOST_ZONES } else { MOST_ZONES_OF_STRANGERS });
        if !is_right {
            caller.failures += 1;
            if caller.recent_failures.len() == *lockout_after {
                caller.recent_failures.pop_front();
            }
            caller.recent_failures.push_back(now);
        }
        caller.forgive(*lockout, now);
        is_right && caller.recent_failures.len() < *lockout_after
    }

    /// The last address before the known proxies. Whatever stands further left, the caller may have made up.
    fn origin(&self, peer: IpAddr, headers: &HeaderMap) -> IpAddr {
        let is_proxy = |address: &IpAddr| self.settings.proxies.iter().any(|proxy| proxy.0.contains(address));
        if !is_proxy(&peer) {
            return peer;
        }
        let lines = headers.get_all("x-forwarded-for").iter().rev();
        let hops = lines.flat_map(|line| line.as_bytes().rsplit(|byte| *byte == b',')).map_while(|hop| {
            let hop = str::from_utf8(hop).ok()?.trim();
            hop.parse::<IpAddr>().or_else(|_| hop.parse::<SocketAddr>().map(|with_port| with_port.ip())).ok()
        });
        let mut origin = peer;
        for hop in hops {
            origin = hop.to_canonical();
            if !is_proxy(&origin) {
                break;
            }
        }
        origin
    }

    /// Forgets a quarter of the callers: first those furthest from a lockout, then those longest unseen.
    fn make_room(&self, callers: &mut HashMap<IpAddr, Caller>, now: Time) {
        let mut ranked = Vec::from_iter(callers.values_mut().map(|caller| {
            caller.forgive(self.settings.lockout, now);
            (caller.recent_failures.len(), caller.latest, caller.address)
        }));
        ranked.sort_unstable();
        ranked.iter().take(MOST_CALLERS / 4).for_each(|(_, _, address)| _ = callers.remove(address));
    }

    /// In the order of their first calls.
    pub fn callers(&self, now: Time) -> Vec<Caller> {
        let mut callers = Vec::from_iter(self.callers.lock().values().cloned());
        callers.iter_mut().for_each(|caller| caller.forgive(self.settings.lockout, now));
        callers.sort_by_key(|caller| caller.first);
        callers
    }

    pub fn forget_zone(&self, zone: &str) {
        self.callers.lock().values_mut().for_each(|caller| _ = caller.calls.remove(zone));
    }

    pub fn forget_all(&self) {
        self.callers.lock().clear();
    }
}

#[cfg(test)]
mod tests {
    use axum::http::{HeaderValue, Method};

    use super::*;

    fn guard() -> Guard {
        let (access_token, admin_token, lockout) = ("right".into(), String::new(), Duration::from_secs(10));
        Guard::new(Settings { access_token, admin_token, max_zones: 1, lockout_after: 2, lockout, proxies: Vec::new() })
    }

    fn admits(guard: &Guard, address: u32, token: &'static str, second: i64) -> bool {
        let headers = HeaderMap::from_iter([(ACCESS_TOKEN, HeaderValue::from_static(token))]);
        let call = Call::of(&Method::GET, "/dropzone/api/heartbeat").unwrap();
        guard.admits(IpAddr::V4(address.into()), &headers, &call, Time(second * 1_000_000))
    }

    #[test]
    fn a_lockout_ends_a_period_after_the_oldest_of_the_last_failures() {
        let guard = guard();
        let calls =
            [("wrong", 0), ("right", 1), ("wrong", 2), ("right", 3), ("wrong", 4), ("right", 11), ("right", 12)];
        let admitted = calls.map(|(token, second)| admits(&guard, 1, token, second));
        assert_eq!(admitted, [false, true, false, false, false, false, true]);
    }

    #[test]
    fn many_addresses_neither_fill_memory_nor_lift_a_lockout() {
        let guard = guard();
        assert!(!admits(&guard, 0, "wrong", 0) && !admits(&guard, 0, "wrong", 0));
        (1..3 * MOST_CALLERS as u32).for_each(|address| _ = admits(&guard, address, "wrong", 1));
        assert!(guard.callers(Time(0)).len() <= MOST_CALLERS);
        assert!(!admits(&guard, 0, "right", 2));
    }
}
