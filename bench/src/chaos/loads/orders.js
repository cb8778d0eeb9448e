// The ways in which orders arrive. The book records them all, and `audit.js` checks them.

import { signed } from "../worker.js";

/** @import { Random } from "../random.js" */
/** @import { LoadMaker, Order } from "../types.js" */

const KEYS = 3;
const BATCH = 10;

/** @type {(random: Random) => Partial<Order>} */
function anyOrder(random) {
  return {
    roll: random.oneIn(3) ? `hot/${random.between(0, 2)}` : undefined,
    call: random.oneIn(2) ? "/quick" : undefined,
    then: random.oneIn(8) ? random.pick(["fail-once", "fatal"]) : undefined,
  };
}

/** @type {LoadMaker} */
export function singles({ book, findings, isSoak }, random) {
  const accepted = findings.counter("orders accepted singly");
  return {
    everyMs: 80,
    async act(turn) {
      const [entry, insists] = [book.add("single", anyOrder(random)), turn % 2 === 0];
      const { fate, body } = await book.send(entry, { insists });
      if (fate === "answered") accepted();
      if (isSoak || turn % 10 !== 0) return;
      await book.send(entry, { insists });
      findings.require("repeats", entry.id === body.id, `${body.id} came again as ${entry.id}`);
    },
  };
}

/** @type {LoadMaker} */
export function batches({ book, findings }, random) {
  const accepted = findings.counter("orders accepted in batches");
  return {
    everyMs: 1000,
    async act(turn) {
      const entries = Array.from({ length: BATCH }, () => book.add("member", anyOrder(random)));
      const fate = await book.sendBatch(entries, { insists: turn % 2 === 0 });
      if (fate === "answered") accepted(BATCH);
    },
  };
}

/** @type {LoadMaker} */
export function keyed({ book, findings }, random) {
  const accepted = findings.counter("orders accepted with a key");
  return {
    everyMs: 150,
    async act() {
      const key = `key-${random.between(0, KEYS)}`;
      const then = random.oneIn(5) ? "fail-once" : undefined;
      const entry = book.add("keyed", { roll: key, call: "/quick", then });
      await book.send(Object.assign(entry, { key }), { insists: true });
      accepted();
    },
  };
}

/** @type {LoadMaker} */
export function cancellations({ book, clients, findings }) {
  const cancelled = findings.counter("orders cancelled");
  return {
    everyMs: 700,
    async act() {
      const entry = book.add("cancelled", { call: "/quick", then: "fail-once" });
      await book.send(entry, { insists: true });
      const reply = await clients.ask({
        path: `/v1/jobs/${entry.id}/cancel`,
        expected: [200, 409],
      });
      if (reply.status === 200) cancelled();
      if (reply.status === 200 || reply.fate === "unknown")
        entry.isCancelled = reply.status === 200;
    },
  };
}

/** @type {LoadMaker} */
export function webhooks({ book, clients, findings, isSoak }, random) {
  const accepted = findings.counter("orders accepted by webhook");
  return {
    everyMs: 250,
    async act(turn) {
      const entry = book.add("hooked", anyOrder(random));
      const request = signed(entry.order);
      const { id } = (await clients.insist(request)).body;
      Object.assign(entry, { fate: "answered", id });
      accepted();
      if (isSoak || turn % 3 !== 0) return;
      const again = (await clients.insist(request)).body.id;
      findings.require("repeats", again === id, `the delivery of ${id} came again as ${again}`);
    },
  };
}
