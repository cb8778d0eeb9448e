//! Reading single state keys. Those that are asked for at the same time share a query, since the trip to
//! the database costs many times what a row does.

use std::sync::Arc;

use futures_util::{StreamExt, stream::poll_fn};
use tokio::sync::{mpsc, oneshot};
use wharfie_model::{
    name::Scope,
    state::{Entry, Version},
};

use crate::{
    Result, Store, StoreError,
    backend::{Backend, Context},
    rows::{Bodies, optional_bytes, optional_time, state_path},
    sql::Batch,
};

const KEYS_PER_QUERY: usize = 256;
/// One query is answered while the next is on its way. More would only make each of them smaller.
const QUERIES_AT_ONCE: usize = 2;

type Wish = (Vec<u8>, oneshot::Sender<Result<Option<Entry>>>);

/// The queue is unbounded because each sender waits for its answer.
pub(crate) struct Entries(mpsc::UnboundedSender<Wish>);

#[derive(Clone)]
enum Found {
    Whole(Option<Entry>),
    /// Its value is of a size that the query left out.
    Large,
}

impl Entries {
    pub fn start(backend: Arc<dyn Backend>, context: Arc<Context>) -> Self {
        let (sender, mut wishes) = mpsc::unbounded_channel();
        let gathered = poll_fn(move |cx| wishes.poll_recv(cx)).ready_chunks(KEYS_PER_QUERY);
        let grant = move |wishes| grant(backend.clone(), context.clone(), wishes);
        tokio::spawn(gathered.for_each_concurrent(QUERIES_AT_ONCE, grant));
        Self(sender)
    }
}

async fn grant(backend: Arc<dyn Backend>, context: Arc<Context>, wishes: Vec<Wish>) {
    let (paths, replies): (Vec<_>, Vec<_>) = wishes.into_iter().unzip();
    let found = match find(&*backend, &context, &paths, Bodies::Small).await {
        Ok(found) => found,
        Err(error) => return replies.into_iter().for_each(|reply| _ = reply.send(Err(error.clone()))),
    };
    for ((path, reply), found) in paths.into_iter().zip(replies).zip(found) {
        match found {
            Found::Whole(entry) => _ = reply.send(Ok(entry)),
            // Read apart, it delays no other key, and a query's memory has a bound.
            Found::Large => drop(tokio::spawn(grant_alone(backend.clone(), context.clone(), (path, reply)))),
        }
    }
}

async fn grant_alone(backend: Arc<dyn Backend>, context: Arc<Context>, (path, reply): Wish) {
    let entries = find_whole(&*backend, &context, &[path]).await;
    _ = reply.send(entries.map(|mut entries| entries.pop().flatten()));
}

async fn find_whole(backend: &dyn Backend, context: &Context, paths: &[Vec<u8>]) -> Result<Vec<Option<Entry>>> {
    let found = find(backend, context, paths, Bodies::All).await?;
    Ok(found.into_iter().map(|found| if let Found::Whole(entry) = found { entry } else { None }).collect())
}

/// An expired key is absent, whether or not it has been swept yet.
async fn find(backend: &dyn Backend, context: &Context, paths: &[Vec<u8>], values: Bodies) -> Result<Vec<Found>> {
    let sql = format!(
        "SELECT batch.place, state.version, state.expires_at, {} \
         FROM batch LOOK_UP[state: state.path = batch.path] WHERE state.version IS NOT NULL",
        values.select("state.value", "octet_length(state.value)")
    );
    let batch = Batch::of(0..paths.len()).column("place", |place| place).column("path", |place| &paths[place][..]);
    let (rows, now) = (backend.fetch(batch.sql(sql)).await?, context.clock.now());
    let mut found = vec![Found::Whole(None); paths.len()];
    for row in rows {
        let (place, version, expires_at) = (row.next_number::<usize>()?, Version(row.next()?), optional_time(&row)?);
        if expires_at.is_none_or(|expiry| expiry > now) {
            let whole = |value| Found::Whole(Some(Entry { version, expires_at, value }));
            found[place] = optional_bytes(&row)?.map_or(Found::Large, whole);
        }
    }
    Ok(found)
}

impl Store {
    /// What is stored under `key`. Once begun, the read goes on whether or not the future is polled.
    pub async fn state(&self, scope: &Scope, key: &str) -> Result<Option<Entry>> {
        let (reply, entry) = oneshot::channel();
        _ = self.entries.0.send((state_path(scope, key), reply));
        entry.await.unwrap_or_else(|_| Err(StoreError::closed()))
    }

    /// What is stored under each of `keys`.
    pub async fn states(&self, keys: &[(&Scope, &str)]) -> Result<Vec<Option<Entry>>> {
        if keys.is_empty() {
            return Ok(Vec::new());
        }
        let paths = Vec::from_iter(keys.iter().map(|(scope, key)| state_path(scope, key)));
        find_whole(&*self.backend, &self.context, &paths).await
    }
}
