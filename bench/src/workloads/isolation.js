// `isolation`: what guests that spin, or fight over one state key, cost the rest.

import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";

import { BULK, Load } from "../load.js";
import { quantile } from "../statistics.js";
import { ownSystems } from "../systems/index.js";
import { forSeconds, timeWhile } from "../timing.js";
import { measureRate } from "./throughput.js";

/** @import { Instance, Server, Workload } from "../types.js" */
/** @import { Work } from "../work.js" */

const SPINNERS = 64;
const TIMED_SECONDS = 3;
const COUNTER_JOBS = 10_000;

/** @type {Workload} */
export const isolation = {
  name: "isolation",
  byDefault: false,
  repeats: false,
  pick: ownSystems,
  metrics: [
    { name: "spinning: API p50", unit: "ms", decimals: 2 },
    { name: "spinning: API max", unit: "ms", decimals: 2 },
    { name: "spinning: hello p50", unit: "ms", decimals: 2 },
    { name: "spinning: hello p99", unit: "ms", decimals: 2 },
    { name: "spinning: hello rate", unit: "jobs/s", decimals: 0 },
    { name: "hot key: rate", unit: "jobs/s", decimals: 0 },
    { name: "hot key: final value", unit: "count", decimals: 0 },
    { name: "hot key: attempts run again", unit: "%", decimals: 1 },
  ],

  async run({ start, work, scale }) {
    const instance = await start({ traffic: "bulk" });
    const { server } = instance;
    assert(server, "this system has no sandbox");
    return {
      ...(await onHotKey(server, Math.ceil(COUNTER_JOBS * scale))),
      ...(await besideSpinners(instance, server, work, scale)),
    };
  },
};

/** @type {(instance: Instance, server: Server, work: Work, scale: number) => Promise<Record<string, number[]>>} */
async function besideSpinners(instance, server, work, scale) {
  const api = server.open();
  await server.deploy("probe", "probe");
  await api.enqueueMany("probe", Array(SPINNERS).fill({ payload: { steps: ["spin"] } }));
  await api.untilCount("probe", "running", SPINNERS);
  await sleep(1000);

  const answers = await timeWhile(forSeconds(TIMED_SECONDS * scale), () => api.counts("hello"));
  const jobs = await timeWhile(forSeconds(TIMED_SECONDS * scale), () =>
    api.enqueueAndWait("hello", work.next()),
  );
  const { rate } = await measureRate(new Load(instance, work, BULK), BULK, scale);

  assert.equal((await api.counts("probe")).running, SPINNERS, "some jobs stopped spinning");
  await api.act("/v1/jobs/cancel?queue=probe");
  await work.check(instance.outcomes());
  return {
    "spinning: API p50": [quantile(answers, 0.5)],
    "spinning: API max": [quantile(answers, 1)],
    "spinning: hello p50": [quantile(jobs, 0.5)],
    "spinning: hello p99": [quantile(jobs, 0.99)],
    "spinning: hello rate": rate,
  };
}

/** @type {(server: Server, jobs: number) => Promise<Record<string, number[]>>} */
async function onHotKey(server, jobs) {
  const api = server.open();
  await server.deploy("counter", "counter");
  const started = performance.now();
  for (let left = jobs; left > 0; left -= BULK.jobsPerRequest) {
    const count = Math.min(left, BULK.jobsPerRequest);
    await api.enqueueMany("counter", Array(count).fill({ payload: { counter: "hot" } }));
  }
  await api.untilCount("counter", "done", jobs);
  const seconds = (performance.now() - started) / 1000;

  const value = await api.get("/v1/workers/counter/state/hot");
  assert.equal(value, jobs, `${jobs} jobs counted to ${value}`);
  let attempts = 0;
  for await (const job of api.doneJobs("counter")) attempts += job.attempt_count;
  return {
    "hot key: rate": [jobs / seconds],
    "hot key: final value": [value],
    "hot key: attempts run again": [(100 * (attempts - jobs)) / attempts],
  };
}
