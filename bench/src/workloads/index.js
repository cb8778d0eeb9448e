import { backlog } from "./backlog.js";
import { footprint } from "./footprint.js";
import { isolation } from "./isolation.js";
import { keys } from "./keys.js";
import { latency } from "./latency.js";
import { steady } from "./steady.js";
import { bulk, single } from "./throughput.js";

export const WORKLOADS = [bulk, keys, single, latency, footprint, steady, backlog, isolation];
