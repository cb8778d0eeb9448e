// `keys`: the bulk load over 1,000 keys, with every kind of limit on.

import assert from "node:assert/strict";

import { BULK, Load } from "../load.js";
import { ownSystems } from "../systems/index.js";
import { measureRate, RATE, SIZE } from "./throughput.js";

/** @import { Outcome, Workload } from "../types.js" */

const KEYS = 1000;
/** High enough to cap nothing, so that what shows is the cost of keeping them. */
const LIMITS = { concurrency: 1000, rate: "1000000/s", key_rate: "1000/s" };

/** @type {Workload} */
export const keys = {
  name: "keys",
  byDefault: true,
  repeats: true,
  pick: ownSystems,
  metrics: [{ ...RATE, baseline: "bulk", target: { leastRatio: 0.5 } }, SIZE],

  async run({ start, work, scale }) {
    const instance = await start({ traffic: "bulk" });
    const { server } = instance;
    assert(server, "this system has no keys");
    await server.open().configure("hello", LIMITS);

    // Each client has keys of its own, so a key's jobs are accepted in the order of their names.
    const share = KEYS / BULK.clients;
    let clients = 0;
    const connect = () => {
      const [api, first] = [server.open(), share * clients++];
      let sent = 0;
      return {
        ...instance.connect(),
        /** @param {object[]} payloads */
        enqueueMany: (payloads) =>
          api.enqueueMany(
            "hello",
            payloads.map((payload) => ({ payload, key: `key-${first + (sent++ % share)}` })),
          ),
      };
    };

    const measured = await measureRate(new Load({ ...instance, connect }, work, BULK), BULK, scale);
    await work.check(inOrderOfKeys(instance.outcomes()));
    return measured;
  },
};

/**
 * Passes on outcomes, which come latest first, and throws if a key's jobs finished out of order.
 * @param {AsyncIterable<Outcome> | Iterable<Outcome>} outcomes
 */
export async function* inOrderOfKeys(outcomes) {
  /** @type {Map<string, string>} */
  const followers = new Map();
  for await (const outcome of outcomes) {
    const { key, name } = outcome;
    if (!key) throw new Error(`${name} has lost its key`);
    const follower = followers.get(key);
    if (follower !== undefined && follower < name) {
      throw new Error(`${name} finished before ${follower}, which was ahead of it on ${key}`);
    }
    followers.set(key, name);
    yield outcome;
  }
}
