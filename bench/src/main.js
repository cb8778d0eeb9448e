// The entry point: prepares the systems, runs the rounds, prints the report, and cleans up.

import { runCommand } from "./command.js";
import { parseOptions, USAGE } from "./options.js";
import { buildReport, formatReport } from "./report.js";
import { runRounds } from "./rounds.js";
import { openSite } from "./site.js";

/** @import { Scope } from "./scope.js" */

/** @param {Scope} scope */
async function main(scope) {
  const options = parseOptions(process.argv.slice(2));
  if (options.help) return USAGE;

  const site = await openSite(scope, options);
  /** @type {Record<string, string>} */
  const versions = {};
  for (const system of new Set(options.schedule.flatMap(({ systems }) => systems))) {
    versions[system.name] = await system.prepare(site);
  }

  const report = buildReport(await runRounds(scope, site, options), versions, options);
  return options.json ? JSON.stringify(report, null, 2) : formatReport(report);
}

await runCommand(main);
