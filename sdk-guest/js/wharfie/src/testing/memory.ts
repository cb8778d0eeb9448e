// One attempt's host in memory. Its effects reach the world only with a commit.

import { type Body, decoder, toBody, toBytes, toJson } from "../body.js";
import { CONSOLE_LEVELS, format } from "../describe.js";
import type { Host, JobOptions, RawBody } from "../host.js";
import { parse, stringify } from "../json.js";
import { blobsOf, type Droppable, sqlOf } from "./outside.js";
import { type Enqueued, readable, refuse, type Stored, type World } from "./world.js";

export class Memory {
  /** Set when the host ends the run, whatever the handler does afterwards. */
  ending?: { kind: "retry" | "fatal"; message: string };
  readonly items: string[] = [];
  readonly channels: string[] = [];
  readonly rejected: { id: string; cause: string }[] = [];
  readonly host: Host;

  readonly #world: World;
  readonly #blobs = new Map<string, Body>();
  readonly #names = new Set<string>();
  #writes = new Map<string, Stored | undefined>();
  #jobs: Enqueued[] = [];
  #children: Enqueued[] = [];
  #open?: { name: string; writes: Map<string, Stored | undefined>; jobs: Enqueued[] };

  constructor(world: World, contentType = "application/json") {
    this.#world = world;
    const { job, config, secrets } = world;
    const toJob = (queue: string, body: RawBody, options?: JobOptions): Enqueued => ({
      id: `job_${++world.kept.ids}`,
      queue,
      payload: readable(body),
      ...(options && { options }),
    });
    this.host = {
      job: {
        id: () => job.id,
        contentType: () => contentType,
        headers: () => Object.entries(job.headers),
        key: () => job.key,
        tags: () => job.tags,
        attempt: () => job.attempt,
        maxAttempts: () => job.maxAttempts,
        checkpoint: () => (job.checkpoint === undefined ? undefined : toJson(job.checkpoint, "the checkpoint")),
        idempotencyKey: () => (this.#open ? `${job.id}/${this.#open.name}` : job.id),
        reportProgress: (fraction, message) => void (world.progress = { fraction, message }),
        describeFailure: (code, details) => void (world.failure = { code, details: parse(details) }),
      },
      state: this.#state(),
      steps: this.#steps(),
      enqueue: (queue, body, options) => {
        const added = toJob(queue, body, options);
        this.#jobs.push(added);
        return added.id;
      },
      addChild: (queue, body, options) => void this.#children.push(toJob(queue, body, options)),
      log: { write: (level, message) => void world.log.push({ level, message }) },
      config: {
        get: (key) => (Object.hasOwn(config, key) ? stringify(config[key]) : undefined),
        all: () => stringify(config),
      },
      secrets: { get: (name) => secrets[name] ?? refuse("other", "it is not in the test's `secrets`") },
      sql: sqlOf(world),
      blobs: blobsOf(world, this.#blobs),
      page: {
        addItem: (item) => void this.items.push(item),
        addChannel: (channel) => void this.channels.push(channel),
        reject: (id, cause) => void this.rejected.push({ id, cause }),
      },
      drop: (resource) => (resource as Droppable).onDrop?.(),
    };
  }

  /** Runs `call` with `fetch` and `console` leading to the world. */
  async within<T>(call: (host: Host) => Promise<T>): Promise<T> {
    const world = this.#world;
    const [realFetch, realConsole] = [globalThis.fetch, { ...console }];
    world.failure = undefined;
    globalThis.fetch = async (input, init) => {
      const request = new Request(input, { duplex: "half", ...init } as RequestInit);
      world.requests.push(request.clone());
      if (!world.onFetch) throw new TypeError("fetch failed: set `onFetch` to answer calls");
      return world.onFetch(request);
    };
    for (const [method, level] of CONSOLE_LEVELS) {
      console[method] = (...values: unknown[]) => this.host.log.write(level, format(values));
    }
    try {
      return await call(this.host);
    } finally {
      globalThis.fetch = realFetch;
      Object.assign(console, realConsole);
    }
  }

  commit(): void {
    const { kept, enqueued } = this.#world;
    this.#writes.forEach((stored, key) => (stored ? kept.state.set(key, stored) : kept.state.delete(key)));
    this.#blobs.forEach((blob, id) => kept.blobs.set(id, blob));
    enqueued.push(...this.#jobs);
    this.#discard();
  }

  #discard(): void {
    [this.#writes, this.#jobs] = [new Map(), []];
    this.#blobs.clear();
  }

  #state(): Host["state"] {
    const { kept } = this.#world;
    const read = (key: string) => {
      if (!key) refuse("invalid", "the state key is empty");
      const stored = (this.#writes.has(key) ? this.#writes : kept.state).get(key);
      return stored && stored.expiresAt > kept.now ? stored : undefined;
    };
    const write = (key: string, stored?: Stored) => {
      read(key);
      this.#writes.set(key, stored);
    };
    return {
      get: (key) => read(key)?.bytes,
      set: (key, bytes, expiresIn) => write(key, { bytes, expiresAt: kept.now + Number(expiresIn ?? Infinity) }),
      delete: write,
      add: (key, amount) => {
        const { bytes = toBytes("0"), expiresAt = Infinity } = read(key) ?? {};
        if (!/^-?\d+$/.test(decoder.decode(bytes))) refuse("invalid", "its value is not a whole number");
        write(key, { bytes: toBytes(`${BigInt(decoder.decode(bytes)) + amount}`), expiresAt });
      },
      listKeys: (prefix) => {
        const keys = [...new Set([...kept.state.keys(), ...this.#writes.keys()])];
        return { keys: keys.filter((key) => key.startsWith(prefix) && read(key)).sort() };
      },
    };
  }

  #end(kind: "retry" | "fatal", message: string): never {
    this.ending ??= { kind, message };
    throw new Error("the host has ended this run");
  }

  /** Tells whether the step is recalled, and then discards what led up to it. */
  #reach(name: string): boolean {
    if (this.ending) this.#end(this.ending.kind, this.ending.message);
    if (this.#open) this.#end("fatal", `step "${name}" began within step "${this.#open.name}"`);
    if (this.#names.has(name)) this.#end("fatal", `the step name "${name}" is used twice`);
    this.#names.add(name);
    const isRecalled = this.#world.kept.steps.has(name);
    if (isRecalled) this.#discard();
    return isRecalled;
  }

  #steps(): Host["steps"] {
    const world = this.#world;
    const { steps } = world.kept;
    const record = (name: string, recorded?: ReturnType<typeof steps.get>) => {
      this.#open = undefined;
      if (this.ending) return;
      steps.set(name, recorded);
      this.commit();
    };
    const waits = new Map<string, number>();
    const joined = (name: string) => steps.get(name) as Extract<ReturnType<typeof steps.get>, { tag: "join" }>;
    return {
      begin: (name) => {
        if (this.#reach(name)) return steps.get(name) as ReturnType<Host["steps"]["begin"]>;
        this.#open = { name, writes: new Map(this.#writes), jobs: [...this.#jobs] };
      },
      finish: (val) => record(this.#open?.name ?? "", { tag: "ok", val }),
      fail: (message, isFatal) => {
        if (!this.#open || (!isFatal && world.job.attempt < world.job.maxAttempts)) this.#end("retry", message);
        [this.#writes, this.#jobs] = [this.#open.writes, this.#open.jobs];
        record(this.#open.name, { tag: "err", val: message });
      },
      sleep: (name, duration) => {
        if (this.#reach(name)) return;
        record(name);
        world.advance(Number(duration));
      },
      waitForSignal: (signal) => {
        const count = (waits.get(signal) ?? 0) + 1;
        waits.set(signal, count);
        const name = count === 1 ? signal : `${signal} #${count}`;
        if (!this.#reach(name)) record(name);
        const hasCome = count === 1 && Object.hasOwn(world.signals, signal);
        return hasCome ? toBody(world.signals[signal], "the signal") : undefined;
      },
      join: (name) => {
        const children = this.#children.splice(0);
        if (!this.#reach(name)) {
          const results = children.map((child) => this.#runChild(child));
          const done = results.filter(({ tag }) => tag === "ok").length;
          this.#jobs.push(...children);
          record(name, {
            tag: "join",
            results,
            counts: { done, dead: results.length - done, cancelled: 0, expired: 0 },
          });
        }
        return joined(name).counts;
      },
      results: (name, start) => joined(name).results.slice(start),
    };
  }

  #runChild(child: Enqueued): ReturnType<Host["steps"]["results"]>[number] {
    const { onChild } = this.#world;
    if (!onChild) this.#end("fatal", "set `onChild` to give the results of children");
    try {
      return { tag: "ok", val: toBody(onChild(child), "the result") };
    } catch (error) {
      return { tag: "err", val: { id: child.id, state: "dead", message: (error as Error).message } };
    }
  }
}
