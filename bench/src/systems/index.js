import { bullmq } from "./bullmq.js";
import { conductorJavascript, conductorPython } from "./conductor.js";
import { graphileWorker } from "./graphile-worker.js";
import { wharfie, wharfiePostgres } from "./wharfie.js";
import { workerd } from "./workerd.js";

export const SYSTEMS = [
  wharfie,
  wharfiePostgres,
  bullmq,
  graphileWorker,
  workerd,
  conductorJavascript,
  conductorPython,
];

/** Each of Wharfie's set-ups is compared with the best of its rivals, metric by metric. */
export const COMPARISONS = [
  { subject: wharfie, rivals: SYSTEMS.filter((system) => system.peer) },
  { subject: wharfiePostgres, rivals: [graphileWorker] },
];

/** @param {typeof SYSTEMS} systems */
export const ownSystems = (systems) => systems.filter((system) => !system.peer);
