// A throwaway Redis that syncs every write before it answers.

import { freePort, output, startProcess } from "../processes.js";

/** @import { Scope } from "../scope.js" */

export async function redisVersion() {
  const banner = await output("redis-server", ["--version"]);
  return `Redis ${/v=(\S+)/.exec(banner)?.[1]}`;
}

/**
 * @param {Scope} scope
 * @param {string} folder
 */
export async function startRedis(scope, folder) {
  const address = { host: "127.0.0.1", port: await freePort() };
  const settings = {
    bind: address.host,
    port: address.port,
    dir: folder,
    appendonly: "yes",
    appendfsync: "always",
    // Snapshots and log rewrites would take a core from the jobs.
    save: "",
    "auto-aof-rewrite-percentage": 0,
  };
  const args = Object.entries(settings).flatMap(([name, value]) => [`--${name}`, `${value}`]);
  await startProcess(scope, "redis-server", args).printed(/Ready to accept connections/);
  return address;
}
