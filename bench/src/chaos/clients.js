// Sends requests to nodes that may be down, as clients behind a load balancer would.

import { setTimeout as sleep } from "node:timers/promises";

/** @import { Findings } from "./findings.js" */
/** @import { Installation } from "./installation.js" */
/** @import { Reply, Request } from "./types.js" */

const PATIENCE_MS = 3000;
const LONG_PATIENCE_MS = 60_000;
const RETRY_MS = 150;
const TRIES = 600;
/** No answer; the database is away or the node is stopping; no room. */
const PASSING = [0, 503, 507];

/** The repeat of a job that has ended is a 200. */
export const ACCEPTED = [200, 202];

export class Clients {
  #installation;
  #findings;
  #isCalm;
  #turn = 0;
  /** When each node that did not answer is next tried. @type {Map<string, number>} */
  #shunned = new Map();

  /**
   * @param {Installation} installation
   * @param {Findings} findings
   * @param {boolean} isCalm Whether no fault is made, so that every request must be answered.
   */
  constructor(installation, findings, isCalm) {
    this.#installation = installation;
    this.#findings = findings;
    this.#isCalm = isCalm;
  }

  /**
   * Sends a request once.
   * @param {Request} request
   * @returns {Promise<Reply>}
   */
  async ask(request) {
    const { status, body } = await this.#send(request);
    if (request.expected.includes(status)) return { fate: "answered", status, body };
    this.#findings.require(
      "clear answers",
      !this.#isCalm && PASSING.includes(status),
      `${request.path} gave ${status}: ${JSON.stringify(body)}`,
    );
    const isRefused = status >= 400 && !/may or may not|was carried out/.test(body?.detail);
    return { fate: isRefused ? "refused" : "unknown", status, body };
  }

  /**
   * Sends a request that is safe to repeat until it is answered.
   * @param {Request} request
   */
  async insist(request) {
    for (let tries = 1; ; tries++) {
      const reply = await this.ask({ ...request, origin: tries > 1 ? undefined : request.origin });
      if (reply.fate === "answered") return reply;
      if (tries === TRIES || (reply.status > 0 && reply.status < 500)) {
        throw new Error(`${request.path} gave ${reply.status}: ${JSON.stringify(reply.body)}`);
      }
      await sleep(RETRY_MS);
    }
  }

  /**
   * Makes a request safe to repeat. In calm there is no need, and a day's keys would pile up.
   * @param {string} key
   * @returns {Record<string, string>}
   */
  once(key) {
    return this.#isCalm ? {} : { "idempotency-key": key };
  }

  /** @param {string} path */
  async get(path) {
    return (await this.insist({ method: "GET", path, expected: [200] })).body;
  }

  /**
   * A counter in a worker's state.
   * @param {string} key
   * @returns {Promise<number>}
   */
  async counter(key, worker = "orders") {
    const path = `/v1/workers/${worker}/state/${key}`;
    const { status, body } = await this.insist({ method: "GET", path, expected: [200, 404] });
    return status === 200 ? body : 0;
  }

  /** @param {Request} request */
  async #send({ method = "POST", path, body, headers, isSlow, origin = this.#nextOrigin() }) {
    try {
      const response = await fetch(origin + path, {
        method,
        headers: { authorization: `Bearer ${this.#installation.token}`, ...headers },
        body: encode(body),
        signal: AbortSignal.timeout(this.#isCalm || isSlow ? LONG_PATIENCE_MS : PATIENCE_MS),
      });
      return { status: response.status, body: parse(await response.text()) };
    } catch (error) {
      this.#shunned.set(origin, performance.now() + PATIENCE_MS);
      return { status: 0, body: { detail: String(error) } };
    }
  }

  #nextOrigin() {
    const all = this.#installation.nodes.map(({ origin }) => origin);
    const trusted = all.filter((origin) => (this.#shunned.get(origin) ?? 0) < performance.now());
    const origins = trusted.length > 0 ? trusted : all;
    return origins[this.#turn++ % origins.length] ?? "";
  }
}

/** @param {unknown} value */
function encode(value) {
  if (value === undefined || value instanceof FormData || value instanceof Blob) return value;
  return new Blob([JSON.stringify(value)], { type: "application/json" });
}

/** @param {string} text */
function parse(text) {
  try {
    return JSON.parse(text);
  } catch {
    return text;
  }
}
