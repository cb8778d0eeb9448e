// Errors and logged values as text, with stacks in terms of the author's files.

import { Abandon, chain, Fatal, Retry } from "./errors.js";

/**
 * What the build appends to a bundle. `lines` has a line for each of the bundle's, with a
 * `column,file,line` wherever the origin changes. A file is `null` if it is not the author's concern.
 */
export interface Origins {
  files: (string | null)[];
  lines: string;
}

declare const __wharfieOrigins: Origins | undefined;

const MOST_FRAMES = 30;

/** The methods of `console` that write to the attempt's log, with their levels. */
export const CONSOLE_LEVELS = [
  ["debug", "debug"],
  ["trace", "debug"],
  ["log", "info"],
  ["info", "info"],
  ["warn", "warn"],
  ["error", "error"],
] as const;

/** The message, causes and stack of something thrown. */
export function describe(error: unknown): string {
  return chain(error).map(describeOne).join("\ncaused by: ");
}

function describeOne(error: unknown): string {
  if (!(error instanceof Error)) return show(error);
  if (error instanceof Retry || error instanceof Fatal || error instanceof Abandon) {
    return String(error.message);
  }
  const [title, stack] = [`${error.name}: ${error.message}`, String(error.stack ?? "")];
  if (typeof __wharfieOrigins === "undefined") return stack || title;
  return [title, ...frames(stack, __wharfieOrigins)].join("\n    at ");
}

/** Translates the engine's frames, which look like `async*name@bundle.js:12:3`. */
export function frames(stack: string, { files, lines }: Origins): string[] {
  const table = lines.split("\n");
  const found = [];
  for (const frame of stack.split("\n")) {
    const [, name, line, column] = /^(?:\w+\*)?(.*?)[/<]*@.*bundle\.js:(\d+):(\d+)$/.exec(frame) ?? [];
    const spans = table[Number(line) - 1]?.split(" ").map((span) => span.split(",").map(Number));
    const span = spans?.findLast(([start = 0]) => start < Number(column)) ?? spans?.[0];
    const file = files[span?.[1] ?? -1];
    if (file) found.push(name ? `${name} (${file}:${span?.[2]})` : `${file}:${span?.[2]}`);
    if (found.length === MOST_FRAMES) break;
  }
  return found;
}

/** The line that `console` makes of its arguments. */
export function format([first = "", ...rest]: unknown[]): string {
  const fill = (mark: string) => (mark === "%%" ? "%" : rest.length ? show(rest.shift()) : mark);
  const start = typeof first === "string" && rest.length ? first.replace(/%[sdifoOj%]/g, fill) : first;
  return [start, ...rest].map(show).join(" ");
}

function show(value: unknown): string {
  if (value instanceof Error) return describe(value);
  if (typeof value !== "object" || value === null) return String(value);
  try {
    return JSON.stringify(value, showable) ?? "undefined";
  } catch {
    return "[an object that cannot be written as JSON]";
  }
}

function showable(_: string, value: unknown): unknown {
  if (value instanceof Map || value instanceof Set || value instanceof Uint8Array) return [...value];
  return typeof value === "bigint" || value instanceof Error ? String(value) : value;
}
