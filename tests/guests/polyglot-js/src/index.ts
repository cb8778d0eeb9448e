// The twin of `../polyglot`, which says what each handler must do.

import {
  Abandon,
  again,
  Body,
  type CallError,
  type Connector,
  Fatal,
  raw,
  type Reply,
  Retry,
  Snooze,
  type Task,
} from "wharfie";

import { quirks } from "./quirks.js";

const HOUR = 3_600_000;

const outcome: Task<string> = (kind, ctx) => {
  ctx.state.add(`outcome-${kind}`);
  switch (kind) {
    case "again":
      return ctx.job.checkpoint() ?? again(0, { page: 2 });
    case "snooze":
      throw new Snooze(HOUR);
    case "abandon":
      throw new Abandon("not wanted");
    case "retry":
      throw new Retry("not now");
    case "fatal":
      ctx.describeFailure("NO_STOCK", { left: 0 });
      throw new Fatal("not ever");
  }
};

const details: Task = (_, ctx) => {
  const { job } = ctx;
  ctx.reportProgress(0.5, "half");
  return {
    id: job.id,
    queue: job.queue,
    content_type: job.contentType,
    colour: job.headers.colour ?? null,
    key: job.key ?? null,
    tags: job.tags,
    attempt: job.attempt,
    max_attempts: job.maxAttempts,
    idempotency_key: job.idempotencyKey,
  };
};

const state: Task = (payload, { state }) => {
  const before = state.get("kept-value") ?? null;
  state.set("kept-value", payload);
  state.set("kept-brief", true, { expiresIn: HOUR });
  state.set("kept-gone", true);
  state.delete("kept-gone");
  state.add("kept-total", 2);
  return { before, keys: [...state.keys("kept-")], total: state.get("kept-total") };
};

const spawn: Task = async (payload, ctx) => {
  const options = { delay: HOUR, priority: 3, key: "k", unique: "u", tags: ["t"], headers: { colour: "red" } };
  return {
    plain: ctx.enqueue("echo", payload),
    later: ctx.enqueue("echo", payload, options),
    refused: (await caught(() => ctx.enqueue("elsewhere", payload)))?.message,
  };
};

const steps: Task = async (payload, ctx) => {
  const kept = await ctx.step("keep", () => {
    ctx.state.add("stepped");
    return payload;
  });
  await ctx.sleep("nap", 1);
  return { kept, child: await ctx.call("child", "echo", payload) };
};

const blobs: Task<string> = (text, ctx) => {
  const writer = ctx.blobs.create("text/plain");
  writer.write(text);
  writer.write(text);
  const reader = ctx.blobs.open(writer.finish());
  return { id: reader.id, size: reader.size, content_type: reader.contentType, text: reader.text() };
};

const sql: Task<string> = async (body, ctx) => {
  const [db, insert] = [ctx.sql("db"), "INSERT INTO notes VALUES ($1, $2)"];
  const { affected } = await db.transaction((kept) => kept.query(insert, [1, body]));
  await caught(() =>
    db.transaction((undone) => {
      undone.query(insert, [2, body]);
      throw new Error("roll back");
    }),
  );
  const { rows } = db.query(`SELECT id, body, true AS yes, NULL AS nothing, '{"a": [1]}'::jsonb AS doc FROM notes`);
  return { affected, rows, code: (await caught(() => db.query("SELECT 1 / 0")))?.sqlState };
};

const log: Task<string> = (word) => {
  console.debug("debug", word);
  console.info("info %s", word);
  console.warn(`warn ${word}`);
  console.error("error", word);
  console.log("printed", word);
};

const config: Task = (_, ctx) => ({
  label: ctx.config("label"),
  absent: ctx.config("absent") ?? null,
  all: ctx.allConfig(),
  secret: ctx.secret("TOKEN"),
});

const http: Task = async (payload) => {
  const response = await fetch("http://api.upstream/orders?page=2", {
    method: "POST",
    headers: { "X-Colour": "red", "Content-Type": "application/json" },
    body: JSON.stringify(payload),
  });
  const refused = (await caught(() => fetch("http://127.0.0.1:1/")))?.message;
  return { status: response.status, seen: response.headers.get("X-Seen"), body: await response.json(), refused };
};

const crash: Task<string> = (word, ctx) => {
  ctx.state.add("crashed");
  explode(word);
};

function explode(word: string): never {
  throw new Error(`cannot cope with ${word}`);
}

// As packages do, which must not freeze it.
const { random } = Math;
random();

const chance: Task = () => ({
  random: [`${random()}`, crypto.randomUUID(), crypto.getRandomValues(new Uint32Array(2)).join()],
  now: Date.now(),
});

let jobs = 0;

const count: Task<{ fail?: boolean } | null> = (order) => {
  console.log("job", ++jobs);
  if (order?.fail) throw new Fatal("asked to fail");
  return jobs;
};

async function caught(call: () => unknown): Promise<CallError | undefined> {
  try {
    await call();
  } catch (error) {
    return error as CallError;
  }
}

const echo: Task = (payload) => payload;

const shout = raw(({ contentType, bytes }) => {
  const upper = bytes.map((byte) => (byte >= 97 && byte <= 122 ? byte - 32 : byte));
  return new Body(contentType, upper);
});

export const tasks = {
  echo,
  shout,
  outcome,
  details,
  state,
  spawn,
  steps,
  blobs,
  sql,
  log,
  config,
  http,
  crash,
  chance,
  count,
  quirks,
};

export const reply: Reply = async (request, ctx) => {
  ctx.state.add("requests");
  const { pathname: path, search } = new URL(request.url);
  if (path === "/crash") explode("the request");
  const { method, headers } = request;
  const seen = { method, path, query: search.slice(1), colour: headers.get("X-Colour"), body: await request.json() };
  return Response.json(seen, { status: 201, headers: { "X-Seen": "yes" } });
};

export const connector: Connector<number> = {
  synchronise(page) {
    const number = (page.cursor ?? 0) + 1;
    if (number > 2) return;
    page.record({ id: `doc-${number}`, title: `Document ${number}`, version: "1", binaries: [{ id: "text" }] });
    return { cursor: number, hasMore: number === 1 };
  },
  fetch: (binary) => `The text of ${binary.record}`,
};
