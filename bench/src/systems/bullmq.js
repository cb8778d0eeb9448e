// BullMQ on a Redis that syncs every write.

import { Queue } from "bullmq";

import { redisVersion, startRedis } from "../servers/redis.js";
import { packageVersion, startWorkers } from "./peer.js";

/** @import { System } from "../types.js" */

const PAGE = 1000;

/** The fastest settings found for each kind of traffic. */
export const TUNING = {
  bulk: { processes: 1, concurrency: 50, connections: 1, pipelining: false },
  single: { processes: 1, concurrency: 50, connections: 1, pipelining: false },
  latency: { processes: 1, concurrency: 4, connections: 1, pipelining: false },
  amqp: { processes: 1, prefetch: 1000, pipelining: false },
};

/** @type {System} */
export const bullmq = {
  name: "bullmq",
  peer: true,
  prepare: async () => `${packageVersion("bullmq")} on ${await redisVersion()}`,

  async startSubscriber(scope, site, source) {
    const { processes, prefetch, pipelining } = TUNING.amqp;
    const address = await startRedis(scope, await site.folder(scope));
    const queue = new Queue("hello", { connection: address }).on("error", scope.fail);
    scope.defer(() => queue.disconnect());
    const connection = { ...address, enableAutoPipelining: pipelining };
    const script = new URL("bullmq.subscriber.js", import.meta.url);
    await startWorkers(scope, script, processes, { ...source, connection, prefetch });
    return {
      stored: () => queue.getWaitingCount(),
      async *payloads() {
        for (let first = 0; ; first += PAGE) {
          const jobs = await queue.getWaiting(first, first + PAGE - 1);
          for (const job of jobs) yield job.data;
          if (jobs.length < PAGE) return;
        }
      },
    };
  },

  async start(scope, site, { traffic }) {
    const { processes, concurrency, connections, pipelining } = TUNING[traffic];
    const address = await startRedis(scope, await site.folder(scope));
    const connection = { ...address, enableAutoPipelining: pipelining };
    const script = new URL("bullmq.worker.js", import.meta.url);
    const workers = await startWorkers(scope, script, processes, {
      connection,
      concurrency,
      announce: traffic === "latency",
    });

    function open() {
      // Nothing reads the event stream, so it is kept as short as it can be.
      const queue = new Queue("hello", { connection, streams: { events: { maxLen: 1 } } });
      scope.defer(() => queue.disconnect());
      return queue.on("error", scope.fail);
    }
    const control = open();
    const queues = Array.from({ length: connections }, open);
    let clients = 0;

    return {
      connect() {
        const queue = queues[clients++ % connections] ?? control;
        return {
          enqueue: (payload) => queue.add("greet", payload),
          enqueueMany: (payloads) =>
            queue.addBulk(payloads.map((data) => ({ name: "greet", data }))),
          enqueueAndWait: (payload) =>
            Promise.all([workers.nextJob(), queue.add("greet", payload)]),
        };
      },
      async finished() {
        const { completed = 0, failed } = await control.getJobCounts("completed", "failed");
        if (failed) throw new Error(`${failed} jobs failed`);
        return completed;
      },
      async *outcomes() {
        for (let first = 0; ; first += PAGE) {
          const jobs = await control.getCompleted(first, first + PAGE - 1);
          for (const job of jobs) {
            yield { name: job.data.name, result: job.returnvalue, attempts: job.attemptsStarted };
          }
          if (jobs.length < PAGE) return;
        }
      },
      pids: workers.pids,
    };
  },
};
