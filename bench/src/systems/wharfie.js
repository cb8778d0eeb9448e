// Wharfie at its default settings, on SQLite or PostgreSQL, driven through its HTTP API.

import { randomUUID } from "node:crypto";
import { readFile } from "node:fs/promises";

import { Connection } from "../http.js";
import { output, startProcess } from "../processes.js";

/** @import { Scope } from "../scope.js" */
/** @import { Client, Instance, Outcome, Site, System } from "../types.js" */

const QUEUE = "/v1/queues/hello";

/** @type {System} */
export const wharfie = {
  name: "wharfie",
  peer: false,
  prepare: async (site) => `${await version(site)} on SQLite`,
  start: (scope, site) => start(scope, site, []),
};

/** @type {System} */
export const wharfiePostgres = {
  name: "wharfie-postgres",
  peer: false,
  prepare: async (site) => `${await version(site)} on ${(await site.postgres()).version}`,
  async start(scope, site) {
    const postgres = await site.postgres();
    return start(scope, site, ["--database", await postgres.createDatabase(scope)]);
  },
};

/** @param {Site} site */
async function version(site) {
  return output((await site.wharfie()).binary, ["--version"]);
}

/**
 * @param {Scope} scope
 * @param {Site} site
 * @param {string[]} flags
 * @returns {Promise<Instance>}
 */
async function start(scope, site, flags) {
  const { binary, component } = await site.wharfie();
  const args = ["serve", "--listen", "127.0.0.1:0", "--data", await site.folder(scope), ...flags];
  const token = randomUUID();
  // The user's own settings would change what is measured, or point at a real database.
  const inherited = Object.entries(process.env).filter(([name]) => !name.startsWith("WHARFIE_"));
  const env = { ...Object.fromEntries(inherited), WHARFIE_ADMIN_TOKEN: token };

  async function serve() {
    const { pid, printed, stop } = startProcess(scope, binary, args, {
      env,
      stopSignal: "SIGTERM",
    });
    const [, origin = ""] = await printed(/listening on (http:\S+)\n/);
    const open = () => new Connection(scope, origin, token);
    return { pid, stop, open, control: open() };
  }

  let server = await serve();
  await server.control.request(
    201,
    "PUT",
    "/v1/workers/hello",
    await readFile(component),
    "application/wasm",
  );

  return {
    connect: () => client(server.open()),
    async finished() {
      const { counts } = await server.control.getJson(QUEUE);
      if (counts.dead > 0) throw new Error(`${counts.dead} jobs are dead`);
      return counts.done;
    },
    outcomes: () => outcomes(server.control),
    pids: () => [server.pid],
    async stop() {
      await server.stop();
      return async () => {
        server = await serve();
      };
    },
  };
}

/**
 * @param {Connection} connection
 * @returns {Client}
 */
function client(connection) {
  /** @type {(expected: number, path: string, body: unknown) => Promise<Buffer>} */
  const post = (expected, path, body) =>
    connection.request(expected, "POST", path, JSON.stringify(body));
  return {
    enqueue: (payload) => post(202, `${QUEUE}/jobs`, payload),
    enqueueMany(payloads) {
      const members = payloads.map((payload) => ({ payload }));
      return post(202, `${QUEUE}/jobs/batch`, members);
    },
    enqueueAndWait: (payload) => post(200, `${QUEUE}/jobs?wait=60s`, payload),
  };
}

/**
 * @param {Connection} connection
 * @returns {AsyncIterable<Outcome>}
 */
async function* outcomes(connection) {
  const listing = "/v1/jobs?queue=hello&state=done&limit=1000";
  let path = listing;
  for (;;) {
    const { jobs, next } = await connection.getJson(path);
    for (const job of jobs) {
      // Listings leave out large payloads.
      const payload = job.payload ?? (await connection.getJson(`/v1/jobs/${job.id}/payload`));
      yield { name: payload.name, result: job.result, attempts: job.attempt_count };
    }
    if (next === null) return;
    path = `${listing}&cursor=${encodeURIComponent(next)}`;
  }
}
