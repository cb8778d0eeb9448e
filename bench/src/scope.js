// Owns what a run must not leave behind, and ends the run when something fails in the background.

import { setTimeout as sleep } from "node:timers/promises";

const CLEANUP_LIMIT_MS = 30_000;

export class Scope {
  /** @type {(() => unknown)[]} */
  #cleanups = [];
  /** @type {Promise<void> | undefined} */
  #closing;
  /** @type {(error: unknown) => void} */
  #reject = () => {};

  /**
   * Runs `body` until it ends or `fail` is called, then cleans up, latest first.
   * @template T
   * @param {(scope: Scope) => Promise<T>} body
   * @returns {Promise<T>}
   */
  async run(body) {
    try {
      return await new Promise((resolve, reject) => {
        this.#reject = reject;
        body(this).then(resolve, reject);
      });
    } finally {
      await this.#close();
    }
  }

  /** Makes a scope that ends no later than this one. */
  child() {
    const child = new Scope();
    this.defer(() => child.#close());
    return child;
  }

  /**
   * Registers a cleanup. An interrupted body may still be running, so a scope that has closed
   * cleans up at once and throws to stop it.
   * @param {() => unknown} cleanup
   */
  defer(cleanup) {
    if (this.#closing) {
      cleanup();
      throw new Error("the run has ended");
    }
    this.#cleanups.push(cleanup);
  }

  /** @param {unknown} error */
  fail = (error) => this.#reject(error);

  #close() {
    return (this.#closing ??= this.#unwind());
  }

  async #unwind() {
    for (const cleanup of this.#cleanups.splice(0).reverse()) {
      try {
        await Promise.race([cleanup(), sleep(CLEANUP_LIMIT_MS, undefined, { ref: false })]);
      } catch (error) {
        console.error(`warning: a cleanup failed: ${error}`);
      }
    }
  }
}
