// Turns measured values into medians, ratios and verdicts, and those into tables.

import os from "node:os";

import { formatNumber, quantile, summarize } from "./statistics.js";
import { COMPARISONS } from "./systems/index.js";
import { wharfiePostgres } from "./systems/wharfie.js";

/** @import { Series } from "./types.js" */
/** @typedef {Record<"workload" | "metric" | "system" | "target" | "measured" | "verdict", string>} Verdict */

export function describeMachine() {
  return {
    cpu: os.cpus()[0]?.model ?? os.arch(),
    cores: os.availableParallelism(),
    memoryGiB: Math.round(os.totalmem() / 2 ** 30),
    os: `${os.type()} ${os.release()}`,
    node: process.versions.node,
  };
}

/**
 * The lines that say what was measured, and where.
 * @param {ReturnType<typeof describeMachine>} machine
 * @param {Record<string, string>} versions
 */
export function formatSetting(machine, versions) {
  return [
    `Machine: ${machine.cores} cores of ${machine.cpu}, ${machine.memoryGiB} GiB, ${machine.os}, Node ${machine.node}`,
    ...Object.entries(versions).map(([system, version]) => `${system}: ${version}`),
  ].join("\n");
}

/**
 * @param {Series[]} series
 * @param {Record<string, string>} versions
 * @param {{ rounds: number, scale: number, payloadBytes: number }} options
 */
export function buildReport(series, versions, { rounds, scale, payloadBytes }) {
  return {
    machine: describeMachine(),
    versions,
    settings: { rounds, scale, payloadBytes },
    results: series.map(({ workload, system, metric: { name, unit, decimals }, values }) => ({
      workload,
      metric: name,
      system: system.name,
      unit,
      decimals,
      ...summarize(values),
      values,
    })),
    ratios: series.flatMap((ours) => compare(ours, series)),
    verdicts: series.flatMap((ours) => judge(ours, series)),
  };
}

/**
 * Divides Wharfie's median by its best rival's, or by its own in the metric's baseline, if that ran.
 * @param {Series} ours
 * @param {Series[]} series
 */
function compare({ workload, system, metric, values }, series) {
  const rivals = COMPARISONS.find(({ subject }) => subject === system)?.rivals ?? [];
  const candidates = metric.baseline
    ? series.filter(
        (other) =>
          other.workload === metric.baseline &&
          other.system === system &&
          other.metric.name === metric.name,
      )
    : series.filter(
        (other) =>
          other.workload === workload && other.metric === metric && rivals.includes(other.system),
      );
  const ascending = candidates
    .map((other) => ({
      name: metric.baseline ?? other.system.name,
      median: quantile(other.values, 0.5),
    }))
    .sort((a, b) => a.median - b.median);
  const best = ascending.at(metric.better === "higher" ? -1 : 0);
  if (!metric.better || !best) return [];
  const ratio = quantile(values, 0.5) / best.median;
  return [
    {
      workload,
      metric: metric.name,
      system: system.name,
      against: best.name,
      ratio,
      better: metric.better,
    },
  ];
}

/**
 * Holds Wharfie's figure against the metric's target, if it has one.
 * @param {Series} ours
 * @param {Series[]} series
 */
function judge(ours, series) {
  const { workload, system, metric, values } = ours;
  const { target: usual, postgresTarget = usual } = metric;
  const aim = system === wharfiePostgres ? postgresTarget : usual;
  if (!aim || system.peer) return [];
  /** @type {(target: string, measured: string, met?: boolean) => Verdict[]} */
  const found = (target, measured, met) => {
    const verdict = met === undefined ? "unknown" : met ? "met" : "missed";
    return [{ workload, metric: metric.name, system: system.name, target, measured, verdict }];
  };

  if ("most" in aim) {
    const worst = Math.max(...values);
    return found(`at most ${aim.most}`, formatNumber(worst, metric.decimals), worst <= aim.most);
  }
  if ("least" in aim) {
    const median = quantile(values, 0.5);
    return found(
      `at least ${aim.least}`,
      formatNumber(median, metric.decimals),
      median >= aim.least,
    );
  }
  const target = "leastRatio" in aim ? `at least ${aim.leastRatio}x` : `at most ${aim.mostRatio}x`;
  const [comparison] = compare(ours, series);
  if (!comparison) return found(target, `${metric.baseline ?? "its peer"} did not run`);
  const { ratio, against } = comparison;
  const met = "leastRatio" in aim ? ratio >= aim.leastRatio : ratio <= aim.mostRatio;
  return found(target, `${formatNumber(ratio, 2)}x ${against}`, met);
}

/** @param {ReturnType<typeof buildReport>} report */
export function formatReport({ machine, versions, settings, results, ratios, verdicts }) {
  const heading = [
    formatSetting(machine, versions),
    `Rounds: ${settings.rounds}; scale: ${settings.scale}; payload: ${settings.payloadBytes} bytes`,
  ];
  const medians = results.map(({ workload, metric, system, unit, decimals, median, min, max }) => [
    workload,
    `${metric} (${unit})`,
    system,
    formatNumber(median, decimals),
    min === max ? "" : `${formatNumber(min, decimals)}-${formatNumber(max, decimals)}`,
  ]);
  const comparisons = ratios.map(({ workload, metric, system, against, ratio, better }) => [
    workload,
    `${metric} (${better} is better)`,
    system,
    `${formatNumber(ratio, 2)}x`,
    against,
  ]);
  const judged = verdicts.map(({ workload, metric, system, target, measured, verdict }) => [
    workload,
    metric,
    system,
    target,
    measured,
    verdict,
  ]);
  const sections = [
    heading.join("\n"),
    table(["Workload", "Metric", "System", "Median", "Min-max"], medians),
    table(["Workload", "Metric", "System", "Ratio", "Against"], comparisons),
    table(["Workload", "Metric", "System", "Target", "Measured", "Verdict"], judged),
  ];
  return sections.filter(Boolean).join("\n\n");
}

/**
 * A Markdown table, padded so that it also reads in a terminal.
 * @param {string[]} header
 * @param {string[][]} rows
 */
function table(header, rows) {
  if (rows.length === 0) return "";
  const widths = header.map((title, column) =>
    Math.max(title.length, ...rows.map((row) => row[column]?.length ?? 0)),
  );
  return [header, widths.map((width) => "-".repeat(width)), ...rows]
    .map((row) => `| ${widths.map((width, column) => row[column]?.padEnd(width)).join(" | ")} |`)
    .join("\n");
}
