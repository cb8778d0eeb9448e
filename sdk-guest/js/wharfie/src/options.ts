// The check of a new job's options, for what plain JavaScript lets through.

import { invalid, milliseconds, whole } from "./errors.js";
import type { JobOptions } from "./host.js";

function must(name: string, holds: boolean, be: string): void {
  if (!holds) throw invalid(`the option ${name} must be ${be}`);
}

const isText = (value: unknown) => typeof value === "string";

const CHECKS: { [Name in keyof JobOptions]-?: (value: NonNullable<JobOptions[Name]>) => unknown } = {
  delay: (delay) => milliseconds("the option delay", delay),
  at: (at) => must("at", at instanceof Date && at.getTime() >= 0, "a Date from 1970 on"),
  priority: (priority) => whole("the option priority", priority, -32768, 32767),
  ttl: (ttl) => milliseconds("the option ttl", ttl),
  attempts: (attempts) => whole("the option attempts", attempts, 1, 2 ** 32 - 1),
  headers: (headers) =>
    must("headers", Object(headers) === headers && Object.values(headers).every(isText), "an object of strings"),
  key: (key) => must("key", isText(key), "a string"),
  unique: (unique) => must("unique", isText(unique), "a string"),
  replace: (replace) => must("replace", typeof replace === "boolean", "true or false"),
  tags: (tags) => must("tags", Array.isArray(tags) && tags.every(isText), "an array of strings"),
};

/** Gives nothing if no option is set. */
export function checkOptions(options: JobOptions | undefined): JobOptions | undefined {
  const given = options ? Object.entries(options).filter(([, value]) => value !== undefined) : [];
  for (const [name, value] of given) {
    if (!Object.hasOwn(CHECKS, name)) {
      throw invalid(`there is no option ${name}; a job takes ${Object.keys(CHECKS).join(", ")}`);
    }
    CHECKS[name as keyof JobOptions](value as never);
  }
  if (options?.replace) must("unique", options.unique !== undefined, "set beside replace");
  return given.length ? options : undefined;
}
