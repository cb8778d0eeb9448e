// `dashboard`: how long each page takes with millions of jobs stored, and what an open page costs `bulk`.

import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";

import { BULK, Load } from "../load.js";
import { quantile } from "../statistics.js";
import { ownSystems } from "../systems/index.js";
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

const MANIFEST = `[hooks.in]
verify = "none"
[schedules.yearly]
cron = "0 0 1 1 *"`;

/** `JOB` stands for a dead job's id. */
const PAGES = [
  "/",
  "/ui?over=7d",
  "/ui/queues",
  "/ui/queues/stored",
  "/ui/jobs",
  "/ui/jobs?state=done",
  "/ui/jobs?state=dead",
  "/ui/jobs?tag=tenth",
  "/ui/jobs?state=dead&error=absent",
  "/ui/jobs/JOB",
  "/ui/errors",
  "/ui/workers",
  "/ui/workers/stored",
  "/ui/hooks",
  "/ui/hooks/stored/in",
  "/ui/schedules",
  "/ui/connections",
  "/ui/bridges",
  "/ui/state",
  "/ui/secrets",
  "/ui/usage",
  "/ui/tokens",
  "/ui/audit",
  "/ui/namespaces",
  "/ui/nodes",
];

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
      const times = [];
      while (times.length < Math.ceil(LOADS * Math.min(scale, 1))) {
        const started = performance.now();
        await visit(page.replace("JOB", deadJob));
        times.push(performance.now() - started);
      }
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
  await server.deploy("stored", "hello", MANIFEST);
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
 * Signs in as a browser does, and gives the function that loads a page.
 * @param {Server} server
 */
async function signIn(server) {
  /** @param {Response} reply */
  const cookieOf = (reply) => reply.headers.getSetCookie()[0]?.split(";")[0] ?? "";
  const address = `${server.origin()}/ui/sign-in`;
  const form = await fetch(address);
  const csrf = /name="csrf" value="([^"]+)"/.exec(await form.text())?.[1] ?? "";
  const body = new URLSearchParams({ csrf, token: server.token });
  const sent = { method: "POST", body, headers: { cookie: cookieOf(form) } };
  const headers = { cookie: cookieOf(await fetch(address, { ...sent, redirect: "manual" })) };
  return async (/** @type {string} */ path) => {
    const reply = await fetch(server.origin() + path, { headers, redirect: "manual" });
    const page = await reply.text();
    assert(reply.status === 200 && page.includes("<h1>"), `${path} gave ${reply.status}: ${page}`);
  };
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
