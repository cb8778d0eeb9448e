// A graphile-worker worker process, which keeps its results in memory.

import { Logger, run } from "graphile-worker";

import { greet } from "../work.js";
import { announceJob, answerQuestions, workerSettings } from "./peer.js";

/** @import { Outcome, Payload } from "../types.js" */

const { worker, announce, sample = Infinity } = workerSettings();

/** @type {Outcome[]} */
const outcomes = [];
let finished = 0;

await run({
  preset: { worker },
  // The default logs a line for every job.
  logger: new Logger(() => (level, message) => {
    if (level === "error") console.error(message);
  }),
  crontab: "",
  taskList: {
    greet(payload, { job }) {
      const { name } = /** @type {Payload} */ (payload);
      outcomes[finished++ % sample] = { name, result: greet({ name }), attempts: job.attempts };
      if (announce) announceJob();
    },
  },
});
answerQuestions({ finished: () => finished, outcomes: () => outcomes });
