//! The second round trip of a group: one statement for each table that changes, and the commit.

use std::collections::BTreeSet;

use nightdesk_core::id::RunId;
use nightdesk_core::store::{Delivery, Holder, Json, Key};
use nightdesk_host::store::SavedRun;
use serde_json::{Value, json};

use super::database::{Query, sql};
use super::heartbeat;
use super::load::{LeaseColumns, Loaded};
use crate::changes::{Change, Changes};
use crate::stored::nanos;

const RUNS: &str = "
    INSERT INTO runs SELECT * FROM json_populate_recordset(NULL::runs, $1::text::json)
    ON CONFLICT (id) DO UPDATE SET
        status = excluded.status, place = excluded.place, ready = excluded.ready,
        until = excluded.until, signal = excluded.signal, ended = excluded.ended,
        unread = excluded.unread, has_turn = excluded.has_turn, holder = excluded.holder,
        ticket = excluded.ticket, saved = excluded.saved";

/// An imported run may belong ahead of the one that has the turn.
const TAKE_TURNS: &str = "
    UPDATE runs SET has_turn = false WHERE thread = ANY($1) AND place IS NOT NULL AND has_turn";

const GIVE_TURNS: &str = "
    UPDATE runs SET has_turn = true WHERE NOT has_turn AND id = ANY(ARRAY(
        SELECT (SELECT id FROM runs WHERE thread = name AND place IS NOT NULL ORDER BY place LIMIT 1)
        FROM unnest($1::text[]) name
    ))";

const DELIVERIES: &str = "
    INSERT INTO deliveries SELECT * FROM json_populate_recordset(NULL::deliveries, $1::text::json)
    ON CONFLICT (id) DO UPDATE SET
        run = excluded.run, channel = excluded.channel, state = excluded.state, due = excluded.due,
        created = excluded.created, saved = excluded.saved,
        holder = CASE WHEN excluded.id <> ALL($2) THEN deliveries.holder END";

const DOCUMENTS: &str = "
    INSERT INTO documents SELECT * FROM unnest($1::text[], $2::text[], $3::bigint[])
    ON CONFLICT (key) DO UPDATE SET value = excluded.value, expires = excluded.expires";

const RECORDS: &str =
    "INSERT INTO records SELECT * FROM unnest($1::text[], $2::bigint[], $3::text[])";

const REWRITTEN: &str = "
    INSERT INTO records SELECT * FROM unnest($1::text[], $2::bigint[], $3::text[])
    ON CONFLICT (run, index) DO UPDATE SET value = excluded.value";

const MESSAGES: &str =
    "INSERT INTO messages SELECT * FROM unnest($1::text[], $2::bigint[], $3::text[])";

const CONSUMED: &str = "
    DELETE FROM messages WHERE run = ANY($1)
    AND (run, index) IN (SELECT * FROM unnest($1::text[], $2::bigint[]))";

const BLOB: &str = "
    INSERT INTO blobs VALUES ($1, $2, $3, $4)
    ON CONFLICT (run, key) DO UPDATE SET content = excluded.content";

const RUN_HOLDS: &str =
    "INSERT INTO run_holds SELECT * FROM unnest($1::text[], $2::text[]) ON CONFLICT DO NOTHING";

/// The update changes nothing. It locks the row, so that a prune cannot take it meanwhile.
const TIMED_HOLDS: &str = "
    INSERT INTO timed_holds SELECT DISTINCT * FROM unnest($1::text[], $2::bigint[]) ORDER BY 1, 2
    ON CONFLICT (owner, until) DO UPDATE SET until = excluded.until";

const RUN_COUNTS: &str = r#"
    INSERT INTO tallies
    SELECT * FROM unnest($1::text[], $2::text[], $3::bigint[]) AS change (shelf, trigger, runs)
    ORDER BY shelf COLLATE "C", trigger COLLATE "C"
    ON CONFLICT (shelf, trigger) DO UPDATE SET runs = tallies.runs + excluded.runs"#;

pub fn queries(mut loaded: Loaded, is_import: bool) -> Vec<Query> {
    loaded.changes.drop_unchanged();
    let changes = &loaded.changes;
    let mut queries = Vec::new();
    runs(&mut queries, &loaded, is_import);
    journals(&mut queries, changes);
    deliveries(&mut queries, changes);
    documents(&mut queries, changes);
    holds(&mut queries, changes);
    for ((run, name), content) in &changes.blobs {
        let blob = sql(BLOB)
            .bind(run.to_string())
            .bind(Key::new(name).to_string());
        queries.push(blob.bind(name.as_bytes().to_vec()).bind(content.to_vec()));
    }
    let run_counts = changes.run_counts();
    if !run_counts.is_empty() {
        queries.push(
            sql(RUN_COUNTS)
                .bind_all(
                    run_counts
                        .keys()
                        .map(|(status_group, _)| status_group.name()),
                )
                .bind_all(run_counts.keys().map(|(_, trigger)| trigger))
                .bind(Vec::from_iter(run_counts.values().copied())),
        );
    }
    queries.extend(heartbeat::notify_all(&changes.notifications()));
    queries.push(sql("COMMIT"));
    queries
}

fn runs(queries: &mut Vec<Query>, loaded: &Loaded, is_import: bool) {
    let (mut rows, mut reordered) = (Vec::new(), BTreeSet::new());
    for (id, Change { before, after }) in &loaded.changes.runs {
        let Some(run) = after else { continue };
        rows.push(run_row(run, loaded.lease_columns[id]));
        if before.as_ref().and_then(|before| before.place) != run.place {
            reordered.extend(&run.row.thread);
        }
    }
    if !rows.is_empty() {
        queries.push(sql(RUNS).bind(Value::from(rows).to_string()));
    }
    if !reordered.is_empty() {
        queries.extend(is_import.then(|| sql(TAKE_TURNS).bind_all(&reordered)));
        queries.push(sql(GIVE_TURNS).bind_all(&reordered));
    }
}

fn run_row(run: &SavedRun, lease_columns: LeaseColumns) -> Value {
    let row = &run.row;
    json!({
        "id": row.id,
        "agent": row.agent,
        "trigger": row.trigger,
        "thread": row.thread,
        "parent": row.parent,
        "status": row.status,
        "place": run.place,
        "ready": run.ready,
        "until": run.until.map(nanos),
        "signal": run.signal,
        "created": nanos(row.created),
        "ended": row.ended.map(nanos),
        "unread": !run.inbox.is_empty(),
        "has_turn": lease_columns.has_turn,
        "holder": lease_columns.holder.map(|holder| holder.node),
        "ticket": lease_columns.holder.map(|holder| holder.ticket),
        "saved": Json::of(run).as_str(),
    })
}

fn journals(queries: &mut Vec<Query>, changes: &Changes) {
    let records = changes
        .records
        .iter()
        .map(|(run, index, value)| ((*run, *index), value));
    let rewritten = changes
        .rewritten
        .iter()
        .map(|(place, value)| (*place, value));
    let messages = changes.messages.iter();
    let posted = messages
        .clone()
        .filter_map(|(place, value)| Some((*place, value.as_ref()?)));
    for (statement, rows) in [
        (RECORDS, Vec::from_iter(records)),
        (REWRITTEN, rewritten.collect()),
        (MESSAGES, posted.collect()),
    ] {
        let (places, values): (Vec<_>, Vec<&Json>) = rows.into_iter().unzip();
        let query = with_places(statement, &places);
        queries.extend(query.map(|query| query.bind_all(values.into_iter().map(Json::as_str))));
    }
    let consumed = messages
        .filter(|(_, value)| value.is_none())
        .map(|(place, _)| *place);
    queries.extend(with_places(CONSUMED, &Vec::from_iter(consumed)));
}

fn with_places(statement: &'static str, places: &[(RunId, u32)]) -> Option<Query> {
    let indexes = Vec::from_iter(places.iter().map(|(_, index)| i64::from(*index)));
    let runs = places.iter().map(|(run, _)| run);
    (!places.is_empty()).then(|| sql(statement).bind_all(runs).bind(indexes))
}

fn deliveries(queries: &mut Vec<Query>, changes: &Changes) {
    let (mut rows, mut dropped) = (Vec::new(), Vec::new());
    for (id, delivery) in &changes.deliveries {
        match &delivery.after {
            Some(delivery) => rows.push(delivery_row(delivery)),
            None => dropped.push(id),
        }
    }
    if !rows.is_empty() {
        queries.push(
            sql(DELIVERIES)
                .bind(Value::from(rows).to_string())
                .bind_all(&changes.unclaimed),
        );
    }
    if !dropped.is_empty() {
        queries.push(sql("DELETE FROM deliveries WHERE id = ANY($1)").bind_all(dropped));
    }
}

fn delivery_row(delivery: &Delivery) -> Value {
    json!({
        "id": delivery.id,
        "run": delivery.run,
        "channel": delivery.channel,
        "state": delivery.state,
        "due": nanos(delivery.due),
        "created": nanos(delivery.created),
        "saved": Json::of(delivery).as_str(),
    })
}

fn documents(queries: &mut Vec<Query>, changes: &Changes) {
    let (mut put, mut deleted) = (Vec::new(), Vec::new());
    for (key, document) in &changes.documents {
        match &document.after {
            Some(document) => put.push((key, document)),
            None => deleted.push(key),
        }
    }
    if !put.is_empty() {
        queries.push(
            sql(DOCUMENTS)
                .bind_all(put.iter().map(|(key, _)| key))
                .bind_all(put.iter().map(|(_, document)| document.value.as_str()))
                .bind(Vec::from_iter(
                    put.iter().map(|(_, document)| document.expires),
                )),
        );
    }
    if !deleted.is_empty() {
        queries.push(sql("DELETE FROM documents WHERE key = ANY($1)").bind_all(deleted));
    }
}

fn holds(queries: &mut Vec<Query>, changes: &Changes) {
    let (mut by_runs, mut timed) = (Vec::new(), Vec::new());
    for (owner, by) in &changes.holds {
        match by {
            Holder::Run(run) => by_runs.push((owner, run)),
            Holder::Until(time) => timed.push((owner, nanos(*time))),
        }
    }
    if !by_runs.is_empty() {
        let (owners, runs): (Vec<&RunId>, Vec<&RunId>) = by_runs.into_iter().unzip();
        queries.push(sql(RUN_HOLDS).bind_all(owners).bind_all(runs));
    }
    if !timed.is_empty() {
        let (owners, times): (Vec<&RunId>, Vec<i64>) = timed.into_iter().unzip();
        queries.push(sql(TIMED_HOLDS).bind_all(owners).bind(times));
    }
}
