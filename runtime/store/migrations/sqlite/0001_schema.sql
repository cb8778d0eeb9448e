-- Times are microseconds since the Unix epoch. Ids are minted by the node. `state` is the number
-- of a JobState. Text that users supply is kept as bytes, since PostgreSQL's text cannot hold NUL.
-- A `details` column is JSON, and NULL for a plain job: each column costs every job that passes.

-- One row.
CREATE TABLE installation (
    id        INTEGER NOT NULL, -- random; keeps idempotency keys apart from another installation's
    revision  INTEGER NOT NULL, -- counts changes to documents
    last_node INTEGER NOT NULL,
    id_floor  INTEGER NOT NULL  -- no deleted job had a higher id
) STRICT;
INSERT INTO installation VALUES (random() & 0x7fffffffffffffff, 0, 0, 0);

-- A node removes its row when it stops cleanly.
CREATE TABLE nodes (
    id         INTEGER PRIMARY KEY,
    lane       INTEGER NOT NULL, -- which rows of `counts` it writes
    started_at INTEGER NOT NULL,
    seen_at    INTEGER NOT NULL,
    profile    BLOB NOT NULL     -- JSON
) STRICT;

-- Definitions. A queue's document gives its id, which stands for its namespace and name below.
CREATE TABLE documents (
    kind      INTEGER NOT NULL,
    namespace TEXT NOT NULL,
    name      TEXT NOT NULL,
    revision  INTEGER NOT NULL,
    body      BLOB,             -- JSON; NULL for a while once deleted, so that other nodes learn of it
    PRIMARY KEY (kind, namespace, name)
) STRICT;
CREATE INDEX documents_by_revision ON documents (revision);

-- Components and manifests, by their SHA-256.
CREATE TABLE artifacts (
    digest TEXT NOT NULL,
    part   INTEGER NOT NULL,
    bytes  BLOB NOT NULL,
    PRIMARY KEY (digest, part)
) STRICT;

-- What was submitted. Each job also has a row in `pending` or in `finished`.
CREATE TABLE jobs (
    id           INTEGER PRIMARY KEY,
    queue        INTEGER NOT NULL,
    connection   TEXT,
    created_at   INTEGER NOT NULL,
    details      BLOB,
    content_type TEXT,          -- NULL for application/json
    headers      BLOB,          -- JSON
    payload      BLOB NOT NULL
) STRICT;
CREATE INDEX jobs_by_connection ON jobs (queue, connection) WHERE connection IS NOT NULL;

-- Unfinished jobs: narrow rows, so that neither payloads nor history are in a claim's way.
CREATE TABLE pending (
    id          INTEGER PRIMARY KEY,
    queue       INTEGER NOT NULL,
    state       INTEGER NOT NULL,
    rank        INTEGER NOT NULL, -- the priority, negated, so that the line reads in one direction
    due_at      INTEGER NOT NULL,
    wake_at     INTEGER,          -- when it falls due or expires
    lease       INTEGER,
    lease_until INTEGER,
    behind      INTEGER,          -- the job of its key that it is blocked straight behind
    awaits      BLOB,             -- what releases it, while it is waiting
    version     INTEGER,          -- of its worker, if it is a flow that must stay on one
    details     BLOB
) STRICT;
CREATE INDEX pending_line ON pending (queue, state, rank, due_at);
CREATE INDEX pending_timers ON pending (queue, wake_at) WHERE wake_at IS NOT NULL;
CREATE INDEX pending_followers ON pending (behind) WHERE behind IS NOT NULL;
CREATE INDEX pending_waiters ON pending (awaits, rank, due_at) WHERE awaits IS NOT NULL;
CREATE INDEX pending_flows ON pending (queue, version) WHERE version IS NOT NULL;

CREATE TABLE tags (
    queue INTEGER NOT NULL,
    tag   TEXT NOT NULL,
    job   INTEGER NOT NULL,
    PRIMARY KEY (queue, tag, job)
) STRICT, WITHOUT ROWID;
CREATE INDEX tags_by_job ON tags (job);

CREATE TABLE checkpoints (
    job   INTEGER PRIMARY KEY,
    bytes BLOB NOT NULL
) STRICT;

-- What a job's last recorded failure was given, encrypted.
CREATE TABLE recordings (
    job        INTEGER PRIMARY KEY,
    expires_at INTEGER NOT NULL,
    sealed_by  TEXT NOT NULL, -- the id of a key
    bytes      BLOB NOT NULL
) STRICT;
CREATE INDEX recordings_by_expiry ON recordings (expires_at);

CREATE TABLE steps (
    job          INTEGER NOT NULL,
    number       INTEGER NOT NULL,
    record       BLOB NOT NULL, -- JSON
    content_type TEXT,
    value        BLOB,
    PRIMARY KEY (job, number)
) STRICT;

-- A parent's own record of the jobs that its steps await.
CREATE TABLE children (
    job          INTEGER NOT NULL,
    step         INTEGER NOT NULL,
    place        INTEGER NOT NULL,
    child        INTEGER NOT NULL,
    state        INTEGER,       -- NULL until it has ended
    error        BLOB,
    content_type TEXT,
    value        BLOB,
    PRIMARY KEY (job, step, place)
) STRICT;

-- Signals that no step has taken yet.
CREATE TABLE signals (
    job          INTEGER NOT NULL,
    number       INTEGER NOT NULL,
    name         TEXT NOT NULL,
    content_type TEXT,
    value        BLOB NOT NULL,
    PRIMARY KEY (job, number)
) STRICT;

-- The children of cancelled jobs, until they have been cancelled too.
CREATE TABLE strays (
    job INTEGER PRIMARY KEY
) STRICT;

CREATE TABLE finished (
    id          INTEGER PRIMARY KEY,
    queue       INTEGER NOT NULL,
    state       INTEGER NOT NULL,
    finished_at INTEGER NOT NULL,
    -- A last attempt that succeeded and logged nothing is kept here, and has no row in `attempts`.
    ran_from    INTEGER,
    ran_until   INTEGER,
    version     INTEGER,          -- or else the one that a failed flow would go on with
    details     BLOB,
    result      BLOB
) STRICT;
CREATE INDEX finished_by_time ON finished (queue, state, finished_at);
CREATE INDEX finished_flows ON finished (queue, version) WHERE version IS NOT NULL AND ran_from IS NULL;

CREATE TABLE attempts (
    id     INTEGER PRIMARY KEY,
    job    INTEGER NOT NULL,
    queue  INTEGER NOT NULL,
    number INTEGER NOT NULL,
    error  BLOB,
    record BLOB NOT NULL -- JSON, logs included
) STRICT;
CREATE INDEX attempts_by_job ON attempts (job, number);
CREATE INDEX attempts_by_queue ON attempts (queue);

-- A queue's count for a state is the sum over lanes. Running jobs are counted as ready.
CREATE TABLE counts (
    queue INTEGER NOT NULL,
    state INTEGER NOT NULL,
    lane  INTEGER NOT NULL,
    jobs  INTEGER NOT NULL,
    PRIMARY KEY (queue, state, lane)
) STRICT, WITHOUT ROWID;

-- What a tenant holds is the sum over lanes and origins. State and blobs have the origin 0. Jobs have
-- the time at which their namespace was made, so that a successor of its name never counts them. A node
-- that has yet to hear whose a queue is counts under an empty namespace, with the queue's id as origin.
CREATE TABLE holdings (
    namespace TEXT NOT NULL,
    origin    INTEGER NOT NULL,
    lane      INTEGER NOT NULL,
    backlog   INTEGER NOT NULL,
    bytes     INTEGER NOT NULL,
    PRIMARY KEY (namespace, origin, lane)
) STRICT, WITHOUT ROWID;

-- Workers' state, under namespace/worker/connection/key, and marks, under a dot, their kind, their
-- queue and their name. A name holds no slash and starts with no dot.
CREATE TABLE state (
    path       BLOB PRIMARY KEY,
    version    INTEGER NOT NULL,
    expires_at INTEGER,
    value      BLOB NOT NULL
) STRICT;
CREATE INDEX state_by_expiry ON state (expires_at) WHERE expires_at IS NOT NULL;

-- A blob's row is written before its bytes and removed after them.
CREATE TABLE blobs (
    id           BLOB PRIMARY KEY,
    namespace    TEXT NOT NULL,
    content_type TEXT NOT NULL,
    size         INTEGER NOT NULL,
    created_at   INTEGER NOT NULL,
    expires_at   INTEGER NOT NULL,
    phase        INTEGER NOT NULL, -- the number of a Phase
    due_at       INTEGER NOT NULL, -- when the collector looks at it next
    upload       TEXT              -- the object store's name for an unfinished upload in parts
) STRICT, WITHOUT ROWID;
CREATE INDEX blobs_by_namespace ON blobs (namespace, phase);
CREATE INDEX blobs_by_due ON blobs (due_at);

-- Who has named which blob. A row stays when its holder goes, until the collector finds it dead.
CREATE TABLE blob_hints (
    path    BLOB PRIMARY KEY, -- the blob's id, then the job's id as text or the key's path
    job     INTEGER,
    version INTEGER NOT NULL  -- of the key's value; 0 for a job
) STRICT, WITHOUT ROWID;

-- The newest marks of idempotency keys and delivery ids, until they move to `state`: a row for each commit.
CREATE TABLE repeats (
    id    INTEGER PRIMARY KEY,
    marks BLOB NOT NULL -- JSON
) STRICT;
