// Turns the matrix's readings into Markdown.

import { formatNumber } from "../statistics.js";

/** @import { Cost, Reading, Row } from "./types.js" */

/** A cost for each unit that grows by more than this, at ten times the size, is set in bold. */
const SUPERLINEAR = 2;

/** @type {(seconds: number) => string} */
function formatTime(seconds) {
  const [unit, size] =
    seconds < 0.995e-3 ? ["µs", 1e-6] : seconds < 0.995 ? ["ms", 1e-3] : ["s", 1];
  return `${Number((seconds / size).toPrecision(2))} ${unit}`;
}

/** @param {Cost} cost */
function formatCost({ wall, processor }) {
  return `${formatTime(wall)} / ${formatTime(processor)}`;
}

/**
 * One line of progress.
 * @param {{ name: string, per: string }} cell
 * @param {number} size
 * @param {Reading} reading
 */
export function describe({ name, per }, size, reading) {
  const outcome = "failure" in reading ? reading.failure : `${formatCost(reading)} per ${per}`;
  return `${name.replace("#", formatNumber(size))}: ${outcome}`;
}

/**
 * @param {Reading} reading
 * @param {Reading} [smaller] The same cell's, at a tenth of the size.
 */
export function formatReading(reading, smaller) {
  if ("failure" in reading)
    return `**${reading.failure.startsWith("over ") ? reading.failure : "failed"}**`;
  const hasGrown = smaller && "wall" in smaller && reading.wall > SUPERLINEAR * smaller.wall;
  return hasGrown ? `**${formatCost(reading)}**` : formatCost(reading);
}

/**
 * @param {{ title: string, rows: Row[] }[]} tables
 * @param {string[]} stores
 */
export function formatMatrix(tables, stores) {
  /** @param {string[]} cells */
  const line = (cells) => `| ${cells.join(" | ")} |`;
  const columns = stores.flatMap((store) => [store, "×10"]);
  const sections = tables.map(({ title, rows }) =>
    [
      line([title, "Per", ...columns]),
      `|${"---|".repeat(2 + columns.length)}`,
      ...rows.map(({ name, size, per, readings }) =>
        line([
          name.replace("#", `*${formatNumber(size)}*`),
          per,
          ...readings.flatMap((pair) =>
            pair.map((reading, at) => formatReading(reading, pair[at - 1])),
          ),
        ]),
      ),
    ].join("\n"),
  );
  const key = `Each entry is wall time / processor time. ×10 multiplies the number in italics, and is bold if its wall time for each unit is over ${SUPERLINEAR} times as long.`;
  return [key, ...sections].join("\n\n");
}
