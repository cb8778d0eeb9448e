// The soak: a steady mixed load with no fault, under which nothing may keep growing.

import { readdir, stat } from "node:fs/promises";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";

import { formatNumber, quantile } from "../statistics.js";
import { ownMemoryMiB } from "./installation.js";
import { MIXED, underLoad } from "./loads/index.js";
import { janitor } from "./loads/operator.js";
import { setUp } from "./rig.js";

/** @import { Scope } from "../scope.js" */
/** @import { Site } from "../types.js" */
/** @import { Installation } from "./installation.js" */
/** @import { Options } from "./types.js" */
/** @typedef {{ name: string, slack: number, read: () => Promise<number>, values: number[] }} Gauge */

const READINGS = 180;
const READINGS_PER_LINE = 6;
/** A gauge is flat if it grows by no more than this share, or than its slack. */
const TOLERANCE = 0.05;

/** @type {(scope: Scope, site: Site, options: Options) => Promise<string>} */
export async function soak(scope, site, { seed, minutes, store }) {
  const [name, folder] = [`soak-${store}-${seed}`, await site.folder(scope)];
  const rig = await setUp(scope, site, { name, store, folder, nodes: 1, isSoak: true });
  const gauges = gaugesOf(rig.installation, folder);

  const loads = await underLoad(rig, [...MIXED, janitor], { seed, slowdown: 2 }, async () => {
    for (let reading = 1; reading <= READINGS; reading++) {
      await sleep((minutes * 60_000) / READINGS);
      for (const { read, values } of gauges) values.push(await read());
      if (reading % READINGS_PER_LINE > 0) continue;
      const latest = gauges.map((it) => `${it.name} ${formatNumber(it.values.at(-1) ?? NaN, 1)}`);
      console.error(`${new Date().toJSON()} ${latest.join(", ")}`);
    }
  });
  // The others' checks need jobs that retention has removed.
  await loads.at(-1)?.check?.(rig.installation.open());

  for (const gauge of gauges) {
    const { middle, last, isFlat } = trend(gauge);
    const text = `${gauge.name}: ${formatNumber(middle, 1)}, then ${formatNumber(last, 1)}`;
    console.log(text);
    rig.findings.require("flat", isFlat, text);
  }
  return rig.findings.conclude(`${minutes} minutes of soak on ${store}`);
}

/**
 * Compares the middle and the last third; in the first, caches fill. A leak raises the floor, so
 * it takes lower quartiles: nearly half of all readings see what a hostile guest has just used.
 * @param {Pick<Gauge, "values" | "slack">} gauge
 */
export function trend({ values, slack }) {
  const third = Math.floor(values.length / 3);
  const middle = quantile(values.slice(-2 * third, -third), 0.25);
  const last = quantile(values.slice(-third), 0.25);
  return { middle, last, isFlat: last - middle <= Math.max(slack, middle * TOLERANCE) };
}

/** @type {(installation: Installation, folder: string) => Gauge[]} */
function gaugesOf({ nodes, database, home }, folder) {
  const count = (/** @type {string} */ path) => readdir(path).then(({ length }) => length);
  // PostgreSQL keeps its own log within `max_wal_size`.
  const stored = database ? join(home, "cluster/base") : home;
  const isLog = (/** @type {string} */ name) => name.endsWith("-wal");
  const log = { name: "log (MiB)", slack: 1, read: () => sizeMiB(home, isLog) };
  return [
    ...nodes.flatMap((node) => [
      { name: "memory (MiB)", slack: 1, read: () => ownMemoryMiB(node) },
      { name: "descriptors", slack: 4, read: () => count(`/proc/${node.pid}/fd`) },
      { name: "threads", slack: 2, read: () => count(`/proc/${node.pid}/task`) },
    ]),
    { name: "database (MiB)", slack: 1, read: () => sizeMiB(stored, (name) => !isLog(name)) },
    ...(database ? [] : [log]),
    // Each blob is a file, and the collector comes by in its own time.
    { name: "blobs (MiB)", slack: 4, read: () => sizeMiB(join(folder, "blobs")) },
  ].map((gauge) => ({ ...gauge, values: [] }));
}

/**
 * @param {string} folder
 * @param {(name: string) => boolean} [counts]
 */
async function sizeMiB(folder, counts = () => true) {
  let bytes = 0;
  for (const name of (await readdir(folder, { recursive: true })).filter(counts)) {
    bytes += (await stat(join(folder, name)).catch(() => undefined))?.size ?? 0;
  }
  return bytes / 2 ** 20;
}
