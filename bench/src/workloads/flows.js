// `flows`: the bulk load, with each job's work done in three durable steps that each write state.

import { BULK, Load } from "../load.js";
import { ownSystems } from "../systems/index.js";
import { measureRate, RATE, SIZE } from "./throughput.js";

/** @type {import("../types.js").Workload} */
export const flows = {
  name: "flows",
  byDefault: true,
  repeats: true,
  pick: ownSystems,
  metrics: [{ ...RATE, baseline: "bulk" }, SIZE],

  async run({ start, work, scale }) {
    const instance = await start({ traffic: "bulk", guest: "flow" });
    const measured = await measureRate(new Load(instance, work, BULK), BULK, scale);
    await work.check(instance.outcomes());
    return measured;
  },
};
