// `dashboard`: how long each page takes with millions of jobs stored, and what an open page costs `bulk`.

import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";

import { PAGES, signIn, STORED_MANIFEST } from "../clients/dashboard.js";
import { BULK, Load } from "../load.js";
import { quantile } from "../statistics.js";
import { ownSystems } from "../systems/index.js";
import { timeWhile } from "../timing.js";
import { fill } from "./backlog.js";
import { measureRate } from "./throughput.js";

/** @import { Server, Workload } from "../types.js" */

const DONE = 3_000_000;
const READY = 1_000_000;
const DEAD = 1_000_000;
const QUEUES = 1000;
const LOADS = 15;
const PAIRS = 7;
const BURST_SECONDS = 3;
/** As the dashboard's script has it, but for its backing off. */
const REFRESH_MS = 3000;

/** @type {Workload} */
export const dashboard = {
  name: "dashboard",
  byDefault: false,
  repeats: false,
  pick: ownSystems,
  metrics: [
    ...PAGES.map((name) => ({ name, unit: "ms", decimals: 1, target: { most: 100 } })),
    { name: "bulk, closed", unit: "jobs/s", decimals: 0 },
    { name: "bulk, open", unit: "jobs/s", decimals: 0 },
    { name: "bulk, open to closed", unit: "x", decimals: 3, target: { least: 0.95 } },
  ],

  async run({ start, work, scale }) {
    const instance = await start({ traffic: "bulk" });
    const { server } = instance;
    assert(server, "this system has no dashboard");
    const deadJob = await fillStore(server, scale);
    const visit = await signIn(server);

    /** @type {Record<string, number[]>} */
    const measured = {};
    for (const page of PAGES) {
      const times = await timeWhile(
        (loads) => loads < LOADS * Math.min(scale, 1),
        () => visit(page.replace("JOB", deadJob)),
      );
      measured[page] = [quantile(times, 0.5)];
    }

    const load = new Load(instance, work, BULK);
    const { rate } = await measureRate(load, BULK, scale);
    const burst = async () => {
      const { jobs, seconds } = await load.burst(Number(rate[0]) * BURST_SECONDS * scale);
      return jobs / seconds;
    };
    const pairs = [];
    for (let pair = 0; pair < PAIRS; pair++) {
      // The store grows, so each goes first in turn.
      const before = pair % 2 === 0 ? await burst() : undefined;
      const open = await whileRefreshing(() => visit("/"), burst);
      pairs.push({ open, closed: before ?? (await burst()) });
    }
    await work.check(instance.outcomes());
    return {
      ...measured,
      "bulk, closed": pairs.map(({ closed }) => closed),
      "bulk, open": pairs.map(({ open }) => open),
      "bulk, open to closed": pairs.map(({ open, closed }) => open / closed),
    };
  },
};

/**
 * Stores done, dead and ready jobs in `stored`, and one job in each of many other queues.
 * Gives the id of a dead one.
 * @param {Server} server
 * @param {number} scale
 * @returns {Promise<string>}
 */
async function fillStore(server, scale) {
  const [done = 0, dead = 0, ready = 0] = [DONE, DEAD, READY].map((jobs) =>
    Math.ceil(jobs * scale),
  );
  await server.deploy("stored", "hello", STORED_MANIFEST);
  const api = server.open();
  await fill(server, "stored", done, (index) => (index % 10 === 0 ? { tag: "tenth" } : {}));
  // A job with no name dies.
  await fill(server, "stored", dead, () => ({ payload: {} }));
  await api.untilCount("stored", "done", done);
  await api.untilCount("stored", "dead", dead);
  await api.act("/v1/queues/stored/pause");
  await fill(server, "stored", ready, () => ({}));
  for (let number = 0; number < QUEUES * Math.min(scale, 1); number++) {
    await api.configure(`queue-${number}`, {});
    await api.enqueue(`queue-${number}`, {});
  }
  return (await api.get("/v1/jobs?state=dead&limit=1")).jobs[0].id;
}

/**
 * @template T
 * @param {() => Promise<void>} refresh
 * @param {() => Promise<T>} work
 */
async function whileRefreshing(refresh, work) {
  const finished = new AbortController();
  async function keepRefreshing() {
    while (!finished.signal.aborted) {
      await refresh();
      await sleep(REFRESH_MS, undefined, { signal: finished.signal }).catch(() => {});
    }
  }
  const [result] = await Promise.all([work().finally(() => finished.abort()), keepRefreshing()]);
  return result;
}
