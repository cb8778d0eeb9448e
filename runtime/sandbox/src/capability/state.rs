//! `wharfie:worker/state`: reads go to the host once, and writes stay in the attempt's draft.

use std::time::Duration;

use wharfie_model::{
    limits::{PAGE_ENTRIES, STATE_KEY_BYTES, check_size},
    state::{Write, check_key},
};

use super::{Reply, wharfie::worker::state};
use crate::{ending::Stop, guest::Guest};

impl state::Host for Guest {
    async fn get(&mut self, key: String) -> Reply<Option<Vec<u8>>> {
        if let Err(fault) = check_key(&key) {
            return Ok(Err(fault.into()));
        }
        if self.state.must_fetch(&key) {
            let entry = self.host.read_state(&key).await.map_err(Stop::from)?;
            let before = self.state.weight();
            self.state.fetched(&key, entry);
            self.weigh_state(before)?;
        }
        Ok(self.state.get(&key).map(|value| value.map(Vec::from)).map_err(Into::into))
    }

    fn set(&mut self, key: String, value: Vec<u8>, expires_in: Option<u64>) -> Reply<()> {
        self.write_state(&key, Write::Set { value: value.into(), expires_in: expires_in.map(Duration::from_millis) })
    }

    fn delete(&mut self, key: String) -> Reply<()> {
        self.write_state(&key, Write::Delete)
    }

    fn add(&mut self, key: String, amount: i64) -> Reply<()> {
        self.write_state(&key, Write::Add(amount))
    }

    async fn list_keys(&mut self, prefix: String, after: Option<String>, limit: u32) -> Reply<state::Page> {
        let after = after.as_deref();
        let sizes = check_size("the prefix", prefix.len(), STATE_KEY_BYTES)
            .and_then(|()| check_size("the key to list after", after.map_or(0, str::len), STATE_KEY_BYTES));
        if let Err(fault) = sizes {
            return Ok(Err(fault.into()));
        } else if limit == 0 {
            return Ok(Err(state::Error::Invalid("the listing's limit is 0; ask for 1 key or more".into())));
        }
        let limit = PAGE_ENTRIES.min(limit as usize);
        let stored = self.host.list_state(&prefix, after, limit).await.map_err(Stop::from)?;
        let page = self.state.overlay(&prefix, after, limit, stored);
        Ok(Ok(state::Page { keys: page.keys, next: page.next }))
    }
}

impl Guest {
    fn write_state(&mut self, key: &str, write: Write) -> Reply<()> {
        let before = self.state.weight();
        let written = self.state.write(key, write);
        self.weigh_state(before)?;
        Ok(written.map_err(Into::into))
    }

    fn weigh_state(&mut self, before: usize) -> Result<(), Stop> {
        self.state.check_totals()?;
        self.meter.hold(before, self.state.weight())
    }
}
