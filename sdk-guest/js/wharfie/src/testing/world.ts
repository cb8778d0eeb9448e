// What outlives an attempt in a test: committed data, and stand-ins for the outside.

import { Body, fromJson, toBody, toJson } from "../body.js";
import type { Counts, Host, JobOptions, Level } from "../host.js";

export interface Enqueued {
  id: string;
  queue: string;
  /** A `Body`, unless it is JSON. */
  payload: unknown;
  options?: JobOptions;
}

export interface Statement {
  upstream: string;
  /** A transaction shows as `BEGIN`, and `COMMIT` or `ROLLBACK`. */
  text: string;
  parameters: unknown[];
}

export interface Stored {
  bytes: Uint8Array;
  expiresAt: number;
}

export type Recorded =
  ReturnType<Host["steps"]["begin"]> | { tag: "join"; counts: Counts; results: ReturnType<Host["steps"]["results"]> };

export class World {
  config: Record<string, unknown> = {};
  secrets: Record<string, string> = {};
  /** The details of the next job. */
  job = {
    id: "job_1",
    headers: {} as Record<string, string>,
    key: undefined as string | undefined,
    tags: [] as string[],
    attempt: 1,
    maxAttempts: 3,
    checkpoint: undefined as unknown,
  };
  /** Payloads for the first `waitForSignal` of each name. Any other wait times out. */
  signals: Record<string, unknown> = {};

  /** Answers `fetch`. */
  onFetch?: (request: Request) => Response | Promise<Response>;
  /** Gives a statement's rows, or how many it changed. */
  onSql?: (statement: Statement) => Record<string, unknown>[] | number;
  /** Gives the result of a child that is awaited. If it throws, the child is dead. */
  onChild?: (child: Enqueued) => unknown;

  readonly enqueued: Enqueued[] = [];
  readonly requests: Request[] = [];
  readonly statements: Statement[] = [];
  readonly log: { level: Level; message: string }[] = [];
  progress?: { fraction: number; message: string };
  /** What the last attempt gave to `describeFailure`. */
  failure?: { code: string; details: unknown };

  /** For the host in memory. */
  readonly kept = {
    now: 0,
    ids: 1,
    state: new Map<string, Stored>(),
    blobs: new Map<string, Body>(),
    steps: new Map<string, Recorded>(),
  };

  state<T = unknown>(key: string): T | undefined {
    const stored = this.kept.state.get(key);
    return stored && stored.expiresAt > this.kept.now ? fromJson<T>(stored.bytes, "the value") : undefined;
  }

  setState(key: string, value: unknown): void {
    this.kept.state.set(key, { bytes: toJson(value, "the value"), expiresAt: Infinity });
  }

  /** Lets keys expire. */
  advance(milliseconds: number): void {
    this.kept.now += milliseconds;
  }

  putBlob(contentType: string, content: Uint8Array | string): string {
    const id = `blob_${++this.kept.ids}`;
    this.kept.blobs.set(id, new Body(contentType, content));
    return id;
  }

  blob(id: string): Body | undefined {
    return this.kept.blobs.get(id);
  }
}

export function readable({ contentType, bytes }: ReturnType<typeof toBody>): unknown {
  const body = new Body(contentType, bytes);
  return contentType === "application/json" ? body.json() : body;
}

/** Throws as the bindings do. */
export function refuse(tag: string, val: string): never {
  throw Object.assign(new Error(val), { payload: { tag, val } });
}
