import assert from "node:assert/strict";
import { test } from "node:test";

import { parseOptions } from "../src/options.js";
import { buildReport } from "../src/report.js";
import { SYSTEMS } from "../src/systems/index.js";
import { greet, Work } from "../src/work.js";
import { spanOfLatest } from "../src/workloads/conductor.js";
import { checkPickups } from "../src/workloads/dropzone.js";
import { WORKLOADS } from "../src/workloads/index.js";
import { inOrderOfKeys, keys } from "../src/workloads/keys.js";
import { bulk } from "../src/workloads/throughput.js";

/** @import { Outcome } from "../src/types.js" */

test("a payload has exactly the size asked for", () => {
  assert.equal(JSON.stringify(new Work(220).next()).length, 220);
});

test("a missing, repeated, retried, wrong or unknown result fails the check", async () => {
  const work = new Work(220);
  /** @type {() => Outcome} */
  const finish = () => {
    const payload = work.next();
    return { name: payload.name, result: greet(payload), attempts: 1 };
  };
  const [first, second] = [finish(), finish()];

  await work.check([second, first]);
  await assert.rejects(work.check([first]), /1 of 2 jobs have no result/);
  await assert.rejects(work.check([first, first]), /finished twice/);
  await assert.rejects(work.check([first, { ...second, attempts: 2 }]), /2 attempts/);
  await assert.rejects(work.check([first, { ...second, result: first.result }]), /wrong result/);
  await assert.rejects(work.check([{ ...first, name: "job-0000000002" }]), /never sent/);
});

test("a payload that is lost, changed or picked up twice fails the check", () => {
  const work = new Work(220);
  const [first = "", second = ""] = work.take(2).map((payload) => JSON.stringify(payload));

  checkPickups(work, [second, first]);
  assert.throws(() => checkPickups(work, [first]), /1 of 2 payloads were never picked up/);
  assert.throws(() => checkPickups(work, [first, first]), /picked up twice/);
  assert.throws(() => checkPickups(work, [first, `${second} `]), /never dropped off/);
});

test("tasks are timed from the first to the last end of the latest burst", async () => {
  const jobs = ["09.500", "08.250", "08.000", "01.000"].map((seconds) => ({
    finished_at: `2026-01-01T00:00:${seconds}Z`,
  }));
  assert.equal(await spanOfLatest(jobs, 3), 1.5);
});

test("a ratio divides medians, against the best rival", () => {
  /** @type {Record<string, number[]>} */
  const values = {
    wharfie: [1, 40, 900],
    "wharfie-postgres": [20],
    bullmq: [10],
    "graphile-worker": [4, 6],
  };
  /** @param {"higher" | "lower"} better */
  function ratios(better) {
    const metric = { name: "m", unit: "u", decimals: 0, better };
    const series = SYSTEMS.filter(({ start }) => start).map((system) => ({
      workload: "w",
      system,
      metric,
      values: values[system.name] ?? [],
    }));
    const report = buildReport(series, {}, { rounds: 3, scale: 1, payloadBytes: 220 });
    return report.ratios.map(({ system, against, ratio }) => `${system} ${ratio}x ${against}`);
  }

  assert.deepEqual(ratios("higher"), ["wharfie 4x bullmq", "wharfie-postgres 4x graphile-worker"]);
  assert.deepEqual(ratios("lower"), [
    "wharfie 8x graphile-worker",
    "wharfie-postgres 4x graphile-worker",
  ]);
});

test("jobs of one key that finish out of order fail the check", async () => {
  const work = new Work(220);
  const payloads = work.take(2);
  /** @param {string[]} names The key of each job, in the order of acceptance. */
  const finish = (...names) =>
    payloads.map((payload, index) => ({
      name: payload.name,
      result: greet(payload),
      attempts: 1,
      key: names[index],
    }));

  await work.check(inOrderOfKeys(finish("a", "a").reverse()));
  await work.check(inOrderOfKeys(finish("a", "b")));
  await assert.rejects(work.check(inOrderOfKeys(finish("a", "a"))), /ahead of it on a/);
  await assert.rejects(work.check(inOrderOfKeys(finish("a"))), /lost its key/);
});

test("the rate with keys is divided by the same system's bulk rate", () => {
  const series = SYSTEMS.slice(0, 2).flatMap((system, index) =>
    [bulk, keys].flatMap(({ name, metrics }) =>
      metrics.map((metric) => ({
        workload: name,
        system,
        metric,
        values: [name === "keys" ? 5 : 10 * (index + 1)],
      })),
    ),
  );
  const { ratios } = buildReport(series, {}, { rounds: 1, scale: 1, payloadBytes: 220 });
  assert.deepEqual(
    ratios.map(({ system, against, ratio }) => `${system} ${ratio}x ${against}`),
    ["wharfie 0.5x bulk", "wharfie-postgres 0.25x bulk"],
  );
});

test("a target is met or missed by the ratio or the worst value, and unknown without a comparison", () => {
  /** @param {[workload: string, metric: string, system: string, ...values: number[]][]} rows */
  function verdicts(...rows) {
    const series = rows.map(([workload, metric, system, ...values]) => ({
      workload,
      metric: named(named(WORKLOADS, workload).metrics, metric),
      system: named(SYSTEMS, system),
      values,
    }));
    const report = buildReport(series, {}, { rounds: 3, scale: 1, payloadBytes: 220 });
    return report.verdicts.map(({ measured, verdict }) => `${measured}: ${verdict}`);
  }

  assert.deepEqual(
    verdicts(
      ["reply", "rate", "wharfie", 1, 25, 900],
      ["reply", "rate", "workerd", 10],
      ["single", "rate", "wharfie", 100],
      ["latency", "p50", "wharfie", 0.61],
      ["latency", "p50", "wharfie-postgres", 2],
      ["latency", "p50", "graphile-worker", 1],
      ["bulk", "rate", "wharfie", 50],
      ["bulk", "rate", "wharfie-postgres", 20],
      ["bulk", "rate", "graphile-worker", 10],
      ["hooks", "rate", "wharfie", 79],
      ["hooks", "rate", "wharfie-postgres", 79],
      ["dropzone", "rate", "wharfie", 80],
      ["conductor", "rate", "wharfie", 29],
      ["conductor", "rate", "conductor-javascript", 10],
      ["conductor", "rate", "conductor-python", 1],
      ["upstream", "connections", "wharfie", 64, 64, 64],
      ["upstream", "connections", "wharfie-postgres", 10, 65, 10],
    ),
    [
      "2.50x workerd: met",
      "its peer did not run: unknown",
      "0.61x graphile-worker: missed",
      "5.00x graphile-worker: missed",
      "2.00x graphile-worker: met",
      "0.79x single: missed",
      "single did not run: unknown",
      "0.80x single: met",
      "2.90x conductor-javascript: missed",
      "64: met",
      "65: missed",
    ],
  );
});

test("a workload runs only on the systems that can do its work", () => {
  const args = ["--workloads", "single,reply,steady", "--systems", "wharfie,bullmq,workerd"];
  assert.deepEqual(
    parseOptions(args).schedule.map(
      ({ workload, systems }) => `${workload.name}: ${systems.map(({ name }) => name)}`,
    ),
    ["single: wharfie,bullmq", "reply: wharfie,workerd", "steady: wharfie,bullmq"],
  );
});

/** @type {<T extends { name: string }>(items: T[], name: string) => T} */
function named(items, name) {
  return items.find((item) => item.name === name) ?? assert.fail(`nothing is named ${name}`);
}
