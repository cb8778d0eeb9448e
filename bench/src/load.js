// Sends jobs to a system and waits for their end, the same way for every system.

import { setTimeout as sleep } from "node:timers/promises";

import { STALL_MS, untilAtLeast } from "./timing.js";

/** @import { Client, Instance } from "./types.js" */
/** @import { Work } from "./work.js" */
/** @typedef {{ clients: number, jobsPerRequest: number }} Shape */

export const BULK = { clients: 4, jobsPerRequest: 500 };
export const SINGLE = { clients: 64, jobsPerRequest: 1 };

export class Load {
  #instance;
  #work;
  #clients;
  #jobsPerRequest;

  /**
   * @param {Instance} instance
   * @param {Work} work
   * @param {Shape} shape
   */
  constructor(instance, work, { clients, jobsPerRequest }) {
    this.#instance = instance;
    this.#work = work;
    this.#clients = Array.from({ length: clients }, () => instance.connect());
    this.#jobsPerRequest = jobsPerRequest;
  }

  /**
   * Runs `jobs` jobs, rounded up to whole requests, and times them from the first request until
   * the last is finished and stored.
   * @param {number} jobs
   */
  async burst(jobs) {
    const before = this.#work.issued;
    const started = performance.now();
    await this.sendWhile(() => this.#work.issued - before < jobs);
    await this.drain();
    return { jobs: this.#work.issued - before, seconds: (performance.now() - started) / 1000 };
  }

  /**
   * Has each client send one request after another for as long as `wanted` says.
   * @param {() => boolean} wanted
   */
  async sendWhile(wanted) {
    await Promise.all(
      this.#clients.map(async (client) => {
        while (wanted()) await this.#send(client);
      }),
    );
  }

  /** Waits until every job sent is finished and stored. */
  async drain() {
    const finished = await this.untilFinished(this.#work.issued);
    if (finished > this.#work.issued) {
      throw new Error(`${finished} jobs finished, but ${this.#work.issued} were sent`);
    }
    const deadline = performance.now() + STALL_MS;
    while ((await this.#instance.stored?.()) === false) {
      if (performance.now() > deadline) throw new Error("finished jobs were never stored");
      await sleep(1);
    }
  }

  /**
   * Waits until at least `count` jobs have finished, and says how many have.
   * @param {number} count
   */
  untilFinished(count) {
    return untilAtLeast(count, "jobs finished", () => this.#instance.finished());
  }

  /** @param {Client} client */
  #send(client) {
    return this.#jobsPerRequest === 1
      ? client.enqueue(this.#work.next())
      : client.enqueueMany(this.#work.take(this.#jobsPerRequest));
  }
}
