//! Calls a connector as the pipeline does, and keeps its cursors.

use std::{
    collections::BTreeMap,
    marker::PhantomData,
    ops::{Deref, DerefMut},
    time::Duration,
};

use super::TestWorker;
use crate::{
    Body, Context,
    connector::{
        self, Binary, Channel, Channels, Connector, Disposal, Entry, Item, Next, Notification, Page, Period, Result,
        Stop, Wake,
    },
};

/// The host's limit on the additions to one page.
const PAGE_ITEMS: usize = 10_000;

/// One connection of the connector `C`. It is also a [`TestWorker`], for config, state and upstreams.
pub struct TestConnector<C> {
    worker: TestWorker,
    cursors: BTreeMap<String, Option<String>>,
    connector: PhantomData<C>,
}

/// What a connector found in one page, or in all the pages of a pass.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct TestPage {
    /// The items, in order.
    pub items: Vec<Item>,
    /// The channels.
    pub channels: Vec<Channel>,
    /// The id and the cause of each item that was rejected.
    pub rejected: Vec<(String, String)>,
    /// Whether the last page said that there is more.
    pub has_more: bool,
    /// The wait that the last page asked for.
    pub delay: Option<Duration>,
}

impl TestPage {
    /// The records among the items.
    pub fn records(&self) -> Vec<&Entry> {
        self.items.iter().filter_map(|item| if let Item::Record(record) = item { Some(record) } else { None }).collect()
    }

    /// The ids of the removals among the items.
    pub fn removals(&self) -> Vec<&str> {
        self.items.iter().filter_map(|item| if let Item::Removal { id } = item { Some(&**id) } else { None }).collect()
    }
}

impl<C: Connector> TestConnector<C> {
    /// A connection that has read nothing.
    pub fn new() -> Self {
        Self { worker: TestWorker::new(), cursors: BTreeMap::new(), connector: PhantomData }
    }

    /// Runs a whole pass of discovery.
    pub fn discover(&mut self) -> Result<TestPage> {
        let mut cursor = None;
        pass(|| read(&mut self.worker, &mut cursor, |ctx, cursor| C::discover(ctx, &Channels::new(ctx, cursor))))
    }

    /// Reads one page of `channel`, from where the last one ended.
    pub fn next_page(&mut self, channel: &Channel) -> Result<TestPage> {
        let cursor = self.cursors.entry(channel.id.clone()).or_default();
        read(&mut self.worker, cursor, |ctx, cursor| C::synchronise(ctx, channel, &Page::new(ctx, cursor)))
    }

    /// Reads pages of `channel` until there are no more.
    pub fn synchronise(&mut self, channel: &Channel) -> Result<TestPage> {
        pass(|| self.next_page(channel))
    }

    /// Forgets the cursors, and keeps the state.
    pub fn reset(&mut self) {
        self.cursors.clear();
    }

    /// Runs a whole backfill.
    pub fn backfill(&mut self, channel: &Channel, period: Period) -> Result<TestPage> {
        let mut cursor = None;
        pass(|| {
            read(&mut self.worker, &mut cursor, |ctx, cursor| {
                C::backfill(ctx, channel, period, &Page::new(ctx, cursor))
            })
        })
    }

    /// Fetches one of the binaries of `record`. Panics if it has none with that `id`.
    #[track_caller]
    pub fn fetch(&mut self, record: &Entry, id: &str) -> Result<Body> {
        let binary = record.binaries.iter().find(|binary| binary.id == id).expect("the record should have that binary");
        let (record_version, record_modified_at) = (record.version.clone(), record.modified_at);
        let binary = Binary { record: record.id.clone(), record_version, record_modified_at, ..binary.clone() };
        let blob = self.worker.call(|ctx| connector::fetch::<C>(ctx, &binary))?;
        Ok(self.worker.blob(&blob).expect("the blob was just written"))
    }

    /// Asks for `record` to be destroyed, as of the version that it has.
    pub fn dispose(&mut self, record: &Entry) -> Result<()> {
        let Entry { id, version, location, metadata, .. } = record.clone();
        self.worker.call(|ctx| C::dispose(ctx, &Disposal { id, version, location, metadata }))
    }

    /// Hands over a notification from the source.
    pub fn notify(&mut self, notification: &Notification) -> Result<Wake> {
        self.worker.call(|ctx| C::notify(ctx, notification))
    }
}

/// Makes one call. Like the host, it refuses a giant page and a cursor that does not advance.
fn read(
    worker: &mut TestWorker,
    cursor: &mut Option<String>,
    list: impl FnOnce(&Context, Option<String>) -> Result<Next>,
) -> Result<TestPage> {
    worker.call(|ctx| {
        let Next { cursor: next, has_more, delay } = list(ctx, cursor.clone())?;
        let page = ctx.host.page.take();
        if page.items.len() + page.channels.len() + page.rejected.len() > PAGE_ITEMS {
            return Err(Stop::fatal(format_args!("the page is past the limit of {PAGE_ITEMS} items")));
        } else if has_more && next == *cursor {
            return Err(Stop::fatal("the connector says that there is more, but its cursor does not advance"));
        }
        *cursor = next.or(cursor.take());
        Ok(TestPage { has_more, delay, ..page })
    })
}

fn pass(mut next_page: impl FnMut() -> Result<TestPage>) -> Result<TestPage> {
    let mut all = next_page()?;
    while all.has_more {
        let TestPage { items, channels, rejected, has_more, delay } = next_page()?;
        all.items.extend(items);
        all.channels.extend(channels);
        all.rejected.extend(rejected);
        (all.has_more, all.delay) = (has_more, delay);
    }
    Ok(all)
}

impl<C: Connector> Default for TestConnector<C> {
    fn default() -> Self {
        Self::new()
    }
}

impl<C> Deref for TestConnector<C> {
    type Target = TestWorker;

    fn deref(&self) -> &TestWorker {
        &self.worker
    }
}

impl<C> DerefMut for TestConnector<C> {
    fn deref_mut(&mut self) -> &mut TestWorker {
        &mut self.worker
    }
}
