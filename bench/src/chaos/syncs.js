// Shows from the system calls that what each kind of request stores is synced before its answer.

import { randomBytes } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";

import { setUp } from "./rig.js";
import { readSyscalls, strace, undoneAtAnswer } from "./syscalls.js";
import { signed } from "./worker.js";

/** @import { Scope } from "../scope.js" */
/** @import { Site } from "../types.js" */
/** @import { Options, Request, Rig } from "./types.js" */

const ROUNDS = 5;
const QUEUE = "/v1/queues/lent";
/** Otherwise an update logs only the bytes that change, and a blob's marker is not among them. */
const WHOLE_ROWS = "--wal_level=logical";

/**
 * For each kind, what makes a request that stores `marker`.
 * @param {Rig} rig
 * @returns {Record<string, (marker: string) => Promise<Request> | Request>}
 */
function kindsOf({ clients, worker }) {
  /** @param {string} path */
  const post = async (path) => (await clients.insist({ path, body: 0, expected: [200, 202] })).body;
  /** @param {string} marker It stands twice, since the end of a page may cut through one. */
  const twice = (marker) => marker.repeat(2);
  return {
    job: (marker) => ({ path: `${QUEUE}/jobs`, body: twice(marker), expected: [202] }),
    batch: (marker) => ({
      path: `${QUEUE}/jobs/batch`,
      body: [{ payload: 0 }, { payload: twice(marker) }],
      expected: [202],
    }),
    webhook: (marker) => signed({ name: twice(marker), tally: "tally" }),
    "reply hook": (marker) => ({
      path: "/hooks/orders/tickets",
      body: twice(marker),
      expected: [200],
    }),
    deploy: (marker) => worker.upload(twice(marker)),
    "state write": (marker) => ({
      method: "PUT",
      path: "/v1/workers/orders/state/key",
      body: twice(marker),
      expected: [204],
    }),
    // The type is what puts the marker in its record.
    blob: (marker) => ({
      path: "/v1/blobs",
      body: new Blob([marker], { type: `text/${twice(marker)}` }),
      expected: [201],
    }),
    async signal(marker) {
      const { id } = await post(`${QUEUE}/jobs`);
      return { path: `/v1/jobs/${id}/signals/go`, body: twice(marker), expected: [202] };
    },
    async "lease completion"(marker) {
      const { body } = await clients.insist({ path: `${QUEUE}/leases`, expected: [200] });
      const path = `/v1/leases/${body.leases[0].token}/complete`;
      return { path, body: twice(marker), expected: [204] };
    },
  };
}

/** @type {(scope: Scope, site: Site, options: Options) => Promise<string>} */
export async function syncs(scope, site, { store }) {
  const folder = await site.folder(scope);
  const plan = { name: `syncs-${store}`, store, folder, nodes: 1, isSoak: false, launcher: strace };
  const rig = await setUp(scope, site, { ...plan, postgresSettings: [WHOLE_ROWS] });
  const { clients, findings, installation } = rig;
  await clients.insist({ method: "PUT", path: QUEUE, body: {}, expected: [200] });

  const sent = [];
  for (let round = 0; round < ROUNDS; round++) {
    for (const [kind, make] of Object.entries(kindsOf(rig))) {
      const marker = `m${randomBytes(8).toString("hex")}`;
      const request = await make(marker);
      // The clock counts whole milliseconds, and the last answer must lie before it.
      await sleep(2);
      sent.push({ kind, marker, sentAt: Date.now(), isBlob: kind === "blob" });
      await clients.insist(request);
    }
  }
  for (const node of installation.nodes) await node.stop("SIGTERM");

  const calls = await readSyscalls([installation.home, ...installation.nodes.map((it) => it.data)]);
  for (const request of sent) {
    const undone = undoneAtAnswer(calls, request);
    findings.require("synced", !undone, `${request.kind}: ${undone}`);
    if (!undone) findings.counter(`answers after their sync: ${request.kind}`)();
  }
  return findings.conclude(`syncs on ${store}`);
}
