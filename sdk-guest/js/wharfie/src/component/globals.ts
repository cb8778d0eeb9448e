// Fits the engine's globals to a worker. The build loads this before the author's modules, which
// may keep references to them.
//
// Top-level code runs once, during the build, and every instance starts from a snapshot of it. The
// host is not there yet, and calling it would trap.

import { CONSOLE_LEVELS, describe, format } from "../describe.js";
import type { Host } from "../host.js";
import { fetch, openCalls } from "./fetch.js";
import { host } from "./host.js";

let isServing = false;
const timers = new Set<number>();

/** In a reused instance these would go on during the next job. */
function endLeftovers(): void {
  if (timers.size) for (const timer of timers) clearTimeout(timer);
  if (openCalls.size) {
    for (const call of openCalls) call.close();
    openCalls.clear();
  }
}

/** The host that the exports run on. */
export const servingHost: Host = {
  ...host,
  enter() {
    isServing = true;
    // A promise that the last job did not await may have set a timer after that job had left.
    endLeftovers();
  },
  leave: endLeftovers,
};

for (const [method, level] of CONSOLE_LEVELS) {
  const print = console.error.bind(console);
  console[method] = (...values) => (isServing ? host.log.write(level, format(values)) : print(format(values)));
}

// Many packages draw a number as they load. The engine's own generator asks the host each time.
const random = Math.random;
let seed = 1 + (Date.now() % 2147483646);
Math.random = () => (isServing ? random() : (seed = (seed * 48271) % 2147483647) / 2147483647);

for (const name of ["getRandomValues", "randomUUID"] as const) {
  const draw = crypto[name].bind(crypto) as (...values: unknown[]) => unknown;
  const value = (...values: unknown[]) => {
    if (isServing) return draw(...values);
    throw new Error(`crypto.${name} at a module's top level would give all jobs one value; call it in a handler`);
  };
  Object.defineProperty(crypto, name, { value, writable: true, configurable: true });
}

globalThis.fetch = (input, init) => {
  if (isServing) return fetch(input, init);
  throw new Error("fetch cannot be called at a module's top level; call it in a handler");
};

for (const name of ["setTimeout", "setInterval"] as const) {
  const start = globalThis[name] as (callback: () => void, delay?: number) => number;
  const startTracked = (callback: (...values: unknown[]) => void, delay?: number, ...values: unknown[]) => {
    const timer = start(() => {
      if (name === "setTimeout") timers.delete(timer);
      try {
        callback(...values);
      } catch (error) {
        // The engine ends the attempt, and knows only the bundle's lines.
        host.log.write("error", describe(error));
        throw error;
      }
    }, delay);
    timers.add(timer);
    return timer;
  };
  Object.assign(globalThis, { [name]: startTracked });
}

const stop = clearTimeout;
globalThis.clearTimeout = globalThis.clearInterval = (timer) => {
  if (timers.delete(timer as number)) stop(timer);
};
