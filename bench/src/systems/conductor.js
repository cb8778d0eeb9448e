// The workers of Conductor's official SDKs, which take tasks from a server and store nothing.

import { fileURLToPath } from "node:url";

import { output, startProcess } from "../processes.js";
import { packageVersion, startWorkers } from "./peer.js";

/** @import { System } from "../types.js" */

const PYTHON_WORKER = fileURLToPath(new URL("conductor_worker.py", import.meta.url));
const PYTHON_VERSION = "import importlib.metadata as m; print(m.version('conductor-python'))";

// The SDKs prefer these to their arguments, so the user's own could point them at a real server.
for (const name of Object.keys(process.env)) {
  if (/^conductor[_.]/i.test(name)) delete process.env[name];
}

/** The fastest settings found. `concurrency` is that of each process. */
export const TUNING = {
  javascript: { processes: 1, concurrency: 256, pollIntervalMs: 10, connections: 256 },
  python: { processes: 2, concurrency: 16, pollIntervalMs: 10, asynchronous: false },
};

/** @type {System} */
export const conductorJavascript = {
  name: "conductor-javascript",
  peer: true,
  prepare: async () => packageVersion("@io-orkes/conductor-javascript"),

  startTaskWorker(scope, _site, source) {
    const { processes, ...tuning } = TUNING.javascript;
    const script = new URL("conductor.worker.js", import.meta.url);
    return startWorkers(scope, script, processes, { ...source, ...tuning });
  },
};

/** @type {System} */
export const conductorPython = {
  name: "conductor-python",
  peer: true,
  async prepare(site) {
    const python = await site.python();
    const version = await output(python, ["-c", PYTHON_VERSION]);
    return `conductor-python ${version} on ${await output(python, ["--version"])}`;
  },

  async startTaskWorker(scope, site, source) {
    const args = [PYTHON_WORKER, JSON.stringify({ ...source, ...TUNING.python })];
    // The script stops the SDK's processes when its stdin closes, or on SIGTERM.
    const { printed } = startProcess(scope, await site.python(), args, {
      stdio: "pipe",
      stopSignal: "SIGTERM",
    });
    await printed(/^ready$/m);
  },
};
