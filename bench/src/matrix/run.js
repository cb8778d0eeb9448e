// Runs the matrix: a server for each table and store, and each cell at two sizes.

import assert from "node:assert/strict";

import { UPSTREAM_SECRETS } from "../servers/upstream.js";
import { wharfiePostgres } from "../systems/wharfie.js";
import { SOURCE_MANIFEST } from "../workloads/connectors.js";
import { ordersOf } from "./orders.js";
import { describe } from "./report.js";
import { Rig } from "./rig.js";

/** @import { Options } from "../options.js" */
/** @import { Scope } from "../scope.js" */
/** @import { Site, System } from "../types.js" */
/** @import { Bench } from "./rig.js" */
/** @import { Cell, Reading, Row, Table } from "./types.js" */

const GROWTHS = [1, 10];
const WARM_JOBS = 2000;
/** A cell's set-up and checks may take this many times its limit. */
const UNTIMED_ALLOWANCE = 4;

/**
 * @param {Scope} scope
 * @param {Site} site
 * @param {Options} options
 */
export async function runMatrix(scope, site, { matrix, scale, limitSeconds }) {
  assert(matrix);
  const results = [];
  for (const table of matrix.tables) {
    /** @type {Row[]} */
    const rows = table.cells.map(({ name, size, per }) => ({
      name,
      size: Math.ceil(size * scale),
      per,
      readings: [],
    }));
    for (const system of matrix.systems) {
      await scope.child().run(async (shared) => {
        const outside = await table.start?.(shared, site);
        const bench = await openBench(shared, site, system, table, outside?.settings, limitSeconds);
        const readings = rows.map(() => /** @type {Reading[]} */ ([]));
        for (const growth of GROWTHS) {
          for (const [index, cell] of table.cells.entries()) {
            const size = Math.ceil(cell.size * scale) * growth;
            const reading = await measure(shared.child(), bench, cell, size, outside);
            readings[index]?.push(reading);
            console.error(`${system.name}, ${describe(cell, size, reading)}`);
          }
        }
        rows.forEach((row, index) => row.readings.push(readings[index] ?? []));
      });
    }
    results.push({ title: table.title, rows });
  }
  return results;
}

/**
 * @param {Scope} scope
 * @param {Site} site
 * @param {System} system
 * @param {Table} table
 * @param {Record<string, string> | undefined} settings
 * @param {number} limitSeconds
 * @returns {Promise<Bench>}
 */
async function openBench(scope, site, system, { guests = [] }, settings, limitSeconds) {
  /** @type {Bench["start"]} */
  async function start(owner, plan) {
    assert(system.start);
    const env = { ...settings, WHARFIE_BLOBS: await site.folder(owner) };
    return system.start(owner, site, {
      traffic: "bulk",
      guest: "chores",
      sharesCode: true,
      env,
      ...plan,
    });
  }
  const instance = await start(scope, { secrets: UPSTREAM_SECRETS });
  const databasePids = system === wharfiePostgres ? [(await site.postgres()).pid] : [];
  const bench = { site, instance, start, databasePids, limitSeconds };

  // These stay, so that the cells' workers find their code compiled.
  for (const guest of guests) {
    await instance.server?.deploy(guest, guest, guest === "scripted" ? SOURCE_MANIFEST : "");
  }
  await scope.child().run(async (warming) => {
    const rig = new Rig(warming, bench);
    await rig.batches("chores", ordersOf(WARM_JOBS))();
    await rig.untilDone("chores", WARM_JOBS);
  });
  return bench;
}

/**
 * @param {Scope} scope
 * @param {Bench} bench
 * @param {Cell} cell
 * @param {number} size
 * @param {unknown} outside
 * @returns {Promise<Reading>}
 */
async function measure(scope, bench, cell, size, outside) {
  const limitSeconds = bench.limitSeconds * (cell.patience ?? 1);
  const seconds = UNTIMED_ALLOWANCE * limitSeconds;
  const late = () => scope.fail(new Error(`over ${seconds} s with its set-up`));
  const timer = setTimeout(late, seconds * 1000);
  try {
    return await scope.run(async () => {
      const rig = new Rig(scope, { ...bench, limitSeconds });
      await cell.run(rig, size, outside);
      return rig.cost ?? assert.fail("it timed nothing");
    });
  } catch (error) {
    return { failure: error instanceof Error ? error.message : String(error) };
  } finally {
    clearTimeout(timer);
  }
}
