// `amqp`: messages a second that go from a durable RabbitMQ queue into stored jobs.

import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { connect } from "amqplib";

import { startRabbitMq } from "../servers/rabbitmq.js";
import { RATE, SIZE } from "./throughput.js";

/** @import { Subscriber, Workload } from "../types.js" */

const QUEUE = "greet";
const MESSAGES = 200_000;
/** Enough for several windows of prefetch to remain after the warm-up. */
const FEWEST_MESSAGES = 20_000;
const WARM_SHARE = 0.2;
const CONFIRM_EVERY = 5000;
const POLL_MS = 10;
const STALL_MS = 60_000;

/** @type {Workload} */
export const amqp = {
  name: "amqp",
  byDefault: false,
  repeats: true,
  needs: "startSubscriber",
  metrics: [
    { ...RATE, unit: "messages/s", target: { leastRatio: 2 } },
    { ...SIZE, unit: "messages" },
  ],

  async run({ startSubscriber, site, scope, work, scale }) {
    const url = await startRabbitMq(scope, await site.folder(scope));
    const connection = (await connect(url)).on("error", scope.fail);
    scope.defer(() => connection.close());
    const channel = await connection.createConfirmChannel();
    await channel.assertQueue(QUEUE, { durable: true });

    const size = Math.max(FEWEST_MESSAGES, Math.ceil(MESSAGES * scale));
    const missing = new Set();
    while (work.issued < size) {
      for (const payload of work.take(Math.min(CONFIRM_EVERY, size - work.issued))) {
        missing.add(payload.name);
        channel.sendToQueue(QUEUE, Buffer.from(JSON.stringify(payload)), {
          persistent: true,
          contentType: "application/json",
          messageId: randomUUID(),
        });
      }
      await channel.waitForConfirms();
    }

    const subscriber = await startSubscriber({ url, queue: QUEUE });
    const warm = await untilStored(subscriber, size * WARM_SHARE);
    const end = await untilStored(subscriber, size);
    if (warm.count >= size) throw new Error("it was over before it was timed: raise --scale");

    for await (const { name } of subscriber.payloads()) {
      if (!missing.delete(name)) throw new Error(`${name} was stored twice, or never sent`);
    }
    if (missing.size > 0) throw new Error(`${missing.size} of ${size} messages have no job`);
    const timed = size - warm.count;
    return { rate: [timed / ((end.at - warm.at) / 1000)], size: [timed] };
  },
};

/**
 * Waits until at least `least` jobs are stored, and says how many were, and when.
 * @param {Subscriber} subscriber
 * @param {number} least
 */
async function untilStored(subscriber, least) {
  let progress = { count: -1, at: 0 };
  for (;;) {
    const count = await subscriber.stored();
    if (count > progress.count) progress = { count, at: performance.now() };
    if (count >= least) return progress;
    if (performance.now() - progress.at > STALL_MS) {
      throw new Error(`it stalled with ${count} of ${least} messages stored`);
    }
    await sleep(POLL_MS);
  }
}
