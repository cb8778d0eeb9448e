// Makes one module of the author's source, its packages and the layer.

import { isBuiltin } from "node:module";

import { build, formatMessages } from "esbuild";

import { Failure } from "./failure.js";
import { originsOf } from "./origins.js";

/** The author's exports, and the component's that each of them brings. */
const EXPORTS = [
  { from: ["task", "tasks"], name: "task", module: "task", make: "exportTask", wit: "wharfie:worker/task@0.1.0" },
  {
    from: ["reply"],
    name: "incomingHandler",
    module: "reply",
    make: "exportReply",
    wit: "wasi:http/incoming-handler@0.2.12",
  },
  { from: ["connector"], name: "source", module: "source", make: "exportSource", wit: "wharfie:worker/source@0.1.0" },
];

const NATIVE_LOADERS = /^(bindings|node-gyp-build[\w-]*|(@mapbox\/)?node-pre-gyp|@neon-rs\/load)$/;
const NATIVE = "native-extensions";

/** @type {Record<string, string>} */
const IN_PLACE_OF = {
  buffer: "Uint8Array and TextEncoder, or install the package `buffer` and import that",
  crypto: "the global `crypto`, or a pure package such as @noble/hashes",
  fs: "`ctx.blobs` or `ctx.state`",
  http: "`fetch`",
  https: "`fetch`",
  net: "`fetch` or `ctx.sql`",
  process: "`ctx.config` and `ctx.secret`",
  url: "the global `URL`",
  zlib: "the global `CompressionStream`",
};

/** @type {import("esbuild").Plugin} */
const refuseNativeExtensions = {
  name: NATIVE,
  setup(bundler) {
    /** @param {{path: string}} found */
    const refuse = ({ path }) => {
      const cause = `"${path.replace(`${process.cwd()}/`, "")}" is or loads a native extension, which cannot run in WebAssembly`;
      return { errors: [{ text: `${cause}; use a package that is pure JavaScript` }] };
    };
    bundler.onResolve({ filter: NATIVE_LOADERS }, refuse);
    bundler.onLoad({ filter: /\.node$/ }, refuse);
  },
};

/** @satisfies {import("esbuild").BuildOptions} */
const OPTIONS = {
  bundle: true,
  write: false,
  outfile: "bundle.js",
  format: "esm",
  target: "es2023",
  platform: "browser",
  conditions: ["worker", "module"],
  define: { global: "globalThis", "process.env.NODE_ENV": '"production"' },
  external: ["wharfie:*", "wasi:*"],
  legalComments: "eof",
  logLevel: "silent",
  plugins: [refuseNativeExtensions],
};

/** @typedef {Awaited<ReturnType<typeof bundle>>} Bundled */

/** @param {string} entry */
export async function bundle(entry) {
  const survey = await build({ ...OPTIONS, entryPoints: [entry], metafile: true }).catch(explain);
  for (const warning of await formatMessages(survey.warnings, { kind: "warning" })) console.error(warning);
  const defined = survey.metafile.outputs[OPTIONS.outfile]?.exports ?? [];
  const exported = EXPORTS.filter(({ from }) => from.some((name) => defined.includes(name)));
  if (!exported.length) {
    throw new Failure(
      `${entry} exports no handler; export \`task\`, \`tasks\`, \`reply\` or \`connector\`, as in ` +
        "`export function task(payload, ctx) {…}`",
    );
  }
  const contents = [
    'import "wharfie/component/globals";',
    `import * as worker from ${JSON.stringify(`./${entry}`)};`,
    ...exported.flatMap(({ name, module, make }) => [
      `import { ${make} } from "wharfie/component/${module}";`,
      `export const ${name} = ${make}(worker);`,
    ]),
  ].join("\n");
  const stdin = { contents, resolveDir: process.cwd() };
  const options = { ...OPTIONS, stdin, sourcemap: /** @type {const} */ ("external"), sourcesContent: false };
  const [map, code] = (await build(options).catch(explain)).outputFiles.map((file) => file.text);
  const sourceMap = JSON.parse(map ?? "");
  return {
    // At the end, where it moves no line.
    code: `${code}\nglobalThis.__wharfieOrigins = ${JSON.stringify(originsOf(sourceMap))};\n`,
    sourceMap,
    exports: exported.map(({ wit }) => wit),
  };
}

/**
 * @param {import("esbuild").BuildFailure} failure
 * @returns {Promise<never>}
 */
async function explain(failure) {
  if (!failure.errors) throw failure;
  // A native package needs Node's modules too, which is beside the point.
  const native = failure.errors.filter(({ pluginName }) => pluginName === NATIVE);
  const errors = (native.length ? native : failure.errors).slice(0, 5).map(withRemedy);
  const messages = await formatMessages(errors, { kind: "error" });
  throw new Failure(`the source cannot be bundled; mend it at the places below\n\n${messages.join("").trimEnd()}`);
}

/** @param {import("esbuild").Message} error */
function withRemedy({ text, location, notes }) {
  const name = /^Could not resolve "([^./].*)"$/.exec(text)?.[1];
  if (!name) return { text, location, notes };
  if (name.startsWith("wharfie/") || name === "wharfie") {
    const remedy = 'add "wharfie": "file:sdk/js" to the dependencies in package.json, as `wharfie new --lang js` does';
    return { text: `${text}; ${remedy}`, location };
  }
  if (!isBuiltin(name)) return { text: `${text}; add its package with \`npm install\``, location };
  const instead = !location?.file.includes("node_modules/") && IN_PLACE_OF[name.replace(/^node:|\/.*/g, "")];
  const remedy = `use ${instead || "web APIs, or a package that also runs in a browser"}`;
  return { text: `"${name}" is a built-in module of Node.js, which a worker does not run on; ${remedy}`, location };
}
