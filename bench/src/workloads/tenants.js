// `tenants`: what a namespace that floods and one that spins cost a quiet one.

import assert from "node:assert/strict";
import { readFile } from "node:fs/promises";
import { setTimeout as sleep } from "node:timers/promises";

import { BULK } from "../load.js";
import { quantile } from "../statistics.js";
import { ownSystems } from "../systems/index.js";
import { addTenant, addTenants, visit } from "../tenants.js";
import { timeBeside, timeShared, timeWhile } from "../timing.js";

/** @import { Tenant } from "../tenants.js" */
/** @import { Workload } from "../types.js" */
/** @import { Work } from "../work.js" */

const NAMESPACES = 200;
const FLOOD_JOBS = 1_000_000;
/** A namespace's default ceiling, and as many again that wait behind it. */
const [SLOTS, SPINNERS] = [64, 128];
const USAGE_PATIENCE_MS = 60_000;

/** @type {Workload} */
export const tenants = {
  name: "tenants",
  byDefault: false,
  repeats: false,
  pick: ownSystems,
  metrics: [
    { name: "set-up", unit: "s", decimals: 0 },
    { name: "quiet: p50", unit: "ms", decimals: 1 },
    { name: "quiet: p99", unit: "ms", decimals: 1, target: { most: 100 } },
    { name: "quiet: jobs timed", unit: "count", decimals: 0 },
    { name: "others' first jobs: p50", unit: "ms", decimals: 1 },
    { name: "others' first jobs: p99", unit: "ms", decimals: 1 },
    { name: "flood: rate", unit: "jobs/s", decimals: 0 },
    { name: "flood: share of guests' CPU", unit: "%", decimals: 0 },
    { name: "spinner: share of guests' CPU", unit: "%", decimals: 0 },
  ],

  async run({ start, site, scope, work, scale }) {
    const { server } = await start({ traffic: "bulk" });
    assert(server, "this system has no namespaces");
    const hello = await readFile(await site.component("hello"));
    const probe = await readFile(await site.component("probe"));

    const began = performance.now();
    const count = Math.max(3, Math.ceil(NAMESPACES * scale) - 1);
    const [flooder, quiet, ...others] = await addTenants(scope, server, count, (api) =>
      api.deploy("hello", hello),
    );
    assert(flooder && quiet);
    const spinner = await addTenant(scope, server, "spinner");
    const [spinning, asking] = [spinner.open(), quiet.open()];
    await spinning.deploy("probe", probe, "[queues.probe]\nconcurrency = 1000");
    const setUp = (performance.now() - began) / 1000;

    await asking.greet("hello", work.next());
    await spinning.enqueueMany("probe", Array(SPINNERS).fill({ payload: { steps: ["spin"] } }));
    await spinning.untilCount("probe", "running", SLOTS);
    const jobs = Math.ceil((FLOOD_JOBS * scale) / BULK.jobsPerRequest) * BULK.jobsPerRequest;
    const [times, [seconds, firstTimes]] = await timeBeside(
      () => asking.greet("hello", work.next()),
      () => Promise.all([flood(flooder, work, jobs), timeFirstJobs(others, work)]),
    );
    assert.equal((await spinning.counts("probe")).running, SLOTS, "the spinners are not as many");
    // The waiting ones must not start as the others end. A run's time is counted when it ends.
    await server.open().act("/ns/spinner/v1/queues/probe/pause");
    await server.open().act("/ns/spinner/v1/jobs/cancel?queue=probe");

    const [ofFlood, ofSpinner] = [
      await cpuSeconds(flooder, jobs),
      await cpuSeconds(spinner, SLOTS),
    ];
    const all = ofFlood + ofSpinner + (await cpuSeconds(quiet, times.length));
    return {
      "set-up": [setUp],
      "quiet: p50": [quantile(times, 0.5)],
      "quiet: p99": [quantile(times, 0.99)],
      "quiet: jobs timed": [times.length],
      "others' first jobs: p50": [quantile(firstTimes, 0.5)],
      "others' first jobs: p99": [quantile(firstTimes, 0.99)],
      "flood: rate": [jobs / seconds],
      "flood: share of guests' CPU": [(100 * ofFlood) / all],
      "spinner: share of guests' CPU": [(100 * ofSpinner) / all],
    };
  },
};

/**
 * Gives the seconds from the first request until all the jobs are done.
 * @type {(tenant: Tenant, work: Work, jobs: number) => Promise<number>}
 */
async function flood(tenant, work, jobs) {
  const began = performance.now();
  const clients = Array.from({ length: BULK.clients }, () => tenant.open());
  // One batch serves for all, so that making them does not hold up the timing of the quiet tenant.
  const batch = work.take(BULK.jobsPerRequest).map((payload) => ({ payload }));
  await timeShared(clients, jobs / batch.length, (api) => api.enqueueMany("hello", batch));
  assert.equal(await tenant.open().untilCount("hello", "done", jobs), jobs);
  return (performance.now() - began) / 1000;
}

/**
 * Times a job of each tenant's, whose worker has never run.
 * @type {(tenants: Tenant[], work: Work) => Promise<number[]>}
 */
function timeFirstJobs(tenants, work) {
  const left = [...tenants];
  return timeWhile(
    () => left.length > 0,
    () => visit(/** @type {Tenant} */ (left.pop()), (api) => api.greet("hello", work.next())),
  );
}

/**
 * What a tenant's usage shows, once that holds `attempts`.
 * @type {(tenant: Tenant, attempts: number) => Promise<number>}
 */
function cpuSeconds(tenant, attempts) {
  return visit(tenant, async (api) => {
    const deadline = performance.now() + USAGE_PATIENCE_MS;
    for (;;) {
      const [usage] = (await api.get("/v1/usage")).usage;
      if (usage?.attempts >= attempts) return usage.cpu_seconds;
      assert(performance.now() < deadline, `the usage of ${tenant.name} lacks some attempts`);
      await sleep(100);
    }
  });
}
