// What the Node peers share: worker processes, and the channel that they report on.

import { once } from "node:events";
import { createRequire } from "node:module";
import { fileURLToPath } from "node:url";

import { startProcess } from "../processes.js";

/** @import { Scope } from "../scope.js" */

const ANNOUNCE_LIMIT_MS = 60_000;

/** @param {string} name */
export function packageVersion(name) {
  return `${name} ${createRequire(import.meta.url)(`../../node_modules/${name}/package.json`).version}`;
}

/**
 * Starts `count` processes of `script`, and waits until each has called `answerQuestions`.
 * @param {Scope} scope
 * @param {URL} script
 * @param {number} count
 * @param {unknown} settings What `workerSettings` gives the script.
 */
export async function startWorkers(scope, script, count, settings) {
  const args = [fileURLToPath(script), JSON.stringify(settings)];
  let onAnnounce = () => {};
  const workers = Array.from({ length: count }, () => {
    const worker = startProcess(scope, process.execPath, args, {
      stdio: ["ignore", "pipe", "pipe", "ipc"],
    });
    worker.child.on(
      "message",
      (/** @type {{ topic: string, value: unknown }} */ { topic, value }) => {
        if (topic === "job") onAnnounce();
        else worker.child.emit(`answer:${topic}`, value);
      },
    );
    return worker;
  });
  await Promise.all(workers.map(({ child }) => once(child, "answer:ready")));

  return {
    pids: () => workers.map(({ pid }) => pid),

    /**
     * Gives each worker's answer.
     * @param {string} topic
     */
    ask: (topic) =>
      Promise.all(
        workers.map(async ({ child }) => {
          child.send(topic);
          return (await once(child, `answer:${topic}`))[0];
        }),
      ),

    /** Resolves when a worker next calls `announceJob`. */
    nextJob: () =>
      new Promise((resolve, reject) => {
        const timer = setTimeout(() => reject(new Error("a job never ran")), ANNOUNCE_LIMIT_MS);
        onAnnounce = () => resolve(clearTimeout(timer));
      }),
  };
}

/** In a worker: what `startWorkers` was given. */
export function workerSettings() {
  return JSON.parse(process.argv[2] ?? "");
}

/**
 * In a worker: reports that it is ready, and answers `ask` until the benchmark goes away.
 * @param {Record<string, () => unknown>} answers
 */
export function answerQuestions(answers) {
  process.on("disconnect", () => process.exit());
  process.on("message", (topic) => process.send?.({ topic, value: answers[String(topic)]?.() }));
  process.send?.({ topic: "ready" });
}

/** In a worker: ends the benchmark's wait in `nextJob`. */
export function announceJob() {
  process.send?.({ topic: "job" });
}
