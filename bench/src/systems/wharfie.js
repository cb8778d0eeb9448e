// Wharfie at its default settings, on SQLite or PostgreSQL, driven through its HTTP API.

import { randomBytes, randomUUID } from "node:crypto";
import { readFile, stat, symlink } from "node:fs/promises";
import { join } from "node:path";

import { Api } from "../api.js";
import { Connection } from "../http.js";
import { output, startProcess } from "../processes.js";

/** @import { Scope } from "../scope.js" */
/** @import { Client, Instance, Plan, Server, Site, System, TaskSource } from "../types.js" */

const ECHO_MANIFEST = `[hooks.echo]
verify = "none"
reply = true`;

/** One for all servers, so that each can restore another's backup. */
const SECRETS_KEY = randomBytes(32).toString("hex");

/** The server closes a connection that lies idle for somewhat longer. */
const IDLE_CONNECTION_MS = 60_000;

/** @type {System} */
export const wharfie = {
  name: "wharfie",
  peer: false,
  prepare: async (site) => `${await version(site)} on SQLite`,
  start: (scope, site, plan) => start(scope, site, plan),
  async startEcho(scope, site) {
    const { server } = await start(scope, site, { traffic: "single" });
    await server.deploy("echo", "echo", ECHO_MANIFEST);
    return new URL("/hooks/echo/echo", server.origin());
  },
  async startSubscriber(scope, site, { url, queue }) {
    const { server } = await start(scope, site, {
      traffic: "bulk",
      manifest: `[bridges.amqp.subscriptions.${queue}]`,
      env: { WHARFIE_AMQP_URL: url, WHARFIE_API_ONLY: "true" },
    });
    const api = server.open();
    return {
      stored: async () => (await api.counts("hello")).ready,
      async *payloads() {
        for await (const job of api.jobs("hello", "ready")) yield api.payloadOf(job);
      },
    };
  },
  startTaskWorker: (scope, site, source) =>
    start(scope, site, {
      traffic: "bulk",
      manifest: `[bridges.conductor.tasks.${source.taskType}]`,
      env: conductorSettings(source),
    }),
};

/** @type {System} */
export const wharfiePostgres = {
  name: "wharfie-postgres",
  peer: false,
  prepare: async (site) => `${await version(site)} on ${(await site.postgres()).version}`,
  async start(scope, site, plan) {
    const postgres = await site.postgres();
    return start(scope, site, plan, await postgres.createDatabase(scope));
  },
};

/** @param {Omit<TaskSource, "taskType">} source */
export function conductorSettings({ url, key, secret }) {
  return {
    WHARFIE_CONDUCTOR_URL: url,
    WHARFIE_CONDUCTOR_KEY: key,
    WHARFIE_CONDUCTOR_SECRET: secret,
  };
}

/**
 * Starts a Wharfie on SQLite that stands in for a Conductor server.
 * @param {Scope} scope
 * @param {Site} site
 */
export async function startTaskServer(scope, site) {
  const { server } = await start(scope, site, { traffic: "bulk" });
  const login = { url: `${server.origin()}/conductor/api`, key: "bench", secret: server.token };
  return { server, login };
}

/** The user's own settings would change what is measured, or point at a real database. */
export function inheritedEnvironment() {
  return Object.fromEntries(
    Object.entries(process.env).filter(([name]) => !name.startsWith("WHARFIE_")),
  );
}

/** @param {Site} site */
async function version(site) {
  await site.component("hello");
  return output(await site.binary(), ["--version"]);
}

/**
 * @param {Scope} scope
 * @param {Site} site
 * @param {Plan} plan
 * @param {string} [database] A PostgreSQL URL.
 * @returns {Promise<Instance & { server: Server }>}
 */
async function start(scope, site, plan, database) {
  const { retention, guest: queue = "hello", secrets = {} } = plan;
  const [binary, data] = [await site.binary(), await site.folder(scope)];
  const storage = ["--data", data, ...(database ? ["--database", database] : [])];
  const args = ["serve", "--listen", "127.0.0.1:0", ...storage];
  await plan.restore?.(storage);
  if (plan.sharesCode) await symlink(site.codeCache, join(data, "cache"));
  const token = randomUUID();
  const env = {
    ...inheritedEnvironment(),
    ...plan.env,
    WHARFIE_ADMIN_TOKEN: token,
    WHARFIE_SECRETS_KEY: SECRETS_KEY,
  };

  async function serve() {
    const { pid, printed, stop } = startProcess(scope, binary, args, {
      env,
      stopSignal: "SIGTERM",
    });
    const [, origin = ""] = await printed(/listening on (http:\S+)\n/);
    const open = () => new Connection(scope, origin, token);
    let [control, usedAt] = [new Api(open()), performance.now()];
    return {
      pid,
      stop,
      origin,
      open,
      get control() {
        if (performance.now() - usedAt > IDLE_CONNECTION_MS) control = new Api(open());
        usedAt = performance.now();
        return control;
      },
    };
  }

  let server = await serve();
  const open = () => new Api(server.open());

  /** @type {Server["deploy"]} */
  async function deploy(worker, guest, manifest) {
    const component = await readFile(await site.component(guest));
    const api = open();
    await api.deploy(worker, component, manifest).finally(() => api.close());
  }

  /** @param {string} name */
  const sizeOf = async (name) => (await stat(join(data, name))).size / 2 ** 20;

  for (const [name, value] of Object.entries(secrets)) await server.control.setSecret(name, value);
  if (!plan.restore) await deploy(queue, queue, plan.manifest);
  if (retention) await server.control.configure(queue, { retention });

  let accepted = 0;
  return {
    connect: () => client(open(), queue, (jobs) => (accepted += jobs)),
    async finished() {
      const acceptedBefore = accepted;
      const { dead, done, ready, running, scheduled } = await server.control.counts(queue);
      if (dead > 0) throw new Error(`${dead} jobs are dead`);
      // Retention takes jobs out of `done`.
      return retention ? acceptedBefore - ready - running - scheduled : done;
    },
    server: {
      origin: () => server.origin,
      token,
      open,
      deploy,
      fileSizes: async () =>
        database
          ? undefined
          : { database: await sizeOf("wharfie.db"), wal: await sizeOf("wharfie.db-wal") },
    },
    outcomes: () => server.control.outcomes(queue),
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
 * @param {Api} api
 * @param {string} queue
 * @param {(jobs: number) => void} onAccepted
 * @returns {Client}
 */
function client(api, queue, onAccepted) {
  return {
    enqueue: (payload) => api.enqueue(queue, payload).then(() => onAccepted(1)),
    enqueueMany(payloads) {
      const members = payloads.map((payload) => ({ payload }));
      return api.enqueueMany(queue, members).then(() => onAccepted(members.length));
    },
    enqueueAndWait: (payload) => api.enqueueAndWait(queue, payload).then(() => onAccepted(1)),
  };
}
