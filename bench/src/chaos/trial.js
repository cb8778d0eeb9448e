// The fault run: a mixed load, one fault after another, and then the checks.

import { setTimeout as sleep } from "node:timers/promises";

import { forSeconds } from "../timing.js";
import { auditOrders } from "./audit.js";
import { mountDisk } from "./disk.js";
import * as faults from "./faults.js";
import { MIXED, underLoad } from "./loads/index.js";
import { backlog } from "./loads/pressure.js";
import { Random } from "./random.js";
import { setUp } from "./rig.js";

/** @import { Scope } from "../scope.js" */
/** @import { Site } from "../types.js" */
/** @import { FaultMaker, Options, Rig } from "./types.js" */

const NODES = 3;
/** A fault can miss, so rounds go on past the time, up to this many, until each has hit. */
const MOST_ROUNDS_TO_HIT = 4;
const NO_DISK = "NO DISK WAS FILLED: that needs a mount namespace, which `unshare` could not make";

/** @type {(scope: Scope, site: Site, options: Options) => Promise<string>} */
export async function trial(scope, site, { seed, minutes, store }) {
  const folder = await site.folder(scope);
  const disk = await mountDisk(scope, folder);
  const name = `faults-${store}-${seed}`;
  const rig = await setUp(scope, site, { name, store, folder, nodes: NODES, isSoak: false });

  const makers = [faults.kill, faults.kill, faults.stop, faults.killInDeletion];
  makers.push(faults.freeze, faults.breakUpstream);
  if (store === "postgres") makers.push(faults.freezePastLeases, faults.restartDatabase);
  if (disk) makers.push(faults.fillDisk(disk));

  const harm = () => doHarm(rig, makers, new Random(`${seed}`), minutes);
  const loads = await underLoad(
    rig,
    [...MIXED, backlog],
    { seed, slowdown: store === "postgres" ? 2 : 1 },
    harm,
  );
  const api = rig.installation.open();
  await auditOrders(rig, api);
  for (const load of loads) await load.check?.(api);
  const report = rig.findings.conclude(`faults on ${store}, seed ${seed}`);
  return disk ? report : `${report}\n${NO_DISK}`;
}

/** @type {(rig: Rig, makers: FaultMaker[], random: Random, minutes: number) => Promise<void>} */
async function doHarm(rig, makers, random, minutes) {
  const all = makers.map((make) => ({ name: make.name, strike: make(rig, random) }));
  const isTimeLeft = forSeconds(minutes * 60);
  const goesOn = (/** @type {number} */ round) =>
    isTimeLeft() || (rig.findings.missing.length > 0 && round < MOST_ROUNDS_TO_HIT);
  for (let round = 0; goesOn(round); round++) {
    for (const { name, strike } of random.shuffled(all)) {
      if (round > 0 && !goesOn(round)) return;
      await sleep(random.between(100, 700));
      console.error(`${new Date().toJSON()} ${name}`);
      await strike();
    }
  }
}
