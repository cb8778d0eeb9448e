import { footprint } from "./footprint.js";
import { latency } from "./latency.js";
import { steady } from "./steady.js";
import { bulk, single } from "./throughput.js";

export const WORKLOADS = [bulk, single, latency, footprint, steady];
