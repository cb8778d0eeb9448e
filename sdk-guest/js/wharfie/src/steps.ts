// Durable steps. The host keeps the records, and ends a run that must wait from its own side: no
// exception passes through the handler, so no `catch` or `finally` can turn a wait into a result.

import { Body, fromJson, toBody, toJson } from "./body.js";
import { describe } from "./describe.js";
import { Abandon, Fatal, isLasting, Snooze } from "./errors.js";
import type { Attempt, ChildFailure, Counts, JobOptions } from "./host.js";
import { checkOptions } from "./options.js";

export interface Child extends JobOptions {
  queue: string;
  payload?: unknown;
}

export type ChildResult = { ok: true; body: Body } | ({ ok: false } & ChildFailure);

/** Children that have all ended. */
export interface Joined {
  counts: Counts;
  /** In the order of their adding, fetched a page at a time. */
  results(): Generator<ChildResult, void>;
}

export async function step<T>(attempt: Attempt, name: string, body: () => T): Promise<Awaited<T>> {
  const what = `the value of step ${JSON.stringify(name)}`;
  const recalled = attempt.host.steps.begin(name);
  if (recalled?.tag === "ok") return fromJson<Awaited<T>>(recalled.val, what);
  if (recalled) throw new Fatal(recalled.val);
  let recorded;
  try {
    recorded = toJson(await body(), what);
  } catch (error) {
    if (error instanceof Snooze || error instanceof Abandon) throw error;
    const message = describe(error);
    attempt.host.steps.fail(message, isLasting(error));
    // With no cause, since a later run could not give one.
    throw new Fatal(message);
  }
  attempt.host.steps.finish(recorded);
  // Even the first run gets the value as it was recorded, so that later ones see no other.
  return fromJson<Awaited<T>>(recorded, what);
}

export function join(attempt: Attempt, name: string, children: Iterable<Child>): Joined {
  // All that may throw here comes first, or a caught error would leave children for the next join.
  const ready = Array.from(children, ({ queue, payload, ...options }) => ({
    queue: String(queue),
    body: toBody(payload, "the payload"),
    options: checkOptions(options),
  }));
  for (const { queue, body, options } of ready) {
    attempt.call("enqueueing to", queue, (host) => host.addChild(queue, body, options));
  }
  const counts = attempt.host.steps.join(name);
  const total = counts.done + counts.dead + counts.cancelled + counts.expired;
  return {
    counts,
    *results() {
      for (let start = 0, page; start < total; start += page.length) {
        page = attempt.host.steps.results(name, start);
        if (!page.length) return;
        for (const { tag, val } of page) {
          yield tag === "ok" ? { ok: true, body: new Body(val.contentType, val.bytes) } : { ok: false, ...val };
        }
      }
    },
  };
}

export function call<T>(attempt: Attempt, name: string, child: Child): T {
  const [result] = join(attempt, name, [child]).results();
  if (!result) throw new Fatal(`step ${JSON.stringify(name)} has no child`);
  if (!result.ok) throw new Fatal(`child job ${result.id} is ${result.state}: ${result.message}`);
  return fromJson(result.body.bytes, `the result of step ${JSON.stringify(name)}`);
}
