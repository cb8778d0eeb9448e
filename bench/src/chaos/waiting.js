// Waits for a condition, for a bounded time.

import { setTimeout as sleep } from "node:timers/promises";

const POLL_MS = 200;

/**
 * Says whether `condition` came to hold. It counts its pauses rather than the clock, so that a
 * machine which stalls does not use up the time.
 * @param {number} seconds
 * @param {() => unknown} condition
 */
export async function within(seconds, condition, pollMs = POLL_MS) {
  for (let waited = 0; waited < seconds * 1000; waited += pollMs) {
    if (await condition()) return true;
    await sleep(pollMs);
  }
  return false;
}
