// `bulk` and `single`: jobs a second, from the first request to the last job finished and stored.

import { BULK, Load, SINGLE } from "../load.js";

/** @import { Shape } from "../load.js" */
/** @import { Workload } from "../types.js" */

const WARM_BURST_SECONDS = 0.5;
const TIMED_SECONDS = 3;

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
    metrics: [
      { name: "rate", unit: "jobs/s", decimals: 0, better: "higher" },
      { name: "size", unit: "jobs", decimals: 0 },
    ],

    async run({ start, work, scale }) {
      const instance = await start({ traffic: name });
      const load = new Load(instance, work, shape);

      // The first burst opens connections, so its rate says nothing.
      let warm = await load.burst(shape.clients * shape.jobsPerRequest);
      do warm = await load.burst(warm.jobs * 2);
      while (warm.seconds < WARM_BURST_SECONDS * Math.min(scale, 1));

      // Rates differ too widely for one job count to suit all, so each gets the same time.
      const { jobs, seconds } = await load.burst(
        (warm.jobs / warm.seconds) * TIMED_SECONDS * scale,
      );
      await work.check(instance.outcomes());
      return { rate: [jobs / seconds], size: [jobs] };
    },
  };
}
