// The two interfaces of the benchmark: a system that does work, and a workload that measures one.

import type { Api } from "./api.js";
import type { Scope } from "./scope.js";
import type { Postgres } from "./servers/postgres.js";
import type { Work } from "./work.js";

export type Payload = { name: string; padding: string };

/** What a system reports of one finished job. */
export type Outcome = { name: string; result: unknown; attempts: number; key?: string | null };

export type Guest =
  | "hello"
  | "chaos"
  | "flow"
  | "hello-js"
  | "hello-python"
  | "counter"
  | "echo"
  | "rest"
  | "probe"
  | "scripted"
  | "chores"
  | "chores-js"
  | "chores-python";

/** The kind of load to come, which lets a peer pick its fastest settings for it. */
export type Traffic = "bulk" | "single" | "latency";

/** What all trials share. Each part is built or started when first asked for. */
export interface Site {
  /** Makes an empty folder on the benchmark's disk that goes with `scope`. */
  folder(scope: Scope): Promise<string>;
  /** A folder for compiled code, which outlasts the run. */
  codeCache: string;
  postgres(): Promise<Postgres>;
  binary(): Promise<string>;
  component(guest: Guest): Promise<string>;
  /** The interpreter of a virtual environment that has `requirements.txt` installed. */
  python(): Promise<string>;
}

export interface System {
  name: string;
  peer: boolean;
  /** Builds or finds what the system needs, and names its versions. */
  prepare(site: Site): Promise<string>;
  /** Starts the system on empty storage, to run jobs. It stops with `scope`. */
  start?(scope: Scope, site: Site, plan: Plan): Promise<Instance>;
  /** Starts a handler that parses each request's JSON and returns it, and gives its URL. */
  startEcho?(scope: Scope, site: Site): Promise<URL>;
  /** Starts a worker that does what `guests/hello` does for each of the source's tasks. */
  startTaskWorker?(scope: Scope, site: Site, source: TaskSource): Promise<unknown>;
  /** Starts storing a job for each of the source's messages, and runs none of them. */
  startSubscriber?(scope: Scope, site: Site, source: MessageSource): Promise<Subscriber>;
}

/** A task type on a server of Conductor's task API. */
export type TaskSource = { url: string; key: string; secret: string; taskType: string };

/** A queue on a RabbitMQ broker. */
export type MessageSource = { url: string; queue: string };

export interface Subscriber {
  /** Counts the jobs that are stored, cheaply. */
  stored(): Promise<number>;
  payloads(): AsyncIterable<Payload>;
}

export interface Plan {
  traffic: Traffic;
  /** Set when only this many outcomes will be read, so that the rest need not be held. */
  sample?: number;
  /** How long Wharfie keeps finished jobs. */
  retention?: string;
  /** The guest that Wharfie gives the jobs to, if not `hello`. Its worker and queue have its name. */
  guest?: Guest;
  /** That worker's manifest, less its name. */
  manifest?: string;
  /** Stored before that worker is deployed. */
  secrets?: Record<string, string>;
  /** Wharfie's settings, as variables. */
  env?: Record<string, string>;
  /** Whether Wharfie may find code that an earlier server has compiled. */
  sharesCode?: boolean;
  /** Fills the empty storage that these flags name, before Wharfie starts on it. */
  restore?(flags: string[]): Promise<unknown>;
}

export interface Instance {
  /** Opens a client, which has one request in flight at a time. */
  connect(): Client;
  /** Counts the jobs finished since the start, cheaply. Throws if one has failed. */
  finished(): Promise<number>;
  /** Where `finished` runs ahead of storage: whether storage has caught up with every job. */
  stored?(): Promise<boolean>;
  outcomes(): AsyncIterable<Outcome>;
  /** The processes that run jobs. */
  pids(): number[];
  /** Stops the server cleanly, and gives the function that starts it again on the same data. */
  stop?(): Promise<() => Promise<void>>;
  server?: Server;
}

/** What only Wharfie offers. */
export interface Server {
  origin(): string;
  token: string;
  open(): Api;
  /** Deploys a guest as a worker, which consumes the queue of the same name. */
  deploy(worker: string, guest: Guest, manifest?: string): Promise<void>;
  /** In MiB, on SQLite. */
  fileSizes(): Promise<{ database: number; wal: number } | undefined>;
}

export interface Client {
  /** Resolves once the job is durable. */
  enqueue(payload: Payload): Promise<unknown>;
  enqueueMany(payloads: Payload[]): Promise<unknown>;
  /** Resolves once the job's end is durable. */
  enqueueAndWait(payload: Payload): Promise<unknown>;
}

export interface Trial {
  start(plan: Plan): Promise<Instance>;
  startEcho(): Promise<URL>;
  startTaskWorker(source: TaskSource): Promise<unknown>;
  startSubscriber(source: MessageSource): Promise<Subscriber>;
  site: Site;
  /** Ends with the trial, and takes its mocks and connections with it. */
  scope: Scope;
  work: Work;
  scale: number;
  minutes: number;
  retention?: string;
}

export interface Metric {
  name: string;
  unit: string;
  decimals: number;
  /** Set on a metric by which systems are compared. */
  better?: "higher" | "lower";
  /** The workload whose metric of the same name this one is divided by, system by system. */
  baseline?: string;
  target?: Target;
  /** In place of `target`, for Wharfie on PostgreSQL. Null for none. */
  postgresTarget?: Target | null;
}

/** What Wharfie aims at: a bound on its ratio, the least for its median, or the most for any one value. */
type Target = { leastRatio: number } | { mostRatio: number } | { least: number } | { most: number };

export interface Workload {
  name: string;
  metrics: Metric[];
  byDefault: boolean;
  /** Whether it runs in every round, or only in the first. */
  repeats: boolean;
  /** What a system must have to take part, if not `start`. */
  needs?: "startEcho" | "startTaskWorker" | "startSubscriber";
  /** Picks its systems among those chosen; `named` says whether the user chose them. */
  pick?(systems: System[], named: boolean): System[];
  /** Measures one system and checks its results. Gives values by the metric's name. */
  run(trial: Trial): Promise<Record<string, number[]>>;
}

/** Every value of one metric for one system. */
export interface Series {
  workload: string;
  system: System;
  metric: Metric;
  values: number[];
}
