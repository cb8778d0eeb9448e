//! The stated limits on input. `docs/reference/limits.md` lists them for users.

use bytesize::ByteSize;

use crate::{BadInput, manifest::Size};

const KIB: usize = 1024;
const MIB: usize = 1024 * KIB;

/// Bytes in a job's payload, and in its result.
pub const PAYLOAD_BYTES: usize = 32 * MIB;
/// Bytes in all of a job's header names and values.
pub const HEADER_BYTES: usize = 64 * KIB;
/// Bytes in a content type.
pub const CONTENT_TYPE_BYTES: usize = KIB;
/// Bytes in the checkpoint that `again` leaves.
pub const CHECKPOINT_BYTES: usize = 8 * MIB;
/// Jobs in one batch.
pub const BATCH_JOBS: usize = 10_000;
/// Bytes in one batch.
pub const BATCH_BYTES: usize = 64 * MIB;
/// Bytes in a component.
pub const COMPONENT_BYTES: usize = 256 * MIB;
/// Bytes in a manifest.
pub const MANIFEST_BYTES: usize = MIB;
/// Bytes in the name of a namespace, worker, queue, hook or connection.
pub const NAME_BYTES: usize = 128;
/// Bytes in a job's `key` or `unique`, in a tag, and in an `Idempotency-Key`.
pub const LABEL_BYTES: usize = 512;
/// Tags on one job.
pub const TAGS: usize = 32;
/// Bytes kept of the message that comes with a job's progress.
pub const PROGRESS_BYTES: usize = KIB;
/// Bytes in a state key.
pub const STATE_KEY_BYTES: usize = KIB;
/// Bytes in a state value.
pub const STATE_VALUE_BYTES: usize = 8 * MIB;
/// Entries in one page of a listing.
pub const PAGE_ENTRIES: usize = 1_000;
/// State keys that one attempt reads or writes.
pub const ATTEMPT_STATE_KEYS: usize = 100_000;
/// Bytes of state that one attempt reads or writes.
pub const ATTEMPT_STATE_BYTES: usize = 64 * MIB;
/// Jobs that one attempt enqueues.
pub const ATTEMPT_JOBS: usize = 100_000;
/// Bytes in the jobs that one attempt enqueues.
pub const ATTEMPT_JOB_BYTES: usize = 64 * MIB;
/// Steps of one job, until it answers `again`.
pub const FLOW_STEPS: usize = 10_000;
/// Bytes in the values of those steps.
pub const FLOW_BYTES: usize = 64 * MIB;
/// Bytes in a signal's payload.
pub const SIGNAL_BYTES: usize = MIB;
/// Signals that are kept for one job until it waits for them.
pub const KEPT_SIGNALS: u32 = 1_000;
/// Bytes kept of one attempt's log.
pub const ATTEMPT_LOG_BYTES: usize = 64 * KIB;
/// Bytes kept of an error's text.
pub const ERROR_BYTES: usize = 16 * KIB;
/// Bytes in one blob.
pub const BLOB_BYTES: u64 = 64 << 30;
/// Blobs that one attempt writes.
pub const ATTEMPT_BLOBS: usize = 10_000;
/// Calls to HTTP upstreams that one attempt has open at once.
pub const OPEN_CALLS: usize = 128;
/// Bytes in the rows that one SQL statement gives.
pub const SQL_RESULT_BYTES: usize = 32 * MIB;
/// Bytes in the body of a request to a reply hook, and of its response.
pub const REPLY_BYTES: usize = 32 * MIB;
/// Bytes in a secret.
pub const SECRET_BYTES: usize = 64 * KIB;
/// Bytes in all the config values that an operator sets for a worker.
pub const CONFIG_BYTES: usize = MIB;
/// All that is stored of one connection, which every node holds in memory.
pub const CONNECTION_BYTES: usize = MIB;
/// Bytes in a tenant's manifest.
pub const TENANT_MANIFEST_BYTES: usize = 64 * KIB;
/// Hooks in a tenant's manifest.
pub const TENANT_WORKER_HOOKS: usize = 100;
/// Schedules in a tenant's manifest.
pub const TENANT_WORKER_SCHEDULES: usize = 20;
/// Task types, brokers' queues and the like in a tenant's manifest.
pub const TENANT_WORKER_CLAIMS: usize = 20;
/// Versions of a tenant's worker.
pub const TENANT_WORKER_VERSIONS: usize = 1_000;
/// A tenant's queues, unless [`TENANT_QUEUES_PER_WORKER`] gives more.
pub const TENANT_QUEUES: usize = 1_000;
/// A tenant's queues, for each worker that its ceiling allows.
pub const TENANT_QUEUES_PER_WORKER: usize = 10;
/// A tenant's secrets.
pub const TENANT_SECRETS: usize = 1_000;
/// A tenant's connections.
pub const TENANT_CONNECTIONS: usize = 10_000;
/// Bytes in all of a tenant's stored definitions, which every node holds in memory.
pub const TENANT_DEFINITION_BYTES: usize = 32 * MIB;
/// A tenant's deploys that one node works on or keeps waiting.
pub const TENANT_DEPLOYS: usize = 8;
/// A deploy keeps this many of a worker's earlier versions, and any that a job may still need.
pub const KEPT_VERSIONS: usize = 20;
/// Attempts kept in a job's history; older ones are dropped.
pub const HISTORY_ATTEMPTS: u32 = 100;

/// Writes a number of bytes as people read it, such as `32 MiB`.
pub fn show_bytes(bytes: usize) -> String {
    ByteSize::b(bytes as u64).to_string().replace(".0 ", " ")
}

/// Refuses `what` if its `size` is past `limit`.
pub fn check_size(what: &str, size: usize, limit: usize) -> Result<(), BadInput> {
    if size <= limit {
        return Ok(());
    }
    Err(BadInput::TooLarge(format!(
        "{what} is {size} bytes, past the limit of {}; make it smaller, or split it",
        Size(limit)
    )))
}
