// A small filesystem of the run's own, which can be filled to the last byte.

import { open, readlink, rm, statfs } from "node:fs/promises";
import { join } from "node:path";

import { output } from "../processes.js";

/** @import { Scope } from "../scope.js" */
/** @typedef {NonNullable<Awaited<ReturnType<typeof mountDisk>>>} Disk */

const SIZE = "2g";
const MIB = 1 << 20;

/**
 * Gives nothing unless `scripts/chaos` has had a mount namespace for this process, where no other
 * sees the mount and none is left behind.
 * @param {Scope} scope
 * @param {string} folder
 */
export async function mountDisk(scope, folder) {
  const outer = process.env.CHAOS_OUTER_MOUNTS;
  if (!outer || outer === (await readlink("/proc/self/ns/mnt"))) return undefined;
  await output("mount", ["-t", "tmpfs", "-o", `size=${SIZE},mode=755`, "chaos", folder]);
  scope.defer(() => output("umount", ["--lazy", folder]));
  const ballast = join(folder, "ballast");
  /** @param {string | number} size */
  const resize = (size) =>
    output("mount", ["--options-source=disable", "-o", `remount,size=${size}`, "chaos", folder]);

  return {
    async fill() {
      const { blocks, bfree, bsize } = await statfs(folder);
      // It cannot shrink below what is in use, which is growing.
      await resize((blocks - bfree) * bsize + 32 * MIB);
      const file = await open(ballast, "w");
      try {
        for (;;) await file.write(Buffer.alloc(MIB));
      } catch (error) {
        if (/** @type {NodeJS.ErrnoException} */ (error).code !== "ENOSPC") throw error;
      } finally {
        await file.close();
      }
    },
    async free() {
      await resize(SIZE);
      await rm(ballast);
    },
  };
}
