// Writes that are not jobs: state, blobs, deploys, and the commits of a reply hook.

import { randomBytes } from "node:crypto";

/** @import { LoadMaker, Request } from "../types.js" */

/** A soak goes round this many versions, since a worker keeps many. */
const SOAK_RELEASES = 3;

/** @type {LoadMaker} */
export function state({ clients, findings, worker }) {
  const written = findings.counter("state writes accepted");
  /** @type {Map<string, string>} */
  const fates = new Map();
  return {
    everyMs: 300,
    async act(turn) {
      const path = `/v1/workers/orders/state/written/${turn}?ttl=${worker.retention}`;
      const { fate } = await clients.ask({ method: "PUT", path, body: 1, expected: [204] });
      fates.set(`written/${turn}`, fate);
      if (fate === "answered") written();
    },
    async check() {
      for (const [key, fate] of fates) {
        const isThere = await clients.counter(key);
        findings.require("durable", fate !== "answered" || isThere, `${key} is gone`);
        findings.require("clear answers", fate !== "refused" || !isThere, `${key} was refused`);
      }
    },
  };
}

/** @type {LoadMaker} */
export function blobs({ clients, findings, worker }, random) {
  const stored = findings.counter("blobs accepted");
  /** @type {Map<string, string>} */
  const seeds = new Map();
  // Some are written in parts.
  const contentOf = (/** @type {string} */ seed) => `x${seed}`.repeat(seed.length * 20);
  return {
    everyMs: 1000,
    async act() {
      const seed = randomBytes(random.between(1, 80)).toString("hex");
      const path = `/v1/blobs?ttl=${worker.retention}`;
      const reply = await clients.ask({ path, body: new Blob([contentOf(seed)]), expected: [201] });
      if (reply.fate !== "answered") return;
      seeds.set(reply.body.id, seed);
      stored();
    },
    async check() {
      for (const [id, seed] of seeds) {
        /** @type {Request} */
        const request = { method: "GET", path: `/v1/blobs/${id}`, expected: [200, 404] };
        const isWhole = (await clients.insist(request)).body === contentOf(seed);
        findings.require("durable", isWhole, `${id} is gone or changed`);
      }
    },
  };
}

/** @type {LoadMaker} */
export function deploys({ clients, findings, worker, isSoak }) {
  const deployed = findings.counter("deploys accepted");
  /** @type {(view: any) => string[]} */
  const versionsOf = (view) => view.versions.map((/** @type {any} */ it) => JSON.stringify(it));
  /** Only the latest is looked for, since a worker forgets old ones. @type {string | undefined} */
  let latest;
  /** @param {unknown} view */
  function requireLatestIn(view) {
    findings.require("durable", !latest || versionsOf(view).includes(latest), `${latest} is gone`);
    latest = versionsOf(view).at(-1);
  }
  return {
    everyMs: 2500,
    async act(turn) {
      requireLatestIn(await worker.release(isSoak ? turn % SOAK_RELEASES : turn + 1));
      deployed();
    },
    check: async () => requireLatestIn(await clients.get("/v1/workers/orders")),
  };
}

/** @type {LoadMaker} */
export function replies({ clients, findings }) {
  const answered = findings.counter("requests that a guest answered");
  /** @type {number[]} */
  const tickets = [];
  let unseen = 0;
  return {
    everyMs: 500,
    async act() {
      const request = { path: "/hooks/orders/tickets", body: "replies", expected: [200] };
      for (const { fate, body } of await Promise.all([
        clients.ask(request),
        clients.ask(request),
      ])) {
        // A hook's caller is never told why it failed, nor so whether it may have committed.
        if (fate !== "answered") unseen++;
        else tickets.push(body);
        if (fate === "answered") answered();
      }
    },
    async check() {
      findings.checkTickets("replies", tickets, await clients.counter("replies"), unseen);
    },
  };
}
