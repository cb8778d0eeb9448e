// What the layer needs of a host, in the shapes of the WIT's bindings. A component has the real one
// and `wharfie/testing` one in memory. A refused call throws an error with the cause as `payload`.

import { CallError, type Refusal } from "./errors.js";

export interface RawBody {
  contentType: string;
  bytes: Uint8Array;
}

export type Result<T, E> = { tag: "ok"; val: T } | { tag: "err"; val: E };
export type Level = "debug" | "info" | "warn" | "error";

/** How a new job differs from a plain one. Lengths of time are in milliseconds. */
export interface JobOptions {
  delay?: number;
  at?: Date;
  /** Higher starts first. */
  priority?: number;
  /** The job expires if it has not started this long after it fell due. */
  ttl?: number;
  attempts?: number;
  headers?: Record<string, string>;
  /** Jobs of one queue with one key run one at a time, in order. */
  key?: string;
  /** An unfinished job of the queue with the same value, a twin, stands for this one. */
  unique?: string;
  /** With `unique`: a waiting twin takes this payload, and a running one is followed by this job. */
  replace?: boolean;
  tags?: string[];
}

/** How many children ended in each way. */
export interface Counts {
  done: number;
  dead: number;
  cancelled: number;
  expired: number;
}

export interface ChildFailure {
  id: string;
  state: string;
  message: string;
}

export type SqlValue =
  | { tag: "null"; val?: undefined }
  | { tag: "boolean"; val: boolean }
  | { tag: "integer"; val: bigint }
  | { tag: "float"; val: number }
  | { tag: "text" | "json"; val: string }
  | { tag: "bytes"; val: Uint8Array };

export interface SqlRows {
  columns: { name: string; typeName: string }[];
  rows: SqlValue[][];
  affected: bigint;
}

export interface RawTransaction {
  query(statement: string, parameters: SqlValue[]): SqlRows;
}

export interface RawReader {
  size(): bigint;
  contentType(): string;
  read(most: number): Uint8Array;
  seek(offset: bigint): void;
}

export interface RawWriter {
  write(bytes: Uint8Array): void;
}

export interface Host {
  job: {
    id(): string;
    contentType(): string;
    headers(): [string, string][];
    key(): string | undefined;
    tags(): string[];
    attempt(): number;
    maxAttempts(): number;
    checkpoint(): Uint8Array | undefined;
    idempotencyKey(): string;
    reportProgress(fraction: number, message: string): void;
    describeFailure(code: string, details: string): void;
  };
  state: {
    get(key: string): Uint8Array | undefined;
    set(key: string, value: Uint8Array, expiresIn: bigint | undefined): void;
    delete(key: string): void;
    add(key: string, amount: bigint): void;
    listKeys(prefix: string, after: string | undefined, limit: number): { keys: string[]; next?: string };
  };
  enqueue(queue: string, payload: RawBody, options?: JobOptions): string;
  addChild(queue: string, payload: RawBody, options?: JobOptions): void;
  steps: {
    begin(name: string): Result<Uint8Array, string> | undefined;
    finish(value: Uint8Array): void;
    fail(message: string, isFatal: boolean): void;
    sleep(name: string, duration: bigint): void;
    waitForSignal(name: string, timeout: bigint): RawBody | undefined;
    join(name: string): Counts;
    results(name: string, start: number): Result<RawBody, ChildFailure>[];
  };
  log: { write(level: Level, message: string): void };
  config: { get(key: string): string | undefined; all(): string };
  secrets: { get(name: string): string };
  sql: {
    query(upstream: string, statement: string, parameters: SqlValue[]): SqlRows;
    Transaction: { begin(upstream: string): RawTransaction; commit(open: RawTransaction): void };
  };
  blobs: {
    Reader: { open(id: string): RawReader };
    Writer: {
      create(contentType: string): RawWriter;
      finish(writer: RawWriter, keepFor: bigint | undefined): string;
    };
  };
  page: {
    addItem(item: string): void;
    addChannel(channel: string): void;
    reject(id: string, cause: string): void;
  };
  /** Frees a transaction, a reader or a writer. */
  drop(resource: object): void;
  /** Called as an attempt begins, and as it ends. */
  enter?(): void;
  leave?(): void;
}

type Refused = { tag: Refusal; val: string } | { message: string; code?: string; isTransient: boolean };

/** One attempt's use of the host. It ends with the attempt, so that a promise which a handler left
 * behind cannot act in the next job of a reused instance. */
export class Attempt {
  #host: Host | undefined;
  #resources: Set<object> | undefined;

  constructor(host: Host) {
    this.#host = host;
    host.enter?.();
  }

  get host(): Host {
    if (this.#host) return this.#host;
    throw new Error("this job has ended; await all work before its handler returns");
  }

  /** Makes a call that the host may refuse, and says in a refusal what was being done. */
  call<T>(action: string, subject: string, call: (host: Host) => T): T {
    try {
      return call(this.host);
    } catch (error) {
      const cause = (error as { payload?: Refused }).payload;
      if (!cause) throw error;
      // By this mark the host knows to mask a secret of which only the start is left.
      const cut = subject.length > 128 ? "…" : "";
      const failed = `${action} ${JSON.stringify(subject.slice(0, 128))}${cut} failed`;
      if ("tag" in cause) throw new CallError(cause.tag, `${failed}: ${cause.val}`);
      const refusal = cause.isTransient ? "other" : "invalid";
      throw new CallError(refusal, `${failed}: ${cause.message}`, { sqlState: cause.code });
    }
  }

  /** Has `resource` freed when the attempt ends, at the latest. */
  hold<T extends object>(resource: T): T {
    (this.#resources ??= new Set()).add(resource);
    return resource;
  }

  /** Gives `resource` back if it is still held. Using it later would trap. */
  held<T extends object>(resource: T): T {
    if (this.#resources?.has(resource)) return resource;
    throw new CallError("invalid", "this blob or transaction is closed");
  }

  /** For a call that consumes `resource`. */
  release<T extends object>(resource: T): T {
    this.#resources?.delete(this.held(resource));
    return resource;
  }

  drop(resource: object): void {
    if (this.#resources?.delete(resource)) this.host.drop(resource);
  }

  end(): void {
    this.#resources?.forEach((resource) => this.drop(resource));
    this.#host?.leave?.();
    this.#host = undefined;
  }
}
