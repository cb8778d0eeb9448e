// Compares the book of orders with the jobs, the state and the upstream's calls.

import { endedJobs, groupBy } from "./listing.js";

/** @import { Api } from "../api.js" */
/** @import { Entry } from "./book.js" */
/** @import { Rig } from "./types.js" */

/** What a guest that only waits and calls out never brings on itself. */
const HARM = /memory|trap|panick|time limit|timed out after/i;

/**
 * @param {Rig} rig
 * @param {Api} api
 */
export async function auditOrders(rig, api) {
  const jobs = await endedJobs(api, "orders");
  const byName = groupBy(jobs, (job) => job.payload.name);
  for (const entry of rig.book.entries.values()) checkFate(rig, entry, byName);
  for (const [name, { length }] of byName) {
    rig.findings.require("repeats", length === 1, `${name} became ${length} jobs`);
  }
  await checkState(rig, jobs);
  checkChildren(rig, jobs, await endedJobs(api, "receipts"));
  checkSequels(rig, byName, await endedJobs(api, "sequels"));
  const counts = await api.counts("orders");
  const counted = Object.values(counts).reduce((sum, count) => sum + count);
  const text = `${jobs.length} orders are counted as ${JSON.stringify(counts)}`;
  rig.findings.require("one commit", counted === jobs.length, text);
  checkKeyOrder(rig, byName);
  checkCalls(rig, jobs);
  await checkAttempts(rig, api, jobs);
}

/** @type {(rig: Rig, entry: Entry, byName: Map<string, any[]>) => void} */
function checkFate({ findings }, { order: { name, then }, fate, id, first, isCancelled }, byName) {
  const job = byName.get(name)?.[0];
  if (fate === "answered") {
    findings.require("durable", job?.id === id, `${name} was accepted as ${id}, and is ${job?.id}`);
  }
  findings.require("clear answers", fate !== "refused" || !job, `${name} was refused, and ran`);
  const isWhole = !first || byName.has(first.order.name) === Boolean(job);
  findings.require("one commit", isWhole, `only a part of the batch with ${name} is there`);
  if (!job) return;
  const own = then === "fatal" ? "dead" : "done";
  const states = { true: ["cancelled"], false: [own, "cancelled"], undefined: [own] };
  const isRight = states[`${isCancelled}`].includes(job.state);
  findings.require("durable", isRight, `${name} (${job.id}) is ${job.state}: ${job.error}`);
}

/** @type {(rig: Rig, jobs: any[]) => Promise<void>} */
async function checkState({ clients, findings }, jobs) {
  const isDone = (/** @type {any} */ job) => job.state === "done";
  for (const [tally, adders] of groupBy(jobs, (job) => job.payload.tally)) {
    const [count, done] = [await clients.counter(tally), adders.filter(isDone).length];
    findings.require("one commit", count === done, `${tally} is ${count}, with ${done} jobs done`);
  }
  for (const [roll, drawers] of groupBy(jobs, (job) => job.payload.roll)) {
    if (!roll) continue;
    const tickets = drawers.filter(isDone).map((job) => job.result.ticket);
    findings.checkTickets(roll, tickets, await clients.counter(roll));
  }
}

/** @type {(rig: Rig, jobs: any[], receipts: any[]) => void} */
function checkChildren({ findings }, jobs, receipts) {
  const byParent = groupBy(receipts, (receipt) => receipt.parent);
  for (const { id, state, result } of jobs) {
    const children = (byParent.get(id) ?? []).map((child) => `${child.id} ${child.state}`).join();
    const wanted = state === "done" ? `${result.receipt} done` : "";
    findings.require("one commit", children === wanted, `${id} is ${state}, with [${children}]`);
    byParent.delete(id);
  }
  findings.require("one commit", byParent.size === 0, `children of ${[...byParent.keys()]} ran`);
}

/**
 * One job follows each batch, and is told how its members ended.
 * @type {(rig: Rig, byName: Map<string, any[]>, sequels: any[]) => void}
 */
function checkSequels({ book, findings }, byName, sequels) {
  const byBatch = groupBy(sequels, (job) => job.payload.payload);
  for (const [batch, members] of groupBy(book.entries.values(), (it) => it.first?.order.name)) {
    if (!batch) continue;
    const done = members.filter(({ order }) => byName.get(order.name)?.[0].state === "done");
    const told = (byBatch.get(batch) ?? []).map((job) => job.payload.counts.done).join();
    const wanted = byName.has(batch) ? `${done.length}` : "";
    findings.require("one commit", told === wanted, `${batch}'s sequels saw [${told}] jobs done`);
  }
}

/**
 * A key's orders are sent one by one, and draw from a roll that no other uses.
 * @type {(rig: Rig, byName: Map<string, any[]>) => void}
 */
function checkKeyOrder({ book, findings }, byName) {
  for (const [key, entries] of groupBy(book.entries.values(), (entry) => entry.key)) {
    if (!key) continue;
    const tickets = entries.map(({ order }) => byName.get(order.name)?.[0].result?.ticket);
    const at = tickets.findIndex((ticket, index) => ticket <= tickets[index - 1]);
    findings.require("key order", at < 0, `${entries[at]?.order.name} jumped the line of ${key}`);
  }
}

/** @type {(rig: Rig, jobs: any[]) => void} */
function checkCalls({ book, outside, findings }, jobs) {
  const repeated = findings.counter("calls made again under the same idempotency key");
  for (const [subject, calls] of groupBy(outside.calls, (call) => call.subject)) {
    const keys = new Set(calls.map((call) => call.key));
    findings.require("idempotency key", keys.size === 1, `${subject} used ${[...keys]}`);
    repeated(calls.length - 1);
  }
  for (const [key, calls] of groupBy(outside.calls, (call) => call.key)) {
    const subjects = new Set(calls.map((call) => call.subject));
    findings.require("idempotency key", subjects.size === 1, `${[...subjects]} shared ${key}`);
  }
  for (const { id, payload, result } of jobs.filter((job) => job.result && job.payload.call)) {
    const isOwn = outside.calls[result.call]?.subject === payload.name;
    findings.require("one commit", isOwn, `${id} has the answer to another's call`);
    const isLate = book.dispossessed.has(result.call);
    findings.require("ownership", !isLate, `${id} has the result of an attempt that had lost it`);
  }
}

/** @type {(rig: Rig, api: Api, jobs: any[]) => Promise<void>} */
async function checkAttempts({ findings }, api, jobs) {
  const interrupted = findings.counter("attempts cut off and run again");
  for (const { id } of jobs.filter((job) => job.attempt_count > 1)) {
    for (const { outcome, error } of (await api.get(`/v1/jobs/${id}`)).attempts) {
      if (outcome === "interrupted") interrupted();
      findings.require("sandbox", !HARM.test(error), `${id} was harmed: ${error}`);
    }
  }
}
