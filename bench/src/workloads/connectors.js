// `pipeline`: records a second from a connector to a worker. `idle`: what waiting connections cost.

import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";

import { processorSeconds, residentMiB } from "../processes.js";
import { ownSystems } from "../systems/index.js";

/** @import { Trial, Workload } from "../types.js" */

const WARM_RECORDS = 20_000;
const RECORDS = 200_000;
const CONNECTIONS = 5000;
const CLIENTS = 8;
/** What the default options settle at while a source has nothing new. */
const IDLE_POLL_SECONDS = 600;
const WATCHED_SECONDS = 60;
/** With it `scripted` makes up as many records as a connection asks for. */
export const SOURCE_MANIFEST = "[config]\nrecords = 0\n[connector]";

/**
 * Deploys a connector that makes up as many records as a connection asks for, and a destination.
 * @param {Trial["start"]} start
 */
async function startPipeline(start) {
  const instance = await start({ traffic: "bulk" });
  const { server } = instance;
  assert(server, "this system has no connectors");
  await server.deploy("source", "scripted", SOURCE_MANIFEST);
  await server.deploy("sink", "scripted", "[connector]");
  return { instance, server };
}

/** @param {number} records */
const reading = (records) => ({
  worker: "source",
  config: { records },
  destination: { queue: "sink" },
});

/** @type {Workload} */
export const pipeline = {
  name: "pipeline",
  byDefault: true,
  repeats: true,
  pick: ownSystems,
  metrics: [
    { name: "rate", unit: "records/s", decimals: 0, target: { least: 15_000 } },
    { name: "size", unit: "records", decimals: 0 },
  ],

  async run({ start, scale }) {
    const api = (await startPipeline(start)).server.open();
    const [warm, records] = [Math.ceil(WARM_RECORDS * scale), Math.ceil(RECORDS * scale)];
    await api.putConnection("warm", reading(warm));
    await api.untilCount("sink", "done", warm);

    const began = performance.now();
    await api.putConnection("timed", reading(records));
    await api.untilCount("sink", "done", warm + records);
    const seconds = (performance.now() - began) / 1000;

    const arrived = new Set();
    for await (const { payload, result } of api.doneJobs("sink")) {
      assert.equal(result, payload.id);
      arrived.add(`${payload.connection} ${result}`);
    }
    assert.equal(arrived.size, warm + records);
    assert.equal((await api.counts("sink")).done, warm + records);
    return { rate: [records / seconds], size: [records] };
  },
};

/** @type {Workload} */
export const idle = {
  name: "idle",
  byDefault: false,
  repeats: false,
  pick: ownSystems,
  metrics: [
    { name: "processor", unit: "% of a core", decimals: 1, target: { most: 5 } },
    { name: "polls", unit: "polls/s", decimals: 1 },
    { name: "RSS", unit: "MiB", decimals: 1 },
  ],

  async run({ start, scale }) {
    const { instance, server } = await startPipeline(start);
    const connections = Math.ceil(CONNECTIONS * scale);
    const watched = WATCHED_SECONDS * Math.min(scale, 1);
    const period = IDLE_POLL_SECONDS * Math.min(scale, 1);

    // Connections that are made together would poll together, and none within the time watched. So
    // a tenth of them poll at least ten times as often, each at its own pace.
    const eager = Math.ceil((connections * watched) / period);
    let made = 0;
    const make = async () => {
      for (const api = server.open(); made < connections;) {
        const number = connections - ++made;
        const seconds = number < eager ? watched * (0.5 + (0.5 * number) / eager) : 10 * period;
        const delay = `${Math.ceil(seconds * 1000)}ms`;
        const options = { poll_delay: delay, max_poll_delay: delay };
        await api.putConnection(`idle-${number}`, { ...reading(0), options });
      }
    };
    await Promise.all(Array.from({ length: CLIENTS }, make));
    const api = server.open();
    await api.untilCount("source.sync", "scheduled", connections);

    const countPolls = async () => {
      let polls = 0;
      for await (const job of api.jobs("source.sync", "scheduled")) polls += job.attempt_count;
      return polls;
    };
    const pollsBefore = await countPolls();
    const [before, began] = [processorSeconds(instance.pids()), performance.now()];
    await sleep(watched * 1000);
    const used = processorSeconds(instance.pids()) - before;
    const seconds = (performance.now() - began) / 1000;
    return {
      processor: [(100 * used) / seconds],
      polls: [((await countPolls()) - pollsBefore) / seconds],
      RSS: [await residentMiB(instance.pids())],
    };
  },
};
