// What only JavaScript can get wrong. The payload names the case.

import type { Context, Task } from "wharfie";

const API = "http://api.upstream";
const large = () => "x".repeat(3_000_000);

const text = (call: Promise<Response>) => call.then((response) => response.text()).catch(String);
const post = (url: string, body: BodyInit) => text(fetch(url, { method: "POST", body }));

let [visits, leftovers] = [0, 0];

const CASES: Record<string, (ctx: Context) => unknown> = {
  /** The mock gives back what it is sent. */
  async bodies(ctx) {
    const blob = ctx.blobs.open(await ctx.blobs.put("text/plain", large()));
    const copy = await fetch(API, { method: "PUT", body: blob.stream() });
    const parts = new FormData();
    parts.set("field", "value");
    return {
      parts: /name="field"\r\n\r\nvalue/.test(await post(API, parts)),
      large: (await post(API, large())) === large(),
      streamed: ctx.blobs.open(await ctx.blobs.put("text/plain", copy)).size,
      form: await post(API, new URLSearchParams({ a: "é" })),
      request: await text(fetch(new Request(API, { method: "POST", body: "made before" }))),
    };
  },

  refused: () => Promise.all(["x", large()].map((body) => post("http://127.0.0.1:1/", body))),

  /** The mock answers neither of the pair until it has both. */
  together: () => Promise.all([post(`${API}/pair`, "a"), post(`${API}/pair`, "b")]),

  broken: () => text(fetch(`${API}/broken`)),

  aborted: () => text(fetch(`${API}/never`, { signal: AbortSignal.timeout(20) })),

  /** The bindings' values and errors come from another realm. */
  realm(ctx) {
    ctx.state.set("realm", 1);
    const bytes = ctx.state.getBytes("realm");
    try {
      ctx.state.get(1 as never);
    } catch (error) {
      return [bytes instanceof Uint8Array, bytes?.buffer instanceof ArrayBuffer, error instanceof TypeError];
    }
  },

  /** Gives how often the timers that earlier jobs left behind have fired. */
  async leave() {
    await new Promise((resolve) => setTimeout(resolve, 20));
    setInterval(() => leftovers++, 1);
    void (async () => {
      for (let turn = 0; turn < 20; turn++) await Promise.resolve();
      setTimeout(() => leftovers++, 1);
    })();
    return { visits: ++visits, leftovers };
  },

  async swallow(ctx) {
    try {
      await ctx.sleep("nap", 1);
      await ctx.step("shaky", () => {
        if (ctx.job.attempt === 1) throw new Error("not yet");
      });
      return "waited";
    } catch {
      return "swallowed";
    }
  },
};

export const quirks: Task<string> = (name, ctx) => CASES[name]?.(ctx);
