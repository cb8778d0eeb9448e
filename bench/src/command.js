// Runs a command to its end, and cleans up after it however it ends.

import { Scope } from "./scope.js";

/** @param {(scope: Scope) => Promise<string>} main Gives what to print. */
export async function runCommand(main) {
  const scope = new Scope();
  for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"]) {
    process.on(signal, () => scope.fail(new Error(`stopped by ${signal}`)));
  }
  process.on("uncaughtException", scope.fail);

  // An interrupted trial may leave timers behind, hence the explicit exits.
  try {
    const report = await scope.run(main);
    process.stdout.write(`${report}\n`, () => process.exit());
  } catch (error) {
    process.stderr.write(`error: ${error instanceof Error ? error.message : error}\n`, () =>
      process.exit(1),
    );
  }
}
