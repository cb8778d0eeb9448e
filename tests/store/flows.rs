//! Steps, signals and awaited children.

use futures_util::future::join_all;
use wharfie_model::{
    change::{Receipt, Removal},
    flow::{Census, FailedChild, FlowChange, Rejoin, Signal, StepKind},
    limits::{FLOW_STEPS, KEPT_SIGNALS},
    time::Period,
};

use super::*;

on_both_stores!(
    a_step_commits_once_under_its_lease_and_lasts_until_the_job_starts_over,
    jobs_that_are_read_at_once_each_get_their_own_content_and_steps,
    a_wait_takes_the_oldest_signal_of_its_name_however_they_race,
    a_twin_in_mid_flow_keeps_its_payload_and_is_followed,
    a_sleeper_keeps_its_key_and_sleeps_on_if_it_is_cancelled_and_retried,
    every_end_of_a_child_reaches_its_parent_which_wakes_once,
    a_cancelled_parent_leaves_strays_and_its_retry_awaits_them_again,
    ten_thousand_children_wake_their_parent_with_the_last_of_them,
);

fn with_steps(steps: FlowChange, effects: Effects) -> Effects {
    Effects { flow: Some(Box::new(steps)), ..effects }
}

fn next_steps(job: &Claimed) -> FlowChange {
    FlowChange::new(job.standing.flow.as_ref().map_or(0, |flow| flow.steps), 7)
}

fn keyed(key: &str) -> JobOptions {
    JobOptions { key: Some(key.into()), ..JobOptions::default() }
}

fn signal(job: &JobRef, name: &str, payload: &'static str) -> Change {
    Change::Signal(job.clone(), Box::new(Signal::new(name, Body::json(payload)).unwrap()), None)
}

fn cancel(job: &JobRef) -> Change {
    Change::event(job.clone(), Event::Cancelled("unwanted"))
}

impl TestStore {
    /// The change with which `job` begins to wait an hour for the signal "go".
    fn listening(&self, job: &Claimed) -> Change {
        let mut steps = next_steps(job);
        let outcome = steps.await_signal("wait", "go", Some(self.in_an_hour()), self.now());
        self.ending(job, outcome, with_steps(steps, Effects::default()))
    }

    /// Enqueues a job that awaits one child for each of `options`.
    async fn fan_out(&self, options: impl IntoIterator<Item = JobOptions>) -> (JobRef, Vec<JobRef>) {
        let id = self.enqueue(JobOptions { priority: 1, ..keyed("parent") }).await;
        let (parent, job) = (self.claim_one().await, self.job_content(id).await.unwrap().unwrap());
        let mut jobs = Vec::from_iter(options.into_iter().map(|options| self.new_job("{}", options)));
        let mut steps = next_steps(&parent);
        let outcome = steps.await_children("all", &job, 0, &mut jobs, self.now()).unwrap();
        let children = jobs.iter().map(|new| new.job.reference()).collect();
        let effects = with_steps(steps, Effects { jobs, ..Effects::default() });
        self.apply(self.ending(&parent, outcome, effects)).await.unwrap();
        (job.reference(), children)
    }

    async fn census(&self, parent: &JobRef) -> Census {
        let StepKind::Children(census) = self.steps(parent.id).await.unwrap()[0].kind else { panic!("no children") };
        census
    }

    async fn ends(&self, parent: &JobRef) -> Vec<Option<JobState>> {
        self.children(parent.id, 0, 0, 100).await.unwrap().iter().map(|child| child.state).collect()
    }

    async fn values(&self, job: JobId) -> Vec<Option<Body>> {
        self.steps(job).await.unwrap().into_iter().map(|step| step.value).collect()
    }
}

async fn a_step_commits_once_under_its_lease_and_lasts_until_the_job_starts_over(db: Db) {
    let store = TestStore::open(db).await;
    let id = store.enqueue(JobOptions::default()).await;
    let stepping = |first: u32, count| {
        let mut steps = FlowChange::new(first, 7 + first);
        (0..count).for_each(|_| steps.ran("step", Body::json(first.to_string()), store.now()));
        with_steps(steps, writing("count", Write::Add(1), &[]))
    };
    let stepped =
        |job: &Claimed, effects| Change::Job(job.standing.reference(), Event::Stepped(job.claim.lease), effects);
    let first = store.claim_one().await;
    assert_eq!(first.standing.flow, None);
    for _ in 0..2 {
        store.apply(stepped(&first, stepping(0, 1))).await.unwrap();
    }
    assert_eq!((store.state_of(id).await, store.value("count").await.unwrap().0), (JobState::Running, "1".into()));
    let too_many = store.apply(stepped(&first, stepping(1, FLOW_STEPS))).await;
    assert!(too_many.unwrap_err().to_string().contains("limit of 10000 steps"));
    store.apply(store.ending(&first, Outcome::Fatal("no".into()), stepping(1, 1))).await.unwrap();

    let job = first.standing.reference();
    let version = async || store.job(id).await.unwrap().unwrap().fate.flow().unwrap().version;
    assert_eq!(version().await, Some(7));
    store.apply(Change::MoveFinished(job.clone(), 9)).await.unwrap();
    store.apply(Change::Revive(vec![(job.clone(), 0)])).await.unwrap();
    assert_eq!(version().await, Some(9));
    store.event(id, Event::Moved(10)).await.unwrap();
    let second = store.claim_one().await;
    assert_eq!(second.standing.flow.as_ref().map(|flow| (flow.steps, flow.version)), Some((2, Some(10))));
    assert_eq!(store.apply(stepped(&first, stepping(2, 1))).await, Err(Refusal::JobMoved));
    assert_eq!(store.values(id).await, ["0", "1"].map(|value| Some(Body::json(value))));

    let again = Outcome::Again { delay: Duration::ZERO, checkpoint: "".into() };
    store.apply(store.ending(&second, again, stepping(2, 1))).await.unwrap();
    let third = store.claim_one().await;
    assert_eq!((&third.standing.flow, store.values(id).await), (&None, vec![]));
    store.apply(store.ending(&third, done(), stepping(0, 1))).await.unwrap();
    assert_eq!((store.values(id).await.len(), store.value("count").await.unwrap().0), (1, "4".into()));
    store.apply(Change::Remove(vec![job], Removal::Finished)).await.unwrap();
    assert_eq!(store.values(id).await, []);
}

async fn jobs_that_are_read_at_once_each_get_their_own_content_and_steps(db: Db) {
    let (store, mut jobs) = (TestStore::open(db).await, Vec::new());
    for (count, length) in [(0, 1), (1, 100_000), (15, 2), (16, 3), (17, 4)] {
        let text = "1".repeat(length);
        let id = store.add(vec![store.new_job(&text, JobOptions::default())]).await[0];
        let (job, mut steps) = (store.claim_one().await, FlowChange::new(0, 1));
        let values = Vec::from_iter((0..count).map(|number| Body::json(format!("{text}{number}"))));
        values.iter().for_each(|value| steps.ran("step", value.clone(), store.now()));
        store.apply(store.ending(&job, done(), with_steps(steps, Effects::default()))).await.unwrap();
        jobs.push((id, Body::json(text), values));
    }

    let (store, (repeated, _, steps)) = (&store, &jobs[2]);
    assert!(join_all((0..600).map(|_| store.values(*repeated))).await.iter().all(|read| read.len() == steps.len()));
    let reads = jobs.into_iter().map(|(id, payload, values)| async move {
        assert!(store.job_content(id).await.unwrap().unwrap().payload == payload, "{id}");
        assert_eq!(store.summary(id).await.unwrap().unwrap().job.id, id);
        assert!(store.values(id).await.into_iter().eq(values.into_iter().map(Some)), "{id}");
    });
    join_all(reads).await;
    assert!(store.job_content(JobId(1)).await.unwrap().is_none() && store.summary(JobId(1)).await.unwrap().is_none());
}

async fn a_wait_takes_the_oldest_signal_of_its_name_however_they_race(db: Db) {
    let store = TestStore::open(db).await;
    let id = store.enqueue(JobOptions::default()).await;
    let job = &store.job_content(id).await.unwrap().unwrap().reference();
    for (name, payload) in [("other", "0"), ("go", "1"), ("go", "2")] {
        assert_eq!(store.commit(signal(job, name, payload)).await, Ok(Ok(Receipt::Count(0))));
    }
    for _ in 0..2 {
        store.apply(store.listening(&store.claim_one().await)).await.unwrap();
    }
    let listening = store.listening(&store.claim_one().await);
    join_all([signal(job, "go", "3"), listening].map(|change| store.commit(change))).await;
    let listening = store.listening(&store.claim_one().await);
    join_all([listening, signal(job, "go", "4")].map(|change| store.commit(change))).await;

    store.apply(store.listening(&store.claim_one().await)).await.unwrap();
    assert_eq!(store.state_of(id).await, JobState::Waiting);
    store.clock.advance(HOUR);
    assert_eq!(store.commit(signal(job, "go", "5")).await, Ok(Ok(Receipt::Count(0))));
    store.pass(Duration::ZERO).await;
    store.apply(store.listening(&store.claim_one().await)).await.unwrap();
    let expected = [Some("1"), Some("2"), Some("3"), Some("4"), None, Some("5")];
    assert_eq!(store.values(id).await, expected.map(|value| value.map(Body::json)));

    let flood = join_all((0..KEPT_SIGNALS).map(|_| store.commit(signal(job, "other", "0")))).await;
    assert_eq!(flood.iter().position(|verdict| *verdict == Ok(Err(Refusal::TooManySignals))), Some(flood.len() - 1));
    store.end(&store.claim_one().await, done()).await.unwrap();
    assert_eq!(store.apply(signal(job, "go", "6")).await, Err(Refusal::JobMoved));
}

async fn a_twin_in_mid_flow_keeps_its_payload_and_is_followed(db: Db) {
    let store = TestStore::open(db).await;
    let twin = || JobOptions { unique: Some("one".into()), replace: true, ..JobOptions::default() };
    let id = store.enqueue(twin()).await;
    store.apply(store.listening(&store.claim_one().await)).await.unwrap();
    let next = store.add(vec![store.new_job("2", twin())]).await[0];
    assert_eq!(store.job_content(id).await.unwrap().unwrap().payload, Body::json("{}"));
    assert_eq!(store.state_of(next).await, JobState::Blocked);
}

async fn a_sleeper_keeps_its_key_and_sleeps_on_if_it_is_cancelled_and_retried(db: Db) {
    let store = TestStore::open(db).await;
    let (id, next) = (store.enqueue(keyed("k")).await, store.enqueue(keyed("k")).await);
    let job = store.claim_one().await;
    let mut steps = next_steps(&job);
    let mut stuck = [store.new_job("{}", keyed("k"))];
    let refusal =
        steps.await_children("call", &store.job_content(id).await.unwrap().unwrap(), 0, &mut stuck, store.now());
    assert!(refusal.unwrap_err().to_string().contains(r#"behind key "k""#));
    let outcome = steps.sleep("nap", store.in_an_hour(), store.now());
    store.apply(store.ending(&job, outcome, with_steps(steps, Effects::default()))).await.unwrap();
    assert_eq!(store.tally().await, [(JobState::Blocked, 1), (JobState::Waiting, 1)]);

    store.apply(cancel(&job.standing.reference())).await.unwrap();
    store.apply(Change::Revive(vec![(job.standing.reference(), 0)])).await.unwrap();
    store.pass(HOUR / 2).await;
    assert_eq!(store.tally().await, [(JobState::Ready, 1), (JobState::Waiting, 1)]);
    store.pass(HOUR / 2).await;
    assert_eq!([store.state_of(next).await, store.state_of(id).await], [JobState::Ready, JobState::Blocked]);
}

async fn every_end_of_a_child_reaches_its_parent_which_wakes_once(db: Db) {
    use JobState::{Cancelled, Dead, Done, Expired};
    let store = TestStore::open(db).await;
    let later = || JobOptions { delay: Some(Period(9 * HOUR)), ..JobOptions::default() };
    let twin = || JobOptions { unique: Some("one".into()), ..later() };
    let first_twin = store.enqueue(twin()).await;
    let brief = JobOptions { ttl: Some(Period(HOUR)), ..JobOptions::default() };
    let plain = JobOptions::default;
    let (parent, children) = store.fan_out([plain(), plain(), brief, later(), later(), twin()]).await;

    store.end(&store.claim_one().await, done()).await.unwrap();
    store.end(&store.claim_one().await, Outcome::Fatal("first".into())).await.unwrap();
    store.apply(cancel(&children[3])).await.unwrap();
    store.pass(HOUR).await;
    store.apply(Change::Revive(vec![(children[1].clone(), 0)])).await.unwrap();
    store.apply(Change::Remove(vec![children[4].clone()], Removal::Unfinished)).await.unwrap();
    assert_eq!((store.state_of(parent.id).await, store.ends(&parent).await[1]), (JobState::Waiting, None));
    store.end(&store.claim_one().await, Outcome::Fatal("second".into())).await.unwrap();

    let census = Census { total: 6, done: 1, dead: 1, cancelled: 2, expired: 1, duplicate: 1 };
    assert_eq!((store.claim_ids(9).await, store.census(&parent).await), (vec![parent.id], census));
    // Once the parent has gone on, its record stands whatever becomes of the children.
    store.apply(Change::Revive(vec![(children[1].clone(), 0)])).await.unwrap();
    store.end(&store.claim_one().await, done()).await.unwrap();
    store.apply(Change::Remove(children, Removal::Finished)).await.unwrap();
    assert_eq!(store.ends(&parent).await, [Done, Dead, Expired, Cancelled, Cancelled, Cancelled].map(Some));
    let ends = store.children(parent.id, 0, 0, 6).await.unwrap();
    assert_eq!((&ends[0].result, ends[1].error.as_deref()), (&Some(Body::json("true")), Some("second")));
    assert_eq!((ends[5].job, store.census(&parent).await), (first_twin, census));
}

async fn a_cancelled_parent_leaves_strays_and_its_retry_awaits_them_again(db: Db) {
    use JobState::{Cancelled, Done};
    let mut store = TestStore::open(db).await;
    let (parent, children) = store.fan_out(vec![JobOptions::default(); 4]).await;
    store.end(&store.claim_one().await, done()).await.unwrap();
    store.apply(cancel(&parent)).await.unwrap();
    store.restart().await;
    assert_eq!(store.strays(9).await.unwrap(), Vec::from_iter(children[1..].iter().map(|child| child.id)));
    assert_eq!(store.ends(&parent).await, [Done, Cancelled, Cancelled, Cancelled].map(Some));

    // One stray gets done, one is cancelled, and one is still to be seen to.
    store.end(&store.claim_one().await, done()).await.unwrap();
    store.apply(cancel(&children[2])).await.unwrap();
    let step = store.steps(parent.id).await.unwrap().remove(0);
    let rejoin = |result: Option<Body>| {
        let failed = children[1..].iter().zip([result, None, None]);
        let failed =
            failed.map(|(job, result)| FailedChild { job: job.clone(), priority: 0, counted_as: Cancelled, result });
        Change::Rejoin(Box::new(Rejoin {
            parent: (parent.clone(), 1),
            step: (0, step.clone()),
            children: failed.collect(),
        }))
    };
    assert_eq!(store.apply(rejoin(None)).await, Err(Refusal::JobMoved));
    store.apply(rejoin(Some(Body::json("true")))).await.unwrap();
    assert_eq!(store.ends(&parent).await, [Some(Done), Some(Done), None, None]);
    assert_eq!(store.strays(9).await.unwrap(), []);
    for child in store.start(9).await {
        assert_eq!(store.state_of(parent.id).await, JobState::Waiting);
        store.end(&child, done()).await.unwrap();
    }
    store.pass(Duration::ZERO).await;
    assert_eq!(store.claim_ids(9).await, [parent.id]);
    assert_eq!(store.census(&parent).await, Census { total: 4, done: 4, ..Census::default() });
}

/// On PostgreSQL, two nodes end them side by side.
async fn ten_thousand_children_wake_their_parent_with_the_last_of_them(db: Db) {
    let store = TestStore::open(db).await;
    let other = match db {
        Db::Sqlite => store.store.clone(),
        Db::Postgres => Store::open(&store.location, NodeProfile::default(), store.clock.clone()).await.unwrap(),
    };
    let (parent, _) = store.fan_out(vec![JobOptions::default(); 10_000]).await;
    let children = store.start(10_000).await;
    let endings = children[2..].iter().zip([&store.store, &other].into_iter().cycle());
    let verdicts = join_all(endings.map(|(child, node)| node.commit(store.ending(child, done(), Effects::default()))));
    assert!(verdicts.await.iter().all(|verdict| matches!(verdict, Ok(Ok(_)))));
    store.end(&children[0], Outcome::Fatal("no".into())).await.unwrap();
    assert_eq!(store.state_of(parent.id).await, JobState::Waiting);
    store.apply(cancel(&children[1].standing.reference())).await.unwrap();

    assert_eq!(store.claim_ids(9).await, [parent.id]);
    let census = Census { total: 10_000, done: 9_998, dead: 1, cancelled: 1, ..Census::default() };
    assert_eq!(store.census(&parent).await, census);
    let last_page = store.children(parent.id, 0, 9_400, 1_000).await.unwrap();
    assert!(last_page.iter().map(|child| child.job).eq(children[9_400..].iter().map(|child| child.standing.id)));
}
