// Wharfie's HTTP API, for the workloads that measure what the peers do not have.

import assert from "node:assert/strict";

import { untilAtLeast } from "./timing.js";
import { greet } from "./work.js";

/** @import { Connection } from "./http.js" */
/** @import { Outcome } from "./types.js" */
/** @typedef {Record<"scheduled" | "blocked" | "ready" | "running" | "waiting" | "done" | "dead" | "cancelled" | "expired", number>} Counts */

/** One client, with one request in flight at a time. */
export class Api {
  #connection;

  /** @param {Connection} connection */
  constructor(connection) {
    this.#connection = connection;
  }

  close() {
    this.#connection.close();
  }

  /**
   * Uploads a new version of a worker, which consumes the queue of its name unless `manifest` says otherwise.
   * @param {string} worker
   * @param {Buffer} component
   */
  async deploy(worker, component, manifest = "") {
    const form = new FormData();
    form.set("component", new Blob([new Uint8Array(component)]));
    form.set("manifest", `name = "${worker}"\n${manifest}`);
    const encoded = new Response(form);
    const body = Buffer.from(await encoded.arrayBuffer());
    const type = String(encoded.headers.get("content-type"));
    await this.#connection.request(201, "PUT", `/v1/workers/${worker}`, body, type);
  }

  /**
   * Deletes a worker, and cancels its jobs.
   * @param {string} worker
   */
  deleteWorker(worker) {
    return this.#connection.request(204, "DELETE", `/v1/workers/${worker}?force=true`);
  }

  /** @param {string} path */
  get(path) {
    return this.#connection.getJson(path);
  }

  /**
   * Replaces the queue's overrides, and declares it if no worker has.
   * @param {string} queue
   * @param {object} overrides
   */
  configure(queue, overrides) {
    return this.#connection.request(200, "PUT", `/v1/queues/${queue}`, JSON.stringify(overrides));
  }

  /**
   * @param {string} name
   * @param {string} value
   */
  setSecret(name, value) {
    return this.#connection.request(204, "PUT", `/v1/secrets/${name}`, value, "text/plain");
  }

  /**
   * @param {string} name
   * @param {object} connection
   */
  putConnection(name, connection) {
    return this.#connection.request(
      200,
      "PUT",
      `/v1/connections/${name}`,
      JSON.stringify(connection),
    );
  }

  /**
   * Asks for an action that takes no body, such as a pause.
   * @param {string} path
   */
  act(path) {
    return this.#connection.request(200, "POST", path);
  }

  /**
   * @param {string} queue
   * @param {unknown} payload
   */
  enqueue(queue, payload) {
    return this.#post(202, `/v1/queues/${queue}/jobs`, payload);
  }

  /**
   * @param {string} queue
   * @param {object[]} members
   */
  enqueueMany(queue, members) {
    return this.#post(202, `/v1/queues/${queue}/jobs/batch`, members);
  }

  /**
   * Gives the job once it has ended, unparsed.
   * @param {string} queue
   * @param {unknown} payload
   * @param {string} [delay]
   */
  enqueueAndWait(queue, payload, delay) {
    const query = delay ? `wait=60s&delay=${delay}` : "wait=60s";
    return this.#post(200, `/v1/queues/${queue}/jobs?${query}`, payload);
  }

  /**
   * Runs a job of `guests/hello`, and checks its result.
   * @param {string} queue
   * @param {{ name: string }} payload
   */
  async greet(queue, payload) {
    const { result } = JSON.parse((await this.enqueueAndWait(queue, payload)).toString());
    assert.deepEqual(result, greet(payload));
  }

  /**
   * @param {string} queue
   * @returns {Promise<Counts>}
   */
  async counts(queue) {
    return (await this.get(`/v1/queues/${queue}`)).counts;
  }

  /**
   * Waits until at least `least` of the queue's jobs are in `state`, and says how many are.
   * @param {string} queue
   * @param {keyof Counts} state
   * @param {number} least
   */
  untilCount(queue, state, least) {
    const count = async () => (await this.counts(queue))[state];
    return untilAtLeast(least, `jobs of ${queue} ${state}`, count);
  }

  /**
   * The queue's jobs that are done, latest first.
   * @param {string} queue
   */
  doneJobs(queue) {
    return this.jobs(queue, "done");
  }

  /**
   * @param {string} queue
   * @param {keyof Counts} state
   * @returns {AsyncIterable<any>}
   */
  jobs(queue, state) {
    return this.list("jobs", `&queue=${queue}&state=${state}`);
  }

  /**
   * Everything in a listing, page by page.
   * @param {string} noun
   * @returns {AsyncIterable<any>}
   */
  async *list(noun, filter = "") {
    const listing = `/v1/${noun}?limit=1000${filter}`;
    let path = listing;
    for (;;) {
      const page = await this.get(path);
      yield* page[noun];
      if (page.next === null) return;
      path = `${listing}&cursor=${encodeURIComponent(page.next)}`;
    }
  }

  /**
   * @param {string} queue
   * @returns {AsyncIterable<Outcome>}
   */
  async *outcomes(queue) {
    for await (const job of this.doneJobs(queue)) {
      const payload = await this.payloadOf(job);
      yield { name: payload.name, result: job.result, attempts: job.attempt_count, key: job.key };
    }
  }

  /**
   * Listings leave out large payloads.
   * @param {{ id: string, payload?: unknown }} job
   * @returns {Promise<any>}
   */
  async payloadOf(job) {
    return job.payload ?? this.get(`/v1/jobs/${job.id}/payload`);
  }

  /** @type {(expected: number, path: string, body: unknown) => Promise<Buffer>} */
  #post(expected, path, body) {
    return this.#connection.request(expected, "POST", path, JSON.stringify(body));
  }
}
