// graphile-worker on PostgreSQL. It stores no results and deletes finished jobs, so its workers
// keep the results in memory, and a job's end is stored once its row is gone.

import { Logger, makeWorkerUtils } from "graphile-worker";

import { connect } from "../servers/postgres.js";
import { packageVersion, startWorkers } from "./peer.js";

/** @import { System } from "../types.js" */

/** The fastest settings found for each kind of traffic. A `batchDelay` of -1 is none. */
export const TUNING = {
  bulk: {
    processes: 1,
    clientPool: 4,
    concurrentJobs: 24,
    maxPoolSize: 10,
    localQueue: { size: 2000 },
    batchDelay: 10,
  },
  single: {
    processes: 1,
    clientPool: 16,
    concurrentJobs: 24,
    maxPoolSize: 10,
    // Fetching on a clock, not on each notification, leaves the database to the clients.
    localQueue: {
      size: 500,
      refetchDelay: { durationMs: 20, threshold: 499, maxAbortThreshold: 1e9 },
    },
    pollInterval: 20,
    batchDelay: 10,
  },
  latency: {
    processes: 1,
    clientPool: 2,
    concurrentJobs: 1,
    maxPoolSize: 4,
    localQueue: { size: 10 },
    batchDelay: -1,
  },
};

const JOBS = "graphile_worker._private_jobs";
const ANY_JOB = `select from ${JOBS} limit 1`;
const ONE_JOB = { name: "one_job", text: `select from ${JOBS} where id = $1` };

/** @type {System} */
export const graphileWorker = {
  name: "graphile-worker",
  peer: true,
  prepare: async (site) =>
    `${packageVersion("graphile-worker")} on ${(await site.postgres()).version}`,

  async start(scope, site, { traffic, sample }) {
    const { processes, clientPool, batchDelay, ...tuning } = TUNING[traffic];
    const connectionString = await (await site.postgres()).createDatabase(scope);
    const logger = new Logger(() => () => {});
    const utils = await makeWorkerUtils({ connectionString, maxPoolSize: clientPool, logger });
    scope.defer(() => utils.release());
    await utils.migrate();

    const control = await connect(scope, connectionString);
    const script = new URL("graphile-worker.worker.js", import.meta.url);
    const workers = await startWorkers(scope, script, processes, {
      worker: {
        connectionString,
        ...tuning,
        completeJobBatchDelay: batchDelay,
        failJobBatchDelay: batchDelay,
      },
      announce: traffic === "latency",
      sample,
    });

    return {
      connect: () => ({
        enqueue: (payload) => utils.addJob("greet", payload),
        enqueueMany: (payloads) =>
          utils.addJobs(payloads.map((payload) => ({ identifier: "greet", payload }))),
        async enqueueAndWait(payload) {
          const [, { id }] = await Promise.all([workers.nextJob(), utils.addJob("greet", payload)]);
          // The worker tells nobody when its delete commits.
          const deadline = performance.now() + 60_000;
          while ((await control.query({ ...ONE_JOB, values: [id] })).rowCount) {
            if (performance.now() > deadline) throw new Error(`job ${id} was never deleted`);
          }
        },
      }),
      finished: async () => (await workers.ask("finished")).reduce((sum, count) => sum + count),
      stored: async () => (await control.query(ANY_JOB)).rowCount === 0,
      async *outcomes() {
        yield* (await workers.ask("outcomes")).flat();
      },
      pids: workers.pids,
    };
  },
};
