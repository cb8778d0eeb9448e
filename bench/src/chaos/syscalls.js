// Reads strace's record of the servers, and finds the sync that stands behind an acknowledgement.

import { readdir, readFile } from "node:fs/promises";
import { dirname, join } from "node:path";

/** @typedef {{ name: string, path: string, text: string, start: number, end: number }} Syscall */

const WRITES = ["write", "writev", "pwrite64", "pwritev", "sendto", "sendmsg"];
const SYNCS = ["fsync", "fdatasync"];
const NAMINGS = ["rename", "renameat", "renameat2", "link", "linkat"];
const LINE = /^([\d.]+) (\w+)\((?:\d+<([^>]*)>)?(.*) = \d+ <([\d.]+)>$/;
const LOG = /\.db-wal$|\/pg_wal\//;

/**
 * The command that traces a server, each thread to a file in `folder`, and leaves it its own pid.
 * @param {string} folder
 */
export function strace(folder) {
  const calls = [...WRITES, ...SYNCS, ...NAMINGS].map((name) => `?${name}`).join();
  const format = ["-ttt", "-T", "-y", "-s", "1000000", "-o", join(folder, "strace")];
  return ["strace", "-D", "-ff", "--seccomp-bpf", "-e", `trace=${calls}`, ...format];
}

/**
 * The calls that succeeded, in the order in which they began. Times are in milliseconds.
 * @param {string[]} folders
 */
export async function readSyscalls(folders) {
  /** @type {Syscall[]} */
  const calls = [];
  for (const folder of new Set(folders)) {
    for (const file of (await readdir(folder)).filter((name) => name.startsWith("strace."))) {
      for (const line of (await readFile(join(folder, file), "latin1")).split("\n")) {
        const [, at, name, path = "", text = "", took] = LINE.exec(line) ?? [];
        const start = Number(at) * 1000;
        if (name) calls.push({ name, path, text, start, end: start + Number(took) * 1000 });
      }
    }
  }
  return calls.sort((one, other) => one.start - other.start);
}

/**
 * Says what was left undone when a request was acknowledged, if anything was. The request is the
 * only one since `sentAt`, and nothing else holds its `marker`.
 * @param {Syscall[]} calls
 * @param {{ marker: string, sentAt: number, isBlob?: boolean }} request
 */
export function undoneAtAnswer(calls, { marker, sentAt, isBlob }) {
  const since = calls.filter(({ start }) => start >= sentAt);
  const answer = since.find((it) => it.path.startsWith("socket:") && /"HTTP\/1.1 2/.test(it.text));
  if (!answer) return "no answer is in the trace";

  let latest = { path: "", text: "", end: sentAt };
  /** @type {(names: string[], fits: (call: Syscall) => boolean) => () => unknown} */
  const next = (names, fits) => () => {
    const isBetween = (/** @type {Syscall} */ it) =>
      it.start >= latest.end && it.end <= answer.start;
    const found = since.find((it) => names.includes(it.name) && isBetween(it) && fits(it));
    return found && (latest = found);
  };
  const sync = next(SYNCS, (it) => it.path === latest.path);
  const target = () => /"([^"]*)"[^"]*$/.exec(latest.text)?.[1] ?? "";
  const steps = {
    ...(isBlob && {
      "write of its bytes": next(
        WRITES,
        (it) => /\/blobs\//.test(it.path) && it.text.includes(marker),
      ),
      "sync of its bytes": sync,
      "naming of its file": next(NAMINGS, (it) => it.text.includes(latest.path)),
      "sync of its folder": next(SYNCS, (it) => it.path === dirname(target())),
    }),
    "write to the log": next(WRITES, (it) => LOG.test(it.path) && it.text.includes(marker)),
    "sync of the log": sync,
  };
  const [missing] = Object.entries(steps).find(([, find]) => !find()) ?? [];
  return missing && `no ${missing} came before the answer`;
}
