// Greets whoever a job names: `{"name": "Ada"}` gives `{"greeting": "Hello, Ada!"}`.
// To write TypeScript, rename this file to index.ts.

import { Fatal } from "wharfie";

/**
 * For state, further jobs or steps, take `ctx` as a second argument.
 * @type {import("wharfie").Task<{ name?: unknown } | null>}
 */
export const task = async (person) => {
  if (typeof person?.name !== "string") throw new Fatal("the payload needs a `name` that is a string");
  return { greeting: `Hello, ${person.name}!` };
};
