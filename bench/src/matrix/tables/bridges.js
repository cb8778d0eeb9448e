// The bridges that speak HTTP, against stand-ins for the other systems.

import assert from "node:assert/strict";

import { DROPZONE_SETTINGS, Zone } from "../../clients/dropzone.js";
import { SINGLE } from "../../load.js";
import { startCamunda } from "../../servers/camunda.js";
import { startRecords365 } from "../../servers/records365.js";
import { conductorSettings, startTaskServer } from "../../systems/wharfie.js";
import { untilAtLeast } from "../../timing.js";
import { SOURCE_MANIFEST } from "../../workloads/connectors.js";
import { bySize, checkReceipts, decode, encode, receiptOf } from "../orders.js";
import { shareOut } from "../rig.js";
import { timeOutsideWorkers } from "./interfaces.js";

/** @import { Scope } from "../../scope.js" */
/** @import { Site } from "../../types.js" */
/** @import { Rig } from "../rig.js" */
/** @import { Table } from "../types.js" */
/** @typedef {Awaited<ReturnType<typeof start>>} Outside */

/**
 * @param {Scope} scope
 * @param {Site} site
 */
async function start(scope, site) {
  const conductor = await startTaskServer(scope, site);
  const camunda = await startCamunda(scope);
  const records365 = await startRecords365(scope, await site.folder(scope));
  const settings = {
    ...conductorSettings(conductor.login),
    ...camunda.settings,
    ...records365.settings,
    ...DROPZONE_SETTINGS,
  };
  return { conductor: conductor.server, camunda, records365, settings };
}

/** @type {(rig: Rig, name: string) => Promise<Zone[]>} */
async function clientsOf(rig, name) {
  await new Zone(rig.scope, rig.server, name).liftQuotas();
  return Array.from({ length: SINGLE.clients }, () => new Zone(rig.scope, rig.server, name));
}

/** @type {Table<Outside>} */
export const bridges = {
  name: "bridges",
  title: "Bridges",
  guests: ["scripted"],
  start,

  cells: [
    ...bySize("Conductor's task API", [1000, 500], (rig, orders, units) => {
      const login = `x-authorization: ${rig.server.token}\r\n`;
      return timeOutsideWorkers(rig, orders, units, async (to, queue, most) => {
        const poll = `/conductor/api/tasks/poll/batch/${queue}?count=${most}`;
        const tasks = decode(await to.request(200, "GET", poll, "", undefined, login));
        for (const { taskId, workflowInstanceId, inputData } of tasks) {
          const update = {
            taskId,
            workflowInstanceId,
            status: "COMPLETED",
            outputData: receiptOf(inputData),
          };
          await to.request(200, "POST", "/conductor/api/tasks", encode(update), undefined, login);
        }
        return tasks.length;
      });
    }),

    ...bySize(
      "Tasks from Conductor",
      [500, 300],
      async (rig, orders, units, /** @type {Outside} */ { conductor }) => {
        const [type, source] = [rig.newName(), conductor.open()];
        await source.configure(type, {});
        await source.act(`/v1/queues/${type}/pause`);
        await rig.batches(type, orders, undefined, conductor)();
        await rig.worker(`[bridges.conductor.tasks.${type}]`);
        await rig.time(units, async () => {
          await source.act(`/v1/queues/${type}/resume`);
          await rig.untilDone(type, orders.length, source);
        });
        checkReceipts(orders, await rig.results(type, source));
      },
    ),

    ...bySize(
      "Jobs from Camunda",
      [500, 300],
      async (rig, orders, units, /** @type {Outside} */ { camunda }) => {
        const type = await rig.worker((name) => `[bridges.camunda.jobs.${name}]`);
        camunda.received.length = 0;
        await rig.time(units, () => {
          camunda.offer(type, [...orders]);
          return untilAtLeast(orders.length, "completions", () => camunda.received.length);
        });
        checkReceipts(
          orders,
          camunda.received.map(({ receipt }) => receipt),
        );
      },
    ),

    // A message may not be much larger than 1 MB.
    ...bySize(
      "Messages to Camunda",
      [500, 300],
      async (rig, orders, units, /** @type {Outside} */ { camunda }) => {
        const queue = rig.newName();
        await rig.worker(
          `[bridges.camunda.queues.${queue}]\nmessage = "order"\nresult_expression = "=request.body"`,
        );
        camunda.received.length = 0;
        const send = rig.batches(queue, orders);
        await rig.time(units, () => send().then(() => rig.untilDone(queue, orders.length)));
        checkReceipts(orders, camunda.received.map(receiptOf));
      },
    ).slice(0, 2),

    {
      name: "Records365: # records from a connector",
      size: 500,
      per: "record",
      async run(rig, records, { records365: { destination, received } }) {
        const worker = await rig.worker(SOURCE_MANIFEST, "scripted");
        const { done } = await rig.api.counts("records365.deliveries");
        received.length = 0;
        await rig.time(records, async () => {
          await rig.api.putConnection(rig.newName(), { worker, config: { records }, destination });
          await rig.untilDone("records365.deliveries", done + records);
        });
        assert.deepEqual([received.length, new Set(received).size], [records, records]);
      },
    },

    ...bySize("DropZone, dropoff and pickup", [1000, 500], async (rig, orders, units) => {
      const [clients, texts] = [await clientsOf(rig, rig.newName()), orders.map(encode)];
      const dropOff = shareOut(clients, texts, (zone, text) => zone.dropOff(text));
      const pickUp = shareOut(clients, texts, (zone) => zone.pickUp());
      const picked = await rig.time(units, () => dropOff().then(pickUp));
      checkReceipts(orders, picked.map(decode).map(receiptOf));
    }),

    ...bySize("DropZone, dropoff to a worker", [1000, 500], async (rig, orders, units) => {
      const queue = await rig.worker(
        (name) => `[bridges.dropzone]\nconsume = [{ zone = "${name}" }]`,
      );
      const feed = shareOut(await clientsOf(rig, queue), orders.map(encode), (zone, text) =>
        zone.dropOff(text),
      );
      await rig.timeJobs(queue, orders, { units, feed });
    }),
  ],
};
