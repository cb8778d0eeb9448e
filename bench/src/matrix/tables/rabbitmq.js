// Messages from and to a real RabbitMQ, whose own processor time is not counted.

import { openChannel, publishAll, startRabbitMq } from "../../servers/rabbitmq.js";
import { untilAtLeast } from "../../timing.js";
import { bySize, checkReceipts, decode, receiptOf } from "../orders.js";

/** @import { Receipt, Table } from "../types.js" */
/** @typedef {{ url: string }} Outside */

/** @type {Table<Outside>} */
export const rabbitmq = {
  name: "rabbitmq",
  title: "RabbitMQ",

  async start(scope, site) {
    const url = await startRabbitMq(scope, await site.folder(scope));
    return { url, settings: { WHARFIE_AMQP_URL: url } };
  },

  cells: [
    ...bySize(
      "Messages into jobs",
      [2000, 500],
      async (rig, orders, units, /** @type {Outside} */ { url }) => {
        const queue = await rig.worker((name) => `[bridges.amqp.subscriptions.${name}-in]`);
        await rig.api.act(`/v1/queues/${queue}/pause`);
        await publishAll(await openChannel(rig.scope, url, `${queue}-in`), `${queue}-in`, orders);
        await rig.timeJobs(queue, orders, {
          units,
          feed: () => rig.api.act(`/v1/queues/${queue}/resume`),
        });
      },
    ),

    ...bySize(
      "Jobs into messages",
      [500, 300],
      async (rig, orders, units, /** @type {Outside} */ { url }) => {
        const queue = rig.newName();
        const channel = await openChannel(rig.scope, url, queue);
        await rig.worker(`[bridges.amqp.queues.${queue}]\nexchange = ""\nrouting_key = "${queue}"`);
        const send = rig.batches(queue, orders);
        await rig.time(units, () => send().then(() => rig.untilDone(queue, orders.length)));

        /** @type {Receipt[]} */
        const receipts = [];
        await channel.consume(
          queue,
          (message) => receipts.push(receiptOf(decode(message?.content ?? ""))),
          { noAck: true },
        );
        await untilAtLeast(orders.length, "messages", () => receipts.length);
        checkReceipts(orders, receipts);
      },
    ),
  ],
};
