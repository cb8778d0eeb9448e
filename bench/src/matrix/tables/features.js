// Queue options, state, blobs, SQL, steps, schedules and connectors.

import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { readFile, writeFile } from "node:fs/promises";
import { setTimeout as sleep } from "node:timers/promises";

import { formatNumber } from "../../statistics.js";
import { SOURCE_MANIFEST } from "../../workloads/connectors.js";
import { decode, encode, MB, ordersOf } from "../orders.js";

/** @import { Connection } from "../../http.js" */
/** @import { Order } from "../orders.js" */
/** @import { Cell, Table } from "../types.js" */
/** @typedef {{ database: string }} Outside */

const BYTES = "application/octet-stream";
/** Time enough to deploy schedules before their tick. */
const TICK_LEAD_MS = 1000;

/** @type {(name: string, size: number, optionsOf: (order: Order) => object) => Cell} */
const withOptions = (name, size, optionsOf) => ({
  name,
  size,
  per: "job",
  async run(rig, jobs) {
    const [queue, orders] = [await rig.worker(), ordersOf(jobs)];
    await rig.timeJobs(queue, orders, { feed: rig.batches(queue, orders, optionsOf) });
  },
});

/** @type {(jobs: number, name: string, size: number, per: string, chore: string) => Cell<Outside>} */
const repeating = (jobs, name, size, per, chore) => ({
  name: `${formatNumber(jobs)} jobs with # ${name}`,
  size,
  per,
  async run(rig, times, { database }) {
    await rig.api.setSecret("DATABASE", database);
    const queue = await rig.worker(`[upstreams.db]\npostgres = "{{secrets.DATABASE}}"`);
    await rig.timeJobs(queue, ordersOf(jobs, { chore, times }), { units: jobs * times });
  },
});

/** @type {(to: Connection, bytes: Buffer) => Promise<string>} */
const upload = async (to, bytes) =>
  decode(await to.request(201, "POST", "/v1/blobs", bytes, BYTES)).id;

/** @type {(to: Connection, bytes: Buffer) => Promise<void>} */
async function uploadAndDownload(to, bytes) {
  const copy = await to.request(200, "GET", `/v1/blobs/${await upload(to, bytes)}`);
  assert(copy.equals(bytes), "a blob came back changed");
}

/** @type {Table<Outside>} */
export const features = {
  name: "features",
  title: "Features",
  guests: ["scripted"],
  start: async (scope, site) => ({ database: await (await site.postgres()).createDatabase(scope) }),

  cells: [
    withOptions("# jobs, each with its own key", 2000, ({ n }) => ({ key: `${n}` })),
    withOptions("# jobs on one key", 100, () => ({ key: "one" })),
    withOptions("# unique jobs", 2000, ({ n }) => ({ unique: `${n}` })),
    withOptions("# jobs with priorities and three tags", 2000, ({ n }) => ({
      priority: n % 100,
      tags: ["all", `tenth-${n % 10}`, `own-${n}`],
    })),
    withOptions("# jobs delayed by 1 ms", 2000, () => ({ delay: "1ms" })),

    repeating(1000, "lines of log", 10, "line", "log"),
    repeating(100, "SQL statements", 5, "statement", "statements"),
    repeating(10, "rows from SQL", 5000, "row", "rows"),
    repeating(200, "steps", 20, "step", "steps"),
    repeating(50, "sleeps of 1 ms", 5, "sleep", "sleeps"),

    {
      name: "A job with # children",
      size: 2000,
      per: "child",
      async run(rig, times) {
        const children = await rig.worker();
        const queue = await rig.worker(`[allow]\nqueues = ["${children}"]`);
        await rig.timeJobs(queue, ordersOf(1, { chore: "children", pad: children, times }), {
          units: times,
        });
      },
    },

    {
      name: "Signals to # waiting jobs",
      size: 500,
      per: "signal",
      async run(rig, jobs) {
        const [queue, orders] = [await rig.worker(), ordersOf(jobs, { chore: "signal", times: 1 })];
        const ids = (await rig.batches(queue, orders)()).flatMap((reply) => decode(reply).ids);
        await rig.api.untilCount(queue, "waiting", jobs);
        const feed = rig.requests(ids, (to, id, n) =>
          to.request(202, "POST", `/v1/jobs/${id}/signals/go`, `${n}`),
        );
        await rig.timeJobs(queue, orders, { feed });
      },
    },

    {
      name: "# schedules that tick together",
      size: 200,
      per: "tick",
      async run(rig, count) {
        const tick = new Date(Math.ceil((Date.now() + TICK_LEAD_MS) / 1000) * 1000);
        const cron = `${tick.getUTCSeconds()} ${tick.getUTCMinutes()} ${tick.getUTCHours()} * * *`;
        const orders = ordersOf(count);
        const sections = orders.map(
          ({ n }) => `[schedules.s${n}]\ncron = "${cron}"\npayload = { n = ${n} }`,
        );
        const queue = await rig.worker(sections.join("\n"));
        assert(Date.now() < tick.getTime(), "the deploy ended after the tick");
        await sleep(tick.getTime() - Date.now());
        await rig.timeJobs(queue, orders, { feed: async () => {} });
      },
    },

    {
      name: "# records from a connector",
      size: 2000,
      per: "record",
      async run(rig, records) {
        const [worker, queue] = [
          await rig.worker(SOURCE_MANIFEST, "scripted"),
          await rig.worker(SOURCE_MANIFEST, "scripted"),
        ];
        await rig.time(records, async () => {
          await rig.api.putConnection(rig.newName(), {
            worker,
            config: { records },
            destination: { queue },
          });
          await rig.untilDone(queue, records);
        });
        assert.equal(new Set(await rig.results(queue)).size, records);
      },
    },

    {
      name: "# state keys written and read by API",
      size: 500,
      per: "key",
      async run(rig, keys) {
        const worker = await rig.worker();
        const writeAndRead = rig.requests(ordersOf(keys).map(encode), async (to, value, key) => {
          const path = `/v1/workers/${worker}/state/${key}`;
          await to.request(204, "PUT", path, value);
          assert.deepEqual(await to.request(200, "GET", path), value);
        });
        await rig.time(keys, writeAndRead);
      },
    },

    {
      name: "# blobs of 10 KB up and down by API",
      size: 100,
      per: "blob",
      run: (rig, count) =>
        rig.time(
          count,
          rig.requests(
            Array.from({ length: count }, () => randomBytes(10_000)),
            uploadAndDownload,
          ),
        ),
    },

    {
      name: "A blob of # MB up and down by API",
      size: 20,
      per: "MB",
      run: (rig, size) =>
        rig.time(size, rig.requests([randomBytes(size * MB)], uploadAndDownload, 1)),
    },

    {
      name: "A blob of # MB up and down by `blobs put` and `get`",
      size: 20,
      per: "MB",
      async run(rig, size) {
        const [bytes, original, copy] = [
          randomBytes(size * MB),
          await rig.file(),
          await rig.file(),
        ];
        await writeFile(original, bytes);
        await rig.time(size, async () =>
          rig.cli("blobs", "get", await rig.cli("blobs", "put", original), "--output", copy),
        );
        assert(bytes.equals(await readFile(copy)), "a blob came back changed");
      },
    },

    {
      name: "A blob of # MB copied by a job",
      size: 20,
      per: "MB",
      async run(rig, size) {
        const pad = await upload(rig.connect(), randomBytes(size * MB));
        await rig.timeJobs(await rig.worker(), ordersOf(1, { chore: "blob", pad }), {
          units: size,
          value: size * MB,
        });
      },
    },
  ],
};
