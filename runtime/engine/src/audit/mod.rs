//! The audit log. A namespace's entries lie in its state, newest first, under a scope that nobody can name.

mod deeds;

use serde_json::Value;
use wharfie_model::{
    BadInput,
    audit::{Deed, Entry, MOST_ENTRIES, RETENTION},
    change::{Change, Effects},
    limits::PAGE_ENTRIES,
    name::{Name, Scope},
    state::{StateChange, Write},
    time::Time,
};
use wharfie_store::Store;

pub(crate) use self::deeds::of_edit;
use crate::{
    Error, Result,
    access::{Actor, OPERATOR},
    definitions::Definitions,
};

/// How many entries one request looks through for those that match.
const MOST_SEARCHED: usize = 10_000;
/// A log is cut to its bound after about one in this many entries, which needs no count to be kept.
const ENTRIES_PER_TRIM: f64 = 1_000.0;

/// Writes and reads the audit log. Changes to definitions are recorded without being asked.
#[derive(Clone)]
pub struct Audit {
    pub(crate) store: Store,
    pub(crate) definitions: Definitions,
}

/// Which entries a listing covers. What is left out does not narrow it.
#[derive(Clone, Copy, Debug, Default)]
pub struct AuditQuery<'a> {
    /// Those by this actor.
    pub actor: Option<&'a str>,
    /// Those of this action, or of this kind of thing.
    pub action: Option<&'a str>,
    /// Those about the thing of this name.
    pub subject: Option<&'a str>,
    /// Those at or after this time.
    pub since: Option<Time>,
    /// Those before this time.
    pub until: Option<Time>,
}

impl AuditQuery<'_> {
    fn matches(self, Entry { at, actor, deed, .. }: &Entry) -> bool {
        self.actor.is_none_or(|name| actor == name || actor.strip_prefix("token:") == Some(name))
            && self.action.is_none_or(|name| deed.action == name || deed.action.split('.').next() == Some(name))
            && self.subject.is_none_or(|name| deed.subject == name)
            && self.since.is_none_or(|since| *at >= since)
            && self.until.is_none_or(|until| *at < until)
    }
}

impl Audit {
    /// Records something that the present actor has done in `namespace`. One whose action starts with
    /// `server.` belongs in `default`, where only the operator sees it.
    pub async fn record(&self, namespace: &Name, deed: Deed) -> Result<()> {
        let draft = Draft::new(&self.store, namespace, vec![deed]);
        self.store.commit(Change::Apply(draft.effects()?)).await??;
        draft.committed(&self.store);
        Ok(())
    }

    /// Records `deed` and only then does `work`, which takes commits of its own, so that no crash
    /// leaves it unrecorded. The entry then gets what `outcome` says of the result, or else the error. It is
    /// withdrawn if the work is refused, so work that has done anything must fail in another way.
    pub async fn around<T>(
        &self,
        namespace: &Name,
        deed: Deed,
        work: impl Future<Output = Result<T>>,
        outcome: impl FnOnce(&T) -> Value,
    ) -> Result<T> {
        self.definitions.find(namespace, |_| Ok(())).await?;
        let mut draft = Draft::new(&self.store, namespace, vec![deed.with("outcome", "unknown")]);
        self.store.commit(Change::Apply(draft.effects()?)).await??;
        // Now, since the work may be cut off.
        draft.committed(&self.store);
        let done = work.await;
        let amendment = match &done {
            Ok(result) => {
                draft.entries[0].1.deed.detail["outcome"] = outcome(result);
                Change::Apply(draft.effects()?)
            }
            Err(Error::Bad(_) | Error::NotFound(_) | Error::Forbidden(_) | Error::Conflict(_)) => {
                draft.log(" was refused");
                _ = self.store.commit(Change::write(draft.scope, draft.entries.remove(0).0, Write::Delete)).await;
                return done;
            }
            Err(error) => {
                draft.entries[0].1.deed.detail["outcome"] = error.shown_in(namespace).into();
                Change::Apply(draft.effects()?)
            }
        };
        // The work is done and recorded whatever this does, and an error would say otherwise.
        _ = self.store.commit(amendment).await;
        done
    }

    /// Removes all but a namespace's newest `most` entries. A log is kept to its bound without this.
    pub async fn keep_newest(&self, namespace: &Name, most: usize) -> Result<()> {
        trim(&self.store, &scope_of(namespace), most).await
    }

    /// A page of entries, newest first, and the cursor of the next one. A search may give few or
    /// none, and yet have a next page.
    pub async fn list(
        &self,
        namespace: &Name,
        query: AuditQuery<'_>,
        mut after: Option<String>,
        limit: usize,
    ) -> Result<(Vec<Entry>, Option<String>)> {
        if after.as_ref().is_some_and(|key| key.len() != 16 || u64::from_str_radix(key, 16).is_err()) {
            let fault = "the cursor is malformed; pass the `next` of the previous page unchanged";
            return Err(BadInput::Invalid(fault.into()).into());
        }
        self.definitions.find(namespace, |_| Ok(())).await?;
        let is_token = Actor::current().is_some_and(|actor| actor.pass().is_some());
        let (scope, mut found, size) = (scope_of(namespace), Vec::new(), limit.max(100));
        for _ in 0..MOST_SEARCHED / size {
            let page = self.store.state_keys(&scope, "", after.as_deref(), size).await?;
            let stored = self.store.states(&Vec::from_iter(page.keys.iter().map(|key| (&scope, &**key)))).await?;
            for (key, stored) in page.keys.into_iter().zip(stored) {
                let entry = stored.map(|stored| serde_json::from_slice::<Entry>(&stored.value)).transpose();
                let entry = entry.map_err(|error| Error::Internal(format!("cannot read an audit entry: {error}")))?;
                if let Some(mut entry) = entry.filter(|it| !(is_token && it.deed.is_installation_wide())) {
                    if query.since.is_some_and(|since| entry.at < since) {
                        return Ok((found, None));
                    } else if query.matches(&entry) && found.len() == limit {
                        return Ok((found, after));
                    } else if query.matches(&entry) {
                        entry.address.take_if(|_| is_token && entry.actor == OPERATOR);
                        found.push(entry);
                    }
                }
                after = Some(key);
            }
            if page.next.is_none() {
                return Ok((found, None));
            }
        }
        Ok((found, after))
    }
}

fn scope_of(namespace: &Name) -> Scope {
    Scope::of_server(namespace.clone(), "audit")
}

/// Entries on their way into one namespace's log, each with its key.
pub(crate) struct Draft {
    scope: Scope,
    entries: Vec<(String, Entry)>,
}

impl Draft {
    fn new(store: &Store, namespace: &Name, deeds: Vec<Deed>) -> Self {
        let (actor, at) = (Actor::current_or_server(), store.now());
        let entries = deeds.into_iter().map(|deed| {
            let entry =
                Entry { at, actor: actor.label(), via: actor.via.map(Into::into), address: actor.address, deed };
            (format!("{:016x}", i64::MAX - store.mint(at)), entry)
        });
        Self { scope: scope_of(namespace), entries: entries.collect() }
    }

    pub fn effects(&self) -> Result<Effects> {
        let writes = self.entries.iter().rev().map(|(key, entry)| {
            let value = serde_json::to_vec(entry).map_err(Error::internal)?;
            Ok((key.clone(), Write::Set { value: value.into(), expires_in: Some(RETENTION) }))
        });
        Ok(writing(&self.scope, writes.collect::<Result<_>>()?))
    }

    /// Copies the entries to the server's log, which no token can crowd them out of.
    pub fn committed(&self, store: &Store) {
        self.log("");
        if rand::random::<f64>() * ENTRIES_PER_TRIM < self.entries.len() as f64 {
            let (store, scope) = (store.clone(), self.scope.clone());
            tokio::spawn(async move {
                if let Err(error) = trim(&store, &scope, MOST_ENTRIES).await {
                    tracing::warn!(namespace = %scope.namespace, "cannot remove old audit entries: {error}");
                }
            });
        }
    }

    fn log(&self, remark: &str) {
        for (_, Entry { actor, address, deed: Deed { action, subject, .. }, .. }) in &self.entries {
            let (namespace, address) = (&self.scope.namespace, address.map(tracing::field::display));
            tracing::info!(target: "wharfie::audit", %namespace, actor, address, subject, "{action}{remark}");
        }
    }
}

fn writing(scope: &Scope, writes: Vec<(String, Write)>) -> Effects {
    let state = (!writes.is_empty()).then(|| StateChange { scope: scope.clone(), reads: Vec::new(), writes });
    Effects { state: state.map(Box::new), ..Effects::default() }
}

/// Removes all but the newest `most` entries, a page at a time.
async fn trim(store: &Store, scope: &Scope, mut most: usize) -> Result<()> {
    let mut after = None;
    loop {
        let page = store.state_keys(scope, "", after.as_deref(), PAGE_ENTRIES).await?;
        let kept = most.min(page.keys.len());
        let removals = Vec::from_iter(page.keys.into_iter().skip(kept).map(|key| (key, Write::Delete)));
        if !removals.is_empty() {
            store.commit(Change::Apply(writing(scope, removals))).await??;
        }
        (most, after) = (most - kept, page.next);
        if after.is_none() {
            return Ok(());
        }
    }
}
