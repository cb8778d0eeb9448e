// workerd, which answers requests and stores nothing.

import { createRequire } from "node:module";
import { fileURLToPath } from "node:url";

import { startProcess } from "../processes.js";
import { packageVersion } from "./peer.js";

/** @import { System } from "../types.js" */

const CONFIG = fileURLToPath(new URL("workerd.capnp", import.meta.url));

/** The fastest settings found: a thread for each core beats one thread, and a process for each. */
export const TUNING = ["--multithreaded"];

/** @type {System} */
export const workerd = {
  name: "workerd",
  peer: true,
  prepare: async () => packageVersion("workerd"),

  async startEcho(scope, site) {
    // The package's own command is a Node script, which would stand between us and the process.
    const binary = createRequire(import.meta.url)("workerd").default;
    const args = ["serve", CONFIG, "--control-fd", "1", ...TUNING];
    const { printed } = startProcess(scope, binary, args, { cwd: await site.folder(scope) });
    const [, port] = await printed(/"port":(\d+)\D/);
    return new URL(`http://127.0.0.1:${port}/hooks/echo/echo`);
  },
};
