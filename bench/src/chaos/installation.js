// The nodes and their database, as processes that can be stopped, frozen and started again.

import { randomBytes, randomUUID } from "node:crypto";
import { once } from "node:events";
import { createWriteStream } from "node:fs";
import { chmod, cp, mkdir, readFile } from "node:fs/promises";
import { join } from "node:path";

import { Api } from "../api.js";
import { Connection } from "../http.js";
import { startProcess } from "../processes.js";
import { createCluster } from "../servers/postgres.js";
import { inheritedEnvironment } from "../systems/wharfie.js";

/** @import { Scope } from "../scope.js" */
/** @import { Site } from "../types.js" */
/** @import { Store } from "./types.js" */
/** @typedef {ReturnType<typeof startProcess>} Started */
/** @typedef {Awaited<ReturnType<typeof install>>} Installation */
/** @typedef {Service & { origin: string, data: string }} Node */

export const MEMORY_BUDGET_MIB = 128;

/** A server that fails the run if it ends by itself, unless it `mayEnd`. */
class Service {
  mayEnd = false;
  /** @type {Started | undefined} */
  #process;

  /**
   * @param {Scope} scope
   * @param {string} log The file that gets all its output.
   * @param {(scope: Scope) => Promise<Started>} launch
   */
  constructor(scope, log, launch) {
    const file = createWriteStream(log);
    this.start = async () => {
      const life = scope.child();
      life.fail = (error) => void (this.mayEnd || scope.fail(error));
      const process = await launch(life);
      life.defer(() => process.child.kill("SIGCONT"));
      process.child.stderr?.pipe(file, { end: false });
      process.child.on("exit", () => (this.#process = undefined));
      this.#process = process;
    };
  }

  get pid() {
    return this.#process?.pid;
  }

  /** @param {NodeJS.Signals} signal */
  signal(signal) {
    this.#process?.child.kill(signal);
  }

  /**
   * Gives its exit code, if it has one.
   * @param {NodeJS.Signals} signal
   * @returns {Promise<number | null>}
   */
  async stop(signal) {
    const child = this.#process?.child;
    if (!child) return null;
    const mayEnd = this.mayEnd;
    this.mayEnd = true;
    child.kill(signal);
    const [code] = await once(child, "close");
    this.mayEnd = mayEnd;
    return code;
  }
}

/**
 * Starts the database and the first node.
 * @param {Scope} scope
 * @param {Site} site
 * @param {object} plan
 * @param {Store} plan.store
 * @param {string} plan.folder Holds the database and the blobs.
 * @param {string} plan.logs
 * @param {(folder: string) => string[]} [plan.launcher] Wraps each server, given a folder that it may write to.
 * @param {string[]} [plan.postgresSettings]
 */
export async function install(scope, site, plan) {
  const { store, folder, logs, launcher = () => [], postgresSettings } = plan;
  const token = randomUUID();
  const env = {
    ...inheritedEnvironment(),
    WHARFIE_ADMIN_TOKEN: token,
    WHARFIE_SECRETS_KEY: randomBytes(32).toString("hex"),
    WHARFIE_MEMORY_BUDGET: `${MEMORY_BUDGET_MIB} MiB`,
    WHARFIE_BLOBS: join(folder, "blobs"),
    WHARFIE_BLOBS_GRACE: "10s",
  };
  const [binary, home] = [await site.binary(), join(folder, store)];
  await mkdir(home);
  // PostgreSQL may run as another user, who has to pass through.
  await chmod(folder, 0o711);

  /** @type {Service | undefined} */
  let database;
  if (store === "postgres") {
    // Nodes connect again after each fault, and a debug build is slow at SCRAM.
    const { url, serve } = await createCluster(home, "password");
    Object.assign(env, { WHARFIE_DATABASE: `${url}/postgres` });
    database = new Service(scope, join(logs, "postgres.log"), (it) =>
      serve(it, launcher(home), postgresSettings),
    );
    await database.start();
  }

  /** @type {Node[]} */
  const nodes = [];
  async function addNode() {
    const data = database ? await site.folder(scope) : home;
    // That spares it compiling the worker.
    if (nodes[0]) await cp(nodes[0].data, data, { recursive: true });
    const serve = [binary, "serve", "--listen", "127.0.0.1:0", "--data", data];
    const [program = "", ...args] = [...launcher(data), ...serve];
    const service = new Service(scope, join(logs, `node-${nodes.length}.log`), async (life) => {
      const process = startProcess(life, program, args, { env });
      [, node.origin = ""] = await process.printed(/listening on (http:\S+)\n/);
      return process;
    });
    const node = Object.assign(service, { origin: "", data });
    await node.start();
    nodes.push(node);
    return node;
  }
  const first = await addNode();

  return {
    token,
    home,
    nodes,
    database,
    addNode,
    /** A client that expects no fault. */
    open: () => new Api(new Connection(scope, first.origin, token)),
  };
}

/**
 * What a node has resident, less the files that it maps, which the kernel takes back at will.
 * @param {Node} node
 */
export async function ownMemoryMiB({ pid }) {
  const status = await readFile(`/proc/${pid}/status`, "utf8").catch(() => "");
  return Number(/RssAnon:\s+(\d+)/.exec(status)?.[1] ?? 0) / 1024;
}
