// Starts, watches and stops child processes.

import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { readFile } from "node:fs/promises";
import { createServer } from "node:net";
import { promisify } from "node:util";

/** @import { SpawnOptions } from "node:child_process" */
/** @import { AddressInfo } from "node:net" */
/** @import { Scope } from "./scope.js" */

const KEPT_OUTPUT_CHARS = 4000;
const STOP_LIMIT_MS = 10_000;

/**
 * Starts a process that ends with `scope`, and fails the scope if it ends sooner.
 * @param {Scope} scope
 * @param {string} program
 * @param {string[]} args
 * @param {SpawnOptions & { stopSignal?: NodeJS.Signals }} [options]
 */
export function startProcess(scope, program, args, { stopSignal = "SIGKILL", ...options } = {}) {
  const child = spawn(program, args, { stdio: ["ignore", "pipe", "pipe"], ...options });
  let tail = "";
  let stopping = false;
  for (const stream of [child.stdout, child.stderr]) {
    stream
      ?.setEncoding("utf8")
      .on("data", (text) => (tail = (tail + text).slice(-KEPT_OUTPUT_CHARS)));
  }
  child.on("error", scope.fail);
  child.on("close", (code, signal) => {
    if (!stopping) scope.fail(new Error(`${program} ended early (${signal ?? code}):\n${tail}`));
  });

  async function stop() {
    stopping = true;
    if (!child.kill(stopSignal)) return;
    const timer = setTimeout(() => child.kill("SIGKILL"), STOP_LIMIT_MS);
    await once(child, "exit");
    clearTimeout(timer);
  }
  scope.defer(stop);

  /**
   * Waits until the process prints something that matches `pattern`.
   * @param {RegExp} pattern
   * @returns {Promise<RegExpExecArray>}
   */
  function printed(pattern) {
    return new Promise((resolve, reject) => {
      const late = () => reject(new Error(`${program} did not start within a minute:\n${tail}`));
      const timer = setTimeout(late, 60_000).unref();
      const look = () => {
        const match = pattern.exec(tail);
        if (!match) return;
        clearTimeout(timer);
        for (const stream of [child.stdout, child.stderr]) stream?.off("data", look);
        resolve(match);
      };
      for (const stream of [child.stdout, child.stderr]) stream?.on("data", look);
    });
  }

  return { child, pid: child.pid ?? 0, printed, stop };
}

/**
 * Runs a short command and gives what it printed.
 * @param {string} program
 * @param {string[]} args
 * @param {{ cwd?: string, uid?: number, gid?: number }} [options]
 */
export async function output(program, args, options = {}) {
  try {
    return (await promisify(execFile)(program, args, options)).stdout.trim();
  } catch (error) {
    if (/** @type {NodeJS.ErrnoException} */ (error).code !== "ENOENT") throw error;
    const remedy = "install it, or leave the system that needs it out of --systems";
    throw new Error(`${program} was not found: ${remedy}`, { cause: error });
  }
}

/** @param {number[]} pids */
export async function residentMiB(pids) {
  const kibs = await output("ps", ["-o", "rss=", "-p", pids.join(",")]);
  return kibs.split(/\s+/).reduce((sum, kib) => sum + Number(kib), 0) / 1024;
}

/**
 * The most that each process has had resident since it started, summed. Linux only.
 * @param {number[]} pids
 */
export async function peakResidentMiB(pids) {
  const statuses = await Promise.all(pids.map((pid) => readFile(`/proc/${pid}/status`, "utf8")));
  return (
    statuses.reduce((sum, status) => sum + Number(/VmHWM:\s+(\d+)/.exec(status)?.[1]), 0) / 1024
  );
}

/**
 * The processor time that the processes have used since they started, summed. Linux only.
 * @param {number[]} pids
 */
export async function processorSeconds(pids) {
  const ticksPerSecond = Number(await output("getconf", ["CLK_TCK"]));
  const stats = await Promise.all(pids.map((pid) => readFile(`/proc/${pid}/stat`, "utf8")));
  // The user's and the kernel's ticks, counted from the field after the name, which may hold spaces.
  const ticks = stats.flatMap((stat) =>
    stat
      .slice(stat.lastIndexOf(")") + 2)
      .split(" ")
      .slice(11, 13),
  );
  return ticks.reduce((sum, count) => sum + Number(count), 0) / ticksPerSecond;
}

/** Finds a loopback port for a server that cannot choose its own. */
export async function freePort() {
  const probe = createServer().listen(0, "127.0.0.1");
  await once(probe, "listening");
  const { port } = /** @type {AddressInfo} */ (probe.address());
  await once(probe.close(), "close");
  return port;
}
