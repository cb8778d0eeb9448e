import type { Api } from "../api.js";
import type { Scope } from "../scope.js";
import type { Book } from "./book.js";
import type { Clients } from "./clients.js";
import type { Findings } from "./findings.js";
import type { Installation } from "./installation.js";
import type { Outside } from "./outside.js";
import type { Random } from "./random.js";
import type { Worker } from "./worker.js";

export type Store = "sqlite" | "postgres";

export type Options = { seed: number; minutes: number; store: Store };

/** All that loads and faults act on. */
export interface Rig {
  scope: Scope;
  installation: Installation;
  clients: Clients;
  worker: Worker;
  outside: Outside;
  book: Book;
  findings: Findings;
  /** Whether to leave out what is meant to pile up, such as records of repeats. */
  isSoak: boolean;
}

/** One kind of client, which keeps its own records. */
export interface Load {
  everyMs: number;
  /** `turn` counts from 0. */
  act(turn: number): Promise<unknown>;
  /** Called over and over once the load has stopped. Says whether it has had all that it is owed. */
  settle?(): Promise<boolean>;
  /** Compares its records with what the server has. */
  check?(api: Api): Promise<void>;
}

export type LoadMaker = (rig: Rig, random: Random) => Load;

/** Gives what does some harm, and then undoes it. */
export type FaultMaker = (rig: Rig, random: Random) => () => Promise<void>;

export interface Order {
  name: string;
  tally: string;
  roll?: string;
  call?: string;
  then?: string;
  padding?: string;
}

export interface Request {
  method?: "GET" | "POST" | "PUT" | "DELETE";
  path: string;
  /** Sent as JSON, unless it is a form or a blob. */
  body?: unknown;
  headers?: Record<string, string>;
  /** The statuses that are right when nothing is broken. */
  expected: number[];
  /** The node to ask, in place of the next in turn. */
  origin?: string;
  /** Whether it may well take many seconds. */
  isSlow?: boolean;
}

/** `unknown` is a request that may have taken effect, or may yet. */
export type Reply = { fate: "answered" | "refused" | "unknown"; status: number; body: any };
