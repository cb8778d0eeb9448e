// `steady`: whether the bulk rate, the memory and the files hold under minutes of unbroken load.

import { setTimeout as sleep } from "node:timers/promises";

import { BULK, Load } from "../load.js";
import { residentMiB } from "../processes.js";
import { formatNumber } from "../statistics.js";
import { timeBeside } from "../timing.js";

/** @import { Instance, Workload } from "../types.js" */
/** @import { Work } from "../work.js" */

const MAX_BACKLOG = 20_000;
const WINDOW_MS = 30_000;
const WARM_JOBS = 50_000;
const SAMPLE = 20_000;
const READER_PAUSE_MS = 10;

/** @type {Workload} */
export const steady = {
  name: "steady",
  byDefault: false,
  repeats: false,
  pick: (systems, named) => systems.filter(({ name }) => named || name === "wharfie-postgres"),
  metrics: [
    { name: "rate", unit: "jobs/s", decimals: 0, better: "higher" },
    { name: "RSS", unit: "MiB", decimals: 1 },
    { name: "database file", unit: "MiB", decimals: 1 },
    { name: "WAL", unit: "MiB", decimals: 1 },
    { name: "last to first rate", unit: "x", decimals: 2 },
  ],

  async run({ start, work, scale, minutes, retention }) {
    const instance = await start({ traffic: "bulk", sample: SAMPLE, retention });
    const load = new Load(instance, work, BULK);
    await load.burst(WARM_JOBS * Math.min(scale, 1));

    const reader = instance.server?.open();
    const [, measured] = await timeBeside(
      () => Promise.all([reader?.get("/v1/jobs"), sleep(READER_PAUSE_MS)]),
      () => hold(instance, load, work, minutes),
    );

    await load.drain();
    if (reader && retention) {
      // The sample must outlast its check.
      await reader.configure("hello", {});
      await load.burst(SAMPLE);
    }
    await work.check(instance.outcomes(), SAMPLE);
    return measured;
  },
};

/**
 * Keeps up the load, and takes readings at the end of each window.
 * @param {Instance} instance
 * @param {Load} load
 * @param {Work} work
 * @param {number} minutes
 */
async function hold(instance, load, work, minutes) {
  const windows = Math.max(2, Math.round((minutes * 60_000) / WINDOW_MS));
  const windowMs = (minutes * 60_000) / windows;
  const rates = [];
  const sizes = [];
  const files = [];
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
    const file = await instance.server?.fileSizes();
    if (file) files.push(file);
    const elapsed = formatNumber((at - started) / 1000).padStart(5);
    const onDisk = file
      ? `  file ${formatNumber(file.database, 1)} MiB  WAL ${formatNumber(file.wal, 1)} MiB`
      : "";
    console.error(
      `${elapsed} s  ${formatNumber(rate)} jobs/s  ${formatNumber(size, 1)} MiB${onDisk}`,
    );
  }

  return {
    rate: rates,
    RSS: sizes,
    "database file": files.map(({ database }) => database),
    WAL: files.map(({ wal }) => wal),
    "last to first rate": [Number(rates.at(-1)) / Number(rates[0])],
  };
}
