// The export `wharfie:worker/source`.

import type { Connector } from "../connector.js";
import { toSource } from "../source.js";
import { servingHost } from "./globals.js";

export function exportSource({ connector }: { connector: Connector }) {
  if (typeof connector?.synchronise !== "function") {
    throw new TypeError("the export `connector` must be an object with a function `synchronise`");
  }
  return toSource(servingHost, connector);
}
