// A throwaway PostgreSQL at its default settings, with a fresh database for each trial.

import { randomUUID } from "node:crypto";
import { existsSync } from "node:fs";
import { chown, readdir, writeFile } from "node:fs/promises";
import { join } from "node:path";
import pg from "pg";

import { freePort, output, startProcess } from "../processes.js";

/** @import { Scope } from "../scope.js" */
/** @typedef {Awaited<ReturnType<typeof startPostgres>>} Postgres */

/** Debian keeps the server's programs here, off the PATH. */
const DEBIAN_VERSIONS = "/usr/lib/postgresql";

/**
 * Makes a cluster in `folder`, which can be served any number of times at one address.
 * @param {string} folder
 * @param {string} [auth] How clients prove their password.
 */
export async function createCluster(folder, auth = "scram-sha-256") {
  const programs = await programFolder();
  const postgres = join(programs, "postgres");
  const version = (await output(postgres, ["--version"])).split(" ")[2];

  const password = randomUUID();
  await writeFile(join(folder, "password"), password);
  const owner = { cwd: folder, ...(await handOver(folder)) };
  const cluster = ["-D", "cluster"];
  const login = ["--username=bench", "--pwfile=password", `--auth=${auth}`];
  await output(
    join(programs, "initdb"),
    [...cluster, ...login, "--encoding=UTF8", "--no-locale"],
    owner,
  );

  const port = await freePort();
  const listen = ["-h", "127.0.0.1", "-p", `${port}`, "-k", ""];
  return {
    version,
    url: `postgres://bench:${password}@127.0.0.1:${port}`,

    /**
     * @param {Scope} scope
     * @param {string[]} [launcher] A command that runs the server in its own place.
     * @param {string[]} [settings] Each like `--name=value`.
     */
    async serve(scope, launcher = [], settings = []) {
      const [program = "", ...args] = [...launcher, postgres, ...cluster, ...listen, ...settings];
      const server = startProcess(scope, program, args, { ...owner, stopSignal: "SIGQUIT" });
      await server.printed(/ready to accept connections/);
      return server;
    },
  };
}

/**
 * @param {Scope} scope
 * @param {string} folder
 */
export async function startPostgres(scope, folder) {
  const { version, url, serve } = await createCluster(folder);
  const server = await serve(scope);
  const admin = await connect(scope, `${url}/postgres`);
  let databases = 0;
  return {
    version: `PostgreSQL ${version}`,
    pid: server.pid,

    /**
     * Makes an empty database that goes with `trial`, and gives its URL.
     * @param {Scope} trial
     */
    async createDatabase(trial) {
      const name = `trial_${++databases}`;
      await admin.query(`create database ${name}`);
      trial.defer(() => admin.query(`drop database ${name}`));
      // No trial pays for the dirty pages of the one before.
      await admin.query("checkpoint");
      return `${url}/${name}`;
    },
  };
}

/**
 * @param {Scope} scope
 * @param {string} url
 */
export async function connect(scope, url) {
  const client = new pg.Client(url).on("error", scope.fail);
  await client.connect();
  scope.defer(() => client.end());
  return client;
}

/** Gives the folder of Debian's newest PostgreSQL, or else none, which leaves it to the PATH. */
async function programFolder() {
  const versions = existsSync(DEBIAN_VERSIONS) ? await readdir(DEBIAN_VERSIONS) : [];
  const folders = versions
    .sort((a, b) => Number(b) - Number(a))
    .map((version) => join(DEBIAN_VERSIONS, version, "bin"));
  return folders.find((folder) => existsSync(join(folder, "initdb"))) ?? "";
}

/**
 * PostgreSQL refuses to run as root, so root gives `folder` to `nobody` and runs it as that user.
 * @param {string} folder
 */
async function handOver(folder) {
  if (process.getuid?.() !== 0) return {};
  const uid = Number(await output("id", ["-u", "nobody"]));
  const gid = Number(await output("id", ["-g", "nobody"]));
  for (const path of [folder, join(folder, "password")]) await chown(path, uid, gid);
  await output("test", ["-w", folder], { uid, gid }).catch((cause) => {
    const remedy = "give --data a folder whose parents are open to all users";
    throw new Error(`PostgreSQL runs as "nobody", who cannot reach ${folder}: ${remedy}`, {
      cause,
    });
  });
  return { uid, gid };
}
