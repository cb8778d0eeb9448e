// The export `wharfie:worker/source`.

import type { Connector } from "../connector.js";
import { toSource } from "../source.js";
import { serving } from "./globals.js";
import { host } from "./host.js";

export function exportSource({ connector }: { connector: Connector }) {
  if (typeof connector?.synchronise !== "function") {
    throw new TypeError("the export `connector` must be an object with a function `synchronise`");
  }
  const functions: Record<string, (...values: never[]) => Promise<unknown>> = toSource(host, connector);
  return Object.fromEntries(
    Object.entries(functions).map(([name, call]) => [name, (...values: never[]) => serving(() => call(...values))]),
  );
}
