// The command line.

import { existsSync } from "node:fs";
import { resolve } from "node:path";
import { parseArgs } from "node:util";

import { TABLES } from "./matrix/tables/index.js";
import { ownSystems, SYSTEMS } from "./systems/index.js";
import { SMALLEST_PAYLOAD_BYTES } from "./work.js";
import { WORKLOADS } from "./workloads/index.js";

/** @typedef {ReturnType<typeof parseOptions>} Options */

/** @param {{ name: string }[]} items */
const names = (items) => items.map(({ name }) => name).join(",");

const DEFAULT_WORKLOADS = names(WORKLOADS.filter(({ byDefault }) => byDefault));

export const USAGE = `Usage: bench/run [OPTIONS]
       bench/run --matrix [OPTIONS]

  --systems A,B      Of ${names(SYSTEMS)} (default: all)
  --workloads A,B    Of ${names(WORKLOADS)} (default: ${DEFAULT_WORKLOADS})
  --rounds N         Interleaved runs of each system and workload (default: 5)
  --scale X          Multiplies the size of each run (default: 1)
  --payload-bytes N  Size of each payload (default: 220)
  --minutes X        Length of the steady workload (default: 10)
  --retention LENGTH How long Wharfie keeps finished jobs in the steady workload, like 30s
  --binary PATH      A wharfie binary, instead of building the release one
  --guests DIR       A folder of built guests, like hello.wasm, instead of building them
  --data DIR         Where the servers keep their data (default: target/bench)
  --json             Print JSON, with every measured value, instead of tables

  --matrix           Time every feature through every interface, in place of the workloads
  --tables A,B       Of ${names(TABLES)} (default: all)
  --cells PATTERN    Only the cells whose names match this regular expression
  --limit SECONDS    How long the timed part of a cell may take (default: 15)`;

/** @param {string[]} args */
export function parseOptions(args) {
  const { values } = parseArgs({
    args,
    options: {
      systems: { type: "string" },
      workloads: { type: "string", default: DEFAULT_WORKLOADS },
      rounds: { type: "string", default: "5" },
      scale: { type: "string", default: "1" },
      "payload-bytes": { type: "string", default: "220" },
      minutes: { type: "string", default: "10" },
      retention: { type: "string" },
      binary: { type: "string" },
      guests: { type: "string" },
      data: { type: "string" },
      matrix: { type: "boolean", default: false },
      tables: { type: "string", default: names(TABLES) },
      cells: { type: "string", default: "" },
      limit: { type: "string", default: "15" },
      json: { type: "boolean", default: false },
      help: { type: "boolean", short: "h", default: false },
    },
  });

  const named = values.systems !== undefined;
  const chosen = choose("--systems", values.systems ?? names(SYSTEMS), SYSTEMS);
  const schedule = choose("--workloads", values.workloads, WORKLOADS)
    .map((workload) => {
      const able = chosen.filter((system) => system[workload.needs ?? "start"]);
      return { workload, systems: workload.pick?.(able, named) ?? able };
    })
    .filter(({ systems }) => systems.length > 0);
  if (schedule.length === 0 && !values.matrix) {
    throw new Error(
      `${values.workloads} does not apply to ${names(chosen)}: choose other --systems`,
    );
  }

  return {
    schedule,
    matrix: values.matrix ? chooseMatrix(values, chosen) : undefined,
    limitSeconds: positive("--limit", values.limit),
    rounds: whole("--rounds", values.rounds, 1),
    scale: positive("--scale", values.scale),
    payloadBytes: whole("--payload-bytes", values["payload-bytes"], SMALLEST_PAYLOAD_BYTES),
    minutes: positive("--minutes", values.minutes),
    retention: values.retention,
    binary: file("--binary", values.binary),
    guests: file("--guests", values.guests),
    data: values.data === undefined ? undefined : resolve(values.data),
    json: values.json,
    help: values.help,
  };
}

/**
 * @param {{ tables: string, cells: string }} values
 * @param {typeof SYSTEMS} chosen
 */
function chooseMatrix(values, chosen) {
  const systems = ownSystems(chosen);
  if (systems.length === 0) {
    throw new Error(`--matrix has no peers: choose from ${names(ownSystems(SYSTEMS))}`);
  }
  const pattern = new RegExp(values.cells, "i");
  const tables = choose("--tables", values.tables, TABLES)
    .map((table) => ({ ...table, cells: table.cells.filter(({ name }) => pattern.test(name)) }))
    .filter(({ cells }) => cells.length > 0);
  if (tables.length === 0) throw new Error(`--cells matches no cell of ${values.tables}`);
  return { systems, tables };
}

/**
 * @template {{ name: string }} T
 * @param {string} flag
 * @param {string} list
 * @param {T[]} known
 */
function choose(flag, list, known) {
  const wanted = list.split(",").map((name) => name.trim());
  const unknown = wanted.find((name) => !known.some((item) => item.name === name));
  if (unknown !== undefined)
    throw new Error(`${flag} has no "${unknown}": choose from ${names(known)}`);
  return known.filter(({ name }) => wanted.includes(name));
}

/** @type {(flag: string, text: string, least: number) => number} */
function whole(flag, text, least) {
  const value = Number(text);
  if (Number.isInteger(value) && value >= least) return value;
  throw new Error(`${flag} takes a whole number of at least ${least}, not "${text}"`);
}

/** @type {(flag: string, text: string) => number} */
function positive(flag, text) {
  const value = Number(text);
  if (Number.isFinite(value) && value > 0) return value;
  throw new Error(`${flag} takes a number above 0, not "${text}"`);
}

/** @type {(flag: string, path: string | undefined) => string | undefined} */
function file(flag, path) {
  if (path === undefined) return undefined;
  if (existsSync(path)) return resolve(path);
  throw new Error(`${flag} names ${path}, which does not exist: leave it out to have it built`);
}
