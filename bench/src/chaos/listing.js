// Reads jobs back for the checks.

/** @import { Api } from "../api.js" */

/**
 * A queue's jobs that have ended, each with its payload.
 * @param {Api} api
 * @param {string} queue
 */
export async function endedJobs(api, queue) {
  const jobs = [];
  for (const state of /** @type {const} */ (["done", "dead", "cancelled", "expired"])) {
    for await (const job of api.jobs(queue, state)) {
      jobs.push({ ...job, payload: await api.payloadOf(job) });
    }
  }
  return jobs;
}

/** @type {<T, K>(items: Iterable<T>, keyOf: (item: T) => K) => Map<K, T[]>} */
export function groupBy(items, keyOf) {
  const groups = new Map();
  for (const item of items) {
    if (!groups.has(keyOf(item))) groups.set(keyOf(item), []);
    groups.get(keyOf(item)).push(item);
  }
  return groups;
}
