// `amqp`: messages a second that go from a durable RabbitMQ queue into stored jobs.

import { openChannel, publishAll, startRabbitMq } from "../servers/rabbitmq.js";
import { untilAtLeast } from "../timing.js";
import { RATE, SIZE } from "./throughput.js";

/** @import { Subscriber, Workload } from "../types.js" */

const QUEUE = "greet";
const MESSAGES = 200_000;
/** Enough for several windows of prefetch to remain after the warm-up. */
const FEWEST_MESSAGES = 20_000;
const WARM_SHARE = 0.2;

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
    const size = Math.max(FEWEST_MESSAGES, Math.ceil(MESSAGES * scale));
    const payloads = work.take(size);
    await publishAll(await openChannel(scope, url, QUEUE), QUEUE, payloads);
    const missing = new Set(payloads.splice(0).map(({ name }) => name));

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
  const count = await untilAtLeast(least, "messages stored", () => subscriber.stored());
  return { count, at: performance.now() };
}
