// What the server must bear without harm: hostile guests, and a backlog that nobody takes.

import { ACCEPTED } from "../clients.js";
import { MEMORY_BUDGET_MIB, ownMemoryMiB } from "../installation.js";
import { endedJobs } from "../listing.js";

/** @import { LoadMaker } from "../types.js" */

const EXCESSES = ["trap", "spin", "leak", "flood-log", "flood-children"];
/** What a node may use for itself, beside its guests' budget. */
const ALLOWANCE_MIB = 192;
const BACKLOG_BATCH = 200;

/** @type {LoadMaker} */
export function hostileGuests({ clients, findings, worker }) {
  const sent = EXCESSES.map((excess) => findings.counter(`hostile jobs: ${excess}`));
  const manifest = `
    [limits]
    memory = "32 MiB"
    timeout = "100ms"
    [allow]
    queues = ["receipts"]
    [queues.hostile]
    retry = { attempts = 1 }`;
  /** @type {string[]} */
  const ids = [];
  return {
    everyMs: 1500,
    async act(turn) {
      if (turn === 0) await worker.deploy("hostile", manifest);
      const kind = turn % EXCESSES.length;
      const body = { name: `hostile-${turn}`, tally: "harm", then: EXCESSES[kind] };
      const request = { body, headers: clients.once(body.name), expected: ACCEPTED };
      ids.push((await clients.insist({ ...request, path: "/v1/queues/hostile/jobs" })).body.id);
      sent[kind]?.();
    },
    async check(api) {
      const states = new Map((await endedJobs(api, "hostile")).map((job) => [job.id, job.state]));
      for (const id of ids) {
        findings.require("sandbox", states.get(id) === "dead", `${id} is ${states.get(id)}`);
      }
      const harm = await clients.counter("harm", "hostile");
      findings.require("one commit", harm === 0, `${harm} failed attempts wrote state`);
    },
  };
}

/** @type {LoadMaker} */
export function backlog({ clients, findings, installation }) {
  const added = findings.counter("jobs in a backlog that nobody takes");
  const body = Array(BACKLOG_BATCH).fill({ payload: "x".repeat(1000) });
  const path = "/v1/queues/backlog";
  let jobs = 0;
  return {
    everyMs: 1000,
    async act(turn) {
      if (turn === 0) await clients.insist({ method: "PUT", path, body: {}, expected: [200] });
      const headers = clients.once(`${turn}`);
      await clients.insist({ path: `${path}/jobs/batch`, body, headers, expected: [202] });
      jobs += BACKLOG_BATCH;
      added(BACKLOG_BATCH);
      for (const mib of await Promise.all(installation.nodes.map(ownMemoryMiB))) {
        const isBounded = mib <= MEMORY_BUDGET_MIB + ALLOWANCE_MIB;
        findings.require("bounded", isBounded, `a node has ${mib} MiB, with ${jobs} jobs waiting`);
      }
    },
    async check(api) {
      const { ready } = await api.counts("backlog");
      findings.require("durable", ready === jobs, `the backlog has ${ready} of ${jobs} jobs`);
    },
  };
}
