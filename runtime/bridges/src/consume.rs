//! Consuming the queues that workers declare under `[bridges.NAME.queues]`. A bridge consumes a queue
//! of its own with [`wharfie_engine::Leases::consume`].

use std::{collections::BTreeMap, pin::pin, sync::Arc};

use futures_util::StreamExt;
use tokio_util::{
    sync::{CancellationToken, DropGuard},
    task::TaskTracker,
};
use wharfie_engine::{Engine, Loan, Worker};
use wharfie_model::{attempt::Outcome, change::Effects, name::Name};

/// Consumes every such queue of `bridge` until the node stops. `handler_for` is asked again, with the
/// worker and the queue's name, whenever the worker changes; without a handler the jobs wait.
pub(crate) async fn consume_declared<H, F>(
    engine: &Engine,
    bridge: &str,
    handler_for: impl Fn(&Arc<Worker>, &Name) -> Option<H>,
) where
    H: Fn(Loan) -> F + Send + Sync + 'static,
    F: Future<Output = (Outcome, Effects)> + Send + 'static,
{
    let tasks = TaskTracker::new();
    let follow_deploys = async {
        let mut consumers = BTreeMap::<(Name, Name), (Arc<Worker>, DropGuard)>::new();
        let mut changes = pin!(engine.bridges.definition_changes());
        while changes.next().await.is_some() {
            let mut before = std::mem::take(&mut consumers);
            for worker in engine.bridges.workers_of(bridge) {
                for (queue, _) in worker.manifest.bridged_queues.iter().filter(|(_, name)| ***name == *bridge) {
                    let key = (worker.namespace.clone(), queue.clone());
                    let unchanged = before.remove(&key).filter(|(known, _)| Arc::ptr_eq(known, &worker));
                    let consumer = unchanged.or_else(|| {
                        let (handle, until) = (handler_for(&worker, queue)?, CancellationToken::new());
                        let guard = until.clone().drop_guard();
                        let (leases, (namespace, queue)) = (engine.leases.clone(), key.clone());
                        tasks.spawn(async move { leases.consume(&namespace, &queue, &until, handle).await });
                        Some((worker.clone(), guard))
                    });
                    consumers.extend(consumer.map(|consumer| (key, consumer)));
                }
            }
        }
    };
    engine.bridges.stopping().run_until_cancelled(follow_deploys).await;
    tasks.close();
    tasks.wait().await;
}
