// The dashboard, as a browser visits it.

import assert from "node:assert/strict";

/** @import { Server } from "../types.js" */

/** Of the worker `stored`, which some of the pages show. */
export const STORED_MANIFEST = `[hooks.in]
verify = "none"
[schedules.yearly]
cron = "0 0 1 1 *"`;

/** `JOB` stands for a dead job's id. */
export const PAGES = [
  "/",
  "/ui?over=7d",
  "/ui/queues",
  "/ui/queues/stored",
  "/ui/jobs",
  "/ui/jobs?state=done",
  "/ui/jobs?state=dead",
  "/ui/jobs?tag=tenth",
  "/ui/jobs?state=dead&error=absent",
  "/ui/jobs/JOB",
  "/ui/errors",
  "/ui/workers",
  "/ui/workers/stored",
  "/ui/hooks",
  "/ui/hooks/stored/in",
  "/ui/schedules",
  "/ui/connections",
  "/ui/bridges",
  "/ui/state",
  "/ui/secrets",
  "/ui/usage",
  "/ui/tokens",
  "/ui/audit",
  "/ui/namespaces",
  "/ui/nodes",
];

/**
 * Signs in as a browser does, and gives the function that loads a page.
 * @param {Server} server
 */
export async function signIn(server) {
  /** @param {Response} reply */
  const cookieOf = (reply) => reply.headers.getSetCookie()[0]?.split(";")[0] ?? "";
  const address = `${server.origin()}/ui/sign-in`;
  const form = await fetch(address);
  const csrf = /name="csrf" value="([^"]+)"/.exec(await form.text())?.[1] ?? "";
  const body = new URLSearchParams({ csrf, token: server.token });
  const sent = { method: "POST", body, headers: { cookie: cookieOf(form) } };
  const headers = { cookie: cookieOf(await fetch(address, { ...sent, redirect: "manual" })) };
  return async (/** @type {string} */ path) => {
    const reply = await fetch(server.origin() + path, { headers, redirect: "manual" });
    const page = await reply.text();
    assert(reply.status === 200 && page.includes("<h1>"), `${path} gave ${reply.status}: ${page}`);
  };
}
