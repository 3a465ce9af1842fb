-- Times are nanoseconds since 1970, by the daemons' clocks; only `nodes` uses the database's.
-- JSON is kept as text, because jsonb would reorder it and refuses \u0000.
-- `saved` is the whole row. The columns beside it are copies, for finding and ordering.

CREATE TABLE nodes (
    id bigint PRIMARY KEY,
    pid integer NOT NULL, -- of the session that renews it
    expires timestamptz NOT NULL
);

-- Each group of commits takes one value, and counts up from it.
CREATE SEQUENCE numbers INCREMENT BY 1048576;

CREATE TABLE runs (
    id text COLLATE "C" PRIMARY KEY,
    agent text COLLATE "C" NOT NULL,
    trigger text COLLATE "C" NOT NULL,
    thread text COLLATE "C",
    parent text COLLATE "C",
    status text COLLATE "C" NOT NULL,
    place bigint,
    ready bigint NOT NULL,
    until bigint,
    signal text COLLATE "C",
    created bigint NOT NULL,
    ended bigint,
    unread boolean NOT NULL,
    has_turn boolean NOT NULL, -- first in its thread, or in none
    holder bigint, -- the node that has the lease
    ticket bigint, -- which of that node's claims took it
    saved text NOT NULL
) WITH (fillfactor = 70, autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 5000);
-- The primary key cannot give this order, so the planner cannot prefer it for lists.
CREATE INDEX runs_by_status ON runs (status, trigger, id DESC NULLS LAST);
CREATE INDEX runs_claimable ON runs (agent, ready) WHERE status = 'queued' AND has_turn;
CREATE INDEX runs_by_thread ON runs (thread, place) WHERE thread IS NOT NULL AND place IS NOT NULL;
CREATE INDEX runs_by_parent ON runs (parent, id) WHERE parent IS NOT NULL;
CREATE INDEX runs_by_timer ON runs (until) WHERE until IS NOT NULL;
CREATE INDEX runs_by_signal ON runs (signal) WHERE signal IS NOT NULL;
CREATE INDEX runs_by_end ON runs (ended) WHERE ended IS NOT NULL;

-- How many runs there are; a shelf is `unfinished` or an ending.
CREATE TABLE tallies (
    shelf text COLLATE "C",
    trigger text COLLATE "C",
    runs bigint NOT NULL,
    PRIMARY KEY (shelf, trigger)
);

CREATE TABLE records (
    run text COLLATE "C",
    index bigint,
    value text NOT NULL,
    PRIMARY KEY (run, index)
);

CREATE TABLE messages (
    run text COLLATE "C",
    index bigint,
    value text NOT NULL,
    PRIMARY KEY (run, index)
);

CREATE TABLE blobs (
    run text COLLATE "C",
    key text COLLATE "C", -- the name, or its hash if it is long
    name bytea NOT NULL,
    content bytea NOT NULL,
    PRIMARY KEY (run, key)
);

CREATE TABLE deliveries (
    id text COLLATE "C" PRIMARY KEY,
    run text COLLATE "C",
    channel text COLLATE "C" NOT NULL,
    state text COLLATE "C" NOT NULL,
    due bigint NOT NULL,
    created bigint NOT NULL,
    holder bigint,
    ticket bigint,
    saved text NOT NULL
) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 5000);
CREATE INDEX deliveries_by_state ON deliveries (state, created, id);
CREATE INDEX deliveries_pending ON deliveries (channel, due) WHERE state = 'pending';
CREATE INDEX deliveries_by_run ON deliveries (run) WHERE run IS NOT NULL;
CREATE INDEX deliveries_by_holder ON deliveries (holder) WHERE holder IS NOT NULL;
CREATE INDEX deliveries_prunable ON deliveries (due) WHERE state = 'sent' AND run IS NULL;

CREATE TABLE documents (
    key text COLLATE "C" PRIMARY KEY,
    value text NOT NULL,
    expires bigint
) WITH (fillfactor = 90);
CREATE INDEX documents_by_expiry ON documents (expires) WHERE expires IS NOT NULL;
