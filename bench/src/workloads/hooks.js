// `hooks`: the load of `single`, as webhooks that GitHub might have signed.

import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";

import { HOOK_MANIFEST, sign } from "../clients/github.js";
import { Connection } from "../http.js";
import { Load, SINGLE } from "../load.js";
import { ownSystems } from "../systems/index.js";
import { measureRate, RATE, SIZE } from "./throughput.js";

/** @import { Payload, Workload } from "../types.js" */

/** @type {Workload} */
export const hooks = {
  name: "hooks",
  byDefault: false,
  repeats: true,
  pick: ownSystems,
  metrics: [{ ...RATE, baseline: "single", target: { leastRatio: 0.8 } }, SIZE],

  async run({ start, scope, work, scale }) {
    const secret = randomUUID();
    const secrets = { HOOK_SECRET: secret };
    const instance = await start({ traffic: "single", manifest: HOOK_MANIFEST, secrets });
    const { server } = instance;
    assert(server, "this system has no hooks");
    const open = () => new Connection(scope, server.origin());

    /** The headers of each delivery, by the index of its payload. @type {string[]} */
    const signed = [];
    const connect = () => {
      const connection = open();
      return {
        ...instance.connect(),
        /** @param {Payload} payload The one that was issued last. */
        enqueue: (payload) => deliver(connection, 200, payload, signed[work.issued - 1]),
      };
    };
    const load = new Load({ ...instance, connect }, work, SINGLE);

    /** @param {number} jobs */
    function burst(jobs) {
      while (signed.length < work.issued + jobs) {
        signed.push(sign(secret, work.payload(signed.length)));
      }
      return load.burst(jobs);
    }
    const measured = await measureRate({ burst }, SINGLE, scale);

    // The rate counts only if the hook was checking signatures and remembering deliveries.
    const first = work.payload(0);
    await deliver(open(), 401, first, sign("another secret", first));
    await deliver(open(), 200, first, signed[0]);
    const counts = Object.values(await server.open().counts("hello"));
    const jobs = counts.reduce((sum, count) => sum + count, 0);
    assert.equal(jobs, work.issued, "a forged or repeated delivery made a job");

    await work.check(instance.outcomes());
    return measured;
  },
};

/** @type {(connection: Connection, expected: number, payload: Payload, headers?: string) => Promise<Buffer>} */
function deliver(connection, expected, payload, headers) {
  const body = JSON.stringify(payload);
  return connection.request(expected, "POST", "/hooks/hello/events", body, undefined, headers);
}
