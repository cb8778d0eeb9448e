// The mixed load: starts every kind of client, and afterwards waits until all work has ended.

import { setTimeout as sleep } from "node:timers/promises";

import { Random } from "../random.js";
import { within } from "../waiting.js";
import { leases } from "./leases.js";
import { onlooker, UNFINISHED } from "./operator.js";
import { batches, cancellations, keyed, singles, webhooks } from "./orders.js";
import { hostileGuests } from "./pressure.js";
import { connector, flows, rounds, ticks } from "./triggers.js";
import { blobs, deploys, replies, state } from "./writes.js";

/** @import { Load, LoadMaker, Rig } from "../types.js" */

export const MIXED = [
  ...[singles, batches, keyed, cancellations, webhooks, flows, rounds, ticks, connector],
  ...[leases, state, blobs, deploys, replies, hostileGuests, onlooker],
];

const SETTLE_SECONDS = 90;
/** Their jobs are meant to last. */
const LASTING_QUEUES = ["backlog", "orders.sync", "orders.discover"];

/**
 * Keeps up the loads for as long as `beside` takes, and then lets the work settle.
 * @param {Rig} rig
 * @param {LoadMaker[]} makers
 * @param {{ seed: number, slowdown: number }} pace
 * @param {() => Promise<void>} beside
 */
export async function underLoad(rig, makers, { seed, slowdown }, beside) {
  const loads = makers.map((make) => make(rig, new Random(`${seed} ${make.name}`)));
  let isOn = true;
  /** @param {Load} load */
  async function keepUp({ act, everyMs }) {
    for (let turn = 1; isOn; turn++) await Promise.all([act(turn), sleep(everyMs * slowdown)]);
  }
  // The first turn sets up what a load needs.
  for (const load of loads) await load.act(0);
  await Promise.all([...loads.map(keepUp), beside().finally(() => (isOn = false))]);
  await settle(rig, loads);
  return loads;
}

/** @type {(rig: Rig, loads: Load[]) => Promise<void>} */
async function settle({ clients, findings }, loads) {
  /** @type {{ name: string, counts: Record<string, number> }[]} */
  let busy = [];
  const hasSettled = await within(SETTLE_SECONDS, async () => {
    const answers = await Promise.all(loads.map((load) => load.settle?.() ?? true));
    busy = (await clients.get("/v1/queues?limit=1000")).queues;
    busy = busy.filter(({ name }) => !LASTING_QUEUES.includes(name));
    busy = busy.filter(({ counts }) => UNFINISHED.some((state) => counts[state] !== 0));
    return busy.length === 0 && answers.every(Boolean);
  });
  if (hasSettled) return;
  findings.require("progress", false, `work was left ${SETTLE_SECONDS} s after the load ended`);
  for (const { name, counts } of busy) {
    const [job] = (await clients.get(`/v1/jobs?queue=${name}&limit=1`)).jobs;
    const wait = `${job?.id} waits for: ${job?.waiting_for?.detail}`;
    findings.require("progress", false, `${name} has ${JSON.stringify(counts)}; ${wait}`);
  }
}
