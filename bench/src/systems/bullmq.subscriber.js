// A process that adds each of a RabbitMQ queue's messages to BullMQ, and then acknowledges it.

import { connect } from "amqplib";
import { Queue } from "bullmq";

import { answerQuestions, workerSettings } from "./peer.js";

/** @import { ConsumeMessage } from "amqplib" */

const { connection, url, queue, prefetch } = workerSettings();

const jobs = new Queue("hello", { connection, streams: { events: { maxLen: 1 } } });
await jobs.waitUntilReady();
const channel = await (await connect(url, { noDelay: true })).createChannel();
await channel.prefetch(prefetch);

/** @type {ConsumeMessage | undefined} */
let latestStored;

/** Redis answers in order, so one acknowledgement can stand for all that it has answered. */
function acknowledge() {
  if (latestStored) channel.ack(latestStored, true);
  latestStored = undefined;
}

await channel.consume(queue, async (message) => {
  if (!message) throw new Error("the broker ended the subscription");
  const jobId = message.properties.messageId;
  await jobs.add("greet", JSON.parse(message.content.toString()), { jobId });
  if (!latestStored) setImmediate(acknowledge);
  latestStored = message;
});
answerQuestions({});
