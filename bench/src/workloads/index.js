import { backlog } from "./backlog.js";
import { conductor } from "./conductor.js";
import { dropzone } from "./dropzone.js";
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
  dropzone,
  latency,
  footprint,
  reply,
  upstream,
  conductor,
  steady,
  backlog,
  isolation,
];
