// The clients' record of every order that they sent and what they were told.

import { ACCEPTED } from "./clients.js";

/** @import { Clients } from "./clients.js" */
/** @import { Order, Reply } from "./types.js" */
/** @typedef {{ insists?: boolean, origin?: string }} How */
/**
 * @typedef {object} Entry
 * @property {Order} order
 * @property {Reply["fate"]} fate
 * @property {string} [id]
 * @property {string} [key] The job's key.
 * @property {Entry} [first] The first member of its batch.
 * @property {boolean} [isCancelled] True if the server said so, false if it may be.
 */

const TALLIES = 32;
const JOBS = "/v1/queues/orders/jobs";

export class Book {
  /** @type {Map<string, Entry>} */
  entries = new Map();
  /** The numbers of calls by attempts that were seen to lose their jobs. @type {Set<number>} */
  dispossessed = new Set();
  #clients;

  /** @param {Clients} clients */
  constructor(clients) {
    this.#clients = clients;
  }

  /**
   * @param {string} kind
   * @param {Partial<Order>} [details]
   */
  add(kind, details) {
    const number = this.entries.size;
    const order = { name: `${kind}-${number}`, tally: `tally/${number % TALLIES}`, ...details };
    /** @type {Entry} */
    const entry = { order, fate: "unknown" };
    this.entries.set(order.name, entry);
    return entry;
  }

  /**
   * Sends an order once or, with `insists`, until it is accepted.
   * @param {Entry} entry
   * @param {How} [how]
   */
  async send(entry, how = {}) {
    const path = entry.key ? `${JOBS}?key=${entry.key}` : JOBS;
    const reply = await this.#post(entry, path, entry.order, how);
    Object.assign(entry, { fate: reply.fate, id: reply.body?.id });
    return reply;
  }

  /**
   * @param {Entry[]} entries
   * @param {How & { priority?: number }} [how]
   */
  async sendBatch(entries, how = {}) {
    const [first] = entries;
    if (!first) return;
    const members = entries.map(({ order }) => ({ payload: order, priority: how.priority }));
    const path = `${JOBS}/batch?then=sequels&then_payload=${JSON.stringify(first.order.name)}`;
    const { fate, body } = await this.#post(first, path, members, how);
    entries.forEach((entry, index) =>
      Object.assign(entry, { fate, first, id: body?.ids?.[index] }),
    );
    return fate;
  }

  /** @type {(entry: Entry, path: string, body: unknown, how: How) => Promise<Reply>} */
  #post({ order }, path, body, { insists, origin }) {
    const request = { path, body, origin, expected: ACCEPTED };
    if (!insists) return this.#clients.ask(request);
    return this.#clients.insist({ ...request, headers: this.#clients.once(order.name) });
  }
}
