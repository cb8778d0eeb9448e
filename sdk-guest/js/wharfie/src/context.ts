// What a handler can do beside computing. Its parts are made on demand, so a plain job pays for none.

import { Blobs } from "./blobs.js";
import { Body, fromJson, toBody, toJsonText } from "./body.js";
import { milliseconds } from "./errors.js";
import type { Attempt, JobOptions } from "./host.js";
import { parse } from "./json.js";
import { checkOptions } from "./options.js";
import { Database } from "./sql.js";
import { State } from "./state.js";
import { call, type Child, join, type Joined, step } from "./steps.js";

/** The job that is running. */
export class Job {
  readonly #attempt: Attempt;
  readonly queue: string;

  constructor(attempt: Attempt, queue: string) {
    this.#attempt = attempt;
    this.queue = queue;
  }

  get id(): string {
    return this.#attempt.host.job.id();
  }

  get contentType(): string {
    return this.#attempt.host.job.contentType();
  }

  get headers(): Record<string, string> {
    return Object.fromEntries(this.#attempt.host.job.headers());
  }

  get key(): string | undefined {
    return this.#attempt.host.job.key();
  }

  get tags(): string[] {
    return [...this.#attempt.host.job.tags()];
  }

  /** 1 at first, and one more after each failure. */
  get attempt(): number {
    return this.#attempt.host.job.attempt();
  }

  get maxAttempts(): number {
    return this.#attempt.host.job.maxAttempts();
  }

  /** For calls to outside services: the same on every retry, and within a step the step's own. */
  get idempotencyKey(): string {
    return this.#attempt.host.job.idempotencyKey();
  }

  /** What the last `again` left. */
  checkpoint<T = unknown>(): T | undefined {
    const bytes = this.#attempt.host.job.checkpoint();
    return bytes && fromJson<T>(bytes, "the checkpoint");
  }
}

/** Lengths of time are in milliseconds. Await each step before the next begins. */
export class Context {
  readonly #attempt: Attempt;
  readonly #queue: string;

  constructor(attempt: Attempt, queue = "") {
    this.#attempt = attempt;
    this.#queue = queue;
  }

  get job(): Job {
    return new Job(this.#attempt, this.#queue);
  }

  get state(): State {
    return new State(this.#attempt);
  }

  get blobs(): Blobs {
    return new Blobs(this.#attempt);
  }

  /** The PostgreSQL upstream of that name in the manifest. */
  sql(upstream: string): Database {
    return new Database(this.#attempt, upstream);
  }

  /** Adds a job, which exists only if this attempt commits, and gives its id. */
  enqueue(queue: string, payload?: unknown, options?: JobOptions): string {
    return this.#attempt.call("enqueueing to", queue, (host) =>
      host.enqueue(queue, toBody(payload, "the payload"), checkOptions(options)),
    );
  }

  /** A value of `[config]`, or what an operator set in its place. */
  config<T = unknown>(key: string): T | undefined {
    const json = this.#attempt.host.config.get(key);
    return json === undefined ? undefined : parse(json);
  }

  allConfig<T = Record<string, unknown>>(): T {
    return parse(this.#attempt.host.config.all());
  }

  /** A secret that the manifest lists under `[allow]`. */
  secret(name: string): string {
    return this.#attempt.call("reading the secret", name, (host) => host.secrets.get(name));
  }

  /** Shows as the job's `progress`. `fraction` is from 0 to 1. */
  reportProgress(fraction: number, message = ""): void {
    this.#attempt.host.job.reportProgress(fraction, message);
  }

  /** Gives the failure that is about to be thrown a code and details, for programs to act on. */
  describeFailure(code: string, details?: unknown): void {
    this.#attempt.call("describing the failure", code, (host) =>
      host.job.describeFailure(code, toJsonText(details, "the details")),
    );
  }

  /**
   * Runs `body` unless it has finished before, and gives its value, which is kept as JSON. If `body`
   * throws and may be retried, the attempt ends here; so a `Fatal` from this is final.
   */
  step<T>(name: string, body: () => T): Promise<Awaited<T>> {
    return step(this.#attempt, name, body);
  }

  /** Waits until `duration` after the job first came here. Meanwhile it holds no sandbox. */
  async sleep(name: string, duration: number): Promise<void> {
    this.#attempt.host.steps.sleep(name, milliseconds("the duration", duration));
  }

  /** Gives the signal's body, or nothing if `timeout` passes first. An earlier signal counts. */
  async waitForSignal(name: string, timeout: number): Promise<Body | undefined> {
    const body = this.#attempt.host.steps.waitForSignal(name, milliseconds("the timeout", timeout));
    return body && new Body(body.contentType, body.bytes);
  }

  /** Adds a job, waits for it and gives its result. If it ends with none, this throws `Fatal`. */
  async call<T = unknown>(name: string, queue: string, payload?: unknown, options?: JobOptions): Promise<T> {
    return call(this.#attempt, name, { ...options, queue, payload });
  }

  /** Adds jobs, and waits until all of them have ended. */
  async fanOut(name: string, children: Iterable<Child>): Promise<Joined> {
    return join(this.#attempt, name, children);
  }
}
