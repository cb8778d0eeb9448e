// Runs a worker's handlers natively, with no server and no WebAssembly.

export { type Found, TestConnector } from "./connector.js";
export type { Enqueued, Statement } from "./world.js";
export { type TestOutcome, TestWorker } from "./worker.js";
