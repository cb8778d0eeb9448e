// The faults. Each counts only once it is seen to have hit something.

import { randomBytes } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";

import { within } from "./waiting.js";

/** @import { ServerResponse } from "node:http" */
/** @import { Disk } from "./disk.js" */
/** @import { Node } from "./installation.js" */
/** @import { Random } from "./random.js" */
/** @import { FaultMaker, Rig } from "./types.js" */

const BURST = 100;
/** Long enough for a frozen node's claims to lapse, and other nodes to take its jobs. */
const TAKEOVER_SECONDS = 20;

/**
 * Sends a burst of orders to `node`, and returns while their outcomes are being committed.
 * @type {(rig: Rig, random: Random, node: Node) => Promise<boolean>}
 */
async function untilBusy({ book, outside }, random, { origin }) {
  const entries = Array.from({ length: BURST }, () => book.add("burst", { call: "/quick" }));
  const names = new Set(entries.map(({ order }) => order.name));
  const left = random.between(5, 30);
  outside.gate = (call, answer) => {
    names.delete(call.subject);
    answer();
  };
  await book.sendBatch(entries, { insists: true, origin, priority: 1 });
  const isBusy = await within(10, () => names.size <= left, 2);
  outside.gate = undefined;
  return isBusy;
}

/** @type {(rig: Rig, node: Node, path?: string) => Promise<boolean>} */
async function isReady({ clients }, { origin }, path = "/readyz") {
  const { status } = await clients.ask({ method: "GET", path, origin, expected: [200] });
  return status === 200;
}

/** @param {Rig} rig */
async function untilAllReady(rig) {
  const { database, nodes } = rig.installation;
  const areReady = await within(60, async () => {
    if (database && !database.pid) await database.start();
    return (await Promise.all(nodes.map((node) => isReady(rig, node)))).every(Boolean);
  });
  rig.findings.require("progress", areReady, "a node was not ready a minute after a fault");
}

/** @type {FaultMaker} */
export function kill(rig, random) {
  const killed = rig.findings.counter("kills of a busy node");
  return async () => {
    const node = random.pick(rig.installation.nodes);
    if (await untilBusy(rig, random, node)) killed();
    await node.stop("SIGKILL");
    await sleep(random.between(0, 500));
    await node.start();
  };
}

/** @type {FaultMaker} */
export function stop(rig, random) {
  const stopped = rig.findings.counter("orderly stops of a busy node");
  return async () => {
    const node = random.pick(rig.installation.nodes);
    if (await untilBusy(rig, random, node)) stopped();
    const code = await node.stop("SIGTERM");
    rig.findings.require("clear answers", code === 0, `a node left with ${code} on SIGTERM`);
    await node.start();
  };
}

/**
 * The worker's jobs are not due for an hour, so the work never settles if one is left.
 * @type {FaultMaker}
 */
export function killInDeletion({ clients, findings, installation, worker }, random) {
  const killed = findings.counter("kills during a worker's forced deletion");
  let count = 0;
  return async () => {
    const [name, node] = [`passing-${count++}`, random.pick(installation.nodes)];
    const [path, { origin }] = [`/v1/workers/${name}`, node];
    await worker.deploy(name);
    const body = Array(1500).fill({ payload: 0, delay: "1h" });
    const batch = { path: `/v1/queues/${name}/jobs/batch`, headers: clients.once(name), body };
    await clients.insist({ ...batch, expected: [202], isSlow: true });

    const request = { path: `${path}?force=true`, expected: [204, 404], origin };
    const deletion = clients.ask({ method: "DELETE", ...request });
    const look = () => clients.ask({ method: "GET", path, origin, expected: [200, 404] });
    const isGone = await within(0.5, async () => (await look()).status === 404, 1);
    await node.stop("SIGKILL");
    if (isGone && (await deletion).fate === "unknown") killed();
    await node.start();
    if (!isGone) await clients.insist({ method: "DELETE", ...request, isSlow: true });
  };
}

/** @type {FaultMaker} */
export function freeze(rig, random) {
  const frozen = rig.findings.counter("freezes of a busy node");
  return async () => {
    const node = random.pick(rig.installation.nodes);
    if (await untilBusy(rig, random, node)) frozen();
    node.signal("SIGSTOP");
    await sleep(random.between(1000, 5000));
    node.signal("SIGCONT");
  };
}

/**
 * Freezes a node until others have begun its jobs again, and then lets its attempts finish first.
 * @type {FaultMaker}
 */
export function freezePastLeases({ book, findings, installation, outside }, random) {
  const dispossessed = findings.counter("attempts that went on after losing their jobs");
  return async () => {
    const node = random.pick(installation.nodes);
    /** @type {Map<string, { number: number, answer: () => void }[]>} */
    const held = new Map();
    outside.gate = ({ subject, number }, answer) => {
      if (held.get(subject)?.push({ number, answer }) === undefined) answer();
    };
    // The node that takes a job is likely to claim it.
    for (let count = 0; count < 8; count++) {
      const entry = book.add("held", { call: "/held" });
      held.set(entry.order.name, []);
      await book.send(entry, { insists: true, origin: node.origin });
    }
    await within(5, () => [...held.values()].every((calls) => calls.length > 0), 20);
    const firsts = [...held.values()].filter((calls) => calls.length === 1);

    node.signal("SIGSTOP");
    await within(TAKEOVER_SECONDS, () => firsts.some((calls) => calls.length > 1));
    await sleep(500);
    for (const [first] of firsts.filter((calls) => calls.length > 1)) {
      book.dispossessed.add(first?.number ?? NaN);
      dispossessed();
    }
    for (const calls of firsts) calls.shift()?.answer();
    node.signal("SIGCONT");
    await sleep(2000);
    outside.gate = undefined;
    for (const { answer } of [...held.values()].flat()) answer();
  };
}

/** @type {FaultMaker} */
export function restartDatabase(rig, random) {
  const restarted = rig.findings.counter("crashes of a busy database");
  const { database, nodes } = rig.installation;
  return async () => {
    const node = random.pick(nodes);
    const isBusy = await untilBusy(rig, random, node);
    await database?.stop("SIGQUIT");
    if (isBusy && !(await isReady(rig, node))) restarted();
    // The longest outlasts a node's tries to learn what became of its commit.
    await sleep(random.pick([0, 1000, 6000]));
    await untilAllReady(rig);
  };
}

/** @type {(disk: Disk) => FaultMaker} */
export const fillDisk = (disk) =>
  function fillDisk(rig, random) {
    const { book, findings, installation } = rig;
    const refused = findings.counter("full disks that refused work");
    return async () => {
      const [node, { database }] = [random.pick(installation.nodes), installation];
      // PostgreSQL stops if its log cannot grow.
      if (database) database.mayEnd = true;
      await disk.fill();
      const isFull = await within(2, () => isRefused(node), 25);
      if (isFull) refused();
      const seemsWell = isFull && (await isReady(rig, node)) && (await isRefused(node));
      findings.require("clear answers", !seemsWell, "a node with no room said that it was ready");
      await sleep(random.between(500, 2500));
      const crashes = random.oneIn(2);
      if (crashes) await node.stop("SIGKILL");
      await disk.free();
      if (crashes) await startOnceDatabaseIsBack(node);
      await untilAllReady(rig);
      if (database) database.mayEnd = false;
    };

    /** @param {Node} node */
    async function isRefused({ origin }) {
      const entry = book.add("large", { padding: randomBytes(200_000).toString("hex") });
      const { status } = await book.send(entry, { origin });
      delete entry.order.padding;
      return status === 507;
    }

    /** @param {Node} node */
    async function startOnceDatabaseIsBack(node) {
      const others = installation.nodes.filter((other) => other !== node);
      await untilAllReady({ ...rig, installation: { ...installation, nodes: others } });
      await node.start();
    }
  };

/** @type {Record<string, (response: ServerResponse) => void>} */
const BREAKAGES = {
  "an error": (response) => response.writeHead(500).end(),
  "a reset": (response) => response.socket?.resetAndDestroy(),
  "half an answer": (response) =>
    response.writeHead(200, { "content-length": 9 }).write("1", () => response.destroy()),
  silence: (response) => setTimeout(() => response.destroy(), 1500),
  "a pause": (response) => response.writeHead(429, { "retry-after": "1" }).end(),
};

/** @type {FaultMaker} */
export function breakUpstream({ findings, outside }) {
  const breakages = Object.entries(BREAKAGES).map(([name, breakage]) => ({
    breakage,
    count: findings.counter(`calls that met ${name}`),
  }));
  return async () => {
    for (const { breakage, count } of breakages) {
      let calls = 0;
      outside.breakage = (response) => {
        calls++;
        breakage(response);
      };
      await within(5, () => calls >= 3, 300);
      count(calls);
    }
    outside.breakage = undefined;
  };
}
