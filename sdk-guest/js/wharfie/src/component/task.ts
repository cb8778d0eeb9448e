// The export `wharfie:worker/task`.

import { toBytes } from "../body.js";
import { runTask, type Tasks } from "../task.js";
import { servingHost } from "./globals.js";
import { host } from "./host.js";

export function exportTask({ task, tasks }: Tasks) {
  if (tasks !== undefined && typeof tasks !== "object") {
    throw new TypeError("the export `tasks` must be an object of handlers by queue; name a single one `task`");
  }
  const handlers = Object.entries(tasks ?? {}).map(([queue, handler]) => [`tasks.${queue}`, handler]);
  for (const [name, handler] of task === undefined ? handlers : [["task", task], ...handlers]) {
    if (typeof handler !== "function") throw new TypeError(`the export \`${name}\` must be a function`);
  }
  // What the engine sets up on first use is then in the snapshot, and no cost of each job.
  for (let round = 0; round < 16; round++) {
    void runTask(host, { task: async (payload) => payload }, "", toBytes('{"warm":["up",1]}'));
  }
  const worker = { task, tasks };
  return { run: (queue: string, payload: Uint8Array) => runTask(servingHost, worker, queue, payload) };
}
