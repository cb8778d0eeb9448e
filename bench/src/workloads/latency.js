// `latency`: one client, from sending a job until it knows that the job's end is stored.

import { quantile } from "../statistics.js";
import { forSeconds, timeWhile } from "../timing.js";

/** @import { Workload } from "../types.js" */

const WARM_SECONDS = 1;
const TIMED_SECONDS = 2;

/** @type {Workload} */
export const latency = {
  name: "latency",
  byDefault: true,
  repeats: true,
  metrics: [
    {
      name: "p50",
      unit: "ms",
      decimals: 2,
      better: "lower",
      target: { mostRatio: 0.6 },
      postgresTarget: null,
    },
    { name: "p99", unit: "ms", decimals: 2, better: "lower" },
  ],

  async run({ start, work, scale }) {
    const instance = await start({ traffic: "latency" });
    const client = instance.connect();

    /** @param {number} seconds */
    const timeJobs = (seconds) =>
      timeWhile(forSeconds(seconds), () => client.enqueueAndWait(work.next()));

    await timeJobs(WARM_SECONDS * Math.min(scale, 1));
    const times = await timeJobs(TIMED_SECONDS * scale);
    await work.check(instance.outcomes());
    return { p50: [quantile(times, 0.5)], p99: [quantile(times, 0.99)] };
  },
};
