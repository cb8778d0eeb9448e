//! A host that answers from a recording, and makes up the least that it can where that has no answer.

use std::{
    collections::{BTreeMap, HashMap},
    future,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicI64, Ordering::Relaxed},
    },
};

use async_trait::async_trait;
use bytes::Bytes;
use parking_lot::Mutex;
use wharfie_model::{
    attempt::Progress,
    id::{JobId, QueueId},
    job::{Body, JobOptions, NewJob},
    manifest::Manifest,
    quoted,
    state::{Entry, KeyPage, Version},
    time::Time,
};
use wharfie_sandbox::{Ambient, Folder, Host, Outside, Refused, Steps, Unavailable};

use super::{clocks::Clocks, script::Script, steps::KnownState};
use crate::tape::{Ask, SENT_BYTES, Said};

#[derive(Clone)]
pub struct Player(pub Arc<Deck>);

pub struct Deck {
    pub script: Mutex<Script>,
    pub clocks: Arc<Clocks>,
    pub manifest: Manifest,
    pub folders: Vec<Folder>,
    pub config: BTreeMap<String, String>,
    pub idempotency_key: String,
    pub may_have_steps: bool,
    pub state: Mutex<KnownState>,
    /// The blobs that the replay wrote and could keep in memory.
    pub written: Mutex<HashMap<[u8; 16], Bytes>>,
    pub last_made_up_id: AtomicI64,
    pub is_cut: bool,
    /// Whether the guest has asked for what was lost to the cut.
    pub has_run_out: AtomicBool,
    /// A call that the guest may wait for, and to which no more will come.
    pub unanswered: Mutex<Option<Ask>>,
}

impl Deck {
    /// The recorded answer to a call that needs no waiting for.
    pub fn take(&self, ask: &Ask, sent: &[u8]) -> Option<Said> {
        self.script.lock().take(ask, &sent[..sent.len().min(SENT_BYTES)])
    }

    /// The recorded answer. Without one, the replay goes on only if the recording is whole.
    pub async fn answer(&self, ask: &Ask, sent: &[u8]) -> Option<Said> {
        match self.take(ask, sent) {
            Some(Said::Nothing) => self.never(ask).await,
            None if self.is_cut => self.never(ask).await,
            answer => answer,
        }
    }

    /// Waits for what the recording does not have.
    pub async fn never<T>(&self, ask: &Ask) -> T {
        *self.unanswered.lock() = Some(ask.clone());
        if self.is_cut {
            self.has_run_out.store(true, Relaxed);
            self.clocks.up.notify_one();
        }
        future::pending().await
    }

    pub fn made_up<T>(&self, ask: &Ask, note: &'static str, answer: T) -> T {
        self.script.lock().note_unrecorded(ask, note);
        answer
    }

    pub fn new_id(&self) -> i64 {
        self.last_made_up_id.fetch_add(1, Relaxed) + 1
    }
}

#[async_trait]
impl Host for Player {
    fn now(&self) -> Time {
        self.0.clocks.now()
    }

    fn idempotency_key(&self) -> String {
        self.0.idempotency_key.clone()
    }

    fn report_progress(&self, _: Progress) {}

    async fn read_state(&self, key: &str) -> Result<Option<Entry>, Unavailable> {
        let ask = Ask::State(key.into());
        let recorded = if let Some(Said::State(value)) = self.0.answer(&ask, &[]).await { Some(value) } else { None };
        let known = self.0.state.lock().read(key, recorded);
        let value = known.unwrap_or_else(|| self.0.made_up(&ask, "it was taken for absent", None));
        Ok(value.map(|value| Entry { value, version: Version(1), expires_at: None }))
    }

    async fn list_state(&self, prefix: &str, after: Option<&str>, limit: usize) -> Result<KeyPage, Unavailable> {
        let ask = Ask::Keys { prefix: prefix.into(), after: after.map(str::to_owned), limit };
        Ok(match self.0.answer(&ask, &[]).await {
            Some(Said::Keys(keys, next)) => KeyPage { keys, next },
            _ => self.0.made_up(&ask, "it was given no keys", KeyPage::default()),
        })
    }

    fn prepare_job(&self, queue: &str, payload: Body, options: JobOptions) -> Result<NewJob, Refused> {
        let (deck, ask) = (&self.0, Ask::Enqueue(queue.into()));
        let id = match deck.take(&ask, &payload.bytes) {
            Some(Said::Job(id)) => id,
            Some(Said::Refused(refused @ (Refused::Denied(_) | Refused::Undeclared(_)))) => return Err(refused),
            // The checks below find the fault again, unless it has been mended.
            Some(Said::Refused(_)) => deck.new_id(),
            _ if deck.manifest.may_enqueue_to(queue) => deck.made_up(&ask, "it was given a made-up id", deck.new_id()),
            _ => {
                let cause = format!("the worker may not enqueue to {}; list it under [allow] queues", quoted(queue));
                return deck.made_up(&ask, "the manifest does not allow it", Err(Refused::Denied(cause)));
            }
        };
        Ok(NewJob::new(JobId(id), QueueId(0), payload, options, None, self.now())?)
    }

    fn steps(&self) -> Option<&dyn Steps> {
        self.0.may_have_steps.then_some(self)
    }

    fn ambient(&self) -> Option<Arc<dyn Ambient>> {
        Some(self.0.clocks.clone())
    }

    fn outside(&self) -> &dyn Outside {
        self
    }
}
