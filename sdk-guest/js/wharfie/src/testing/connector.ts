// Runs a connector, and keeps its cursors.

import { type Body, toBody } from "../body.js";
import type { Channel, Disposal, Entry, Period, WantedBinary } from "../connector.js";
import type { Result } from "../host.js";
import { type Source, type Stop, toSource } from "../source.js";
import { Memory } from "./memory.js";
import { TestWorker } from "./worker.js";

const ONLY_CHANNEL: Channel = { id: "default", title: "default" };

/** What all the pages of a pass held. */
export interface Found {
  items: (Partial<Entry> & { kind: string; id: string })[];
  channels: Channel[];
  rejected: { id: string; cause: string }[];
}

/** A call that stops throws an error, whose `cause` has the `tag` of the stop. */
export class TestConnector extends TestWorker {
  /** As JSON, by channel. Clear it for a reset. */
  readonly cursors = new Map<string, string | undefined>();

  synchronise(channel = ONLY_CHANNEL): Promise<Found> {
    const read = (source: Source, cursor?: string) => source.synchronise(JSON.stringify(channel), cursor);
    return this.#pass(read, channel.id);
  }

  discover(): Promise<Found> {
    return this.#pass((source, cursor) => source.discover(cursor));
  }

  backfill({ since, until }: Period = {}, channel = ONLY_CHANNEL): Promise<Found> {
    const [from, to] = [since?.toISOString(), until?.toISOString()];
    return this.#pass((source, cursor) => source.backfill(JSON.stringify(channel), from, to, cursor));
  }

  async fetch(binary: WantedBinary): Promise<Body> {
    return this.blob(await this.#call((source) => source.fetch(JSON.stringify(binary)))) as Body;
  }

  dispose(record: Disposal): Promise<void> {
    return this.#call((source) => source.dispose(JSON.stringify(record)));
  }

  notify(payload: unknown, headers: Record<string, string> = {}): Promise<string[] | undefined> {
    return this.#call((source) => source.notify(toBody(payload, "the payload"), Object.entries(headers)));
  }

  async #pass(read: (source: Source, cursor?: string) => ReturnType<Source["discover"]>, channel?: string) {
    const found: Found = { items: [], channels: [], rejected: [] };
    let cursor = channel === undefined ? undefined : this.cursors.get(channel);
    for (;;) {
      const memory = new Memory(this);
      const next = await this.#call((source) => read(source, cursor), memory);
      if (next.hasMore && (next.cursor ?? cursor) === cursor) throw new Error("there is more, but the cursor stayed");
      found.items.push(...memory.items.map((json) => JSON.parse(json)));
      found.channels.push(...memory.channels.map((json) => JSON.parse(json)));
      found.rejected.push(...memory.rejected);
      cursor = next.cursor ?? cursor;
      if (channel !== undefined) this.cursors.set(channel, cursor);
      if (!next.hasMore) return found;
    }
  }

  async #call<T>(call: (source: Source) => Promise<Result<T, Stop>>, memory = new Memory(this)): Promise<T> {
    const { connector } = this.handlers;
    if (!connector) throw new Error("the worker exports no `connector`");
    const { tag, val } = await memory.within((host) => call(toSource(host, connector)));
    if (tag === "err") {
      const why = "val" in val && typeof val.val === "string" ? `: ${val.val}` : "";
      throw new Error(`the call stopped with ${val.tag}${why}`, { cause: val });
    }
    memory.commit();
    return val;
  }
}
