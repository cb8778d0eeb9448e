// The types of a connector. Items have the fields that a destination gets, so they are in snake case.

import type { Content } from "./blobs.js";
import type { Body } from "./body.js";
import type { Context } from "./context.js";

/** Text is in RFC 3339. */
export type Time = Date | string;

export type Property = { name: string } & (
  | { type: "text"; value: string }
  | { type: "number"; value: number }
  | { type: "boolean"; value: boolean }
  | { type: "time"; value: Time }
);

/** A slice of the source, with a cursor of its own. */
export interface Channel {
  id: string;
  title: string;
  metadata?: Property[];
}

export interface Binary {
  id: string;
  name?: string;
  content_type?: string;
  size?: number;
  /** Only `fetch` sees this. */
  locator?: string;
}

export interface Entry {
  id: string;
  title: string;
  version?: string;
  /** An aggregation's id. */
  parent?: string;
  location?: string;
  author?: string;
  content_type?: string;
  size?: number;
  created_at?: Time;
  created_by?: string;
  modified_at?: Time;
  modified_by?: string;
  metadata?: Property[];
  binaries?: Binary[];
}

export interface AuditEvent {
  id: string;
  record: string;
  action: string;
  at?: Time;
  description?: string;
  user_id?: string;
  user_name?: string;
  metadata?: Property[];
}

/** A binary, with what the host knows of its record. */
export interface WantedBinary extends Binary {
  record: string;
  record_version?: string;
  record_modified_at?: string;
}

export type Disposal = Pick<Entry, "id" | "version" | "location" | "metadata">;

/** Adding never fails: a malformed item becomes a dead letter, and the rest of the page goes on. */
export interface Page<Cursor = unknown> {
  readonly channel: Channel;
  /** What the last page returned. There is none the first time, or after a reset. */
  readonly cursor: Cursor | undefined;
  record(record: Entry): void;
  aggregation(aggregation: Omit<Entry, "binaries">): void;
  auditEvent(event: AuditEvent): void;
  removal(id: string): void;
  /** Makes a dead letter for an item that cannot be read. */
  reject(id: string, cause: string): void;
}

/** A page of a discovery. */
export interface Channels extends Pick<Page, "cursor" | "auditEvent"> {
  add(channel: Channel): void;
}

/** From `since` up to, but not at, `until`. */
export interface Period {
  since?: Date;
  until?: Date;
}

/** Where the call after a page goes on. Returning nothing leaves the cursor as it is. */
export interface Next<Cursor = unknown> {
  /** `null` too leaves it as it is. */
  cursor?: Cursor | null;
  /** Whether to read the next page at once. The cursor must then have changed. */
  hasMore?: boolean;
  /** The milliseconds before the next call, in place of the usual wait. */
  delay?: number;
}

type Awaitable<T> = T | Promise<T>;

/** A function may throw `BackOff` or `Gone`, beside what a task may throw. */
export interface Connector<Cursor = unknown> {
  /** Adds what has changed in `page.channel` since `page.cursor`. */
  synchronise(page: Page<Cursor>, ctx: Context): Awaitable<Next<Cursor> | void>;
  /** Adds channels. Without it, there is one. */
  discover?(channels: Channels, ctx: Context): Awaitable<Next | void>;
  backfill?(page: Page & Period, ctx: Context): Awaitable<Next | void>;
  /** Gives a binary's bytes. A `Response` is checked as by `ensureOk`. */
  fetch?(binary: WantedBinary, ctx: Context): Awaitable<Content>;
  /** Destroys a record. Check its `version` first. */
  dispose?(record: Disposal, ctx: Context): Awaitable<void>;
  /** Gives the ids of the channels that a webhook is about, or nothing for all of them. */
  notify?(notification: { body: Body; headers: Record<string, string> }, ctx: Context): Awaitable<string[] | void>;
}
