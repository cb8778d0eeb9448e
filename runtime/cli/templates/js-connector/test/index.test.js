import assert from "node:assert/strict";
import { test } from "node:test";
import { TestConnector } from "wharfie/testing";

import * as handlers from "../src/index.js";

test("each document is read once and has its text", async () => {
  const connector = new TestConnector(handlers, { config: { documents: 250 } });
  assert.equal((await connector.synchronise()).items.length, 250);

  connector.config.documents = 251;
  const { items } = await connector.synchronise();
  assert.deepEqual(
    items.map(({ id }) => id),
    ["doc-251"],
  );
  assert.equal((await connector.fetch({ id: "text", record: "doc-251" })).text(), "The text of doc-251\n");
});
