// Reading, changing and saving many stored jobs.

import assert from "node:assert/strict";

import { PAGES, signIn, STORED_MANIFEST } from "../../clients/dashboard.js";
import { checkReceipts, ordersOf } from "../orders.js";

/** @import { Rig } from "../rig.js" */
/** @import { Cell, Table } from "../types.js" */

const STORED = 10_000;
const CHANGED = 2000;

/**
 * Brings the queue `stored` up to `jobs` done jobs, and gives their orders.
 * @param {Rig} rig
 * @param {number} jobs
 */
async function store(rig, jobs) {
  const orders = ordersOf(jobs);
  const known = await rig.api.counts("stored").catch(() => undefined);
  if (!known) await rig.server.deploy("stored", "chores", STORED_MANIFEST);
  await rig.batches("stored", orders.slice(known?.done), ({ n }) =>
    n % 10 ? {} : { tag: "tenth" },
  )();
  await rig.untilDone("stored", jobs);
  return orders;
}

/** @type {(verb: string, earlier: string[], state: "ready" | "cancelled", left: number) => Cell} */
const changing = (verb, earlier, state, left) => ({
  name: `\`jobs ${verb}\` of # by filter`,
  size: CHANGED,
  per: "job",
  async run(rig, jobs) {
    const queue = await rig.queue();
    await rig.batches(queue, ordersOf(jobs))();
    for (const action of earlier) await rig.api.act(`/v1/jobs/${action}?queue=${queue}`);
    const filter = ["--queue", queue, "--state", earlier.length > 0 ? "cancelled" : "ready"];
    await rig.time(jobs, () => rig.cli("jobs", verb, ...filter, "--yes"));
    assert.equal((await rig.api.counts(queue))[state], left * jobs);
  },
});

/** @type {Table} */
export const stored = {
  name: "stored",
  title: "Stored jobs",
  cells: [
    {
      name: "Listing # by API",
      size: STORED,
      per: "job",
      async run(rig, jobs) {
        const orders = await store(rig, jobs);
        checkReceipts(orders, await rig.time(jobs, () => rig.results("stored")));
      },
    },
    {
      name: "`jobs list` of #",
      size: STORED,
      per: "job",
      async run(rig, jobs) {
        await store(rig, jobs);
        const table = await rig.time(jobs, () =>
          rig.cli("jobs", "list", "--queue", "stored", "--limit", `${jobs}`),
        );
        assert.equal(new Set(table.match(/job_\w+/g)).size, jobs);
      },
    },
    {
      name: "Each dashboard page, with # stored",
      size: STORED,
      per: "page",
      async run(rig, jobs) {
        await store(rig, jobs);
        const [
          visit,
          {
            jobs: [job],
          },
        ] = [await signIn(rig.server), await rig.api.get("/v1/jobs?limit=1")];
        await rig.time(PAGES.length, async () => {
          for (const page of PAGES) await visit(page.replace("JOB", job.id));
        });
      },
    },
    {
      name: "`backup` of #",
      size: STORED,
      per: "job",
      async run(rig, jobs) {
        await store(rig, jobs);
        const file = await rig.file();
        await rig.time(jobs, () => rig.cli("backup", file));
        await rig.cli("restore", file, "--check");
      },
    },
    {
      name: "`restore` of #",
      size: STORED,
      per: "job",
      async run(rig, jobs) {
        const [orders, file] = [await store(rig, jobs), await rig.file()];
        await rig.cli("backup", file);
        const { server } = await rig.startAnother({
          restore: (flags) => rig.time(jobs, () => rig.cli("restore", file, ...flags)),
        });
        checkReceipts(orders, await rig.results("stored", server?.open()));
      },
    },
    changing("cancel", [], "cancelled", 1),
    changing("retry", ["cancel"], "ready", 1),
    changing("delete", ["cancel"], "cancelled", 0),
  ],
};
