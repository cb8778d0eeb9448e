// The entry point: prepares the systems, runs the rounds, prints the report, and cleans up.

import { parseOptions, USAGE } from "./options.js";
import { buildReport, formatReport } from "./report.js";
import { runRounds } from "./rounds.js";
import { Scope } from "./scope.js";
import { openSite } from "./site.js";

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

const scope = new Scope();
for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"]) {
  process.on(signal, () => scope.fail(new Error(`stopped by ${signal}`)));
}
process.on("uncaughtException", scope.fail);

// An interrupted trial may leave timers behind, hence the explicit exits.
try {
  const report = await scope.run(main);
  process.stdout.write(`${report}\n`, () => process.exit(0));
} catch (error) {
  process.stderr.write(`error: ${error instanceof Error ? error.message : error}\n`, () =>
    process.exit(1),
  );
}
