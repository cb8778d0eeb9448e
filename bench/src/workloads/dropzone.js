// `dropzone`: the load of `single` as dropoffs into one zone, and then pickups that empty it.

import assert from "node:assert/strict";

import { DROPZONE_SETTINGS, Zone } from "../clients/dropzone.js";
import { SINGLE } from "../load.js";
import { ownSystems } from "../systems/index.js";
import { timeShared } from "../timing.js";
import { measureRate, RATE, SIZE } from "./throughput.js";

/** @import { Workload } from "../types.js" */
/** @import { Work } from "../work.js" */

const PICKUPS = 100_000;
const PICKERS = 32;

/** @type {Workload} */
export const dropzone = {
  name: "dropzone",
  byDefault: false,
  repeats: true,
  pick: ownSystems,
  metrics: [
    { ...RATE, unit: "dropoffs/s", baseline: "single", target: { leastRatio: 0.8 } },
    { ...SIZE, unit: "dropoffs" },
    { name: "pickup", unit: "pickups/s", decimals: 0 },
  ],

  async run({ start, scope, work, scale }) {
    const { server } = await start({ traffic: "single", env: DROPZONE_SETTINGS });
    assert(server, "this system has no zones");
    const open = () => new Zone(scope, server, "bench");
    await open().liftQuotas();

    const droppers = Array.from({ length: SINGLE.clients }, open);
    /** @param {number} count */
    const burst = (count) =>
      timeShared(droppers, count, (client) => client.dropOff(JSON.stringify(work.next())));
    const measured = await measureRate({ burst }, SINGLE, scale);
    await burst(PICKUPS * scale - work.issued);

    const pickers = Array.from({ length: PICKERS }, open);
    /** @type {Buffer[]} */
    const picked = [];
    /** @param {Zone} client */
    const pickUp = async (client) => picked.push(await client.pickUp());
    const { jobs, seconds } = await timeShared(pickers, PICKUPS * scale, pickUp);

    // The dropoffs' rate counts only if every one of them can be picked up.
    await timeShared(pickers, work.issued - jobs, pickUp);
    await open().checkEmpty();
    checkPickups(work, picked.map(String));
    return { ...measured, pickup: [jobs / seconds] };
  },
};

/**
 * Throws unless `texts` are the payloads that were issued, each once and unchanged.
 * @param {Work} work
 * @param {string[]} texts
 */
export function checkPickups(work, texts) {
  const waiting = new Set();
  for (let index = 0; index < work.issued; index++)
    waiting.add(JSON.stringify(work.payload(index)));
  for (const text of texts) {
    if (!waiting.delete(text)) throw new Error(`picked up twice, or never dropped off: ${text}`);
  }
  if (waiting.size > 0) {
    throw new Error(`${waiting.size} of ${work.issued} payloads were never picked up`);
  }
}
