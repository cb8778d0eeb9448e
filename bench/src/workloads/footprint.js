// `footprint`: Wharfie's memory at rest and after a burst, and the time that a restart takes.

import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";

import { BULK, Load } from "../load.js";
import { residentMiB } from "../processes.js";
import { ownSystems } from "../systems/index.js";

/** @import { Workload } from "../types.js" */

const REST_MS = 1000;
const BURST_JOBS = 50_000;
const RESTARTS = 5;

/** @type {Workload} */
export const footprint = {
  name: "footprint",
  byDefault: true,
  repeats: false,
  pick: ownSystems,
  metrics: [
    { name: "RSS idle", unit: "MiB", decimals: 1 },
    { name: "RSS after a burst", unit: "MiB", decimals: 1 },
    { name: "restart to first result", unit: "ms", decimals: 0 },
  ],

  async run({ start, work, scale }) {
    const instance = await start({ traffic: "bulk" });
    assert(instance.stop, "this system cannot be restarted");

    await instance.connect().enqueueAndWait(work.next());
    await sleep(REST_MS);
    const idle = await residentMiB(instance.pids());

    await new Load(instance, work, BULK).burst(BURST_JOBS * scale);
    const afterBurst = await residentMiB(instance.pids());

    const restarts = [];
    while (restarts.length < RESTARTS) {
      const startAgain = await instance.stop();
      const spawned = performance.now();
      await startAgain();
      await instance.connect().enqueueAndWait(work.next());
      restarts.push(performance.now() - spawned);
    }

    await work.check(instance.outcomes());
    return {
      "RSS idle": [idle],
      "RSS after a burst": [afterBurst],
      "restart to first result": restarts,
    };
  },
};
