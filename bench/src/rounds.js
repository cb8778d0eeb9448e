// Runs the trials, interleaved so that a slow spell of the machine falls on every system alike.

import assert from "node:assert/strict";

import { formatNumber, quantile } from "./statistics.js";
import { Work } from "./work.js";

/** @import { Options } from "./options.js" */
/** @import { Scope } from "./scope.js" */
/** @import { Series, Site } from "./types.js" */

/**
 * @param {Scope} scope
 * @param {Site} site
 * @param {Options} options
 */
export async function runRounds(
  scope,
  site,
  { schedule, rounds, scale, minutes, retention, payloadBytes },
) {
  /** @type {Series[]} */
  const series = schedule.flatMap(({ workload, systems }) =>
    workload.metrics.flatMap((metric) =>
      systems.map((system) => ({ workload: workload.name, system, metric, values: [] })),
    ),
  );

  for (let round = 0; round < rounds; round++) {
    for (const { workload, systems } of schedule) {
      if (round > 0 && !workload.repeats) continue;
      const first = round % systems.length;
      for (const system of [...systems.slice(first), ...systems.slice(0, first)]) {
        const label = `${workload.name} on ${system.name}`;
        const work = new Work(payloadBytes);
        const measured = await scope
          .child()
          .run((trial) =>
            workload.run({
              start: (plan) => system.start?.(trial, site, plan) ?? assert.fail("it runs no jobs"),
              startEcho: () => system.startEcho?.(trial, site) ?? assert.fail("it has no echo"),
              startTaskWorker: (source) =>
                system.startTaskWorker?.(trial, site, source) ??
                assert.fail("it polls for no tasks"),
              startSubscriber: (source) =>
                system.startSubscriber?.(trial, site, source) ??
                assert.fail("it takes no messages"),
              site,
              scope: trial,
              work,
              scale,
              minutes,
              retention,
            }),
          )
          .catch((cause) => {
            throw new Error(`${label}: ${cause.message}`, { cause });
          });

        const own = series.filter(
          (each) => each.workload === workload.name && each.system === system,
        );
        const figures = own.flatMap(({ metric, values }) => {
          const fresh = measured[metric.name] ?? [];
          if (fresh.length === 0) return [];
          values.push(...fresh);
          return `${metric.name} ${formatNumber(quantile(fresh, 0.5), metric.decimals)} ${metric.unit}`;
        });
        console.error(`round ${round + 1}, ${label}: ${figures.join(", ")}`);
      }
    }
  }
  return series.filter(({ values }) => values.length > 0);
}
