// A BullMQ worker process.

import { Worker } from "bullmq";

import { greet } from "../work.js";
import { announceJob, answerQuestions, workerSettings } from "./peer.js";

const { connection, concurrency, announce } = workerSettings();

const worker = new Worker("hello", async (job) => greet(job.data), { connection, concurrency });
// BullMQ emits this once Redis has stored the result.
if (announce) worker.on("completed", announceJob);
await worker.waitUntilReady();
answerQuestions({});
