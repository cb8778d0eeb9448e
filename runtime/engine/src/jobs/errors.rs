//! Grouping dead letters by their errors, at a cost that does not grow with their number.

use std::cmp::Reverse;

use foldhash::HashMap;
use wharfie_model::{
    failure::groups::{ErrorGroup, ErrorGroups, pattern},
    job::JobState,
    name::Name,
};

use super::{JobQuery, Jobs};
use crate::Result;

/// How many dead letters one request looks at, and in how many queues.
pub(super) const MOST_EXAMINED: usize = 2_000;
const MOST_QUEUES: usize = 50;

impl Jobs {
    /// Groups the latest dead letters of those of the queues in `query` that have most.
    pub async fn error_groups(&self, namespace: &Name, query: JobQuery<'_>) -> Result<ErrorGroups> {
        let known = self.definitions.current(namespace).await?;
        let counts = self.store.counts(&query.filter(&known)?.queues).await?;
        let mut queues = Vec::from_iter(counts.iter().map(|(queue, counts)| (counts[&JobState::Dead], *queue)));
        queues.retain(|(dead, _)| *dead > 0);
        let mut found = ErrorGroups { dead: queues.iter().map(|(dead, _)| dead).sum(), ..ErrorGroups::default() };
        queues.sort_by_key(|(dead, queue)| Reverse((*dead, queue.0)));
        queues.truncate(MOST_QUEUES);
        // The smallest go first, and leave what they do not use to the rest.
        while let Some((dead, queue)) = queues.pop() {
            let share = (MOST_EXAMINED - found.examined as usize) / (queues.len() + 1);
            let deaths = self.store.latest_deaths(queue, share).await?;
            let is_exact = deaths.len() < share || deaths.len() as u64 >= dead;
            found.examined += deaths.len() as u64;
            let mut groups: HashMap<String, ErrorGroup> = HashMap::default();
            for (job, at, error) in deaths {
                let group = groups.entry(pattern(&error)).or_insert_with_key(|pattern| ErrorGroup {
                    queue: known.queues_by_id[&queue].name.clone(),
                    pattern: pattern.clone(),
                    count: 0,
                    is_exact,
                    first_at: at,
                    last_at: at,
                    last_job: job,
                });
                (group.count, group.first_at) = (group.count + 1, at);
            }
            found.groups.extend(groups.into_values());
        }
        found.groups.sort_by_key(|group| Reverse((group.count, group.last_at, group.last_job.0)));
        Ok(found)
    }
}
