// Times requests, and waits for their effects.

import { setTimeout as sleep } from "node:timers/promises";

const POLL_MS = 10;
export const STALL_MS = 60_000;

/**
 * Waits until `count` gives at least `least`, and says what it gave. Throws if it stops rising.
 * @param {number} least
 * @param {string} what What is counted, like "jobs finished".
 * @param {() => number | Promise<number>} count
 */
export async function untilAtLeast(least, what, count) {
  let progress = { count: -1, at: 0 };
  for (;;) {
    const now = await count();
    if (now >= least) return now;
    if (now > progress.count) progress = { count: now, at: performance.now() };
    if (performance.now() - progress.at > STALL_MS) {
      throw new Error(`it stalled with ${now} of ${least} ${what}`);
    }
    await sleep(POLL_MS);
  }
}

/**
 * The milliseconds that each run of `action` takes. It runs once, then for as long as `wanted` says.
 * @param {(runs: number) => boolean} wanted
 * @param {() => Promise<unknown>} action
 */
export async function timeWhile(wanted, action) {
  const times = [];
  do {
    const started = performance.now();
    await action();
    times.push(performance.now() - started);
  } while (wanted(times.length));
  return times;
}

/**
 * A condition that holds from now until `seconds` have passed.
 * @param {number} seconds
 */
export function forSeconds(seconds) {
  const end = performance.now() + seconds * 1000;
  return () => performance.now() < end;
}

/**
 * Runs `body`, and times `action` over and over beside it.
 * @template T
 * @param {() => Promise<unknown>} action
 * @param {() => Promise<T>} body
 * @returns {Promise<[number[], T]>}
 */
export function timeBeside(action, body) {
  let isRunning = true;
  return Promise.all([
    timeWhile(() => isRunning, action),
    body().finally(() => (isRunning = false)),
  ]);
}

/**
 * Times `count` requests, shared out among the clients.
 * @template Client
 * @param {Client[]} clients
 * @param {number} count
 * @param {(client: Client, index: number) => Promise<unknown>} request
 */
export async function timeShared(clients, count, request) {
  let sent = 0;
  const started = performance.now();
  await Promise.all(
    clients.map(async (client) => {
      while (sent < count) await request(client, sent++);
    }),
  );
  return { jobs: sent, seconds: (performance.now() - started) / 1000 };
}
