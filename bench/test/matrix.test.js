import assert from "node:assert/strict";
import { test } from "node:test";

import { checkReceipts, ordersOf, receiptOf } from "../src/matrix/orders.js";
import { formatReading } from "../src/matrix/report.js";

test("receipts pass in any order, and fail if one is missing, doubled, cut short or wrong", () => {
  const orders = ordersOf(3, { pad: "xx", times: 5 });
  const receipts = orders.map((order) => ({ ...receiptOf(order), value: 5 }));
  checkReceipts(orders, receipts.toReversed());

  const [first, ...rest] = receipts;
  assert(first);
  for (const wrong of [{ n: 1 }, { length: 1 }, { value: 4 }]) {
    assert.throws(() => checkReceipts(orders, [{ ...first, ...wrong }, ...rest]));
  }
  assert.throws(() => checkReceipts(orders, rest), /3 orders have 2 receipts/);
});

test("a cost stands out if it more than doubles with the size, or could not be had", () => {
  const small = { wall: 0.000_4, processor: 0.000_123 };
  assert.equal(formatReading({ ...small, wall: 0.000_8 }, small), "800 µs / 120 µs");
  assert.equal(formatReading({ ...small, wall: 0.000_999 }, small), "**1 ms / 120 µs**");
  assert.equal(formatReading({ failure: "over 15 s" }, small), "**over 15 s**");
  assert.equal(formatReading({ failure: "a | b" }), "**failed**");
});
