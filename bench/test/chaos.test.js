import assert from "node:assert/strict";
import { test } from "node:test";

import { Findings } from "../src/chaos/findings.js";
import { trend } from "../src/chaos/soak.js";
import { undoneAtAnswer } from "../src/chaos/syscalls.js";

test("a run fails if something never happened", () => {
  const findings = new Findings();
  const killed = findings.counter("kills");
  assert.throws(() => findings.conclude("run"), /NEVER HAPPENED: kills/);
  killed();
  assert.match(findings.conclude("run"), /1 kills\nrun: passed/);
});

test("a ticket that is given twice or skipped fails the run", () => {
  /** @type {(tickets: number[], last: number) => string} */
  function conclude(tickets, last) {
    const findings = new Findings();
    findings.checkTickets("roll", tickets, last);
    return findings.conclude("run");
  }
  assert.match(conclude([2, 1], 2), /passed/);
  assert.throws(() => conclude([1, 1], 1), /BROKEN: no lost update/);
  assert.throws(() => conclude([1, 3], 3), /BROKEN: one commit/);
});

test("a gauge may warm up and jump about, but not keep growing", () => {
  /** @param {(reading: number) => number} at */
  const isFlat = (at) =>
    trend({ values: Array.from({ length: 90 }, (_, reading) => at(reading)), slack: 1 }).isFlat;
  assert(isFlat((reading) => Math.min(reading * 2, 50) + (reading % 7 === 0 ? 30 : 0)));
  assert(!isFlat((reading) => 50 + reading / 5));
});

test("an answer counts as synced only after a whole sync of the log that has its data", () => {
  /** @type {(name: string, path: string, text?: string) => { name: string, path: string, text: string }} */
  const call = (name, path, text = "") => ({ name, path, text });
  const write = call("pwrite64", "/data/wharfie.db-wal", "marker");
  const sync = call("fsync", write.path);
  const answer = call("writev", "socket:[1]", '"HTTP/1.1 202 Accepted');
  /** @type {(calls: ReturnType<typeof call>[], request?: object, took?: number) => string} */
  function undone(calls, request = {}, took = 0.5) {
    const timed = calls.map((it, at) => ({ ...it, start: at, end: at + (it === sync ? took : 0) }));
    return undoneAtAnswer(timed, { marker: "marker", sentAt: 0, ...request }) ?? "nothing";
  }

  assert.equal(undone([write, sync, answer]), "nothing");
  assert.match(undone([write, sync, answer], {}, 1.5), /no sync of the log/);
  assert.match(undone([write, answer, sync]), /no sync of the log/);
  assert.match(undone([sync, write, answer]), /no sync of the log/);
  assert.match(undone([write, call("fsync", "/data/other"), answer]), /no sync of the log/);
  assert.match(undone([{ ...write, text: "other" }, sync, answer]), /no write to the log/);

  const draft = "/blobs/default/id#1";
  const blob = [
    call("write", draft, "marker"),
    call("fsync", draft),
    call("rename", "", `"${draft}", "/blobs/default/id")`),
    call("fsync", "/blobs/default"),
  ];
  const isBlob = true;
  assert.equal(undone([...blob, write, sync, answer], { isBlob }), "nothing");
  assert.match(undone([...blob.toSpliced(1, 1), write, sync, answer], { isBlob }), /of its bytes/);
  assert.match(undone([...blob.slice(0, 3), write, sync, answer], { isBlob }), /of its folder/);
  assert.match(undone([write, sync, ...blob, answer], { isBlob }), /no write to the log/);
});
