// `upstream`: jobs that each call one outside API, and the connections that this takes.

import assert from "node:assert/strict";

import { BULK, Load } from "../load.js";
import { startUpstream, UPSTREAM_PATH, UPSTREAM_SECRETS } from "../servers/upstream.js";
import { ownSystems } from "../systems/index.js";
import { SIZE } from "./throughput.js";

/** @import { Api } from "../api.js" */
/** @import { Outcome, Payload, Workload } from "../types.js" */

const JOBS = 50_000;
const DEFAULT_CONCURRENCY = 64;

/** @type {Workload} */
export const upstream = {
  name: "upstream",
  byDefault: false,
  repeats: true,
  pick: ownSystems,
  metrics: [
    { name: "rate", unit: "jobs/s", decimals: 0 },
    { name: "connections", unit: "opened", decimals: 0, target: { most: DEFAULT_CONCURRENCY } },
    SIZE,
  ],

  async run({ start, scope, work, scale }) {
    const { manifest, counts } = await startUpstream(scope);
    const secrets = UPSTREAM_SECRETS;
    const instance = await start({ traffic: "bulk", guest: "rest", manifest, secrets });
    const { server } = instance;
    assert(server, "this system has no upstreams");

    const connect = () => {
      const api = server.open();
      return {
        ...instance.connect(),
        /** @param {Payload[]} bodies */
        enqueueMany: (bodies) => api.enqueueMany("rest", bodies.map(call)),
      };
    };
    const load = new Load({ ...instance, connect }, work, BULK);
    const { jobs, seconds } = await load.burst(JOBS * scale);

    await work.check(outcomes(server.open()));
    assert.equal(counts.requests, jobs, `${jobs} jobs made ${counts.requests} requests`);
    return { rate: [jobs / seconds], connections: [counts.connections], size: [jobs] };
  },
};

/** @param {Payload} body */
function call(body) {
  return { payload: { method: "POST", url: `http://api.upstream${UPSTREAM_PATH}`, body } };
}

/**
 * Each job's outcome, with what the upstream answered as its result.
 * @param {Api} api
 * @returns {AsyncIterable<Outcome>}
 */
async function* outcomes(api) {
  for await (const job of api.doneJobs("rest")) {
    const { body } = await api.payloadOf(job);
    yield { name: body.name, result: job.result?.body, attempts: job.attempt_count };
  }
}
