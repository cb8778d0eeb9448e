import { amqp } from "./amqp.js";
import { backlog } from "./backlog.js";
import { conductor } from "./conductor.js";
import { idle, pipeline } from "./connectors.js";
import { dashboard } from "./dashboard.js";
import { dropzone } from "./dropzone.js";
import { footprint } from "./footprint.js";
import { hooks } from "./hooks.js";
import { idleWorkers } from "./idle-workers.js";
import { isolation } from "./isolation.js";
import { keys } from "./keys.js";
import { languages } from "./languages.js";
import { latency } from "./latency.js";
import { reply } from "./reply.js";
import { steady } from "./steady.js";
import { tenants } from "./tenants.js";
import { bulk, flows, recording, single } from "./throughput.js";
import { upstream } from "./upstream.js";

export const WORKLOADS = [
  bulk,
  keys,
  flows,
  recording,
  single,
  hooks,
  dropzone,
  latency,
  footprint,
  reply,
  upstream,
  conductor,
  amqp,
  pipeline,
  idle,
  ...languages,
  steady,
  backlog,
  dashboard,
  isolation,
  tenants,
  idleWorkers,
];
