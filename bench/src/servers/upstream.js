// A stand-in for an outside API, which greets whoever a request names.

import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";

import { greet } from "../work.js";
import { startMock } from "./mock.js";

/** @import { Scope } from "../scope.js" */

export const UPSTREAM_PATH = "/greet";

const TOKEN = randomUUID();
export const UPSTREAM_SECRETS = { API_TOKEN: TOKEN };

/**
 * Gives its counts, and the manifest's section for it. Fails the scope on any other request than that allows.
 * @param {Scope} scope
 */
export async function startUpstream(scope, delayMs = 0) {
  const { origin, counts } = await startMock(scope, ({ method, url, headers }, body) => {
    assert.equal(
      `${method} ${url} ${headers.authorization}`,
      `POST ${UPSTREAM_PATH} Bearer ${TOKEN}`,
    );
    const greeting = greet(JSON.parse(body));
    return delayMs > 0 ? sleep(delayMs, greeting) : greeting;
  });
  const manifest = `[upstreams.api]
url = "${origin}"
headers = { Authorization = "Bearer {{secrets.API_TOKEN}}" }`;
  return { manifest, counts };
}
