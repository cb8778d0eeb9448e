//! Gathers the reads of one kind that are waiting into one query, as the committer does with changes.
//!
//! A query costs far more than a row does. A read joins only a query that has yet to be sent, so it
//! sees every commit that was answered before it.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::{
    runtime::Handle,
    sync::{
        Semaphore,
        mpsc::{UnboundedReceiver, UnboundedSender, error::SendError, unbounded_channel},
        oneshot,
    },
};

use crate::{Result, StoreError};

/// One query is answered while the next is on its way. More would only make each of them smaller.
const QUERIES_AT_ONCE: usize = 2;

type Read<K, V> = (K, oneshot::Sender<Result<V>>);

pub(crate) struct Gatherer<K, V> {
    /// The way into the next query. It is closed once that is sent.
    next: Mutex<UnboundedSender<Read<K, V>>>,
    turns: Arc<Semaphore>,
    /// The one that the store was opened on, where no guest runs.
    runtime: Handle,
}

impl<K, V> Default for Gatherer<K, V> {
    fn default() -> Self {
        let turns = Arc::new(Semaphore::new(QUERIES_AT_ONCE));
        Self { next: Mutex::new(unbounded_channel().0), turns, runtime: Handle::current() }
    }
}

impl<K: Send + 'static, V: Send + 'static> Gatherer<K, V> {
    /// Reads `key`, by this call's `query` or an earlier one's. A query gives a value for each key, in
    /// order. It runs in a task of its own, so a caller who is not polled holds nobody up.
    pub async fn read<F>(&self, key: K, query: impl FnOnce(Vec<K>) -> F + Send + 'static) -> Result<V>
    where
        F: Future<Output = Result<Vec<V>>> + Send + 'static,
    {
        let (reply, answer) = oneshot::channel();
        if let Some(reads) = self.join((key, reply)) {
            self.runtime.spawn(answer_all(self.turns.clone(), reads, query));
        }
        answer.await.unwrap_or_else(|_| Err(StoreError::closed()))
    }

    /// Gives the reads of a new query, if `read` is its first.
    fn join(&self, read: Read<K, V>) -> Option<UnboundedReceiver<Read<K, V>>> {
        let mut next = self.next.lock();
        let SendError(read) = next.send(read).err()?;
        let reads;
        (*next, reads) = unbounded_channel();
        next.send(read).ok().map(|()| reads)
    }
}

async fn answer_all<K, V, F: Future<Output = Result<Vec<V>>>>(
    turns: Arc<Semaphore>,
    mut reads: UnboundedReceiver<Read<K, V>>,
    query: impl FnOnce(Vec<K>) -> F,
) {
    let _turn = turns.acquire().await;
    reads.close();
    let mut gathered = Vec::new();
    while reads.recv_many(&mut gathered, usize::MAX).await > 0 {}
    let (keys, replies): (Vec<_>, Vec<_>) = gathered.into_iter().unzip();
    match query(keys).await {
        Ok(values) => replies.into_iter().zip(values).for_each(|(reply, value)| _ = reply.send(Ok(value))),
        Err(error) => replies.into_iter().for_each(|reply| _ = reply.send(Err(error.clone()))),
    }
}

#[cfg(test)]
mod tests {
    use futures_util::future::{join, join_all};

    use super::*;

    #[tokio::test]
    async fn reads_share_a_query_unless_it_has_been_sent() {
        let gatherer = Gatherer::default();
        let with_company = |keys: Vec<u8>| async move { Ok(Vec::from_iter(keys.iter().map(|key| (*key, keys.len())))) };
        let together = join_all([1, 2, 3].map(|key| gatherer.read(key, with_company))).await;
        assert_eq!(together.into_iter().collect::<Result<Vec<_>>>().unwrap(), [(1, 3), (2, 3), (3, 3)]);

        let ((send, sent), (end, ended)) = (oneshot::channel(), oneshot::channel());
        let slow = gatherer.read(4, move |keys| async move {
            send.send(()).unwrap();
            ended.await.unwrap();
            with_company(keys).await
        });
        let late = async {
            sent.await.unwrap();
            assert_eq!(gatherer.read(5, with_company).await.unwrap(), (5, 1));
            end.send(()).unwrap();
        };
        assert_eq!(join(slow, late).await.0.unwrap(), (4, 1));
    }
}
