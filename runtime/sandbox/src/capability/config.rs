//! `wharfie:worker/config` and `wharfie:worker/secrets`: the values that a worker is given.

use wasmtime::Result;

use super::{
    Reply,
    wharfie::worker::{config, secrets},
};
use crate::guest::Guest;

impl config::Host for Guest {
    fn get(&mut self, key: String) -> Result<Option<String>> {
        Ok(self.host.outside().config(Some(&key)))
    }

    fn all(&mut self) -> Result<String> {
        Ok(self.host.outside().config(None).unwrap_or_default())
    }
}

impl secrets::Host for Guest {
    fn get(&mut self, name: String) -> Reply<String> {
        Ok(self.host.outside().secret(&name).map_err(Into::into))
    }
}
