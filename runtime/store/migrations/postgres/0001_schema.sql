-- The tables of the SQLite schema, whose comments explain them, less `repeats` and with `receipts`.
--
-- While a table is empty every index looks equally cheap, and the plan that is picked then is still
-- in use when it is full. So no index may be able to answer another's query: `WHERE queue IS NOT
-- NULL` is always true, and only keeps an index away from the queries that name no queue.

CREATE TABLE installation (
    id        BIGINT NOT NULL,
    revision  BIGINT NOT NULL,
    last_node BIGINT NOT NULL,
    id_floor  BIGINT NOT NULL
);
INSERT INTO installation VALUES (('x' || left(md5(gen_random_uuid()::text), 15))::bit(60)::bigint, 0, 0, 0);

CREATE TABLE nodes (
    id         BIGINT PRIMARY KEY,
    lane       BIGINT NOT NULL,
    started_at BIGINT NOT NULL,
    seen_at    BIGINT NOT NULL,
    profile    BYTEA NOT NULL
);

-- The number of each node's last commit, which tells it whether a commit whose answer it lost was made.
CREATE TABLE receipts (
    node   BIGINT PRIMARY KEY,
    number BIGINT NOT NULL
) WITH (fillfactor = 20);

CREATE TABLE documents (
    kind      BIGINT NOT NULL,
    namespace TEXT COLLATE "C" NOT NULL,
    name      TEXT COLLATE "C" NOT NULL,
    revision  BIGINT NOT NULL,
    body      BYTEA,
    PRIMARY KEY (kind, namespace, name)
);
CREATE INDEX documents_by_revision ON documents (revision);

CREATE TABLE artifacts (
    digest TEXT COLLATE "C" NOT NULL,
    part   BIGINT NOT NULL,
    bytes  BYTEA NOT NULL,
    PRIMARY KEY (digest, part)
);

CREATE TABLE jobs (
    id           BIGINT PRIMARY KEY,
    queue        BIGINT NOT NULL,
    created_at   BIGINT NOT NULL,
    connection   TEXT COLLATE "C",
    details      BYTEA,
    content_type TEXT,
    headers      BYTEA,
    payload      BYTEA NOT NULL
);
CREATE INDEX jobs_by_connection ON jobs (queue, connection, id) WHERE connection IS NOT NULL;

-- Truncating takes a lock that would stall every node, for pages that are soon needed again.
CREATE TABLE pending (
    id          BIGINT PRIMARY KEY,
    queue       BIGINT NOT NULL,
    state       BIGINT NOT NULL,
    rank        BIGINT NOT NULL,
    due_at      BIGINT NOT NULL,
    wake_at     BIGINT,
    lease       BIGINT,
    lease_until BIGINT,
    behind      BIGINT,
    version     BIGINT,
    awaits      BYTEA,
    details     BYTEA
) WITH (vacuum_truncate = false);
CREATE INDEX pending_line ON pending (queue, state, rank, due_at, id) WHERE queue IS NOT NULL;
CREATE INDEX pending_timers ON pending (queue, wake_at, id) WHERE wake_at IS NOT NULL;
CREATE INDEX pending_followers ON pending (behind) WHERE behind IS NOT NULL;
CREATE INDEX pending_waiters ON pending (awaits, rank, due_at, id) WHERE awaits IS NOT NULL;
CREATE INDEX pending_flows ON pending (queue, version) WHERE version IS NOT NULL;

CREATE TABLE tags (
    queue BIGINT NOT NULL,
    job   BIGINT NOT NULL,
    tag   TEXT COLLATE "C" NOT NULL
);
CREATE UNIQUE INDEX tags_by_tag ON tags (queue, tag, job) WHERE queue IS NOT NULL;
CREATE INDEX tags_by_job ON tags USING hash (job);
-- Logical replication needs a way to tell rows apart in the tables that have no primary key.
ALTER TABLE tags REPLICA IDENTITY FULL;
ALTER TABLE installation REPLICA IDENTITY FULL;

CREATE TABLE checkpoints (
    job   BIGINT PRIMARY KEY,
    bytes BYTEA NOT NULL
);

CREATE TABLE recordings (
    job        BIGINT PRIMARY KEY,
    expires_at BIGINT NOT NULL,
    sealed_by  TEXT NOT NULL,
    bytes      BYTEA NOT NULL
);
CREATE INDEX recordings_by_expiry ON recordings (expires_at);

CREATE TABLE steps (
    job          BIGINT NOT NULL,
    number       BIGINT NOT NULL,
    record       BYTEA NOT NULL,
    content_type TEXT,
    value        BYTEA,
    PRIMARY KEY (job, number)
);

CREATE TABLE children (
    job          BIGINT NOT NULL,
    step         BIGINT NOT NULL,
    place        BIGINT NOT NULL,
    child        BIGINT NOT NULL,
    state        BIGINT,
    error        BYTEA,
    content_type TEXT,
    value        BYTEA,
    PRIMARY KEY (job, step, place)
);

CREATE TABLE signals (
    job          BIGINT NOT NULL,
    number       BIGINT NOT NULL,
    name         TEXT COLLATE "C" NOT NULL,
    content_type TEXT,
    value        BYTEA NOT NULL,
    PRIMARY KEY (job, number)
);

CREATE TABLE strays (
    job BIGINT PRIMARY KEY
);

CREATE TABLE finished (
    id          BIGINT PRIMARY KEY,
    queue       BIGINT NOT NULL,
    state       BIGINT NOT NULL,
    finished_at BIGINT NOT NULL,
    ran_from    BIGINT,
    ran_until   BIGINT,
    version     BIGINT,
    details     BYTEA,
    result      BYTEA
);
CREATE INDEX finished_by_time ON finished (queue, state, finished_at, id) WHERE queue IS NOT NULL;
CREATE INDEX finished_flows ON finished (queue, version) WHERE version IS NOT NULL AND ran_from IS NULL;

CREATE TABLE attempts (
    id     BIGINT NOT NULL,
    job    BIGINT NOT NULL,
    queue  BIGINT NOT NULL,
    number BIGINT NOT NULL,
    error  BYTEA,
    record BYTEA NOT NULL,
    PRIMARY KEY (queue, id)
);
CREATE INDEX attempts_by_job ON attempts (job, number);

CREATE TABLE counts (
    queue BIGINT NOT NULL,
    state BIGINT NOT NULL,
    lane  BIGINT NOT NULL,
    jobs  BIGINT NOT NULL,
    PRIMARY KEY (queue, state, lane)
) WITH (fillfactor = 20, vacuum_truncate = false);

CREATE TABLE holdings (
    namespace TEXT COLLATE "C" NOT NULL,
    origin    BIGINT NOT NULL,
    lane      BIGINT NOT NULL,
    backlog   BIGINT NOT NULL,
    bytes     BIGINT NOT NULL,
    PRIMARY KEY (namespace, origin, lane)
) WITH (fillfactor = 20, vacuum_truncate = false);

CREATE TABLE state (
    path       BYTEA PRIMARY KEY,
    version    BIGINT NOT NULL,
    expires_at BIGINT,
    value      BYTEA NOT NULL
) WITH (fillfactor = 80);
CREATE INDEX state_by_expiry ON state (expires_at) WHERE expires_at IS NOT NULL;

CREATE TABLE blobs (
    id           BYTEA PRIMARY KEY,
    size         BIGINT NOT NULL,
    created_at   BIGINT NOT NULL,
    expires_at   BIGINT NOT NULL,
    phase        BIGINT NOT NULL,
    due_at       BIGINT NOT NULL,
    namespace    TEXT COLLATE "C" NOT NULL,
    content_type TEXT NOT NULL,
    upload       TEXT
);
CREATE INDEX blobs_by_namespace ON blobs (namespace, phase);
CREATE INDEX blobs_by_due ON blobs (due_at) WHERE due_at IS NOT NULL;

CREATE TABLE blob_hints (
    path    BYTEA PRIMARY KEY,
    job     BIGINT,
    version BIGINT NOT NULL
);

-- The default compression takes longer than the write that it saves, inside a commit that others wait on.
ALTER TABLE artifacts ALTER bytes SET STORAGE EXTERNAL;
ALTER TABLE jobs ALTER payload SET STORAGE EXTERNAL;
ALTER TABLE checkpoints ALTER bytes SET STORAGE EXTERNAL;
ALTER TABLE recordings ALTER bytes SET STORAGE EXTERNAL;
ALTER TABLE steps ALTER value SET STORAGE EXTERNAL;
ALTER TABLE children ALTER value SET STORAGE EXTERNAL;
ALTER TABLE signals ALTER value SET STORAGE EXTERNAL;
ALTER TABLE finished ALTER result SET STORAGE EXTERNAL;
ALTER TABLE state ALTER value SET STORAGE EXTERNAL;
