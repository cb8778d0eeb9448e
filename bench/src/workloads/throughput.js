// `bulk` and `single`: jobs a second, from the first request to the last job finished and stored.

import { BULK, Load, SINGLE } from "../load.js";

/** @import { Shape } from "../load.js" */
/** @import { Metric, Workload } from "../types.js" */

const WARM_BURSTS = 6;
const WARM_BURST_SECONDS = 0.3;
const TIMED_SECONDS = 3;

/** @type {Metric} */
export const RATE = { name: "rate", unit: "jobs/s", decimals: 0, better: "higher" };
/** @type {Metric} */
export const SIZE = { name: "size", unit: "jobs", decimals: 0 };

export const bulk = throughput("bulk", BULK);
export const single = throughput("single", SINGLE);

/**
 * @param {"bulk" | "single"} name
 * @param {Shape} shape
 * @returns {Workload}
 */
function throughput(name, shape) {
  return {
    name,
    byDefault: true,
    repeats: true,
    metrics: [RATE, SIZE],

    async run({ start, work, scale }) {
      const instance = await start({ traffic: name });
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
