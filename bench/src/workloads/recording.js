// `recording`: the bulk load on a worker whose manifest has every attempt recorded.

import { BULK, Load } from "../load.js";
import { ownSystems } from "../systems/index.js";
import { measureRate, RATE, SIZE } from "./throughput.js";

/** @import { Workload } from "../types.js" */

/** @type {Workload} */
export const recording = {
  name: "recording",
  byDefault: true,
  repeats: true,
  pick: ownSystems,
  metrics: [{ ...RATE, baseline: "bulk", target: { leastRatio: 0.9 } }, SIZE],

  async run({ start, work, scale }) {
    const instance = await start({ traffic: "bulk", manifest: "[recording]" });
    const measured = await measureRate(new Load(instance, work, BULK), BULK, scale);
    await work.check(instance.outcomes());
    return measured;
  },
};
