// WASI's streams and header fields, and waiting for them beside the engine's own event loop.

import { subscribeDuration } from "wasi:clocks/monotonic-clock@0.2.12";
import { Fields } from "wasi:http/types@0.2.12";
import { poll } from "wasi:io/poll@0.2.12";

import { host } from "./host.js";

export interface Pollable {
  ready(): boolean;
}

export interface InputStream {
  read(most: bigint): Uint8Array;
  blockingRead(most: bigint): Uint8Array;
  subscribe(): Pollable;
}

export interface OutputStream {
  checkWrite(): bigint;
  write(bytes: Uint8Array): void;
  subscribe(): Pollable;
}

export interface HasHeaders {
  headers(): { entries(): [string, Uint8Array][] };
}

export const READ_BYTES = 1n << 20n;

/** The engine's timers cannot be polled from here, so they get a turn this often. */
const TURN_NANOSECONDS = 10_000_000n;

const later = setTimeout;
const waiting = new Map<Pollable, () => void>();
let isPumping = false;

function pump(): void {
  isPumping = false;
  if (!waiting.size) return;
  const [pollables, turn] = [[...waiting.keys()], subscribeDuration(TURN_NANOSECONDS)];
  for (const index of poll([...pollables, turn])) {
    const pollable = pollables[index];
    if (pollable) waiting.get(pollable)?.();
  }
  host.drop(turn);
  keepPumping();
}

function keepPumping(): void {
  if (isPumping || !waiting.size) return;
  isPumping = true;
  later(pump, 0);
}

/** The host's resources for one exchange. They are freed newest first, since a child must go before its parent. */
export class Scope {
  readonly #resources: object[] = [];
  #wake: ((reason: unknown) => void) | undefined;
  #closed: { reason: unknown } | undefined;

  hold<T extends object>(resource: T): T {
    this.#resources.push(resource);
    return resource;
  }

  /** For a call that consumes `resource`. */
  release<T extends object>(resource: T): T {
    this.#resources.splice(this.#resources.lastIndexOf(resource), 1);
    return resource;
  }

  /** Call this after each `await`: using a resource that was freed would trap. */
  check(): void {
    if (this.#closed) throw this.#closed.reason;
  }

  async until(source: { subscribe(): Pollable }): Promise<void> {
    const pollable = this.hold(source.subscribe());
    await new Promise<void>((resolve, reject) => {
      this.#wake = reject;
      waiting.set(pollable, () => {
        waiting.delete(pollable);
        resolve();
      });
      keepPumping();
    });
    this.check();
    host.drop(this.release(pollable));
  }

  /** With no `reason`, whoever waits is never woken. */
  close(reason?: unknown): void {
    this.#closed ??= { reason: reason ?? new TypeError("the exchange has ended") };
    for (let resource; (resource = this.#resources.pop()); host.drop(resource)) {
      waiting.delete(resource as Pollable);
    }
    if (reason !== undefined) this.#wake?.(reason);
  }
}

/** The case of the WASI error that a binding threw, if it is one. */
export function tagOf(error: unknown): string | undefined {
  return (error as { payload?: { tag: string } } | undefined)?.payload?.tag;
}

export async function write(scope: Scope, stream: OutputStream, bytes: Uint8Array): Promise<void> {
  for (let start = 0, room; start < bytes.length; start += room) {
    scope.check();
    room = Number(stream.checkWrite());
    if (room) stream.write(bytes.subarray(start, start + room));
    else await scope.until(stream);
  }
}

// In `Headers`, a character stands for a byte.

export function headersOf(message: HasHeaders): [string, string][] {
  const fields = message.headers();
  const entries = fields.entries();
  host.drop(fields);
  return entries.map(([name, bytes]) => [name, Reflect.apply(String.fromCharCode, null, bytes)]);
}

export function toFields(headers: [string, string][]): unknown {
  const toBytes = (text: string) => Uint8Array.from(text, (character) => character.charCodeAt(0));
  return Fields.fromList(headers.map(([name, text]) => [name, toBytes(text)]));
}
