// Builds the project in the current folder: `node build.js FOLDER`. FOLDER holds `wit/deps`, and
// gets `component.wasm`. Whatever can fail quickly does so before the slow step.

import { spawnSync } from "node:child_process";
import { existsSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";

import { bundle } from "./bundle.js";
import { Failure } from "./failure.js";

const ENTRIES = ["ts", "js", "mts", "mjs"].map((extension) => `src/index.${extension}`);

function readPackage() {
  try {
    return JSON.parse(new TextDecoder().decode(readFileSync("package.json")));
  } catch (error) {
    throw new Failure(`cannot read package.json: ${/** @type {Error} */ (error).message}`);
  }
}

/** @param {unknown} main */
function findEntry(main) {
  const candidates = typeof main === "string" ? [main] : ENTRIES;
  const [entry, other] = candidates.filter((file) => existsSync(file));
  const remedy = 'name the worker\'s module as "main" in package.json';
  if (!entry) throw new Failure(`there is no ${candidates.slice(0, 2).join(" or ")}; ${remedy}`);
  if (other) throw new Failure(`there are both ${entry} and ${other}; remove one, or ${remedy}`);
  return entry;
}

/**
 * What is installed is left alone, since another package manager may own it.
 * @param {Record<string, string>} dependencies
 */
function installIfMissing(dependencies) {
  /** @type {(folder: string, name: string) => boolean} */
  const isIn = (folder, name) =>
    existsSync(join(folder, "node_modules", name)) ||
    (resolve(folder, "..") !== folder && isIn(resolve(folder, ".."), name));
  if (Object.keys(dependencies).every((name) => isIn(resolve(), name))) return;
  const flags = ["--no-save", "--ignore-scripts", "--no-audit", "--no-fund"];
  const { status, error } = spawnSync("npm", ["install", ...flags], { stdio: ["ignore", 2, 2] });
  if (status !== 0) {
    throw new Failure(`\`npm install\` failed: ${error?.message ?? "its messages are above"}`);
  }
}

try {
  const folder = resolve(process.argv[2] ?? ".");
  const { main, dependencies = {} } = readPackage() ?? {};
  const entry = findEntry(main);
  installIfMissing(dependencies);
  const bundled = await bundle(entry);
  const { toComponent } = await import("./component.js");
  // Another build may be reading the last one.
  writeFileSync(join(folder, "draft.wasm"), await toComponent(bundled, folder));
  renameSync(join(folder, "draft.wasm"), join(folder, "component.wasm"));
} catch (error) {
  if (!(error instanceof Failure)) throw error;
  console.error(`error: ${error.message}`);
  process.exitCode = 1;
}
