//! The worker's key-value store.

use std::{time::Duration, vec};

use serde::{Serialize, de::DeserializeOwned};

use crate::{
    CallError,
    body::{decode, unwritable},
    host::Host,
};

/// The most keys that the host lists in one call.
const PAGE_KEYS: u32 = 1_000;

const READING: &str = "reading state key";
const SETTING: &str = "setting state key";

/// The worker's own key-value store.
///
/// Reads see this attempt's writes. An attempt that writes commits only if every key that it read
/// is unchanged; otherwise it runs again at no cost to its retries. So `get` then `set` loses no update.
#[derive(Clone, Copy)]
pub struct State<'a> {
    pub(crate) host: &'a Host,
}

impl<'a> State<'a> {
    /// The value of `key` read as JSON, or nothing if it is absent or has expired.
    pub fn get<T: DeserializeOwned>(self, key: &str) -> Result<Option<T>, CallError> {
        self.get_bytes(key)?.as_deref().map(decode).transpose().map_err(|cause| cause.during(READING, key))
    }

    /// The value of `key` as it was stored.
    pub fn get_bytes(self, key: &str) -> Result<Option<Vec<u8>>, CallError> {
        self.host.get(key).map_err(|cause| cause.during(READING, key))
    }

    /// Sets `key` to `value` as JSON, with no expiry.
    pub fn set(self, key: &str, value: &(impl Serialize + ?Sized)) -> Result<(), CallError> {
        self.write(key, &encode(key, value)?, None)
    }

    /// Like [`Self::set`], but the key is gone `expires_in` after the commit.
    pub fn set_expiring(
        self,
        key: &str,
        value: &(impl Serialize + ?Sized),
        expires_in: Duration,
    ) -> Result<(), CallError> {
        self.write(key, &encode(key, value)?, Some(expires_in))
    }

    /// Sets `key` to `value` as it is, with no expiry.
    pub fn set_bytes(self, key: &str, value: &[u8]) -> Result<(), CallError> {
        self.write(key, value, None)
    }

    /// Like [`Self::set_bytes`], but the key is gone `expires_in` after the commit.
    pub fn set_bytes_expiring(self, key: &str, value: &[u8], expires_in: Duration) -> Result<(), CallError> {
        self.write(key, value, Some(expires_in))
    }

    /// Removes `key`, if it is there.
    pub fn delete(self, key: &str) -> Result<(), CallError> {
        self.host.delete(key).map_err(|cause| cause.during("deleting state key", key))
    }

    /// Adds `amount` to the whole number at `key`, which is 0 if absent. Adding to a key that this
    /// attempt has not read never conflicts.
    pub fn add(self, key: &str, amount: i64) -> Result<(), CallError> {
        self.host.add(key, amount).map_err(|cause| cause.during("changing counter", key))
    }

    /// The keys that start with `prefix`, in byte order, fetched a page at a time.
    ///
    /// A listing is not checked at commit: `get` the keys that a decision rests on.
    pub fn keys(self, prefix: &str) -> Keys<'a> {
        Keys { host: self.host, prefix: prefix.into(), page: Vec::new().into_iter(), after: None, has_more: true }
    }

    fn write(self, key: &str, value: &[u8], expires_in: Option<Duration>) -> Result<(), CallError> {
        self.host.set(key, value, expires_in).map_err(|cause| cause.during(SETTING, key))
    }
}

fn encode(key: &str, value: &(impl Serialize + ?Sized)) -> Result<Vec<u8>, CallError> {
    serde_json::to_vec(value).map_err(|error| unwritable(error).during(SETTING, key))
}

/// The iterator of [`State::keys`]. It ends after an error.
pub struct Keys<'a> {
    host: &'a Host,
    prefix: String,
    page: vec::IntoIter<String>,
    after: Option<String>,
    has_more: bool,
}

impl Iterator for Keys<'_> {
    type Item = Result<String, CallError>;

    fn next(&mut self) -> Option<Self::Item> {
        // A page whose keys this attempt has all deleted is empty, yet not the last.
        while self.page.len() == 0 && self.has_more {
            self.has_more = false;
            match self.host.list_keys(&self.prefix, self.after.as_deref(), PAGE_KEYS) {
                Ok((keys, next)) => (self.page, self.has_more, self.after) = (keys.into_iter(), next.is_some(), next),
                Err(cause) => return Some(Err(cause.during("listing state keys under", &self.prefix))),
            }
        }
        self.page.next().map(Ok)
    }
}
