// `backlog`: whether a store with millions of jobs answers as an empty one does.
//
// `hello` holds the scheduled, blocked and finished jobs, `deep` is paused and holds the ready ones,
// `leased` shows a page of running ones, and `flood` gets those that fall due together.

import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";

import { peakResidentMiB, residentMiB } from "../processes.js";
import { formatNumber, quantile } from "../statistics.js";
import { ownSystems } from "../systems/index.js";
import { forSeconds, timeBeside, timeWhile } from "../timing.js";
import { greet } from "../work.js";

/** @import { Api } from "../api.js" */
/** @import { Metric, Server, Workload } from "../types.js" */

const WAITING = 5_000_000;
const FINISHED = 5_000_000;
const FLOOD = 1_000_000;
const DRAINED = 50_000;
const BATCH = 10_000;
const PAGE = 100;
const TIMED_SECONDS = 1;
const SHORT_DELAY_MS = 200;
const YEAR_MS = 365 * 24 * 3600 * 1000;

const payload = { name: "a" };
const STATES = ["scheduled", "blocked", "ready", "running", "done", "dead", "cancelled", "expired"];
const FILTERS = ["", ...STATES.map((state) => `state=${state}`), "tag=tenth"];

/** @type {Record<string, (api: Api) => Promise<unknown>>} */
const REQUESTS = {
  ...Object.fromEntries(
    FILTERS.map((filter) => [`list ${filter || "all"}`, (api) => firstPage(api, filter)]),
  ),
  counts: (api) => api.get("/v1/queues"),
  enqueue: (api) => api.enqueue("deep", payload),
  dispatch: (api) => runJob(api),
};

/** @type {(name: string, unit: string, decimals: number) => Metric[]} */
const emptyAndFull = (name, unit, decimals) => [
  { name: `${name}, empty`, unit, decimals },
  { name: `${name}, full`, unit, decimals },
  { name: `${name}, time full to empty`, unit: "x", decimals: 2 },
];

/** @type {Workload} */
export const backlog = {
  name: "backlog",
  byDefault: false,
  repeats: false,
  pick: ownSystems,
  metrics: [
    ...Object.keys(REQUESTS).flatMap((name) => emptyAndFull(name, "ms", 2)),
    ...emptyAndFull("drain", "jobs/s", 0),
    { name: "RSS peak", unit: "MiB", decimals: 1 },
    { name: "RSS final", unit: "MiB", decimals: 1 },
    { name: "restart to first result", unit: "ms", decimals: 0 },
    { name: "flood: time to fall due", unit: "s", decimals: 1 },
    { name: "flood: other queue p50", unit: "ms", decimals: 2 },
    { name: "flood: other queue p99", unit: "ms", decimals: 2 },
    { name: "flood: other queue max", unit: "ms", decimals: 2 },
    { name: "flood: delayed job late by", unit: "ms", decimals: 1 },
    { name: "flood: RSS peak", unit: "MiB", decimals: 1 },
  ],

  async run({ start, scale }) {
    const instance = await start({ traffic: "bulk" });
    const { server, stop } = instance;
    assert(server && stop, "this system cannot be measured with a backlog");

    await seed(server);
    const empty = await measure(server, scale);
    const fillRate = await fillStore(server, scale);
    const full = await measure(server, scale);

    /** @type {Record<string, number[]>} */
    const measured = {};
    for (const [name, before] of Object.entries(empty)) {
      const after = Number(full[name]);
      measured[`${name}, empty`] = [before];
      measured[`${name}, full`] = [after];
      measured[`${name}, time full to empty`] = [
        name === "drain" ? before / after : after / before,
      ];
    }
    measured["RSS peak"] = [await peakResidentMiB(instance.pids())];
    measured["RSS final"] = [await residentMiB(instance.pids())];

    const startAgain = await stop();
    const spawned = performance.now();
    await startAgain();
    await runJob(server.open());
    measured["restart to first result"] = [performance.now() - spawned];

    Object.assign(measured, await flood(server, Math.ceil(FLOOD * scale), fillRate));
    return { ...measured, "flood: RSS peak": [await peakResidentMiB(instance.pids())] };
  },
};

/**
 * Gives every listing a full page, so that pages of equal length are compared.
 * @param {Server} server
 */
async function seed(server) {
  await server.deploy("deep", "hello");
  await server.deploy("flood", "hello");
  const api = server.open();
  await api.act("/v1/queues/deep/pause");
  await api.configure("leased", {});
  await api.configure("hello", { hold_key: true });

  /** @type {(queue: string, options: object) => Promise<unknown>} */
  const addPage = (queue, options) =>
    api.enqueueMany(queue, Array(PAGE).fill({ payload, ...options }));
  // A job with no name dies, and this one then holds its key.
  await api.enqueueMany("hello", [{ payload: {}, key: "held" }]);
  await addPage("hello", { key: "held" });
  await addPage("hello", { payload: {} });
  await addPage("hello", { at: nextYear() });
  await addPage("hello", { tag: "tenth" });
  await addPage("deep", { tag: "unwanted" });
  await api.act("/v1/jobs/cancel?tag=unwanted");
  await addPage("deep", { ttl: "1ms" });
  await addPage("deep", {});
  await addPage("leased", {});
  await api.act(`/v1/queues/leased/leases?max=${PAGE}&duration=24h`);
  await api.untilCount("hello", "dead", PAGE + 1);
  await api.untilCount("hello", "done", PAGE);
  await api.untilCount("deep", "expired", PAGE);
}

/**
 * The median time of each request, and the rate at which the ready jobs start to drain.
 * @param {Server} server
 * @param {number} scale
 * @returns {Promise<Record<string, number>>}
 */
async function measure(server, scale) {
  const api = server.open();
  /** @type {Record<string, number>} */
  const measured = {};
  for (const [name, request] of Object.entries(REQUESTS)) {
    const times = await timeWhile(forSeconds(TIMED_SECONDS * Math.min(scale, 1)), () =>
      request(api),
    );
    measured[name] = quantile(times, 0.5);
  }

  const jobs = Math.ceil(DRAINED * scale);
  await fill(server, "deep", jobs, () => ({}));
  const before = (await api.counts("deep")).done;
  const started = performance.now();
  await api.act("/v1/queues/deep/resume");
  const drained = (await api.untilCount("deep", "done", before + jobs)) - before;
  const drain = (drained / (performance.now() - started)) * 1000;
  await api.act("/v1/queues/deep/pause");
  return { ...measured, drain };
}

/**
 * Adds the finished and the waiting jobs. Gives the rate at which scheduled ones went in.
 * @param {Server} server
 * @param {number} scale
 */
async function fillStore(server, scale) {
  const [finished, third] = [Math.ceil(FINISHED * scale), Math.ceil((WAITING * scale) / 3)];
  const { done } = await server.open().counts("hello");
  await fill(server, "hello", finished, (index) => (index % 10 === 0 ? { tag: "tenth" } : {}));
  await server.open().untilCount("hello", "done", done + finished);

  await fill(server, "deep", Math.max(third, PAGE), () => ({}));
  await fill(server, "hello", third, () => ({ key: "held" }));
  const at = nextYear();
  const rate = await fill(server, "hello", third, () => ({ at }));

  const { blocked, scheduled } = await server.open().counts("hello");
  assert.deepEqual({ blocked, scheduled }, { blocked: third + PAGE, scheduled: third + PAGE });
  return rate;
}

/**
 * Has `jobs` jobs fall due within a second, and times another queue until they are all past due.
 * @param {Server} server
 * @param {number} jobs
 * @param {number} fillRate
 */
async function flood(server, jobs, fillRate) {
  // Scattered times are several times slower to store than the one time that gave the rate.
  const due = Date.now() + 2000 + (10 * 1000 * jobs) / fillRate;
  await fill(server, "flood", jobs, (index) => ({ at: new Date(due + (index % 1000)) }));
  assert(Date.now() < due, "the flood fell due before all of it was enqueued");
  await sleep(due - Date.now());

  const [prompt, delayed, watcher] = [server.open(), server.open(), server.open()];
  async function untilAllAreDue() {
    let left = Infinity;
    let isPatient = forSeconds(0);
    while (left > 0) {
      await sleep(100);
      const { scheduled } = await watcher.counts("flood");
      if (scheduled < left) [left, isPatient] = [scheduled, forSeconds(60)];
      assert(isPatient(), `the flood stalled with ${left} jobs scheduled`);
    }
    return (Date.now() - due) / 1000;
  }
  const [times, [waits, seconds]] = await timeBeside(
    () => runJob(prompt),
    () => timeBeside(() => runJob(delayed, `${SHORT_DELAY_MS}ms`), untilAllAreDue),
  );
  return {
    "flood: time to fall due": [seconds],
    "flood: other queue p50": [quantile(times, 0.5)],
    "flood: other queue p99": [quantile(times, 0.99)],
    "flood: other queue max": [quantile(times, 1)],
    "flood: delayed job late by": waits.map((wait) => wait - SHORT_DELAY_MS),
  };
}

/**
 * Enqueues `jobs` jobs, two batches at a time, and gives the jobs a second.
 * @param {Server} server
 * @param {string} queue
 * @param {number} jobs
 * @param {(index: number) => object} optionsOf
 */
export async function fill(server, queue, jobs, optionsOf) {
  const started = performance.now();
  let sent = 0;
  await Promise.all(
    [server.open(), server.open()].map(async (api) => {
      while (sent < jobs) {
        const length = Math.min(BATCH, jobs - sent);
        await api.enqueueMany(
          queue,
          Array.from({ length }, () => ({ payload, ...optionsOf(sent++) })),
        );
      }
    }),
  );
  const rate = (jobs / (performance.now() - started)) * 1000;
  console.error(`${formatNumber(jobs)} jobs into ${queue}, at ${formatNumber(rate)} a second`);
  return rate;
}

/** @type {(api: Api, filter: string) => Promise<void>} */
async function firstPage(api, filter) {
  const { jobs } = await api.get(`/v1/jobs?limit=${PAGE}${filter && `&${filter}`}`);
  assert.equal(jobs.length, PAGE, `the first page of "${filter}" has ${jobs.length} jobs`);
}

/** @type {(api: Api, delay?: string) => Promise<void>} */
async function runJob(api, delay) {
  const job = JSON.parse((await api.enqueueAndWait("hello", payload, delay)).toString());
  assert.deepEqual(job.result, greet(payload));
}

function nextYear() {
  return new Date(Date.now() + YEAR_MS);
}
