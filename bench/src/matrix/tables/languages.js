// The same work in each guest language, and what takes only the processor beside its native build.

import assert from "node:assert/strict";
import { join } from "node:path";

import { output } from "../../processes.js";
import { startUpstream } from "../../servers/upstream.js";
import { REPOSITORY } from "../../site.js";
import { bySize, ordersOf } from "../orders.js";

/** @import { Guest } from "../../types.js" */
/** @import { Cell, Table } from "../types.js" */
/** @typedef {{ nativeRust: string }} Outside */
/**
 * @typedef {object} Language
 * @property {string} name
 * @property {Guest} guest
 * @property {number} jobs About a tenth of a second's worth.
 * @property {number} callers How many jobs wait on an upstream at once.
 * @property {number} pairs The same, for `crunch`.
 * @property {(outside: Outside) => [string, ...string[]]} native The command that crunches outside Wharfie.
 */

const GUESTS = join(REPOSITORY, "bench/guests");
const UPSTREAM_DELAY_MS = 100;

/** @type {Language[]} */
const LANGUAGES = [
  {
    name: "Rust",
    guest: "chores",
    jobs: 2000,
    callers: 2000,
    pairs: 1000,
    native: ({ nativeRust }) => [nativeRust],
  },
  {
    name: "JavaScript",
    guest: "chores-js",
    jobs: 400,
    callers: 100,
    pairs: 10,
    native: () => [process.execPath, join(GUESTS, "chores-js/native.js")],
  },
  {
    name: "Python",
    guest: "chores-python",
    jobs: 100,
    callers: 100,
    pairs: 5,
    native: () => ["python3", join(GUESTS, "chores-python/src/crunching.py")],
  },
];

/** @type {Table<Outside>} */
export const languages = {
  name: "languages",
  title: "Languages",
  guests: ["chores-js", "chores-python"],

  async start(scope, site) {
    const nativeRust = join(await site.folder(scope), "native");
    const source = join(GUESTS, "chores/examples/native.rs");
    await output("rustc", ["--edition=2024", "-Copt-level=3", "-o", nativeRust, source]);
    return { nativeRust };
  },

  cells: LANGUAGES.flatMap((language) => [
    // The table of interfaces has these for Rust.
    ...(language.guest === "chores" ? [] : payloads(language)),
    state(language),
    waiting(language),
    ...crunching(language),
  ]),
};

/** @type {(language: Language) => Cell[]} */
function payloads({ name, guest, jobs }) {
  return [
    ...bySize(name, [jobs, jobs / 2], async (rig, orders, units) =>
      rig.timeJobs(await rig.worker("", guest), orders, { units }),
    ),
    {
      name: `${name}, reusing instances: # of 10 B`,
      size: 1000,
      per: "job",
      run: async (rig, count) =>
        rig.timeJobs(
          await rig.worker("[limits]\njobs_per_instance = 10000", guest),
          ordersOf(count),
        ),
    },
  ];
}

/** @type {(language: Language) => Cell} */
function state({ name, guest }) {
  const jobs = 100;
  return {
    name: `${name}: ${jobs} jobs with # state operations`,
    size: 20,
    per: "operation",
    async run(rig, size) {
      const times = size + (size % 2);
      const orders = ordersOf(jobs, { chore: "state", times });
      await rig.timeJobs(await rig.worker("", guest), orders, { units: jobs * times });
    },
  };
}

/** @type {(language: Language) => Cell} */
function waiting({ name, guest, callers }) {
  return {
    name: `${name}: # at once that wait ${UPSTREAM_DELAY_MS} ms on an upstream`,
    size: callers,
    per: "job",
    async run(rig, count) {
      const { manifest, counts } = await startUpstream(rig.scope, UPSTREAM_DELAY_MS);
      const queue = await rig.worker(
        (own) => `${manifest}\n[queues.${own}]\nconcurrency = ${count}`,
        guest,
      );
      await rig.timeJobs(queue, ordersOf(count, { chore: "call", times: 1 }));
      assert.equal(counts.requests, count);
    },
  };
}

/** @type {(language: Language) => Cell<Outside>[]} */
function crunching({ name, guest, pairs, native }) {
  /** The native program's sums, which the guest's must match. @type {Map<number, number>} */
  const sums = new Map();
  return [
    {
      name: `${name}: # edit distances, in a native process`,
      size: pairs,
      per: "distance",
      async run(rig, times, outside) {
        const [program, ...args] = native(outside);
        sums.set(
          times,
          Number(await rig.time(times, () => rig.command(program, [...args, `${times}`]))),
        );
      },
    },
    {
      name: `${name}: # edit distances, in a job`,
      size: pairs,
      per: "distance",
      async run(rig, times) {
        const value = sums.get(times) ?? assert.fail("the native program has not run");
        await rig.timeJobs(await rig.worker("", guest), ordersOf(1, { chore: "crunch", times }), {
          units: times,
          value,
        });
      },
    },
  ];
}
