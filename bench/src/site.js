// What all trials share: the disk, the PostgreSQL server, Python and the build of Wharfie.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync } from "node:fs";
import { chmod, mkdir, mkdtemp, rm, statfs } from "node:fs/promises";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { fileURLToPath } from "node:url";

import { output } from "./processes.js";
import { startPostgres } from "./servers/postgres.js";

/** @import { Scope } from "./scope.js" */
/** @import { Postgres } from "./servers/postgres.js" */
/** @import { Guest, Site } from "./types.js" */

export const REPOSITORY = fileURLToPath(new URL("../..", import.meta.url));
const TMPFS_MAGIC = 0x01021994;

/**
 * @param {Scope} scope
 * @param {{ data?: string, binary?: string, guests?: string }} options
 * @returns {Promise<Site>}
 */
export async function openSite(scope, { data = join(REPOSITORY, "target/bench"), ...given }) {
  const codeCache = join(data, "compiled");
  await mkdir(codeCache, { recursive: true });
  if ((await statfs(data)).type === TMPFS_MAGIC) {
    throw new Error(`${data} is in memory, where a sync is free: give --data a folder on a disk`);
  }
  const root = await temporaryFolder(scope, data);
  // PostgreSQL may run as another user, who has to pass through.
  await chmod(root, 0o711);

  /** @type {Promise<string> | undefined} */
  let built;
  const binary = async () => given.binary ?? (built ??= buildBinary(scope));

  /** @type {Partial<Record<Guest, string>>} */
  const components = {};
  /** @param {Guest} guest */
  async function component(guest) {
    return (components[guest] ??= given.guests
      ? builtGuest(given.guests, guest)
      : await build(scope, await binary(), ["build", await projectOf(guest)]));
  }

  /**
   * `hello` in another language is what `wharfie new` makes.
   * @param {Guest} guest
   */
  async function projectOf(guest) {
    if (!guest.startsWith("hello-")) return sourceOf(guest);
    const folder = join(await temporaryFolder(scope, root), guest);
    await output(await binary(), ["new", folder, "--lang", guest.slice("hello-".length)]);
    return folder;
  }

  /** @type {Promise<Postgres> | undefined} */
  let postgres;
  /** @type {Promise<string> | undefined} */
  let python;
  return {
    folder: (owner) => temporaryFolder(owner, root),
    codeCache,
    postgres: () =>
      (postgres ??= temporaryFolder(scope, root).then((folder) => startPostgres(scope, folder))),
    binary,
    component,
    python: () => (python ??= installPython(scope)),
  };
}

/**
 * @param {Scope} scope
 * @param {string} parent
 */
async function temporaryFolder(scope, parent) {
  const folder = await mkdtemp(join(parent, "data-"));
  scope.defer(() => rm(folder, { recursive: true, force: true, maxRetries: 5 }));
  return folder;
}

/** @param {Guest} guest */
function sourceOf(guest) {
  if (guest.startsWith("chores")) return `bench/guests/${guest}`;
  return ["chaos", "flow", "probe", "scripted"].includes(guest)
    ? `tests/guests/${guest}`
    : `guests/${guest}`;
}

/** @type {(folder: string, guest: Guest) => string} */
function builtGuest(folder, guest) {
  const path = join(folder, `${guest}.wasm`);
  if (existsSync(path)) return path;
  const remedy = `copy in what \`wharfie build ${sourceOf(guest)}\` makes, or leave out --guests`;
  throw new Error(`${path} does not exist: ${remedy}`);
}

/** @param {Scope} scope */
async function buildBinary(scope) {
  await build(scope, "cargo", [
    "build",
    "--release",
    "--locked",
    "--workspace",
    "--bin",
    "wharfie",
  ]);
  const metadata = await output("cargo", ["metadata", "--format-version=1", "--no-deps"], {
    cwd: REPOSITORY,
  });
  return join(JSON.parse(metadata).target_directory, "release/wharfie");
}

/** @param {Scope} scope */
async function installPython(scope) {
  const folder = join(REPOSITORY, "target/bench-python");
  const python = join(folder, "bin/python");
  if (!existsSync(join(folder, "bin/pip"))) await build(scope, "python3", ["-m", "venv", folder]);
  const quietly = ["--quiet", "--disable-pip-version-check"];
  await build(scope, python, ["-m", "pip", "install", ...quietly, "-r", "bench/requirements.txt"]);
  return python;
}

/**
 * Runs a build with its progress on show, and gives what it printed on stdout.
 * @param {Scope} scope
 * @param {string} program
 * @param {string[]} args
 */
async function build(scope, program, args) {
  const child = spawn(program, args, { cwd: REPOSITORY, stdio: ["ignore", "pipe", "inherit"] });
  scope.defer(() => child.kill());
  const [printed, [code]] = await Promise.all([text(child.stdout), once(child, "close")]);
  if (code !== 0) throw new Error(`\`${program} ${args.join(" ")}\` failed`);
  return printed.trim();
}
