import { backlog } from "./backlog.js";
import { footprint } from "./footprint.js";
import { hooks } from "./hooks.js";
import { isolation } from "./isolation.js";
import { keys } from "./keys.js";
import { latency } from "./latency.js";
import { reply } from "./reply.js";
import { steady } from "./steady.js";
import { bulk, single } from "./throughput.js";
import { upstream } from "./upstream.js";

export const WORKLOADS = [
  bulk,
  keys,
  single,
  hooks,
  latency,
  footprint,
  reply,
  upstream,
  steady,
  backlog,
  isolation,
];
