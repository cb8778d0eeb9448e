import assert from "node:assert/strict";
import { test } from "node:test";

import { Abandon, again, Body, checked, ensureOk, Fatal, raw, Retry, Snooze, type Task } from "wharfie";
import { TestWorker } from "wharfie/testing";

const workerOf = (task: Task<never>, settings = {}) => new TestWorker({ task }, settings);

test("only done and again commit", async () => {
  const endings: [unknown, string][] = [
    [1, "done"],
    [again(5, "next"), "again"],
    [new Snooze(5), "snooze"],
    [new Abandon("no"), "abandon"],
    [new Retry("no", { cause: new Fatal("inner") }), "retry"],
    [new TypeError("no"), "retry"],
    [new Error("no", { cause: new Fatal("inner") }), "fatal"],
    [{ toJSON: () => JSON.parse("{") }, "fatal"],
  ];
  for (const [ending, kind] of endings) {
    const worker = workerOf((_, ctx) => {
      ctx.state.add("runs");
      ctx.enqueue("next");
      if (ending instanceof Error) throw ending;
      return ending;
    });
    assert.equal((await worker.run("any")).kind, kind);
    const commits = kind === "done" || kind === "again" ? 1 : 0;
    assert.deepEqual([worker.state("runs") ?? 0, worker.enqueued.length], [commits, commits], kind);
  }
});

test("a payload is JSON unless its handler is raw, and a queue needs a handler", async () => {
  const worker = new TestWorker({ tasks: { json: (payload) => payload, bytes: raw((body) => body.text()) } });
  assert.deepEqual(await worker.result("json", new Body("text/plain", "\ufeff[1]\r\n")), [1]);
  assert.equal(await worker.result("json", new Body("text/plain", "")), null);
  assert.equal(await worker.result("bytes", new Body("text/plain", "{")), "{");
  await assert.rejects(worker.result("json", new Body("text/plain", "{")), /fatal: the payload is not JSON/);
  await assert.rejects(worker.result("json", new Uint8Array([34, 255, 34])), /fatal: the payload is not JSON/);
  await assert.rejects(worker.result("toString"), /fatal: no handler takes the queue "toString"/);
});

test("a schema's issues are fatal and name their fields", async () => {
  const schema = { "~standard": { validate: () => ({ issues: [{ message: "too low", path: ["a", { key: 0 }] }] }) } };
  await assert.rejects(workerOf(checked(schema, () => 1)).result("any"), /fatal: .*`a\.0`: too low/);
});

test("an option that is misspelt or would wrap round is refused", async () => {
  for (const options of [{ dealy: 1 }, { delay: -1 }, { delay: "1s" }, { priority: 40_000 }, { replace: true }]) {
    const { kind, message } = await workerOf((_, ctx) => ctx.enqueue("next", 1, options as object)).run("any");
    assert.equal(kind, "fatal");
    assert.match(message ?? "", new RegExp(Object.keys(options).join()));
  }
});

test("a status decides between a retry and a fatal failure", async () => {
  for (const [status, kind] of Object.entries({
    200: "done",
    302: "fatal",
    401: "retry",
    404: "fatal",
    503: "retry",
  })) {
    const onFetch = () => new Response("the\nreason", { status: Number(status) });
    const outcome = await workerOf(async () => (await ensureOk(fetch("http://api.upstream"))).ok, { onFetch }).run(
      "any",
    );
    assert.equal(outcome.kind, kind);
    assert.ok(outcome.result ?? outcome.message?.includes(`${status}: the reason`));
  }
});

test("a transaction that throws rolls back, and whole numbers stay exact", async () => {
  const task: Task = async (_, ctx) => {
    await ctx
      .sql("db")
      .transaction(() => Promise.reject(new Error()))
      .catch(() => {});
    const { rows } = await ctx.sql("db").transaction((open) => open.query("SELECT $1", [new Date(0)]));
    assert.deepEqual(rows, [{ small: 1, large: 2n ** 60n }]);
  };
  const worker = workerOf(task, { onSql: () => [{ small: 1n, large: 2n ** 60n }] });
  await worker.result("any");
  assert.deepEqual(
    worker.statements.map(({ text }) => text),
    ["BEGIN", "ROLLBACK", "BEGIN", "SELECT $1", "COMMIT"],
  );
  assert.deepEqual(worker.statements[3]?.parameters, ["1970-01-01T00:00:00.000Z"]);
});

test("a context is of no use once its job has ended", async () => {
  let late = () => {};
  await workerOf((_, { state }) => void (late = () => state.set("late", 1))).result("any");
  assert.throws(late, /this job has ended/);
});

test("a retry recalls finished steps, and catching a step's failure does not hide it", async () => {
  const ran: string[] = [];
  const worker = workerOf(async (_, ctx) => {
    const first = await ctx.step("first", () => {
      ran.push("first");
      ctx.state.add("firsts");
      return new Date(0);
    });
    await ctx.step("second", () => assert.ok(ran.push("second") > 2)).catch(() => {});
    return first;
  });
  assert.equal((await worker.run("any")).kind, "retry");
  assert.equal(await worker.result("any"), "1970-01-01T00:00:00.000Z");
  assert.deepEqual([ran, worker.state("firsts")], [["first", "second", "second"], 1]);
});

test("a flow gets its signals and its children's ends", async () => {
  const task: Task = async (_, ctx) => {
    const [signal, absent] = [await ctx.waitForSignal("go", 1), await ctx.waitForSignal("never", 1)];
    const joined = await ctx.fanOut(
      "all",
      [1, 0].map((payload) => ({ queue: "invert", payload })),
    );
    const ends = Array.from(joined.results(), (result) => (result.ok ? result.body.json() : result.state));
    return [signal?.json(), absent, ends, await ctx.call("one", "invert", 4)];
  };
  const onChild = ({ payload }: { payload: number }) => (payload ? 1 / payload : assert.fail());
  assert.deepEqual(await workerOf(task, { signals: { go: 7 }, onChild }).result("any"), [7, null, [1, "dead"], 0.25]);
});

test("a flow may wait for one signal again", async () => {
  const task: Task = async (_, ctx) => {
    const votes = [];
    for (let vote; (vote = await ctx.waitForSignal("vote", 1));) votes.push(vote.json());
    return votes;
  };
  assert.deepEqual(await workerOf(task, { signals: { vote: 7 } }).result("any"), [7]);
});

test("an ArrayBuffer goes as bytes, and not as an empty object", async () => {
  const bytes = Uint8Array.of(1, 255);
  const task: Task = (_, ctx) => void ctx.sql("db").query("SELECT $1", [bytes.buffer]);
  const worker = workerOf(task, { onSql: () => 1 });
  await worker.result("any");
  assert.deepEqual(worker.statements[0]?.parameters, [bytes]);
  const lengths = new TestWorker({ task: raw((body) => [body.contentType, body.bytes.length]) });
  assert.deepEqual(await lengths.result("any", bytes.buffer), ["application/octet-stream", 2]);
});

test("whole numbers past 2^53 keep every digit", async () => {
  const text = String.raw`{"id":9007199254740993,"more":[-18446744073709551616,9007199254740991,1e+300,0.12345678901234568],"bigint1":"\"9007199254740993"}`;
  const worker = workerOf((payload: { id: unknown; more: unknown[] }, ctx) => {
    ctx.state.set("kept", payload);
    return [
      payload.id,
      payload.more.map((number) => typeof number),
      new TextDecoder().decode(ctx.state.getBytes("kept")),
    ];
  });
  const types = ["bigint", "number", "number", "number"];
  assert.deepEqual(await worker.result("any", new Body("application/json", text)), [9007199254740993n, types, text]);
});
