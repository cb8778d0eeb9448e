// The worker's key-value store.

import { fromJson, toBytes, toJson } from "./body.js";
import { milliseconds, whole } from "./errors.js";
import type { Attempt } from "./host.js";

const KEYS_PER_PAGE = 1000;

interface Expiry {
  /** The key is gone this many milliseconds after the commit. */
  expiresIn?: number;
}

/** Writes commit with the attempt. If a key that it read has changed by then, it runs again. */
export class State {
  readonly #attempt: Attempt;

  constructor(attempt: Attempt) {
    this.#attempt = attempt;
  }

  get<T = unknown>(key: string): T | undefined {
    const bytes = this.getBytes(key);
    return bytes && fromJson<T>(bytes, `the value of ${JSON.stringify(key)}`);
  }

  getBytes(key: string): Uint8Array | undefined {
    return this.#attempt.call("reading", key, (host) => host.state.get(key));
  }

  set(key: string, value: unknown, expiry?: Expiry): void {
    this.setBytes(key, toJson(value, "the value"), expiry);
  }

  setBytes(key: string, value: Uint8Array, { expiresIn }: Expiry = {}): void {
    const expiry = expiresIn === undefined ? undefined : milliseconds("expiresIn", expiresIn);
    this.#attempt.call("writing", key, (host) => host.state.set(key, toBytes(value), expiry));
  }

  delete(key: string): void {
    this.#attempt.call("deleting", key, (host) => host.state.delete(key));
  }

  /** Adds to a counter. On a key that the attempt has not read, this never conflicts. */
  add(key: string, amount = 1): void {
    whole("the amount", amount, Number.MIN_SAFE_INTEGER, Number.MAX_SAFE_INTEGER);
    this.#attempt.call("adding to", key, (host) => host.state.add(key, BigInt(amount)));
  }

  /** The keys that start with `prefix`, in byte order. A listing is not checked at the commit. */
  *keys(prefix = ""): Generator<string, void> {
    let after: string | undefined;
    do {
      const page = this.#attempt.call("listing", prefix, (host) => host.state.listKeys(prefix, after, KEYS_PER_PAGE));
      yield* page.keys;
      after = page.next;
    } while (after !== undefined);
  }
}
