import assert from "node:assert/strict";
import { test } from "node:test";

import { BackOff, type Connector, Gone, type Reply, Snooze } from "wharfie";
import { TestConnector, TestWorker } from "wharfie/testing";

test("a reply's status follows from what its handler does, and a failure stays in the log", async () => {
  const reply: Reply = async (request) => {
    const order = await request.json();
    if (order === "snooze") throw new Snooze(1_500);
    if (order === "crash") throw new Error("private");
    return order ?? undefined;
  };
  const worker = new TestWorker({ reply });
  const post = (body: string) => worker.reply(new Request("http://hook/", { method: "POST", body }));
  assert.deepEqual(await (await post("[1]")).json(), [1]);
  assert.deepEqual([(await post("")).status, (await post("{")).status], [204, 400]);
  assert.equal((await post('"snooze"')).headers.get("retry-after"), "2");
  assert.doesNotMatch(await (await post('"crash"')).text(), /private/);
  assert.match(worker.log[0]?.message ?? "", /private/);
});

test("a connector's pages follow its cursor, and its errors become stops", async () => {
  const connector: Connector<number> = {
    synchronise(page) {
      const cursor = (page.cursor ?? 0) + 1;
      page.record({
        id: `${cursor}`,
        title: "A",
        size: cursor === 2 ? ({ toJSON: () => JSON.parse("{") } as never) : 1,
      });
      return { cursor, hasMore: cursor < 2 };
    },
    fetch: () => Promise.reject(new Gone()),
    dispose: () => Promise.reject(new BackOff("connection", 5)),
  };
  const tested = new TestConnector({ connector });
  const { items, rejected } = await tested.synchronise();
  assert.deepEqual([items, rejected[0]?.id], [[{ kind: "record", id: "1", title: "A", size: 1 }], "2"]);
  assert.equal((await tested.synchronise()).items[0]?.id, "3");
  await assert.rejects(tested.fetch({ id: "a", record: "1" }), /gone/);
  await assert.rejects(tested.discover(), /unsupported/);
  const cause = { tag: "back-off", val: { scope: "connection", delay: 5n } };
  await assert.rejects(tested.dispose({ id: "1" }), { cause });
});

test("a null cursor leaves the last one in place", async () => {
  const seen: unknown[] = [];
  const connector: Connector<string> = { synchronise: (page) => ({ cursor: seen.push(page.cursor) > 1 ? null : "a" }) };
  const tested = new TestConnector({ connector });
  for (let poll = 0; poll < 3; poll++) await tested.synchronise();
  assert.deepEqual(seen, [undefined, "a", "a"]);
});

test("an error page does not pass for a binary", async () => {
  const connector: Connector = { synchronise() {}, fetch: ({ id }) => new Response("text", { status: Number(id) }) };
  const tested = new TestConnector({ connector });
  assert.equal((await tested.fetch({ id: "200", record: "1" })).text(), "text");
  await assert.rejects(tested.fetch({ id: "503", record: "1" }), /retry: .*answered 503: text/);
});
