// A worker process of Conductor's JavaScript SDK.

import { createConductorClient, noopLogger, TaskHandler } from "@io-orkes/conductor-javascript";

import { greet } from "../work.js";
import { answerQuestions, workerSettings } from "./peer.js";

const { url, key, secret, taskType, concurrency, pollIntervalMs, connections } = workerSettings();

const client = await createConductorClient({
  serverUrl: url,
  keyId: key,
  keySecret: secret,
  maxHttp2Connections: connections,
});
const handler = new TaskHandler({
  client,
  logger: noopLogger,
  scanForDecorated: false,
  workers: [
    {
      taskDefName: taskType,
      concurrency,
      pollInterval: pollIntervalMs,
      execute: async ({ inputData }) => ({
        status: "COMPLETED",
        outputData: greet(/** @type {{ name: string }} */ (inputData)),
      }),
    },
  ],
});
await handler.startWorkers();
answerQuestions({});
