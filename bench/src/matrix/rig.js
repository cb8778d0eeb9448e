// What one run of a cell is given: a server, clients and workers that go with the run, and the clock.

import assert from "node:assert/strict";
import { join } from "node:path";

import { Api } from "../api.js";
import { Connection } from "../http.js";
import { BULK, SINGLE } from "../load.js";
import { commandSeconds, output, processorSeconds } from "../processes.js";
import { inheritedEnvironment } from "../systems/wharfie.js";
import { timeShared, untilAtLeast } from "../timing.js";
import { checkReceipts, encode, MB } from "./orders.js";

/** @import { Scope } from "../scope.js" */
/** @import { Guest, Instance, Plan, Server, Site } from "../types.js" */
/** @import { Order } from "./orders.js" */
/** @import { Cost, Receipt } from "./types.js" */
/**
 * @typedef {object} Bench
 * @property {Site} site
 * @property {Instance} instance
 * @property {(scope: Scope, plan?: Partial<Plan>) => Promise<Instance>} start Starts another like it.
 * @property {number[]} databasePids
 * @property {number} limitSeconds
 */

const BATCH_BYTES = 4 * MB;

let names = 0;

export class Rig {
  /** Set by `time`. @type {Cost | undefined} */
  cost;
  #bench;
  #stopped = new AbortController();

  /**
   * @param {Scope} scope
   * @param {Bench} bench
   */
  constructor(scope, bench) {
    this.#bench = bench;
    this.scope = scope;
    this.site = bench.site;
    this.instance = bench.instance;
    this.server = /** @type {Server} */ (bench.instance.server);
    this.api = new Api(this.connect());
    scope.defer(() => this.#stopped.abort());
  }

  /**
   * Runs the part of a cell that counts, which does `units` of work. It fails the cell if it is too slow.
   * @template T
   * @param {number} units
   * @param {() => Promise<T>} body
   */
  async time(units, body) {
    const { instance, databasePids, limitSeconds } = this.#bench;
    const used = () => processorSeconds([...instance.pids(), ...databasePids]) + commandSeconds();
    const late = () => this.scope.fail(new Error(`over ${limitSeconds} s`));
    const timer = setTimeout(late, limitSeconds * 1000);
    const [usedBefore, started] = [used(), performance.now()];
    const result = await body().finally(() => clearTimeout(timer));
    const wall = (performance.now() - started) / 1000;
    this.cost = { wall: wall / units, processor: (used() - usedBefore) / units };
    return result;
  }

  /** A name that nothing on the server has. */
  newName() {
    return `cell-${++names}`;
  }

  connect(server = this.server) {
    return new Connection(this.scope, server.origin(), server.token);
  }

  /** @param {Partial<Plan>} plan */
  startAnother(plan) {
    return this.#bench.start(this.scope, plan);
  }

  /**
   * Deploys a worker that is deleted with the run, and gives its name.
   * @param {string | ((name: string) => string)} [manifest]
   * @param {Guest} [guest]
   */
  async worker(manifest = "", guest = "chores") {
    const name = this.newName();
    await this.server.deploy(name, guest, typeof manifest === "string" ? manifest : manifest(name));
    this.scope.defer(() => {
      const api = this.server.open();
      return api.deleteWorker(name).finally(() => api.close());
    });
    return name;
  }

  /** Declares a queue for outside workers, and gives its name. */
  async queue() {
    const name = this.newName();
    await this.api.configure(name, {});
    return name;
  }

  /** The path for a file that is removed with the run. */
  async file() {
    return join(await this.site.folder(this.scope), "file");
  }

  /**
   * Runs a program, and gives what it printed.
   * @param {string} program
   * @param {string[]} args
   */
  command(program, args) {
    const login = { WHARFIE_URL: this.server.origin(), WHARFIE_TOKEN: this.server.token };
    const env = { ...inheritedEnvironment(), ...login };
    return output(program, args, { env, signal: this.#stopped.signal });
  }

  /** @param {string[]} args */
  async cli(...args) {
    return this.command(await this.site.binary(), args);
  }

  /**
   * Gives the function that has clients make a request for each item, and gives the answers in order.
   * @template Item, Answer
   * @param {Item[]} items
   * @param {(connection: Connection, item: Item, index: number) => Promise<Answer>} request
   */
  requests(items, request, clients = SINGLE.clients) {
    return shareOut(
      Array.from({ length: clients }, () => this.connect()),
      items,
      request,
    );
  }

  /**
   * Encodes batches, and gives the function that sends them.
   * @param {string} queue
   * @param {Order[]} orders
   * @param {(order: Order) => object} [optionsOf]
   */
  batches(queue, orders, optionsOf, server = this.server) {
    const fitting = Math.floor(BATCH_BYTES / (orders[0]?.pad?.length ?? 1));
    const length = Math.max(1, Math.min(BULK.jobsPerRequest, fitting));
    const bodies = [];
    for (let first = 0; first < orders.length; first += length) {
      const batch = orders.slice(first, first + length);
      bodies.push(encode(batch.map((payload) => ({ payload, ...optionsOf?.(payload) }))));
    }
    const path = `/v1/queues/${queue}/jobs/batch`;
    const clients = Array.from({ length: BULK.clients }, () => this.connect(server));
    return shareOut(clients, bodies, (to, body) => to.request(202, "POST", path, body));
  }

  /**
   * Times `feed` and the jobs that it makes of `orders`, and checks their results.
   * @param {string} queue
   * @param {Order[]} orders
   * @param {{ units?: number, feed?: () => Promise<unknown>, value?: number }} [options]
   */
  async timeJobs(queue, orders, options = {}) {
    const { units = orders.length, feed = this.batches(queue, orders), value } = options;
    await this.time(units, () => feed().then(() => this.untilDone(queue, orders.length)));
    checkReceipts(orders, await this.results(queue), value);
  }

  /**
   * @param {string} queue
   * @param {number} jobs
   */
  untilDone(queue, jobs, api = this.api) {
    return untilAtLeast(jobs, "jobs done", async () => {
      const { done, dead } = await api.counts(queue);
      if (dead > 0) for await (const job of api.jobs(queue, "dead")) assert.fail(job.error);
      return done;
    });
  }

  /**
   * @param {string} queue
   * @returns {Promise<Receipt[]>}
   */
  async results(queue, api = this.api) {
    const results = [];
    for await (const job of api.doneJobs(queue)) {
      results.push(job.result ?? (await api.get(`/v1/jobs/${job.id}/result`)));
    }
    return results;
  }
}

/**
 * Gives the function that has `clients` make a request for each item, and gives the answers in order.
 * @template Client, Item, Answer
 * @param {Client[]} clients
 * @param {Item[]} items
 * @param {(client: Client, item: Item, index: number) => Promise<Answer>} request
 */
export function shareOut(clients, items, request) {
  return async () => {
    /** @type {Answer[]} */
    const answers = Array(items.length);
    await timeShared(clients, items.length, async (client, index) => {
      answers[index] = await request(client, /** @type {Item} */ (items[index]), index);
    });
    return answers;
  };
}
