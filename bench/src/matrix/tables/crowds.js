// What many workers, or many queues, cost. The table of interfaces has the same loads with one of each.

import assert from "node:assert/strict";
import { readFile } from "node:fs/promises";
import { setTimeout as sleep } from "node:timers/promises";

import { Api } from "../../api.js";
import { signIn } from "../../clients/dashboard.js";
import { timeWhile } from "../../timing.js";
import { decode, ordersOf } from "../orders.js";
import { timeAwaited } from "./interfaces.js";

/** @import { Rig } from "../rig.js" */
/** @import { Cell, Table } from "../types.js" */

const DEPLOYERS = 4;
const JOBS = 10_000;
const EDITS = 50;
const IDLE_SECONDS = 2;

/** @param {number} count */
const namesOf = (count) => Array.from({ length: count }, (_, index) => `member-${index}`);

/** @type {(rig: Rig, noun: string) => Promise<number>} */
async function countMembers(rig, noun) {
  let members = 0;
  for await (const { name } of rig.api.list(noun)) members += Number(name.startsWith("member-"));
  return members;
}

export const workers = crowd("worker", 500, async (rig, count) => {
  const missing = namesOf(count).slice(await countMembers(rig, "workers"));
  const component = await readFile(await rig.site.component("chores"));
  const deploy = rig.requests(
    missing,
    (to, name) => to.request(201, "PUT", `/v1/workers/${name}`, component, "application/wasm"),
    DEPLOYERS,
  );
  await rig.time(missing.length, deploy);
});

export const queues = crowd("queue", 1000, (rig, count) => {
  const manifest = namesOf(count)
    .map((name) => `[queues.${name}]`)
    .join("\n");
  return rig.time(count, () => rig.server.deploy("crowded", "chores", manifest));
});

/**
 * @param {"worker" | "queue"} per
 * @param {number} size
 * @param {Cell["run"]} grow Times bringing the crowd, which the later cells need, up to its size.
 * @returns {Table}
 */
function crowd(per, size, grow) {
  const noun = `${per}s`;
  /** @type {Omit<Cell, "size">[]} */
  const cells = [
    { name: `Deploying # ${noun}`, per, run: grow, patience: 4 },
    {
      name: `Awaited jobs over # ${noun}`,
      per: "job",
      run: (rig, count) => timeAwaited(rig, namesOf(count), ordersOf(Math.max(JOBS / 2, count))),
    },
    {
      name: `Batches for one of # ${noun}`,
      per: "job",
      run: async (rig) => rig.timeJobs(await rig.worker(), ordersOf(JOBS)),
    },
    {
      name: `Declaring a queue beside # ${noun}`,
      per: "edit",
      run: (rig) =>
        rig.time(EDITS, () =>
          timeWhile(
            (edits) => edits < EDITS,
            () => rig.queue(),
          ),
        ),
    },
    {
      name: `Idling with # ${noun}`,
      per: "second",
      run: (rig) => rig.time(IDLE_SECONDS, () => sleep(IDLE_SECONDS * 1000)),
    },
    {
      name: `\`${noun} list\` of #`,
      per,
      async run(rig, count) {
        /** @type {{ name: string }[]} */
        const listed = decode(await rig.time(count, () => rig.cli(noun, "list", "--json")));
        assert.equal(listed.filter(({ name }) => name.startsWith("member-")).length, count);
      },
    },
    {
      name: `\`/metrics\`, \`/v1/status\` and three dashboard pages with # ${noun}`,
      per,
      async run(rig, count) {
        const visit = await signIn(rig.server);
        await rig.time(count, async () => {
          assert.match(String(await rig.connect().request(200, "GET", "/metrics")), /member-0/);
          await rig.api.get("/v1/status");
          for (const page of ["/", "/ui/queues", "/ui/workers"]) await visit(page);
        });
      },
    },
    {
      name: `From a restart with # ${noun} to a result`,
      per,
      async run(rig, count) {
        const startAgain = await rig.instance.stop?.();
        const job = await rig.time(count, async () => {
          await startAgain?.();
          return new Api(rig.connect()).enqueueAndWait(`member-${count - 1}`, { n: count });
        });
        assert.equal(decode(job).result.n, count);
      },
    },
  ];
  return { name: noun, title: `Many ${noun}`, cells: cells.map((cell) => ({ ...cell, size })) };
}
