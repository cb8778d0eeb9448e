//! Reads of the store that do not wait for a turn at the processor.

use tokio_util::task::AbortOnDropHandle;
use wharfie_store::{Store, StoreError};

/// Makes a read in a task of its own. Polled by its attempt, it would keep one of the store's few
/// connections from everyone else while that attempt stood in line.
pub(super) async fn unpaced<T, F>(store: &Store, read: impl FnOnce(Store) -> F) -> Result<T, StoreError>
where
    T: Send + 'static,
    F: Future<Output = Result<T, StoreError>> + Send + 'static,
{
    let reading = AbortOnDropHandle::new(tokio::spawn(read(store.clone())));
    reading.await.unwrap_or_else(|error| Err(StoreError::Unavailable(error.to_string())))
}
