// A worker on Conductor's JavaScript SDK. It reads the SDK's own variables, and stops when its
// input closes.

import { text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";

import {
  NonRetryableException,
  TaskClient,
  TaskHandler,
  getTaskContext,
  orkesConductorClient,
  worker,
} from "@io-orkes/conductor-javascript";

/** @typedef {import("@io-orkes/conductor-javascript").Task} Task */

const client = await orkesConductorClient();

/** @param {Task} task */
async function chore({ taskId = "", inputData, outputData, retryCount, pollCount }) {
  const step = inputData?.step;
  if (step === "log") {
    await new TaskClient(client).addTaskLog(taskId, 'sent "early"\n');
    getTaskContext()?.addLog("sent with the result");
  }
  if (step === "fail" || (step === "fail once" && retryCount === 0)) {
    throw new Error("it broke");
  }
  if (step === "refuse") {
    throw new NonRetryableException("it never will");
  }
  if (step === "call back" && pollCount === 1) {
    return { status: "IN_PROGRESS", callbackAfterSeconds: 1, outputData: { half: true } };
  }
  return {
    status: "COMPLETED",
    outputData: { retries: retryCount, polls: pollCount, saved: outputData },
  };
}

/** @param {Task} task */
async function slow({ inputData }) {
  await sleep(1000 * Number(inputData?.seconds));
  return { status: "COMPLETED", outputData: {} };
}

const taskDef = {
  name: "chore",
  retryCount: 1,
  retryDelaySeconds: 0,
  description: "Does as it is told",
  timeoutSeconds: 3600,
  totalTimeoutSeconds: 0,
};
worker({ taskDefName: "chore", concurrency: 4, registerTaskDef: true, taskDef })(chore);
worker({ taskDefName: "slow", domain: "eu", leaseExtendEnabled: true })(slow);

const handler = new TaskHandler({ client, scanForDecorated: true });
await handler.startWorkers();
await text(process.stdin);
await handler.stopWorkers();
process.exit();
