// An outside worker, which now and then sits on a lease until its job has been lent again.

import { ACCEPTED } from "../clients.js";
import { endedJobs } from "../listing.js";

/** @import { LoadMaker } from "../types.js" */

const QUEUE = "/v1/queues/lent";

/** @type {LoadMaker} */
export function leases({ clients, findings, worker }, random) {
  const completed = findings.counter("leases completed");
  const refused = findings.counter("lapsed leases refused");
  /** For each job, the token whose answer was accepted. @type {Map<string, string | undefined>} */
  const winners = new Map();
  /** @type {Map<string, string>} */
  const lapsed = new Map();

  /** @param {string} token It is the result too. */
  const complete = (token) =>
    clients.ask({ path: `/v1/leases/${token}/complete`, body: token, expected: [204, 409] });

  /** @param {boolean} maySit */
  async function work(maySit) {
    const path = `${QUEUE}/leases?max=10&duration=2s`;
    for (const { token, job } of (await clients.ask({ path, expected: [200] })).body.leases ?? []) {
      findings.require("durable", !winners.get(job.id), `${job.id} was completed, and lent again`);
      const old = lapsed.get(job.id);
      if (old) {
        lapsed.delete(job.id);
        const { status } = await complete(old);
        findings.require("ownership", status !== 204, `a lapsed lease completed ${job.id}`);
        if (status === 409) refused();
      } else if (maySit && random.oneIn(6)) {
        lapsed.set(job.id, token);
        continue;
      }
      if ((await complete(token)).status !== 204) continue;
      winners.set(job.id, token);
      completed();
    }
  }

  return {
    everyMs: 400,
    async act(turn) {
      if (turn === 0) {
        const body = { retention: worker.retention };
        await clients.insist({ method: "PUT", path: QUEUE, body, expected: [200] });
      }
      const request = { body: turn, headers: clients.once(`${turn}`), expected: ACCEPTED };
      const { id } = (await clients.insist({ ...request, path: `${QUEUE}/jobs` })).body;
      winners.set(id, undefined);
      await work(true);
    },
    settle: () => work(false).then(() => true),
    async check(api) {
      const jobs = new Map((await endedJobs(api, "lent")).map((job) => [job.id, job]));
      for (const [id, token] of winners) {
        const { state, result } = jobs.get(id) ?? {};
        const isRight = state === "done" && (token ?? result) === result;
        findings.require("durable", isRight, `${id} is ${state} with ${result}, not ${token}`);
      }
    },
  };
}
