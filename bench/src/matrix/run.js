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
  for (const full of matrix.tables) {
    const cells = full.cells.map((cell) => ({ ...cell, size: Math.ceil(cell.size * scale) }));
    /** @type {Map<Cell, Reading[]>[]} */
    const columns = [];
    for (const system of matrix.systems) {
      columns.push(await runTable(scope.child(), site, system, { ...full, cells }, limitSeconds));
    }
    /** @type {Row[]} */
    const rows = cells.map((cell) => {
      const { name, size, per } = cell;
      return { name, size, per, readings: columns.map((column) => column.get(cell) ?? []) };
    });
    results.push({ title: full.title, rows });
  }
  return results;
}

/**
 * Gives each cell's readings. If a server fails, so do the cells that are left.
 * @param {Scope} scope
 * @param {Site} site
 * @param {System} system
 * @param {Table} table
 * @param {number} limitSeconds
 */
async function runTable(scope, site, system, table, limitSeconds) {
  const readings = new Map(table.cells.map((cell) => [cell, /** @type {Reading[]} */ ([])]));
  try {
    await scope.run(async () => {
      const outside = await table.start?.(scope, site);
      const bench = await openBench(scope, site, system, table, outside?.settings, limitSeconds);
      for (const growth of GROWTHS) {
        for (const [cell, own] of readings) {
          const reading = await measure(scope.child(), bench, cell, cell.size * growth, outside);
          own.push(reading);
          console.error(`${system.name}, ${describe(cell, cell.size * growth, reading)}`);
        }
      }
    });
    return readings;
  } catch (error) {
    const failed = failureOf(error);
    console.error(`${system.name}, ${table.name}: ${failed.failure}`);
    return new Map(
      [...readings].map(([cell, own]) => [cell, GROWTHS.map((_, at) => own[at] ?? failed)]),
    );
  }
}

/** @param {unknown} error */
function failureOf(error) {
  return { failure: error instanceof Error ? error.message : String(error) };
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
    return failureOf(error);
  } finally {
    clearTimeout(timer);
  }
}
