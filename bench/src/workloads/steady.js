// `steady`: whether the bulk rate and the memory hold under minutes of unbroken load.

import { BULK, Load } from "../load.js";
import { residentMiB } from "../processes.js";
import { formatNumber } from "../statistics.js";

/** @import { Workload } from "../types.js" */

const MAX_BACKLOG = 20_000;
const WINDOW_MS = 30_000;
const WARM_JOBS = 50_000;
const SAMPLE = 20_000;

/** @type {Workload} */
export const steady = {
  name: "steady",
  byDefault: false,
  repeats: false,
  pick: (systems, named) => systems.filter(({ name }) => named || name === "wharfie-postgres"),
  metrics: [
    { name: "rate", unit: "jobs/s", decimals: 0, better: "higher" },
    { name: "RSS", unit: "MiB", decimals: 1 },
    { name: "last to first rate", unit: "x", decimals: 2 },
  ],

  async run({ start, work, scale, minutes }) {
    const instance = await start({ traffic: "bulk", sample: SAMPLE });
    const load = new Load(instance, work, BULK);
    await load.burst(WARM_JOBS * Math.min(scale, 1));

    const windows = Math.max(2, Math.round((minutes * 60_000) / WINDOW_MS));
    const windowMs = (minutes * 60_000) / windows;
    const rates = [];
    const sizes = [];
    let finished = work.issued;
    let mark = { finished, at: performance.now() };
    const started = mark.at;
    for (let window = 1; window <= windows; window++) {
      const end = started + window * windowMs;
      do {
        await load.sendWhile(() => work.issued + BULK.jobsPerRequest <= finished + MAX_BACKLOG);
        // Waiting for room for every client keeps them all sending together.
        finished = await load.untilFinished(
          work.issued + BULK.clients * BULK.jobsPerRequest - MAX_BACKLOG,
        );
      } while (performance.now() < end);

      const at = performance.now();
      const rate = ((finished - mark.finished) / (at - mark.at)) * 1000;
      const size = await residentMiB(instance.pids());
      mark = { finished, at };
      rates.push(rate);
      sizes.push(size);
      const elapsed = formatNumber((at - started) / 1000).padStart(5);
      console.error(`${elapsed} s  ${formatNumber(rate)} jobs/s  ${formatNumber(size, 1)} MiB`);
    }

    await load.drain();
    await work.check(instance.outcomes(), SAMPLE);
    return {
      rate: rates,
      RSS: sizes,
      "last to first rate": [Number(rates.at(-1)) / Number(rates[0])],
    };
  },
};
