// Boils a source map down to the table that the layer's `describe.ts` reads: files and lines only.

import { decode } from "@jridgewell/sourcemap-codec";

/** @param {{sources: string[], mappings: string}} sourceMap */
export function originsOf({ sources, mappings }) {
  const layer = sources
    .findLast((file) => file.endsWith("src/component/globals.ts"))
    ?.replace(/component\/globals\.ts$/, "");
  const files = sources.map((file) => (file === "<stdin>" || (layer && file.startsWith(layer)) ? null : file));
  const lines = decode(mappings).map((segments) =>
    segments
      .filter(([, file, line], index) => file !== segments[index - 1]?.[1] || line !== segments[index - 1]?.[2])
      .map(([column, file = -1, line = 0]) => `${column},${file},${line + 1}`)
      .join(" "),
  );
  return { files, lines: lines.join("\n") };
}
