// `idle-workers`: what many workers with nothing to do add to memory and to a restart.

import assert from "node:assert/strict";
import { readFile } from "node:fs/promises";
import { setTimeout as sleep } from "node:timers/promises";

import { residentMiB } from "../processes.js";
import { ownSystems } from "../systems/index.js";
import { addTenants, visit } from "../tenants.js";

/** @import { Workload } from "../types.js" */

const NAMESPACES = 200;
const WORKERS = ["a", "b", "c", "d", "e"];
const REST_MS = 3000;
const RESTARTS = 3;
const MEMORY = { unit: "MiB", decimals: 1, target: { most: 200 } };

/** @type {Workload} */
export const idleWorkers = {
  name: "idle-workers",
  byDefault: false,
  repeats: false,
  pick: ownSystems,
  metrics: [
    { name: "workers", unit: "count", decimals: 0 },
    { name: "set-up", unit: "s", decimals: 0 },
    { name: "RSS added, once deployed", ...MEMORY },
    { name: "RSS added, after a restart", ...MEMORY },
    { name: "RSS added, just after a job each", unit: "MiB", decimals: 1 },
    { name: "restart to first result", unit: "ms", decimals: 0, target: { most: 2000 } },
  ],

  async run({ start, site, scope, work, scale }) {
    const instance = await start({ traffic: "latency" });
    const { server } = instance;
    assert(server && instance.stop, "this system has no namespaces");
    const atRest = () => sleep(REST_MS).then(() => residentMiB(instance.pids()));
    const hello = await readFile(await site.component("hello"));
    await server.open().greet("hello", work.next());
    const before = await atRest();

    const began = performance.now();
    const tenants = await addTenants(
      scope,
      server,
      Math.ceil(NAMESPACES * scale),
      async (api, name) => {
        for (const worker of WORKERS) await api.deploy(worker, marked(hello, `${name}/${worker}`));
      },
    );
    const setUp = (performance.now() - began) / 1000;
    const deployed = await atRest();

    const restarts = [];
    while (restarts.length < RESTARTS) {
      const startAgain = await instance.stop();
      const tenant = tenants.at(-(restarts.length % tenants.length) - 1);
      assert(tenant);
      const spawned = performance.now();
      await startAgain();
      await visit(tenant, (api) => api.greet("a", work.next()));
      restarts.push(performance.now() - spawned);
    }
    const restarted = await atRest();

    for (const tenant of tenants) {
      await visit(tenant, async (api) => {
        for (const worker of WORKERS) await api.greet(worker, work.next());
      });
    }
    return {
      workers: [tenants.length * WORKERS.length],
      "set-up": [setUp],
      "RSS added, once deployed": [deployed - before],
      "RSS added, after a restart": [restarted - before],
      "RSS added, just after a job each": [(await atRest()) - before],
      "restart to first result": restarts,
    };
  },
};

/**
 * `component` with an empty custom section, which gives it a digest and compiled code of its own.
 * @param {Buffer} component
 * @param {string} name Of under 127 ASCII characters, so that each length takes one byte.
 */
function marked(component, name) {
  return Buffer.concat([
    component,
    Buffer.from([0, name.length + 1, name.length]),
    Buffer.from(name),
  ]);
}
