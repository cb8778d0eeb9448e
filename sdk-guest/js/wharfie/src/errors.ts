// The errors that choose how an attempt ends. Any other exception is a retry.

/** A failure that may pass. Unlike other exceptions, it is recorded with no stack. */
export class Retry extends Error {
  override name = "Retry";
}

/** A failure that will not pass: the job is dead at once. */
export class Fatal extends Error {
  override name = "Fatal";
}

/** The caller's mistake: a reply hook answers 400 with the message, and a job is dead at once. */
export class BadRequest extends Fatal {
  override name = "BadRequest";
}

/** The work is no longer wanted: the job ends `cancelled`. */
export class Abandon extends Error {
  override name = "Abandon";
}

/** Runs the job after `delay` milliseconds, as if this attempt had not happened. */
export class Snooze extends Error {
  override name = "Snooze";
  readonly delay: number;

  constructor(delay: number) {
    super(`snoozed for ${delay} ms`);
    this.delay = Number(milliseconds("the delay", delay));
  }
}

/** A connector's source asks to be left alone for `delay` milliseconds. It costs no retry. */
export class BackOff extends Snooze {
  override name = "BackOff";
  readonly scope: "channel" | "connection" | "connector";

  constructor(scope: BackOff["scope"], delay: number) {
    super(delay);
    if (!["channel", "connection", "connector"].includes(scope)) {
      throw invalid(`the scope must be "channel", "connection" or "connector", not ${scope}`);
    }
    this.scope = scope;
  }
}

/** A connector's channel, binary or record is not there any more. */
export class Gone extends Error {
  override name = "Gone";
}

export type Refusal = "denied" | "invalid" | "too-large" | "other";

/** A call that was refused or that failed. Uncaught, it is fatal if no retry or deploy can mend it. */
export class CallError extends Error {
  override name = "CallError";
  readonly refusal: Refusal;
  /** The HTTP status, if `ensureOk` threw this. */
  readonly status: number | undefined;
  /** The SQLSTATE, if a database gave one. */
  readonly sqlState: string | undefined;

  constructor(refusal: Refusal, message: string, more?: { status?: number; sqlState?: string }) {
    super(message);
    this.refusal = refusal;
    this.status = more?.status;
    this.sqlState = more?.sqlState;
  }
}

export function invalid(message: string): CallError {
  return new CallError("invalid", message);
}

/** The error and its causes, as far as they are worth following. */
export function chain(error: unknown): unknown[] {
  const errors = [error];
  for (let last = error; last instanceof Error && last.cause != null && errors.length < 8;) {
    errors.push((last = last.cause));
  }
  return errors;
}

export function isLasting(error: unknown): boolean {
  const deciding = chain(error).find(
    (link) => link instanceof Retry || link instanceof Fatal || link instanceof CallError,
  );
  return deciding instanceof CallError
    ? deciding.refusal === "invalid" || deciding.refusal === "too-large"
    : deciding instanceof Fatal;
}

/** The bindings would let a number that is out of range wrap round. */
export function whole(what: string, value: number, least: number, most: number): number {
  if (Number.isInteger(value) && value >= least && value <= most) return value;
  throw invalid(`${what} must be a whole number from ${least} to ${most}, not ${String(value)}`);
}

export function milliseconds(what: string, value: number): bigint {
  if (typeof value === "number" && value >= 0 && value <= Number.MAX_SAFE_INTEGER) {
    return BigInt(Math.ceil(value));
  }
  throw invalid(`${what} must be a number of milliseconds, 0 or more, not ${String(value)}`);
}
