import assert from "node:assert/strict";
import { test } from "node:test";

import { format, frames } from "../wharfie/src/describe.js";

test("a stack keeps the author's frames only, at their own lines", () => {
  const origins = { files: ["src/a.ts", null], lines: "0,0,7 10,0,9\n0,1,3" };
  const stack = "f@bundle.js:1:10\nasync*g/<@bundle.js:1:11\n@bundle.js:1:1\nrun@bundle.js:2:1\nx@initializer.js:1:1\n";
  assert.deepEqual(frames(stack, origins), ["f (src/a.ts:7)", "g (src/a.ts:9)", "src/a.ts:7"]);
});

test("console takes any value", () => {
  const loop: unknown[] = [];
  loop.push(loop);
  assert.equal(
    format(["%s is 100%%", "a", { b: 1n, c: new Set([2]) }, undefined]),
    'a is 100% {"b":"1","c":[2]} undefined',
  );
  assert.match(format([loop]), /cannot be written/);
});
