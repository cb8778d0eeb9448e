// Guests in JavaScript and Python: their rates, an upload under load, and a save under `wharfie dev`.

import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";

import { Api } from "../api.js";
import { Connection } from "../http.js";
import { Load, SINGLE } from "../load.js";
import { output, startProcess } from "../processes.js";
import { quantile } from "../statistics.js";
import { ownSystems } from "../systems/index.js";
import { inheritedEnvironment } from "../systems/wharfie.js";
import { timeBeside } from "../timing.js";
import { throughput } from "./throughput.js";

/** @import { Guest, Metric, System, Trial, Workload } from "../types.js" */

const REUSING = "[limits]\njobs_per_instance = 10000";
/** The file with the handler, in a new project of each language. */
const HANDLERS = { rust: "src/lib.rs", js: "src/index.js", python: "src/worker.py" };
const SAVES = 3;
const POLL_MS = 20;
const BUILD_LIMIT_MS = 600_000;

/** @type {(...names: string[]) => (systems: System[]) => System[]} */
const only =
  (...names) =>
  (systems) =>
    systems.filter(({ name }) => names.includes(name));

/** @type {(name: string, guest: Guest, target: Metric["target"], manifest?: string) => Workload} */
function rate(name, guest, target, manifest) {
  return {
    ...throughput(name, { traffic: "bulk", guest, manifest }, { target }),
    byDefault: false,
    pick: manifest ? only("wharfie", "bullmq") : ownSystems,
  };
}

/** @type {Workload} */
const upload = {
  name: "upload",
  byDefault: false,
  repeats: false,
  pick: ownSystems,
  metrics: [
    { name: "upload", unit: "s", decimals: 1 },
    { name: "API p99", unit: "ms", decimals: 2, target: { most: 100 } },
    { name: "API max", unit: "ms", decimals: 2 },
    { name: "rate meanwhile", unit: "jobs/s", decimals: 0 },
  ],

  async run({ start, site, work }) {
    await site.component("hello-python");
    const instance = await start({ traffic: "single" });
    const { server } = instance;
    assert(server, "this system takes no uploads");
    const [api, load] = [server.open(), new Load(instance, work, SINGLE)];

    let isUploading = true;
    const started = performance.now();
    // The new version takes over the very queue that is under load.
    const deploy = () =>
      server.deploy("hello", "hello-python").finally(() => (isUploading = false));
    const [[answers]] = await Promise.all([
      timeBeside(() => api.counts("hello"), deploy),
      load.sendWhile(() => isUploading),
    ]);
    const [seconds, sent] = [(performance.now() - started) / 1000, work.issued];

    await load.burst(SINGLE.clients);
    await work.check(instance.outcomes());
    return {
      upload: [seconds],
      "API p99": [quantile(answers, 0.99)],
      "API max": [quantile(answers, 1)],
      "rate meanwhile": [sent / seconds],
    };
  },
};

/** @type {Workload} */
const save = {
  name: "save",
  byDefault: false,
  repeats: false,
  pick: only("wharfie"),
  metrics: Object.keys(HANDLERS).map((name) => ({ name, unit: "s", decimals: 1 })),

  async run(trial) {
    /** @type {Record<string, number[]>} */
    const measured = {};
    for (const [language, file] of Object.entries(HANDLERS)) {
      measured[language] = await timeSaves(trial, language, file);
    }
    return measured;
  },
};

/** @type {(trial: Trial, language: string, file: string) => Promise<number[]>} */
async function timeSaves({ site, scope }, language, file) {
  const [binary, token] = [await site.binary(), randomUUID()];
  const project = join(await site.folder(scope), "saver");
  await output(binary, ["new", project, "--lang", language]);
  const dev = startProcess(scope, binary, ["dev", "--listen", "127.0.0.1:0"], {
    cwd: project,
    env: { ...inheritedEnvironment(), WHARFIE_ADMIN_TOKEN: token },
    stopSignal: "SIGTERM",
  });
  const [, origin = ""] = await dev.printed(/listening on (http:\S+)\n/);
  const api = new Api(new Connection(scope, origin, token));

  /** @param {() => Promise<boolean>} isReached */
  async function until(isReached) {
    const deadline = performance.now() + BUILD_LIMIT_MS;
    while (!(await isReached())) {
      assert(performance.now() < deadline, `the ${language} project was never deployed`);
      await sleep(POLL_MS);
    }
  }
  const greeting = async () =>
    JSON.parse(String(await api.enqueueAndWait("saver", { name: "Ada" }))).result.greeting;

  await until(async () => (await api.get("/v1/workers")).workers.length > 0);
  const original = await readFile(join(project, file), "utf8");
  const seconds = [];
  for (let number = 1; number <= SAVES; number++) {
    const started = performance.now();
    await writeFile(join(project, file), original.replaceAll("Hello", `Hello ${number}`));
    await until(async () => (await greeting()) === `Hello ${number}, Ada!`);
    seconds.push((performance.now() - started) / 1000);
  }
  await dev.stop();
  return seconds;
}

export const languages = [
  rate("js", "hello-js", { least: 4000 }),
  rate("python", "hello-python", { least: 800 }),
  rate("js-reuse", "hello-js", { leastRatio: 2 }, REUSING),
  rate("python-reuse", "hello-python", { leastRatio: 2 }, REUSING),
  upload,
  save,
];
