// The payloads of `bench/guests/chores`, and the check of what came of them.

import assert from "node:assert/strict";

/** @import { Rig } from "./rig.js" */
/** @import { Cell, Receipt } from "./types.js" */
/** @typedef {{ n: number, pad?: string, chore?: string, times?: number }} Order */

export const MB = 1_000_000;
/** About what `{"n":1234,"pad":""}` takes. */
const FRAME_BYTES = 20;
const LARGE_PAYLOADS = 10;

/**
 * Orders numbered from 0. With no `details`, each takes about 10 bytes.
 * @param {number} count
 * @param {Omit<Order, "n">} [details]
 * @returns {Order[]}
 */
export function ordersOf(count, details) {
  return Array.from({ length: count }, (_, n) => ({ n, ...details }));
}

/**
 * What a guest gives for an order with no chore.
 * @param {Order} order
 * @returns {Receipt}
 */
export function receiptOf({ n, pad = "" }) {
  return { n, length: pad.length, value: 0 };
}

/** @param {object} value */
export const encode = (value) => Buffer.from(JSON.stringify(value));

/** @param {Buffer | string} json */
export const decode = (json) => JSON.parse(json.toString());

/**
 * Throws unless each order has exactly one receipt, with the right length and `value`.
 * @param {Order[]} orders
 * @param {Receipt[]} receipts
 * @param {number} [value] By default, the times that the chore was asked for.
 */
export function checkReceipts(orders, receipts, value) {
  assert.equal(
    receipts.length,
    orders.length,
    `${orders.length} orders have ${receipts.length} receipts`,
  );
  const sorted = receipts.toSorted((a, b) => a.n - b.n);
  for (const [index, order] of orders.entries()) {
    const { n, length, value: given } = sorted[index] ?? {};
    const expected = { ...receiptOf(order), value: value ?? order.times ?? 0 };
    assert.deepEqual({ n, length, value: given }, expected);
  }
}

/**
 * The cells that take payloads of 10 B, 10 KB and 1 MB one way. The first two grow in number, and the last in size.
 * @template Outside
 * @param {string} way
 * @param {[number, number]} counts Of the first two.
 * @param {(rig: Rig, orders: Order[], units: number, outside: Outside) => Promise<unknown>} run
 * @returns {Cell<Outside>[]}
 */
export function bySize(way, [tiny, medium], run) {
  /** @type {(count: number, bytes: number) => Order[]} */
  const padded = (count, bytes) => ordersOf(count, { pad: "x".repeat(bytes - FRAME_BYTES) });
  return [
    {
      name: `${way}: # of 10 B`,
      size: tiny,
      per: "job",
      run: (rig, jobs, outside) => run(rig, ordersOf(jobs), jobs, outside),
    },
    {
      name: `${way}: # of 10 KB`,
      size: medium,
      per: "job",
      run: (rig, jobs, outside) => run(rig, padded(jobs, 10_000), jobs, outside),
    },
    {
      name: `${way}: ${LARGE_PAYLOADS} of # MB`,
      size: 1,
      per: "MB",
      run: (rig, size, outside) =>
        run(rig, padded(LARGE_PAYLOADS, size * MB), LARGE_PAYLOADS * size, outside),
    },
  ];
}
