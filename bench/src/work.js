// The jobs that every system is given, and the check of what it made of them.

import { isDeepStrictEqual } from "node:util";

/** @import { Outcome, Payload } from "./types.js" */

const PREFIX = "job-";

/** @param {number} index */
const nameOf = (index) => PREFIX + String(index).padStart(10, "0");

export const SMALLEST_PAYLOAD_BYTES = JSON.stringify({ name: nameOf(0), padding: "" }).length;

/**
 * What `guests/hello` does, for the peers' workers.
 * @param {{ name: string }} payload
 */
export function greet({ name }) {
  return { greeting: `Hello, ${name}!` };
}

/** Hands out the payloads of one trial. */
export class Work {
  issued = 0;
  #padding;

  /** @param {number} payloadBytes The size of each payload as JSON. */
  constructor(payloadBytes) {
    this.#padding = "x".repeat(payloadBytes - SMALLEST_PAYLOAD_BYTES);
  }

  /** @returns {Payload} */
  next() {
    return this.payload(this.issued++);
  }

  /**
   * What `next` gives once `index` payloads have been issued.
   * @param {number} index
   * @returns {Payload}
   */
  payload(index) {
    return { name: nameOf(index), padding: this.#padding };
  }

  /** @param {number} count */
  take(count) {
    return Array.from({ length: count }, () => this.next());
  }

  /**
   * Throws unless every job that was issued ran exactly once and gave the right result.
   * @param {AsyncIterable<Outcome> | Iterable<Outcome>} outcomes
   * @param {number} [sample] Stops after this many outcomes.
   */
  async check(outcomes, sample = Infinity) {
    const seen = new Uint8Array(this.issued);
    let checked = 0;
    for await (const { name, result, attempts } of outcomes) {
      const index = Number(name.slice(PREFIX.length));
      if (seen[index] === undefined) throw new Error(`${name} finished but was never sent`);
      if (seen[index]) throw new Error(`${name} finished twice`);
      if (attempts !== 1) throw new Error(`${name} took ${attempts} attempts`);
      if (!isDeepStrictEqual(result, greet({ name }))) {
        throw new Error(`${name} has the wrong result: ${JSON.stringify(result)}`);
      }
      seen[index] = 1;
      if (++checked === sample) return;
    }
    if (checked < this.issued) {
      const first = nameOf(seen.indexOf(0));
      throw new Error(
        `${this.issued - checked} of ${this.issued} jobs have no result, first ${first}`,
      );
    }
  }
}
