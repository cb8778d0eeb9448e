// Sets up an installation with the worker deployed, its upstream and its clients.

import { mkdir, readFile, rm } from "node:fs/promises";
import { join } from "node:path";
import { fileURLToPath } from "node:url";

import { Book } from "./book.js";
import { Clients } from "./clients.js";
import { Findings } from "./findings.js";
import { install } from "./installation.js";
import { Outside } from "./outside.js";
import { Worker } from "./worker.js";

/** @import { Scope } from "../scope.js" */
/** @import { Site } from "../types.js" */
/** @import { Rig, Store } from "./types.js" */

const LOGS = fileURLToPath(new URL("../../../target/chaos", import.meta.url));

/**
 * @param {Scope} scope
 * @param {Site} site
 * @param {object} plan
 * @param {string} plan.name Of the folder for the servers' logs.
 * @param {Store} plan.store
 * @param {string} plan.folder
 * @param {number} plan.nodes How many to start on PostgreSQL.
 * @param {boolean} plan.isSoak
 * @param {(folder: string) => string[]} [plan.launcher]
 * @param {string[]} [plan.postgresSettings]
 * @returns {Promise<Rig>}
 */
export async function setUp(scope, site, { name, nodes, isSoak, ...plan }) {
  const component = await readFile(await site.component("chaos"));
  const logs = join(LOGS, name);
  await rm(logs, { recursive: true, force: true });
  await mkdir(logs, { recursive: true });
  console.error(`the servers log to ${logs}`);

  const installation = await install(scope, site, { ...plan, logs });
  const [findings, outside] = [new Findings(), await new Outside().start(scope)];
  const clients = new Clients(installation, findings, isSoak);
  const worker = new Worker(clients, component, outside.origin, isSoak);
  await worker.setUp();
  while (installation.database && installation.nodes.length < nodes) await installation.addNode();
  const book = new Book(clients);
  return { scope, installation, clients, worker, outside, book, findings, isSoak };
}
