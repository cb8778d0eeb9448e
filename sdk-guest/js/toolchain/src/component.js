// Makes a component of a bundle with ComponentizeJS.

import { createHash, randomUUID } from "node:crypto";
import { existsSync, mkdirSync, readdirSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import { SourceMap } from "node:module";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { deserialize, serialize } from "node:v8";

import { componentize } from "@bytecodealliance/componentize-js";

// No public name leads here, which is safe only because the version is pinned.
import { splicer } from "../node_modules/@bytecodealliance/componentize-js/lib/spidermonkey-embedding-splicer.js";
import { mend } from "./bindings.js";
import { Failure } from "./failure.js";

/** Within `node_modules`, so that it goes when the toolchain changes. */
const CACHE = fileURLToPath(new URL("../node_modules/.cache/wharfie", import.meta.url));

/**
 * @param {import("./bundle.js").Bundled} bundled
 * @param {string} folder
 */
export async function toComponent({ code, sourceMap, exports }, folder) {
  const [witPath, sourcePath] = [join(folder, "wit"), join(folder, "bundle.js")];
  const lines = [
    "include wharfie:worker/imports@0.1.0;",
    "import wasi:http/outgoing-handler@0.2.12;",
    ...exports.map((name) => `export ${name};`),
  ];
  writeFileSync(join(witPath, "world.wit"), `package wharfie:guest;\nworld guest {\n${lines.join("\n")}\n}\n`);
  writeFileSync(sourcePath, code);
  cacheSplicing(witPath);
  // Only this folder is then visible to the author's top-level code, and no path shows in a stack.
  process.chdir(folder);
  try {
    return (await componentize({ sourcePath, witPath, worldName: "guest", disableFeatures: ["fetch-event"] }))
      .component;
  } catch (error) {
    const { message } = /** @type {Error} */ (error);
    if (!message.startsWith("Failed to initialize component")) throw error;
    throw new Failure(explainStart(message, new SourceMap(sourceMap)));
  }
}

/**
 * Splicing the bindings into the engine takes most of a build, and depends on the WIT alone.
 * @param {string} wit
 */
function cacheSplicing(wit) {
  const files = ["world.wit", ...readdirSync(join(wit, "deps")).map((file) => `deps/${file}`)].sort();
  const digest = files.reduce((hash, file) => hash.update(readFileSync(join(wit, file))), createHash("sha256"));
  const [cached, splice] = [join(CACHE, digest.digest("hex")), splicer.spliceBindings];
  splicer.spliceBindings = (...values) => {
    if (!existsSync(cached)) {
      console.error("Preparing the JavaScript engine; later builds skip this");
      const draft = join(CACHE, randomUUID());
      mkdirSync(CACHE, { recursive: true });
      writeFileSync(draft, serialize(splice(...values)));
      renameSync(draft, cached);
    }
    const spliced = deserialize(readFileSync(cached));
    return { ...spliced, jsBindings: mend(spliced.jsBindings) };
  };
}

/**
 * @param {string} message
 * @param {SourceMap} sourceMap
 */
function explainStart(message, sourceMap) {
  const details = message
    .slice(message.indexOf("\n") + 1)
    .replace(/^(Exception while evaluating|Additionally, some promises|Promise rejected but).*\n/gm, "")
    .replace(/[^\s@]*bundle\.js:(\d+):(\d+)/g, (place, line, column) => {
      const origin = sourceMap.findEntry(line - 1, column - 1);
      return "originalSource" in origin ? `${origin.originalSource}:${origin.originalLine + 1}` : place;
    });
  return (
    "the worker's top-level code, which runs during the build, failed; move what needs the host, the " +
    `network or a timer into a handler. Node's globals, such as \`process\` and \`Buffer\`, do not exist\n\n${details}`
  );
}
