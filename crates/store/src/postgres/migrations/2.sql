-- Journals and documents may now hold JSON that format 1 lacks.

-- The triggers of an agent take turns, so each has its own order.
DROP INDEX runs_claimable;
CREATE INDEX runs_claimable ON runs (agent, trigger, ready) WHERE status = 'queued' AND has_turn;

-- The blobs whose `run` is `owner` are kept for as long as this run is stored,
CREATE TABLE run_holds (
    owner text COLLATE "C",
    run text COLLATE "C",
    PRIMARY KEY (owner, run)
);
CREATE INDEX run_holds_by_run ON run_holds (run);

-- and until this time.
CREATE TABLE timed_holds (
    owner text COLLATE "C",
    until bigint,
    PRIMARY KEY (owner, until)
) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 5000);
CREATE INDEX timed_holds_by_expiry ON timed_holds (until, owner);

DROP INDEX deliveries_prunable;
CREATE INDEX deliveries_prunable ON deliveries (due) WHERE state IN ('sent', 'dropped') AND run IS NULL;
