//! Blobs' records, who holds them, and every rule of their collector.

use std::path::PathBuf;

use wharfie_model::{
    blob::{Blob, BlobId, BlobRecord, BlobStep, Phase},
    change::Removal,
    flow::{FlowChange, Signal},
    time::Period,
};
use wharfie_store::{Collector, Deletion, Objects};

use super::*;

const GRACE: Duration = Duration::from_secs(600);
const DAY: Duration = Duration::from_secs(24 * 3600);
const TICK: Duration = Duration::from_secs(1);

on_both_stores!(
    a_blob_appears_with_its_commit_or_neither_is_made,
    a_step_and_a_kept_signal_keep_their_blobs_until_the_job_goes,
    whatever_names_a_blob_keeps_it_until_a_grace_after_it_goes,
    a_state_key_holds_a_blob_only_with_the_value_that_names_it,
    a_lost_writer_leaves_nothing_and_cannot_disturb_the_next,
    one_holder_among_many_dead_ones_and_made_up_ids_is_found,
);

struct Rig {
    store: TestStore,
    collector: Collector,
    folder: TempDir,
}

impl Rig {
    async fn open(db: Db) -> Self {
        let (store, folder) = (TestStore::open(db).await, TempDir::new().unwrap());
        let objects = Objects::in_folder(folder.path()).unwrap();
        Self { collector: Collector { store: store.store.clone(), objects, grace: GRACE }, store, folder }
    }

    /// A blob that is written and not committed. Its writer has an hour, and then it would live for one.
    async fn written(&self) -> Blob {
        let (id, namespace, content_type) = (BlobId(rand::random()), Name::default_namespace(), "text/plain".into());
        let (created_at, due_at) = (self.store.now(), self.store.in_an_hour());
        let blob = Blob { id, namespace, content_type, size: 5, created_at, expires_at: due_at };
        let record = BlobRecord { blob: blob.clone(), phase: Phase::Open, due_at, upload: None };
        assert!(self.step(id, BlobStep::Begin(record)).await);
        self.collector.objects.put(&blob, "bytes".into()).await.unwrap();
        blob
    }

    async fn committed(&self) -> BlobId {
        let blob = self.written().await;
        self.store.apply(Change::Apply(revealing(&blob, Effects::default()))).await.unwrap();
        blob.id
    }

    async fn step(&self, id: BlobId, step: BlobStep) -> bool {
        self.store.step_blob(id, step).await.unwrap()
    }

    async fn phase(&self, id: BlobId) -> Option<Phase> {
        self.store.blob(id).await.unwrap().map(|record| record.phase)
    }

    fn file(&self, name: impl ToString) -> PathBuf {
        self.folder.path().join("default").join(name.to_string())
    }

    /// Moves the clock on, collects as two nodes would, and says which of `ids` are left.
    async fn left_after<const N: usize>(&self, length: Duration, ids: [BlobId; N]) -> [bool; N] {
        self.store.clock.advance(length);
        assert_eq!(tokio::join!(self.collector.pass(), self.collector.pass()), (Ok(false), Ok(false)));
        assert_eq!(self.store.due_blobs(1).await.unwrap(), []);
        for id in ids {
            assert_eq!(self.phase(id).await.is_some(), self.file(id).exists());
        }
        ids.map(|id| self.file(id).exists())
    }

    async fn set(&self, key: &str, value: impl ToString, expires_in: Option<Duration>) {
        let write = Write::Set { value: value.to_string().into(), expires_in };
        self.store.apply(Change::Apply(writing(key, write, &[]))).await.unwrap();
    }

    async fn remove(&self, jobs: &[JobRef]) {
        for removal in [Removal::Unfinished, Removal::Finished] {
            self.store.apply(Change::Remove(jobs.to_vec(), removal)).await.unwrap();
        }
    }
}

fn revealing(blob: &Blob, effects: Effects) -> Effects {
    Effects { blobs: vec![blob.clone()], ..effects }
}

async fn a_blob_appears_with_its_commit_or_neither_is_made(db: Db) {
    let rig = Rig::open(db).await;
    let (store, blob, late) = (&rig.store, rig.written().await, rig.written().await);
    let stale = writing("key", set("1"), &[("key", Some(Version(1)))]);
    assert!(matches!(store.apply(Change::Apply(revealing(&blob, stale))).await, Err(Refusal::Conflict(_))));
    assert_eq!(rig.phase(blob.id).await, Some(Phase::Open));

    let jobs = [store.enqueue(JobOptions::default()).await, store.enqueue(JobOptions::default()).await];
    let result = Outcome::Done(Body::json(format!("\"{}\"", blob.id)));
    store.apply(store.ending(&store.claim_one().await, result, revealing(&blob, Effects::default()))).await.unwrap();
    assert_eq!(
        store.blob(blob.id).await.unwrap().map(|record| (record.blob, record.phase)),
        Some((blob.clone(), Phase::Visible))
    );

    store.clock.advance(HOUR);
    let job = store.claim_one().await;
    assert!(rig.step(late.id, BlobStep::Collect).await);
    for phase in [Some(Phase::Doomed), None] {
        assert_eq!(rig.phase(late.id).await, phase);
        let ending = store.ending(&job, done(), revealing(&late, writing("key", set("1"), &[])));
        assert_eq!(store.apply(ending).await, Err(Refusal::BlobGone(late.id)));
        assert_eq!((store.state_of(jobs[1]).await, store.value("key").await), (JobState::Running, None));
        assert_eq!(rig.left_after(TICK, [blob.id, late.id]).await, [true, false]);
    }
}

async fn a_step_and_a_kept_signal_keep_their_blobs_until_the_job_goes(db: Db) {
    let rig = Rig::open(db).await;
    let (store, ids) = (&rig.store, [rig.committed().await, rig.committed().await]);
    let [result, payload] = ids.map(|id| Body::new("text/plain", id.to_string()));
    store.enqueue(JobOptions::default()).await;
    let (claimed, mut steps) = (store.claim_one().await, FlowChange::new(0, 1));
    let job = claimed.standing.reference();
    store.apply(Change::Signal(job.clone(), Box::new(Signal::new("go", payload).unwrap()), None)).await.unwrap();
    steps.ran("step", result, store.now());
    let effects = Effects { flow: Some(Box::new(steps)), ..Effects::default() };
    store.apply(store.ending(&claimed, Outcome::Fatal("no".into()), effects)).await.unwrap();
    assert_eq!([rig.left_after(DAY, ids).await, rig.left_after(DAY, ids).await], [[true; 2]; 2]);
    rig.remove(&[job]).await;
    assert_eq!([rig.left_after(DAY, ids).await, rig.left_after(GRACE, ids).await], [[true; 2], [false; 2]]);
}

async fn whatever_names_a_blob_keeps_it_until_a_grace_after_it_goes(db: Db) {
    let rig = Rig::open(db).await;
    let (store, mut ids) = (&rig.store, [BlobId([0; 16]); 6]);
    for id in &mut ids {
        *id = rig.committed().await;
    }
    let [unnamed, payload, header, replacement, checkpoint, result] = ids;
    let mut jobs = Vec::new();
    for outcome in [
        Outcome::Done(Body::new("text/plain", result.to_string())),
        Outcome::Again { delay: DAY, checkpoint: checkpoint.to_string().into() },
    ] {
        store.enqueue(JobOptions::default()).await;
        let job = store.claim_one().await;
        store.end(&job, outcome).await.unwrap();
        jobs.push(job.standing.reference());
    }
    let twin =
        || JobOptions { unique: Some("one".into()), replace: true, delay: Some(Period(DAY)), ..JobOptions::default() };
    let with_header = JobOptions { headers: [("file".into(), header.to_string())].into(), ..JobOptions::default() };
    let new = vec![store.new_job(&format!("[\"{payload}\"]"), with_header), store.new_job("{}", twin())];
    jobs.extend(new.iter().map(|new| new.job.reference()));
    store.add(new).await;
    store.add(vec![store.new_job(&format!("\"{replacement}\""), twin())]).await;

    assert_eq!(rig.left_after(HOUR - TICK, ids).await, [true; 6]);
    assert_eq!(rig.left_after(TICK, ids).await, ids.map(|id| id != unnamed));
    let held = [payload, header, replacement, checkpoint, result];
    for length in [DAY, DAY] {
        assert_eq!(rig.left_after(length, held).await, [true; 5]);
    }
    assert_eq!(rig.collector.delete(result).await, Ok(Deletion::Held(jobs[0].id.to_string())));

    rig.remove(&jobs).await;
    assert_eq!(rig.collector.delete(result).await, Ok(Deletion::Done));
    assert_eq!(rig.left_after(DAY, held).await, held.map(|id| id != result));
    assert_eq!(rig.left_after(GRACE - TICK, held).await, held.map(|id| id != result));
    assert_eq!(rig.left_after(TICK, held).await, [false; 5]);
}

async fn a_state_key_holds_a_blob_only_with_the_value_that_names_it(db: Db) {
    let rig = Rig::open(db).await;
    let ids = [rig.committed().await, rig.committed().await, rig.committed().await, rig.committed().await];
    let [rewritten, replaced, expired, deleted] = ids;
    for (key, id, ttl) in
        [("a", rewritten, None), ("b", replaced, None), ("c", expired, Some(HOUR)), ("d", deleted, None)]
    {
        rig.set(key, id, ttl).await;
    }
    assert_eq!(rig.collector.delete(deleted).await, Ok(Deletion::Held("default/worker//d".into())));
    rig.set("b", "nothing", None).await;
    rig.store.apply(Change::Apply(writing("d", Write::Delete, &[]))).await.unwrap();

    // A hint that was found dead is renewed before the collector gets to drop it.
    rig.set("a", "nothing", None).await;
    let (hint, is_live) = rig.store.blob_hints(rewritten, &[], 9).await.unwrap().remove(0);
    rig.set("a", format!("again {rewritten}"), None).await;
    assert!(!is_live && rig.step(rewritten, BlobStep::Review { dead: vec![hint], is_held: false, grace: GRACE }).await);

    assert_eq!(rig.left_after(HOUR, ids).await, [true; 4]);
    assert_eq!(rig.left_after(GRACE, ids).await, [true, false, false, false]);
    assert_eq!(rig.left_after(DAY, [rewritten]).await, [true]);

    // So is one that comes between the collector's look and its verdict.
    let blob = rig.committed().await;
    rig.store.clock.advance(HOUR);
    assert!(rig.store.due_blobs(9).await.unwrap().iter().any(|(due, has_hints)| due.blob.id == blob && !has_hints));
    rig.set("e", blob, None).await;
    assert!(!rig.step(blob, BlobStep::Collect).await);
}

async fn a_lost_writer_leaves_nothing_and_cannot_disturb_the_next(db: Db) {
    let rig = Rig::open(db).await;
    let (store, lost, slow, first) = (&rig.store, rig.written().await, rig.written().await, rig.written().await);
    let mut parts = rig.collector.objects.put_in_parts(&lost).await.unwrap();
    parts.put("part".into()).await.unwrap();
    std::mem::forget(parts);
    rig.set("key", lost.id, None).await;
    let renewal = |blob: &Blob| BlobStep::Renew { writer: blob.created_at, until: store.now() + DAY, upload: None };
    assert!(rig.step(slow.id, renewal(&slow)).await);

    let second = Blob { created_at: first.created_at + TICK, expires_at: first.expires_at + DAY, ..first.clone() };
    assert!(!rig.step(first.id, BlobStep::TakeOver(second.clone())).await);
    store.clock.advance(HOUR);
    assert!(rig.step(first.id, BlobStep::TakeOver(second.clone())).await);
    assert!(!rig.step(first.id, renewal(&first)).await);
    assert!(!rig.step(first.id, BlobStep::Release { writer: first.created_at, until: store.now() }).await);
    assert!(store.apply(Change::Apply(revealing(&first, Effects::default()))).await.is_err());

    assert_eq!(rig.left_after(TICK, [lost.id, slow.id, first.id]).await, [false, true, true]);
    assert_eq!(store.blob_hints(lost.id, &[], 9).await.unwrap(), []);
    assert_eq!(std::fs::read_dir(rig.file("")).unwrap().count(), 2);
    store.apply(Change::Apply(revealing(&second, Effects::default()))).await.unwrap();

    // A record stays for as long as its bytes cannot be removed.
    std::fs::remove_file(rig.file(slow.id)).unwrap();
    std::fs::create_dir(rig.file(slow.id)).unwrap();
    assert_eq!(rig.left_after(DAY, [slow.id]).await, [true]);
    assert_eq!(rig.phase(slow.id).await, Some(Phase::Doomed));
    std::fs::remove_dir(rig.file(slow.id)).unwrap();
    assert_eq!(rig.left_after(GRACE, [slow.id]).await, [false]);
}

async fn one_holder_among_many_dead_ones_and_made_up_ids_is_found(db: Db) {
    let rig = Rig::open(db).await;
    let (store, id) = (&rig.store, rig.committed().await);
    let gone = Vec::from_iter((0..600).map(|_| store.new_job(&format!("\"{id}\""), JobOptions::default())));
    let references = Vec::from_iter(gone.iter().map(|new| new.job.reference()));
    store.add(gone).await;
    let made_up = String::from_iter((0..20_000_u128).map(|number| BlobId(number.to_be_bytes()).to_string()));
    let holder = store.add(vec![store.new_job(&format!("\"{made_up}{id}\""), JobOptions::default())]).await[0];
    rig.remove(&references).await;

    for length in [HOUR, DAY] {
        assert_eq!(rig.left_after(length, [id]).await, [true]);
    }
    let hints = store.blob_hints(id, &[], 1_000).await.unwrap();
    assert_eq!(Vec::from_iter(hints.into_iter().map(|(hint, _)| hint.holder)), [holder.to_string().into_bytes()]);
    assert_eq!(store.blob_hints(BlobId([0; 16]), &[], 9).await.unwrap(), []);
}
