// The entry point: prepares the systems, runs the rounds or the matrix, prints the report, and cleans up.

import { runCommand } from "./command.js";
import { formatMatrix } from "./matrix/report.js";
import { runMatrix } from "./matrix/run.js";
import { parseOptions, USAGE } from "./options.js";
import { buildReport, describeMachine, formatReport, formatSetting } from "./report.js";
import { runRounds } from "./rounds.js";
import { openSite } from "./site.js";
import { wharfie } from "./systems/wharfie.js";

/** @import { Scope } from "./scope.js" */

/** @param {Scope} scope */
async function main(scope) {
  const options = parseOptions(process.argv.slice(2));
  if (options.help) return USAGE;

  const site = await openSite(scope, options);
  const systems = options.matrix?.systems ?? options.schedule.flatMap(({ systems }) => systems);
  /** @type {Record<string, string>} */
  const versions = {};
  for (const system of new Set(systems)) versions[system.name] = await system.prepare(site);

  if (!options.matrix) {
    const report = buildReport(await runRounds(scope, site, options), versions, options);
    return options.json ? JSON.stringify(report, null, 2) : formatReport(report);
  }
  const [machine, tables] = [describeMachine(), await runMatrix(scope, site, options)];
  const readings = tables.flatMap(({ rows }) => rows.flatMap((row) => row.readings.flat()));
  if (readings.some((reading) => "failure" in reading)) process.exitCode = 1;
  if (options.json) return JSON.stringify({ machine, versions, tables }, null, 2);
  const stores = systems.map((system) => (system === wharfie ? "SQLite" : "PostgreSQL"));
  return `${formatSetting(machine, versions)}\n\n${formatMatrix(tables, stores)}`;
}

await runCommand(main);
