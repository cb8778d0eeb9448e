// `bulk`, `single` and their variants: jobs a second, from the first request to the last job finished and stored.

import { BULK, Load, SINGLE } from "../load.js";
import { ownSystems } from "../systems/index.js";

/** @import { Shape } from "../load.js" */
/** @import { Metric, Plan, Workload } from "../types.js" */

const WARM_BURSTS = 6;
const WARM_BURST_SECONDS = 0.3;
const TIMED_SECONDS = 3;

/** @type {Metric} */
export const RATE = { name: "rate", unit: "jobs/s", decimals: 0, better: "higher" };
/** @type {Metric} */
export const SIZE = { name: "size", unit: "jobs", decimals: 0 };

export const bulk = throughput(
  "bulk",
  { traffic: "bulk" },
  { target: { leastRatio: 6 }, postgresTarget: { leastRatio: 2 } },
);
export const single = throughput(
  "single",
  { traffic: "single" },
  { target: { leastRatio: 3.5 }, postgresTarget: { leastRatio: 5 } },
);

/** Each job's work is done in three durable steps that each write state. */
export const flows = {
  ...throughput(
    "flows",
    { traffic: "bulk", guest: "flow" },
    { baseline: "bulk", target: { leastRatio: 0.2 } },
  ),
  pick: ownSystems,
};

/** The worker's manifest has every attempt recorded. */
export const recording = {
  ...throughput(
    "recording",
    { traffic: "bulk", manifest: "[recording]" },
    { baseline: "bulk", target: { leastRatio: 0.9 } },
  ),
  pick: ownSystems,
};

/**
 * @param {string} name
 * @param {Plan} plan
 * @param {Pick<Metric, "baseline" | "target" | "postgresTarget">} [aim]
 * @returns {Workload}
 */
export function throughput(name, plan, aim) {
  const shape = plan.traffic === "bulk" ? BULK : SINGLE;
  return {
    name,
    byDefault: true,
    repeats: true,
    metrics: [{ ...RATE, ...aim }, SIZE],

    async run({ start, work, scale }) {
      const instance = await start(plan);
      const measured = await measureRate(new Load(instance, work, shape), shape, scale);
      await work.check(instance.outcomes());
      return measured;
    },
  };
}

/**
 * Warms up, then times one burst.
 * @param {Pick<Load, "burst">} load
 * @param {Shape} shape
 * @param {number} scale
 */
export async function measureRate(load, shape, scale) {
  // Rates differ too widely for one job count to suit all, so each burst is sized in time.
  let bestRate = 0;
  for (let burst = 0; burst < WARM_BURSTS; burst++) {
    const size = Math.max(
      bestRate * WARM_BURST_SECONDS * Math.min(scale, 1),
      shape.clients * shape.jobsPerRequest,
    );
    const { jobs, seconds } = await load.burst(size);
    bestRate = Math.max(bestRate, jobs / seconds);
  }

  const { jobs, seconds } = await load.burst(bestRate * TIMED_SECONDS * scale);
  return { rate: [jobs / seconds], size: [jobs] };
}
