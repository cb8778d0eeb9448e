//! Weighs one attempt against its own memory limit and the node's budget.

use std::sync::Arc;

use tokio::sync::Notify;
use wasmtime::ResourceLimiter;

use crate::{budget::Account, ending::Stop, pool};

/// The bytes of one table element.
pub const ELEMENT_BYTES: usize = size_of::<usize>();

/// An attempt's memory.
pub struct Meter {
    account: Account,
    limit: usize,
    /// In the guest's memories and tables.
    guest: usize,
    /// Held by the host for the guest.
    host: usize,
}

impl Meter {
    pub fn new(account: Account, limit: usize, host: usize) -> Self {
        Self { account, limit, guest: 0, host }
    }

    /// Notes that something which the host holds went from `before` bytes to `after`.
    pub fn hold(&mut self, before: usize, after: usize) -> Result<(), Stop> {
        self.host = self.host + after - before;
        self.charge()
    }

    /// Ends the run with no outcome when it is notified, as an eviction does.
    pub fn halt(&self) -> Arc<Notify> {
        self.account.eviction()
    }

    /// An empty account of the same share.
    pub fn new_account(&self) -> Account {
        self.account.another()
    }

    /// Takes over the instance that `earlier` weighed, with the `host` bytes that stay with it.
    pub fn succeed(&mut self, earlier: &Self, host: usize) {
        (self.limit, self.guest, self.host) = (earlier.limit, earlier.guest, host);
    }

    pub fn bytes(&self) -> usize {
        self.guest + self.host
    }

    /// The bytes in the guest's memories and tables, which never shrink.
    pub fn guest_bytes(&self) -> usize {
        self.guest
    }

    /// Whether a quarter of the limit is left.
    pub fn has_room(&self) -> bool {
        self.guest <= self.limit / 4 * 3
    }

    /// The account, for once the instance is gone.
    pub fn into_account(self) -> Account {
        self.account
    }

    fn charge(&mut self) -> Result<(), Stop> {
        Ok(self.account.cover(self.guest + self.host)?)
    }

    /// Traps past the limit, since a guest could swallow a refusal and fail in some obscure way.
    fn grow(&mut self, bytes: usize, is_within_maximum: bool) -> wasmtime::Result<bool> {
        if bytes > self.limit - self.guest {
            return Err(Stop::MemoryLimit(self.limit).into());
        }
        if is_within_maximum {
            self.guest += bytes;
            self.charge()?;
        }
        Ok(is_within_maximum)
    }
}

impl ResourceLimiter for Meter {
    fn memory_growing(&mut self, current: usize, desired: usize, maximum: Option<usize>) -> wasmtime::Result<bool> {
        self.grow(desired.saturating_sub(current), maximum.is_none_or(|maximum| desired <= maximum))
    }

    fn memory_grow_failed(&mut self, error: wasmtime::Error) -> wasmtime::Result<()> {
        Err(error.context("the node could not give the guest more memory"))
    }

    fn table_growing(&mut self, current: usize, desired: usize, maximum: Option<usize>) -> wasmtime::Result<bool> {
        let bytes = desired.saturating_sub(current).saturating_mul(ELEMENT_BYTES);
        self.grow(bytes, maximum.is_none_or(|maximum| desired <= maximum))
    }

    fn instances(&self) -> usize {
        pool::CORE_INSTANCES as usize
    }

    fn tables(&self) -> usize {
        pool::TABLES as usize
    }

    fn memories(&self) -> usize {
        pool::MEMORIES as usize
    }
}
