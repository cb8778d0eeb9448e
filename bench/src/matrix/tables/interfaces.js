// Payloads of each size through the API, the command line, hooks and leases.

import { writeFile } from "node:fs/promises";

import { HOOK_MANIFEST, sign } from "../../clients/github.js";
import { bySize, checkReceipts, decode, encode, ordersOf, receiptOf } from "../orders.js";

/** @import { Connection } from "../../http.js" */
/** @import { Order } from "../orders.js" */
/** @import { Rig } from "../rig.js" */
/** @import { Table } from "../types.js" */

const HOOK_SECRET = "the benchmark's";
const OUTSIDE_WORKERS = 32;
const JOBS_PER_POLL = 10;

/** @type {Table} */
export const interfaces = {
  name: "interfaces",
  title: "Interfaces",
  cells: [
    ...bySize("API, batches", [5000, 1000], async (rig, orders, units) =>
      rig.timeJobs(await rig.worker(), orders, { units }),
    ),

    ...bySize("API, results as large", [5000, 500], async (rig, orders, units) => {
      const echoes = orders.map((order) => ({ ...order, chore: "echo" }));
      await rig.timeJobs(await rig.worker(), echoes, { units });
    }).slice(1),

    ...bySize("API, one by one", [2000, 500], async (rig, orders, units) => {
      const queue = await rig.worker();
      const feed = rig.requests(orders.map(encode), (to, body) =>
        to.request(202, "POST", `/v1/queues/${queue}/jobs`, body),
      );
      await rig.timeJobs(queue, orders, { units, feed });
    }),

    ...bySize("API, awaited", [1000, 500], async (rig, orders, units) =>
      timeAwaited(rig, [await rig.worker()], orders, units),
    ),

    ...bySize("`enqueue --file`", [5000, 500], async (rig, orders, units) => {
      const [queue, file] = [await rig.worker(), await rig.file()];
      await writeFile(file, orders.map((order) => JSON.stringify(order)).join("\n"));
      await rig.timeJobs(queue, orders, {
        units,
        feed: () => rig.cli("enqueue", queue, "--file", file),
      });
    }),

    {
      name: "`enqueue --wait`: # commands in turn",
      size: 10,
      per: "job",
      async run(rig, jobs) {
        const [queue, orders] = [await rig.worker(), ordersOf(jobs)];
        const run = rig.requests(
          orders,
          (_, order) => rig.cli("enqueue", queue, JSON.stringify(order), "--wait"),
          1,
        );
        checkReceipts(orders, (await rig.time(jobs, run)).map(decode));
      },
    },

    ...bySize("Signed hooks", [1000, 500], async (rig, orders, units) => {
      await rig.api.setSecret("HOOK_SECRET", HOOK_SECRET);
      const queue = await rig.worker(HOOK_MANIFEST);
      const deliveries = orders.map((order) => ({
        body: encode(order),
        headers: sign(HOOK_SECRET, order),
      }));
      const feed = rig.requests(deliveries, (to, { body, headers }) =>
        to.request(200, "POST", `/hooks/${queue}/events`, body, undefined, headers),
      );
      await rig.timeJobs(queue, orders, { units, feed });
    }),

    ...bySize("Reply hooks", [2000, 1000], async (rig, orders, units) => {
      const worker = await rig.worker(`[hooks.ask]\nverify = "none"\nreply = true`);
      const ask = rig.requests(orders.map(encode), (to, body) =>
        to.request(200, "POST", `/hooks/${worker}/ask`, body),
      );
      checkReceipts(orders, (await rig.time(units, ask)).map(decode));
    }),

    ...bySize("Leases", [1000, 500], (rig, orders, units) =>
      timeOutsideWorkers(rig, orders, units, async (to, queue, most) => {
        const { leases } = decode(
          await to.request(200, "POST", `/v1/queues/${queue}/leases?max=${most}&wait=1s`),
        );
        for (const { token, job } of leases) {
          await to.request(
            204,
            "POST",
            `/v1/leases/${token}/complete`,
            encode(receiptOf(job.payload)),
          );
        }
        return leases.length;
      }),
    ),
  ],
};

/**
 * Times clients that each wait for a job's result, and take the queues in turn.
 * @param {Rig} rig
 * @param {string[]} queues
 * @param {Order[]} orders
 */
export async function timeAwaited(rig, queues, orders, units = orders.length) {
  const ask = rig.requests(orders.map(encode), (to, body, index) =>
    to.request(200, "POST", `/v1/queues/${queues[index % queues.length]}/jobs?wait=5m`, body),
  );
  checkReceipts(
    orders,
    (await rig.time(units, ask)).map((job) => decode(job).result),
  );
}

/**
 * Times clients that work off a backlog.
 * @param {Rig} rig
 * @param {Order[]} orders
 * @param {number} units
 * @param {(to: Connection, queue: string, most: number) => Promise<number>} poll Takes and ends jobs, and says how many.
 */
export async function timeOutsideWorkers(rig, orders, units, poll) {
  const queue = await rig.queue();
  await rig.batches(queue, orders)();
  const shares = [];
  for (let left = orders.length; left > 0; left -= JOBS_PER_POLL)
    shares.push(Math.min(left, JOBS_PER_POLL));
  /** @type {(to: Connection, left: number) => Promise<void>} */
  const work = async (to, left) => {
    while (left > 0) left -= await poll(to, queue, left);
  };
  await rig.timeJobs(queue, orders, { units, feed: rig.requests(shares, work, OUTSIDE_WORKERS) });
}
