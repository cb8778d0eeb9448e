// From a job to its handler, and from what that returns or throws to an outcome.

import { Body, fromJson, toBody, toJson } from "./body.js";
import { Context } from "./context.js";
import { describe } from "./describe.js";
import { Abandon, Fatal, isLasting, milliseconds, Snooze } from "./errors.js";
import { Attempt, type Host, type RawBody } from "./host.js";

/** Handles a job. `Payload` is only a claim about the JSON: `checked` enforces one. */
export type Task<Payload = unknown, Result = unknown> = (
  payload: Payload,
  ctx: Context,
) => Result | Again | Promise<Result | Again>;

/** A worker's exports that handle jobs. */
export interface Tasks {
  /** For every queue that `tasks` does not name. */
  task?: Task<never>;
  tasks?: Record<string, Task<never>>;
}

export type Outcome =
  | { tag: "done"; val: RawBody }
  | { tag: "again"; val: Again }
  | { tag: "snooze"; val: bigint }
  | { tag: "abandon" | "retry" | "fatal"; val: string };

export class Again {
  readonly delay: bigint;
  readonly checkpoint: Uint8Array;

  constructor(delay: number, checkpoint: unknown) {
    this.delay = milliseconds("the delay", delay);
    this.checkpoint = toJson(checkpoint, "the checkpoint");
  }
}

/** Return this to commit, and to run again after `delay` milliseconds with a full set of retries. */
export function again(delay: number, checkpoint?: unknown): Again {
  return new Again(delay, checkpoint);
}

/** Makes a handler take its payload as bytes, in place of JSON. */
export function raw<Result>(handler: Task<Body, Result>): Task<Body, Result> {
  return Object.assign((body: Body, ctx: Context) => handler(body, ctx), { takesBytes: true });
}

interface Issue {
  message: string;
  path?: readonly (PropertyKey | { key: PropertyKey })[] | undefined;
}

type Verdict<T> = { value: T; issues?: undefined } | { issues: readonly Issue[] };

/** A Standard Schema, such as one of Zod, Valibot or ArkType. */
export interface Schema<T> {
  "~standard": { validate(value: unknown): Verdict<T> | Promise<Verdict<T>> };
}

/** Makes a payload that does not fit `schema` fatal, with the fields named. */
export function checked<T, Result>(schema: Schema<T>, handler: Task<T, Result>): Task<unknown, Result> {
  return async (payload, ctx) => {
    const verdict = await schema["~standard"].validate(payload);
    if (!verdict.issues) return handler(verdict.value, ctx);
    const faults = verdict.issues.slice(0, 5).map(({ message, path }) => {
      const place = path?.map((part) => String(typeof part === "object" ? part.key : part)).join(".");
      return place ? `\`${place}\`: ${message}` : message;
    });
    throw new Fatal(`the payload does not fit: ${faults.join("; ")}`);
  };
}

/** Not an async function, since each promise is a good part of a plain job's cost. */
export function runTask(host: Host, worker: Tasks, queue: string, bytes: Uint8Array): Outcome | Promise<Outcome> {
  const attempt = new Attempt(host);
  try {
    const handler = worker.tasks && Object.hasOwn(worker.tasks, queue) ? worker.tasks[queue] : worker.task;
    if (!handler) {
      throw new Fatal(`no handler takes the queue "${queue}"; add it to \`tasks\`, or export \`task\``);
    }
    const payload = "takesBytes" in handler ? new Body(host.job.contentType(), bytes) : fromJson(bytes, "the payload");
    const value = handler(payload as never, new Context(attempt, queue));
    if (typeof (value as PromiseLike<unknown> | undefined)?.then !== "function") return returned(attempt, value);
    return Promise.resolve(value).then(
      (value) => returned(attempt, value),
      (error) => threw(attempt, error),
    );
  } catch (error) {
    return threw(attempt, error);
  }
}

function returned(attempt: Attempt, value: unknown): Outcome {
  attempt.end();
  try {
    return value instanceof Again ? { tag: "again", val: value } : { tag: "done", val: toBody(value, "the result") };
  } catch (error) {
    return threw(attempt, error);
  }
}

function threw(attempt: Attempt, error: unknown): Outcome {
  attempt.end();
  if (error instanceof Snooze) return { tag: "snooze", val: BigInt(error.delay) };
  const tag = error instanceof Abandon ? "abandon" : isLasting(error) ? "fatal" : "retry";
  return { tag, val: describe(error) };
}
