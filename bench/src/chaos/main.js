// The entry point of `scripts/chaos`.

import { resolve } from "node:path";
import { parseArgs } from "node:util";

import { runCommand } from "../command.js";
import { openSite } from "../site.js";
import { soak } from "./soak.js";
import { syncs } from "./syncs.js";
import { trial } from "./trial.js";

const USAGE = `usage: scripts/chaos [faults | soak | syncs] [options]

  faults  Breaks things under a mixed load, then checks every promise (the default)
  soak    Holds a steady mixed load, and checks that memory, descriptors and disk stay flat
  syncs   Checks from the system calls that a sync comes before each acknowledgement

  --store sqlite|postgres  sqlite by default
  --minutes M              0.3 for faults, which goes on until each has hit; 30 for soak
  --seed N                 Decides the load and the faults; 1 by default
  --binary FILE            In place of a release build of this tree
  --guests DIR             A folder that has chaos.wasm, in place of building it
  --data DIR               Where the throwaway data goes; target/bench by default`;

const COMMANDS = new Map([
  ["faults", { run: trial, minutes: 0.3 }],
  ["soak", { run: soak, minutes: 30 }],
  ["syncs", { run: syncs, minutes: 0 }],
]);
/** A run stops by itself when it is this far past its time. */
const OVERTIME_MINUTES = 10;

await runCommand(async (scope) => {
  const text = /** @type {const} */ ({ type: "string" });
  const { values, positionals } = parseArgs({
    allowPositionals: true,
    options: {
      ...{ store: text, minutes: text, seed: text, binary: text, guests: text, data: text },
      help: { type: "boolean" },
    },
  });
  if (values.help) return USAGE;
  const command = COMMANDS.get(positionals.join(" ") || "faults");
  if (!command) throw new Error(`there is no command "${positionals.join(" ")}"\n${USAGE}`);
  const { store = "sqlite" } = values;
  const [seed, minutes] = [Number(values.seed ?? 1), Number(values.minutes ?? command.minutes)];
  if (store !== "sqlite" && store !== "postgres") throw new Error("--store is sqlite or postgres");
  if (!Number.isInteger(seed)) throw new Error("--seed takes a whole number");
  if (!(minutes >= 0 && minutes <= 1440)) throw new Error("--minutes takes 0 to 1440");

  const [binary, guests, data] = [values.binary, values.guests, values.data].map(
    (path) => path && resolve(path),
  );
  const site = await openSite(scope, { binary, guests, data });
  await Promise.all([site.component("chaos"), site.binary()]);
  const late = () => scope.fail(new Error(`the run is ${OVERTIME_MINUTES} minutes past its time`));
  setTimeout(late, (minutes + OVERTIME_MINUTES) * 60_000);
  return command.run(scope, site, { seed, minutes, store });
});
