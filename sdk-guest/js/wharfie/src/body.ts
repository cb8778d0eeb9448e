// Bytes with a content type, and JSON to and from bytes.

import { Fatal, invalid } from "./errors.js";
import { parse, stringify } from "./json.js";

const encoder = new TextEncoder();
export const decoder = new TextDecoder();
const strictDecoder = new TextDecoder("utf-8", { fatal: true });

/** Raw bytes. Any other payload or result is JSON. */
export class Body {
  readonly contentType: string;
  readonly bytes: Uint8Array;

  constructor(contentType: string, content: Uint8Array | string) {
    this.contentType = String(contentType);
    this.bytes = toBytes(content);
  }

  text(): string {
    return decoder.decode(this.bytes);
  }

  /** A failure is fatal. */
  json<T = unknown>(): T {
    return fromJson(this.bytes, "the body");
  }
}

export function toBytes(content: Uint8Array | string): Uint8Array {
  if (typeof content === "string") return encoder.encode(content);
  if (content instanceof Uint8Array) return content;
  throw invalid("bytes must be a string or a Uint8Array");
}

/** The bytes of a value that is binary. As JSON, an `ArrayBuffer` would be `{}`. */
export function bytesOf(value: unknown): Uint8Array | undefined {
  if (value instanceof Uint8Array) return value;
  return value instanceof ArrayBuffer ? new Uint8Array(value) : undefined;
}

export function concatenate(pieces: Uint8Array[]): Uint8Array {
  if (pieces.length === 1 && pieces[0]) return pieces[0];
  const bytes = new Uint8Array(pieces.reduce((length, piece) => length + piece.length, 0));
  let offset = 0;
  for (const piece of pieces) {
    bytes.set(piece, offset);
    offset += piece.length;
  }
  return bytes;
}

export function toJsonText(value: unknown, what: string): string {
  try {
    return stringify(value);
  } catch (error) {
    throw invalid(`${what} cannot be written as JSON: ${(error as Error).message}`);
  }
}

export function toJson(value: unknown, what: string): Uint8Array {
  return encoder.encode(toJsonText(value, what));
}

/** No bytes read as `null`. */
export function fromJson<T>(bytes: Uint8Array, what: string, Failure = Fatal): T {
  try {
    return parse(bytes.length ? strictDecoder.decode(bytes) : "null");
  } catch (error) {
    throw new Failure(`${what} is not JSON: ${(error as Error).message}`);
  }
}

export function toBody(value: unknown, what: string): Pick<Body, "contentType" | "bytes"> {
  if (value instanceof Body) return value;
  const bytes = bytesOf(value);
  return bytes
    ? { contentType: "application/octet-stream", bytes }
    : { contentType: "application/json", bytes: toJson(value, what) };
}
