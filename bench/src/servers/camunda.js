// A stand-in for a Camunda cluster, which hands out jobs once and keeps what it is told.

import assert from "node:assert/strict";
import { EventEmitter, once } from "node:events";

import { startMock } from "./mock.js";

/** @import { Scope } from "../scope.js" */

const JOB = {
  retries: 1,
  customHeaders: { resultVariable: "receipt" },
  processInstanceKey: "1",
  processDefinitionKey: "2",
  elementInstanceKey: "3",
  processDefinitionId: "bench",
  processDefinitionVersion: 1,
  elementId: "task",
};

/** @param {Scope} scope */
export async function startCamunda(scope) {
  /** The variables of the jobs that wait, by their type. @type {Map<string, object[]>} */
  const waiting = new Map();
  const arrivals = new EventEmitter();
  /** The variables of each completion and message. @type {any[]} */
  const received = [];
  let lastKey = 0;

  /** @param {{ type: string, maxJobsToActivate: number, requestTimeout: number }} poll */
  async function activate({ type, maxJobsToActivate, requestTimeout }) {
    if (!waiting.get(type)?.length) {
      await once(arrivals, type, { signal: AbortSignal.timeout(requestTimeout) }).catch(() => {});
    }
    const taken = waiting.get(type)?.splice(0, maxJobsToActivate) ?? [];
    return {
      jobs: taken.map((variables) => ({ ...JOB, jobKey: `${++lastKey}`, type, variables })),
    };
  }

  const { origin } = await startMock(scope, ({ url = "" }, text) => {
    const body = JSON.parse(text);
    if (url === "/v2/jobs/activation") return activate(body);
    assert.match(url, /^\/v2\/(jobs\/\d+\/completion|messages\/publication)$/);
    return { messageKey: `${received.push(body.variables)}` };
  });

  return {
    settings: { WHARFIE_CAMUNDA_URL: origin },
    received,
    /** @type {(type: string, variables: object[]) => void} */
    offer(type, variables) {
      waiting.set(type, variables);
      arrivals.emit(type);
    },
  };
}
