// A connector as the WIT's `source`.

import { Body, fromJson, toBytes, toJsonText } from "./body.js";
import type { Channel, Connector, Next, Page } from "./connector.js";
import { Context } from "./context.js";
import { describe } from "./describe.js";
import { Abandon, BackOff, Gone, isLasting, milliseconds, Snooze } from "./errors.js";
import { Attempt, type Host, type RawBody, type Result } from "./host.js";
import { ensureOk } from "./http.js";

export type Stop =
  | { tag: "retry" | "fatal"; val: string }
  | { tag: "back-off"; val: { scope: BackOff["scope"]; delay: bigint } }
  | { tag: "gone" | "unsupported" };

export type Source = ReturnType<typeof toSource>;

export function toSource(host: Host, connector: Connector) {
  async function run<T>(
    name: keyof Connector,
    call: (all: Required<Connector>, ctx: Context, attempt: Attempt) => Promise<T>,
  ): Promise<Result<T, Stop>> {
    if (!connector[name]) return { tag: "err", val: { tag: "unsupported" } };
    const attempt = new Attempt(host);
    try {
      return { tag: "ok", val: await call(connector as Required<Connector>, new Context(attempt), attempt) };
    } catch (error) {
      return { tag: "err", val: toStop(error) };
    } finally {
      attempt.end();
    }
  }

  return {
    discover: (cursor?: string) =>
      run("discover", async (all, ctx, attempt) => {
        const add = (channel: Channel) => attempt.host.page.addChannel(toJsonText(channel, "the channel"));
        return toNext(await all.discover({ ...toPage(attempt, "null", cursor), add }, ctx));
      }),
    synchronise: (channel: string, cursor?: string) =>
      run("synchronise", async (all, ctx, attempt) =>
        toNext(await all.synchronise(toPage(attempt, channel, cursor), ctx)),
      ),
    backfill: (channel: string, since?: string, until?: string, cursor?: string) =>
      run("backfill", async (all, ctx, attempt) => {
        const [from, to] = [since, until].map((time) => (time ? new Date(time) : undefined));
        return toNext(await all.backfill({ ...toPage(attempt, channel, cursor), since: from, until: to }, ctx));
      }),
    fetch: (json: string) =>
      run("fetch", async (all, ctx) => {
        const binary = JSON.parse(json);
        const content = await all.fetch(binary, ctx);
        // An error page must not pass for the document.
        if (content instanceof Response) await ensureOk(content);
        return ctx.blobs.put(binary.content_type ?? "application/octet-stream", content);
      }),
    dispose: (json: string) => run("dispose", async (all, ctx) => all.dispose(JSON.parse(json), ctx)),
    notify: ({ contentType, bytes }: RawBody, headers: [string, string][]) =>
      run("notify", async (all, ctx) => {
        const notification = { body: new Body(contentType, bytes), headers: Object.fromEntries(headers) };
        return (await all.notify(notification, ctx))?.map(String);
      }),
  };
}

function toPage(attempt: Attempt, channel: string, cursor: string | undefined): Page {
  const reject = (id: string, cause: unknown) => attempt.host.page.reject(String(id), String(cause));
  const adder = (kind: string) => (item: { id: string }) => {
    let json;
    try {
      json = toJsonText({ ...item, kind }, "the item");
    } catch (error) {
      return reject(item.id, (error as Error).message);
    }
    attempt.host.page.addItem(json);
  };
  return {
    channel: JSON.parse(channel),
    cursor: cursor === undefined ? undefined : fromJson(toBytes(cursor), "the cursor"),
    record: adder("record"),
    aggregation: adder("aggregation"),
    auditEvent: adder("audit-event"),
    removal: (id) => adder("removal")({ id }),
    reject,
  };
}

function toNext(next: Next | void) {
  const { cursor, hasMore, delay } = next ?? {};
  return {
    // Sources give `null` for "no new token". If that were kept, the next poll would read everything again.
    cursor: cursor === undefined || cursor === null ? undefined : toJsonText(cursor, "the cursor"),
    hasMore: Boolean(hasMore),
    delay: delay === undefined ? undefined : milliseconds("the delay", delay),
  };
}

function toStop(error: unknown): Stop {
  if (error instanceof Gone) return { tag: "gone" };
  if (error instanceof Snooze) {
    const scope = error instanceof BackOff ? error.scope : "channel";
    return { tag: "back-off", val: { scope, delay: BigInt(error.delay) } };
  }
  return { tag: error instanceof Abandon || isLasting(error) ? "fatal" : "retry", val: describe(error) };
}
