// Starts, watches and stops child processes.

import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { createServer } from "node:net";
import { promisify } from "node:util";

/** @import { SpawnOptions } from "node:child_process" */
/** @import { AddressInfo } from "node:net" */
/** @import { Scope } from "./scope.js" */

const KEPT_OUTPUT_CHARS = 4000;
const STOP_LIMIT_MS = 10_000;
/** The unit of the times in `/proc`, on every architecture that Wharfie runs on. */
const TICKS_PER_SECOND = 100;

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
 * @param {Pick<SpawnOptions, "cwd" | "uid" | "gid" | "env" | "signal">} [options]
 */
export async function output(program, args, options = {}) {
  try {
    const { stdout } = await promisify(execFile)(program, args, {
      ...options,
      maxBuffer: Infinity,
    });
    return stdout.trim();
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
 * The processor time that the processes and their descendants have used, summed. Linux only.
 * @param {number[]} pids
 * @returns {number}
 */
export function processorSeconds(pids) {
  return pids.reduce((sum, pid) => {
    const children = kernelFile(pid, `task/${pid}/children`).split(" ").filter(Boolean).map(Number);
    const { own, ofEnded } = timesOf(pid);
    return sum + own + ofEnded + processorSeconds(children);
  }, 0);
}

/** The processor time of the commands that this process has run to their end. Linux only. */
export function commandSeconds() {
  return timesOf(process.pid).ofEnded;
}

/** @param {number} pid */
function timesOf(pid) {
  const stat = kernelFile(pid, "stat");
  // Fields are counted from the end of the name, which may hold spaces.
  const fields = stat.slice(stat.lastIndexOf(")") + 2).split(" ");
  const [user = 0, kernel = 0, endedUser = 0, endedKernel = 0] = fields
    .slice(11, 15)
    .map((ticks) => Number(ticks) / TICKS_PER_SECOND);
  return { own: user + kernel, ofEnded: endedUser + endedKernel };
}

/**
 * Empty once the process is gone.
 * @type {(pid: number, name: string) => string}
 */
function kernelFile(pid, name) {
  try {
    return readFileSync(`/proc/${pid}/${name}`, "utf8");
  } catch {
    return "";
  }
}

/** Finds a loopback port for a server that cannot choose its own. */
export async function freePort() {
  const probe = createServer().listen(0, "127.0.0.1");
  await once(probe, "listening");
  const { port } = /** @type {AddressInfo} */ (probe.address());
  await once(probe.close(), "close");
  return port;
}
