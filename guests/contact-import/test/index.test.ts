import assert from "node:assert/strict";
import { test } from "node:test";
import { TestWorker } from "wharfie/testing";

import * as handlers from "../src/index.js";

const CSV = '\ufeffName;Email\r\n"Lovelace; Ada";ADA@example.com\r\nNobody;none\r\nAlan;alan@example.com\r\n';

test("a retry sends only the batches that are left, and bad rows are reported", async () => {
  const statuses = [200, 503, 200];
  const onFetch = () => new Response("", { status: statuses.shift() });
  const worker = new TestWorker(handlers, { config: { batch_size: 1 }, onFetch });
  const upload = { file: worker.putBlob("text/csv", CSV) };
  assert.equal((await worker.run("any", upload)).kind, "retry");

  const { report, ...counts } = await worker.result<{ report: string }>("any", upload);
  assert.deepEqual(counts, { imported: 2, rejected: 1 });
  assert.equal(worker.blob(report)?.text(), "contact,fault\r\n2,email is not an address");
  const ada = [{ name: "Lovelace; Ada", email: "ada@example.com" }];
  const alan = [{ name: "Alan", email: "alan@example.com" }];
  assert.deepEqual(await Promise.all(worker.requests.map((request) => request.json())), [ada, alan, alan]);
});

test("a job with no usable file is not retried", async () => {
  const worker = new TestWorker(handlers);
  await assert.rejects(worker.result("any", {}), /fatal: .*`file`/);
  for (const [csv, cause] of Object.entries({
    "name,phone\nAda,1": /no column email/,
    'name,email\n"Ada,a': /not CSV/,
  })) {
    await assert.rejects(worker.result("any", { file: worker.putBlob("text/csv", csv) }), cause);
  }
});
