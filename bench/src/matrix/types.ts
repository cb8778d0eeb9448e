// The matrix is tables of cells. A cell times one feature through one interface, at a given size.

import type { Scope } from "../scope.js";
import type { Guest, Site } from "../types.js";
import type { Rig } from "./rig.js";

export interface Cell<Outside = unknown> {
  /** Its `#` stands for the size. */
  name: string;
  size: number;
  /** What its times are divided by, like "job". */
  per: string;
  /** Multiplies the limit on its time. */
  patience?: number;
  /** Sets up, calls `rig.time` once, and checks the results. */
  run(rig: Rig, size: number, outside: Outside): Promise<unknown>;
}

/** Cells that share a server. All of them run at their size, in order, and then at ten times that. */
export interface Table<Outside = unknown> {
  name: string;
  title: string;
  /** Those that it uses beside `chores`, to be built and compiled before any clock starts. */
  guests?: Guest[];
  /** Starts what the cells need outside Wharfie, and gives the settings that lead there. */
  start?(scope: Scope, site: Site): Promise<Outside & { settings?: Record<string, string> }>;
  cells: Cell<Outside>[];
}

/** Seconds for each unit of a cell's work. */
export type Cost = { wall: number; processor: number };

export type Reading = Cost | { failure: string };

/** A cell's readings: for each system, one at its size and one at ten times that. */
export type Row = { name: string; size: number; per: string; readings: Reading[][] };

/** What a guest gives for an order. */
export type Receipt = { n: number; length: number; value: number };
