// Seeded chance. Each user has a stream of its own, so timing does not change what it draws.

import { createHash } from "node:crypto";

export class Random {
  #seed;
  #drawn = 0;

  /** @param {string} seed */
  constructor(seed) {
    this.#seed = seed;
  }

  /**
   * A whole number from `least` up to, but not including, `bound`.
   * @param {number} least
   * @param {number} bound
   */
  between(least, bound) {
    const hash = createHash("sha256").update(`${this.#seed} ${this.#drawn++}`).digest();
    return least + (hash.readUInt32BE() % (bound - least));
  }

  /** @param {number} count */
  oneIn(count) {
    return this.between(0, count) === 0;
  }

  /** @type {<T>(items: T[]) => T} */
  pick(items) {
    return /** @type {any} */ (items[this.between(0, items.length)]);
  }

  /** @type {<T>(items: T[]) => T[]} */
  shuffled(items) {
    const left = [...items];
    return items.flatMap(() => left.splice(this.between(0, left.length), 1));
  }
}
