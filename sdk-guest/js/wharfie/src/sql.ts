// Queries to a PostgreSQL upstream. They are no part of the attempt's commit.

import { bytesOf, toJsonText } from "./body.js";
import { invalid } from "./errors.js";
import type { Attempt, SqlRows, SqlValue } from "./host.js";
import { parse } from "./json.js";

/** An object or an array goes as JSON. Text also serves for a numeric, a UUID or an enum. */
export type Parameter = null | boolean | number | bigint | string | Uint8Array | Date | object;

export interface Rows<Row> {
  /** By column name. An integer past 2^53 is a `bigint`, and a numeric or a time is text. */
  rows: Row[];
  /** How many rows the statement changed or returned. */
  affected: number;
}

export interface Transaction {
  /** Runs one statement, with `$1`, `$2`, … bound to `parameters`. */
  query<Row = Record<string, unknown>>(statement: string, parameters?: Parameter[]): Rows<Row>;
}

export class Database implements Transaction {
  readonly #attempt: Attempt;
  readonly #upstream: string;

  constructor(attempt: Attempt, upstream: string) {
    this.#attempt = attempt;
    this.#upstream = upstream;
  }

  /** Runs one statement, with `$1`, `$2`, … bound to `parameters`, and commits it. */
  query<Row = Record<string, unknown>>(statement: string, parameters: Parameter[] = []): Rows<Row> {
    return this.#attempt.call("querying", this.#upstream, (host) =>
      fromRows(host.sql.query(this.#upstream, statement, parameters.map(toValue))),
    );
  }

  /** Commits when `body` returns, and rolls back if it throws. */
  async transaction<T>(body: (transaction: Transaction) => T | Promise<T>): Promise<T> {
    const [attempt, name] = [this.#attempt, this.#upstream];
    const open = attempt.hold(attempt.call("querying", name, (host) => host.sql.Transaction.begin(name)));
    try {
      const value = await body({
        query: (statement, parameters = []) =>
          attempt.call("querying", name, () => fromRows(attempt.held(open).query(statement, parameters.map(toValue)))),
      });
      attempt.call("committing to", name, (host) => host.sql.Transaction.commit(attempt.release(open)));
      return value;
    } finally {
      attempt.drop(open);
    }
  }
}

export function toValue(val: unknown, index: number): SqlValue {
  switch (typeof val) {
    case "boolean":
      return { tag: "boolean", val };
    case "number":
      return Number.isSafeInteger(val) ? { tag: "integer", val: BigInt(val) } : { tag: "float", val };
    case "bigint":
      return BigInt.asIntN(64, val) === val ? { tag: "integer", val } : { tag: "text", val: `${val}` };
    case "string":
      return { tag: "text", val };
    case "object": {
      if (val === null) return { tag: "null" };
      if (val instanceof Date) return { tag: "text", val: val.toISOString() };
      const bytes = bytesOf(val);
      return bytes ? { tag: "bytes", val: bytes } : { tag: "json", val: toJsonText(val, `$${index + 1}`) };
    }
    default:
      throw invalid(`$${index + 1} is of the type ${typeof val}; for NULL, pass null`);
  }
}

export function fromValue({ tag, val }: SqlValue): unknown {
  if (tag === "json") return parse(val);
  if (tag === "integer" && Number.isSafeInteger(Number(val))) return Number(val);
  return val ?? null;
}

function fromRows<Row>({ columns, rows, affected }: SqlRows): Rows<Row> {
  const named = (cells: SqlValue[]) =>
    Object.fromEntries(cells.map((cell, index) => [columns[index]?.name, fromValue(cell)]));
  return { rows: rows.map(named) as Row[], affected: Number(affected) };
}
