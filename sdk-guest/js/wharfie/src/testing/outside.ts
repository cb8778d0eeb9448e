// SQL and blobs of the host in memory.

import { Body, concatenate } from "../body.js";
import type { Host, RawTransaction, RawWriter, SqlRows, SqlValue } from "../host.js";
import { fromValue, toValue } from "../sql.js";
import { refuse, type World } from "./world.js";

export interface Droppable {
  onDrop?(): void;
}

export function sqlOf(world: World): Host["sql"] {
  const note = (upstream: string, text: string) => void world.statements.push({ upstream, text, parameters: [] });
  const query = (upstream: string, text: string, values: SqlValue[]): SqlRows => {
    const statement = { upstream, text, parameters: values.map(fromValue) };
    world.statements.push(statement);
    const answer = world.onSql?.(statement) ?? refuse("other", "set `onSql` to answer statements");
    if (typeof answer === "number") return { columns: [], rows: [], affected: BigInt(answer) };
    const names = Object.keys(answer[0] ?? {});
    return {
      columns: names.map((name) => ({ name, typeName: "" })),
      rows: answer.map((row) => names.map((name, index) => toValue(row[name] ?? null, index))),
      affected: BigInt(answer.length),
    };
  };
  const begin = (upstream: string) => {
    note(upstream, "BEGIN");
    return {
      query: (text: string, values: SqlValue[]) => query(upstream, text, values),
      onCommit: () => note(upstream, "COMMIT"),
      onDrop: () => note(upstream, "ROLLBACK"),
    };
  };
  const commit = (open: RawTransaction) => (open as ReturnType<typeof begin>).onCommit();
  return { query, Transaction: { begin, commit } };
}

/** `made` has the blobs that are not committed yet. */
export function blobsOf(world: World, made: Map<string, Body>): Host["blobs"] {
  const open = (id: string) => {
    const { contentType, bytes } = made.get(id) ?? world.blob(id) ?? refuse("invalid", "there is no such blob");
    let offset = 0;
    return {
      size: () => BigInt(bytes.length),
      contentType: () => contentType,
      read: (most: number) => bytes.slice(offset, (offset += most)),
      seek: (to: bigint) => void (offset = Number(to)),
    };
  };
  const create = (contentType: string) => {
    const pieces: Uint8Array[] = [];
    return { contentType, pieces, write: (bytes: Uint8Array) => void pieces.push(Uint8Array.from(bytes)) };
  };
  const finish = (writer: RawWriter) => {
    const [{ contentType, pieces }, id] = [writer as ReturnType<typeof create>, `blob_${++world.kept.ids}`];
    made.set(id, new Body(contentType, concatenate(pieces)));
    return id;
  };
  return { Reader: { open }, Writer: { create, finish } };
}
