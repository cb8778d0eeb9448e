// `conductor`: tasks a second that a worker takes from a backlog, over Conductor's task API.

import { BULK } from "../load.js";
import { startTaskServer } from "../systems/wharfie.js";
import { RATE, SIZE } from "./throughput.js";

/** @import { Workload } from "../types.js" */

/** The queue that the server's own worker does not consume. */
const TASK_TYPE = "greet";
/** Well above any worker's concurrency, since tasks that start together also end together. */
const FIRST_BURST = 1024;
const WARM_SECONDS = 1;
const TIMED_SECONDS = 3;

/** @type {Workload} */
export const conductor = {
  name: "conductor",
  byDefault: false,
  repeats: true,
  needs: "startTaskWorker",
  metrics: [
    { ...RATE, unit: "tasks/s", target: { leastRatio: 3 } },
    { ...SIZE, unit: "tasks" },
  ],

  async run({ startTaskWorker, site, scope, work, scale }) {
    const { server, login } = await startTaskServer(scope, site);
    const api = server.open();
    await api.configure(TASK_TYPE, {});
    await startTaskWorker({ ...login, taskType: TASK_TYPE });

    /**
     * Releases a backlog at once. Its time leaves out how long an idle worker takes to notice.
     * @param {number} tasks
     */
    async function burst(tasks) {
      await api.act(`/v1/queues/${TASK_TYPE}/pause`);
      for (let left = tasks; left > 0; left -= BULK.jobsPerRequest) {
        const payloads = work.take(Math.min(left, BULK.jobsPerRequest));
        await api.enqueueMany(
          TASK_TYPE,
          payloads.map((payload) => ({ payload })),
        );
      }
      await api.act(`/v1/queues/${TASK_TYPE}/resume`);
      await api.untilCount(TASK_TYPE, "done", work.issued);
      return spanOfLatest(api.doneJobs(TASK_TYPE), tasks);
    }

    let size = FIRST_BURST;
    // A cold worker's rate would make the timed run too short.
    await burst(size);
    let seconds;
    while ((seconds = await burst(size)) < WARM_SECONDS * Math.min(scale, 1)) size *= 2;
    size = Math.max(FIRST_BURST, Math.ceil((size / seconds) * TIMED_SECONDS * scale));
    const rate = (size - 1) / (await burst(size));

    await work.check(api.outcomes(TASK_TYPE));
    return { rate: [rate], size: [size] };
  },
};

/**
 * The seconds from the first to the last end among the latest `count` jobs, by the server's clock.
 * @param {AsyncIterable<{ finished_at: string }> | Iterable<{ finished_at: string }>} jobs Latest first.
 * @param {number} count
 */
export async function spanOfLatest(jobs, count) {
  let [first, last] = [Infinity, -Infinity];
  for await (const job of jobs) {
    const finished = Date.parse(job.finished_at);
    [first, last] = [Math.min(first, finished), Math.max(last, finished)];
    if (--count === 0) break;
  }
  return (last - first) / 1000;
}
