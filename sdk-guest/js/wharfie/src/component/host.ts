// The real host, through the component's imports.

import * as blobs from "wharfie:worker/blobs@0.1.0";
import * as config from "wharfie:worker/config@0.1.0";
import * as job from "wharfie:worker/job@0.1.0";
import * as jobs from "wharfie:worker/jobs@0.1.0";
import * as log from "wharfie:worker/log@0.1.0";
import * as page from "wharfie:worker/page@0.1.0";
import * as secrets from "wharfie:worker/secrets@0.1.0";
import * as sql from "wharfie:worker/sql@0.1.0";
import * as state from "wharfie:worker/state@0.1.0";
import * as steps from "wharfie:worker/steps@0.1.0";

import type { Host, JobOptions } from "../host.js";

function lower(options: JobOptions | undefined): unknown {
  if (!options) return undefined;
  const { delay, at, priority, ttl, attempts, headers = {}, key, unique, replace, tags = [] } = options;
  const lowered = new jobs.Options();
  if (delay !== undefined) lowered.setDelay(BigInt(Math.ceil(delay)));
  if (at !== undefined) lowered.setAt(BigInt(at.getTime()));
  if (priority !== undefined) lowered.setPriority(priority);
  if (ttl !== undefined) lowered.setTtl(BigInt(Math.ceil(ttl)));
  if (attempts !== undefined) lowered.setAttempts(attempts);
  if (key !== undefined) lowered.setKey(key);
  if (unique !== undefined) lowered.setUnique(unique, replace ?? false);
  for (const [name, value] of Object.entries(headers)) lowered.setHeader(name, value);
  for (const tag of tags) lowered.addTag(tag);
  return lowered;
}

export const host = {
  blobs,
  config,
  job,
  log,
  page,
  secrets,
  sql,
  state,
  steps,
  enqueue: (queue, payload, options) => jobs.enqueue(queue, payload, lower(options)),
  addChild: (queue, payload, options) => steps.addChild(queue, payload, lower(options)),
  drop: (resource) => (resource as Disposable)[Symbol.dispose](),
} as Host;
