import assert from "node:assert/strict";
import { test } from "node:test";
import { TestWorker } from "wharfie/testing";

import * as handlers from "../src/index.js";

test("greets by name and ignores other fields", async () => {
  const result = await new TestWorker(handlers).result("any", { name: "Ada", age: 36 });
  assert.deepEqual(result, { greeting: "Hello, Ada!" });
});

test("a job with no name is not retried", async () => {
  const outcome = await new TestWorker(handlers).run("any", {});
  assert.equal(outcome.kind, "fatal");
  assert.match(outcome.message ?? "", /`name`/);
});
