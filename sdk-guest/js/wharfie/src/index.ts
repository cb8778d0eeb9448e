// What a worker's author imports. `wharfie/testing` runs a worker with no server.

export type { BlobReader, Blobs, BlobWriter, Content } from "./blobs.js";
export { Body } from "./body.js";
export type * from "./connector.js";
export type { Context, Job } from "./context.js";
export { Abandon, BackOff, BadRequest, CallError, Fatal, Gone, type Refusal, Retry, Snooze } from "./errors.js";
export type { Counts, JobOptions } from "./host.js";
export { ensureOk } from "./http.js";
export type { Reply } from "./reply.js";
export type { Database, Parameter, Rows, Transaction } from "./sql.js";
export type { State } from "./state.js";
export type { Child, ChildResult, Joined } from "./steps.js";
export { again, type Again, checked, raw, type Schema, type Task } from "./task.js";
