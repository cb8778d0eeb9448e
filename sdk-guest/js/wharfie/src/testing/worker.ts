// Runs tasks and the reply handler through the same code as a component does.

import { fromJson, toBody } from "../body.js";
import type { Connector } from "../connector.js";
import { type Reply, runReply } from "../reply.js";
import { runTask, type Tasks } from "../task.js";
import { Memory } from "./memory.js";
import { readable, World } from "./world.js";

export interface Handlers extends Tasks {
  reply?: Reply;
  connector?: Connector;
}

export interface TestOutcome {
  kind: "done" | "again" | "snooze" | "abandon" | "retry" | "fatal";
  /** A `Body`, unless it is JSON. */
  result?: unknown;
  delay?: number;
  checkpoint?: unknown;
  message?: string;
}

type Setting = "config" | "secrets" | "signals" | "onFetch" | "onSql" | "onChild";

/** A run replaces the global `fetch` and `console` while it lasts, so make one at a time. */
export class TestWorker extends World {
  protected readonly handlers: Handlers;

  /** Takes the worker's module. */
  constructor(handlers: Handlers, settings: Partial<Pick<World, Setting>> = {}) {
    super();
    this.handlers = handlers;
    Object.assign(this, settings);
  }

  /** Makes one attempt. After a `retry` or a `snooze`, the next recalls the steps that were made. */
  async run(queue: string, payload?: unknown): Promise<TestOutcome> {
    const { contentType, bytes } = toBody(payload, "the payload");
    const memory = new Memory(this, contentType);
    const { tag, val } = await memory.within(async (host) => runTask(host, this.handlers, queue, bytes));
    const kind = memory.ending?.kind ?? tag;
    if (kind !== "retry" && kind !== "snooze") this.kept.steps.clear();
    if (memory.ending) return memory.ending;
    if (tag === "done" || tag === "again") memory.commit();
    if (tag === "done") return { kind, result: readable(val) };
    if (tag === "again") return { kind, delay: Number(val.delay), checkpoint: fromJson(val.checkpoint, "it") };
    return tag === "snooze" ? { kind, delay: Number(val) } : { kind, message: val };
  }

  /** Like `run`, but gives the result, and throws for any other outcome. */
  async result<T = unknown>(queue: string, payload?: unknown): Promise<T> {
    const { kind, result, message } = await this.run(queue, payload);
    if (kind !== "done") throw new Error(`the outcome is ${kind}${message ? `: ${message}` : ""}`);
    return result as T;
  }

  async reply(request: Request): Promise<Response> {
    const { reply } = this.handlers;
    if (!reply) throw new Error("the worker exports no `reply`");
    const [memory, { method, url }, headers] = [new Memory(this), request, [] as [string, string][]];
    request.headers.forEach((text, name) => headers.push([name, text]));
    const question = { method, url, headers, body: new Uint8Array(await request.arrayBuffer()) };
    const { body, ...head } = await memory.within((host) => runReply(host, reply, question));
    if (head.status < 500) memory.commit();
    return new Response(body.length ? (body as BodyInit) : null, head);
  }
}
