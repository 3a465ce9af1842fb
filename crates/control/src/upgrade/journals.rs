//! Format 1 copied the event into each run, and said in words what is now typed.

use nightdesk_core::event::Outcome;
use nightdesk_core::id::RunId;
use nightdesk_core::report::tally::Tally;
use nightdesk_core::run::{
    Arrival, Cause, Destination, Ending, Entry, EventRef, Mode, Record, Screening, Voice,
    result_file,
};
use nightdesk_core::store::{Json, Op, RunRow, StoreError};
use nightdesk_core::{intake, journal, search};
use nightdesk_host::store::Store;
use nightdesk_triggers::layout;
use serde_json::{Value, json};

const EVENT: &str = "event";

/// A record that cannot be read stays as it is.
pub(super) async fn upgrade(
    store: &dyn Store,
    row: &RunRow,
    records: &[Json],
) -> Result<Vec<Op>, StoreError> {
    let Some(
        first @ Entry {
            record: Record::Arrived(old),
            ..
        },
    ) = &records.first().and_then(|json| json.parse().ok())
    else {
        return Ok(Vec::new());
    };
    let root = old.lineage.as_ref().map_or(row.id, |lineage| lineage.root);
    let owner = if root != row.id && has_own_event(store, root).await? {
        root
    } else {
        row.id
    };
    let arrival = upgrade_arrival((**old).clone(), row, owner);
    let mut entry = Entry {
        at: first.at,
        record: Record::Arrived(Box::new(arrival.clone())),
    };
    let mut ops = journal::holds(row.id, [&entry.record]);
    ops.extend((owner == row.id).then(|| journal::store_event(&arrival.event, &arrival.event_at)));
    ops.push(Op::Rewrite {
        run: row.id,
        index: 0,
        record: journal::encode(&mut entry, None),
    });
    ops.extend(describe_ending(row, &arrival, records));
    let mut upgrade = Upgrade {
        run: row.id,
        arrival: &arrival,
        drafts: Vec::new(),
        batch: 0,
    };
    for (index, json) in (0..).zip(records).skip(1) {
        let changed = upgrade
            .record(json)
            .map(|mut entry| journal::encode(&mut entry, None));
        ops.extend(
            changed
                .filter(|record| record != json)
                .map(|record| Op::Rewrite {
                    run: row.id,
                    index,
                    record,
                }),
        );
    }
    Ok(ops)
}

/// So that searches and the report know the run.
fn describe_ending(row: &RunRow, arrival: &Arrival, records: &[Json]) -> Vec<Op> {
    let Some(ended) = row.ended else {
        return Vec::new();
    };
    let texts = records
        .iter()
        .filter_map(|json| match json.parse::<Entry>().ok()?.record {
            Record::Ended(ending) => Some(ending.text),
            Record::Noted(note) if !matches!(note.voice, Voice::Harness(_)) => Some(note.text),
            _ => None,
        });
    let keywords = search::keywords(arrival, &Vec::from_iter(texts));
    let count =
        (arrival.mode != Mode::Dry).then(|| Tally::Ended(row.status).add(1, &row.agent, ended));
    count
        .into_iter()
        .chain([Op::Describe {
            run: row.id,
            keywords,
        }])
        .collect()
}

async fn has_own_event(store: &dyn Store, run: RunId) -> Result<bool, StoreError> {
    let first = store
        .journal(run, 0)
        .await?
        .first()
        .and_then(|json| json.parse::<Entry>().ok());
    Ok(
        matches!(first, Some(Entry { record: Record::Arrived(arrival), .. }) if arrival.lineage.as_ref().is_none_or(|it| it.root == run)),
    )
}

fn upgrade_arrival(mut arrival: Arrival, row: &RunRow, owner: RunId) -> Arrival {
    let layout = layout::of(&arrival.event);
    arrival.audience = intake::audience(&arrival.event, &layout, row.thread.as_ref());
    arrival.event_at = EventRef {
        owner,
        blob: EVENT.to_owned(),
        noise: layout.noise,
    };
    if let Some(lineage) = &mut arrival.lineage {
        arrival.screening = Screening::Hook;
        lineage.set_by =
            (lineage.follow_ups == 1 && lineage.continuations == 0).then_some(lineage.root);
        // A workflow's children were shown the files of the first run.
        let is_child = !lineage.ancestors.is_empty() && arrival.fork.is_none();
        arrival
            .files
            .iter_mut()
            .for_each(|file| file.owner = is_child.then_some(lineage.root));
    }
    arrival
}

struct Upgrade<'a> {
    run: RunId,
    arrival: &'a Arrival,
    /// The channel and the index in `deliver` of each draft so far.
    drafts: Vec<(String, Value)>,
    batch: u32,
}

impl Upgrade<'_> {
    fn record(&mut self, json: &Json) -> Option<Entry> {
        let mut entry = match json.parse::<Entry>() {
            Ok(entry) => entry,
            Err(_) => self.draft(json.parse().ok()?)?,
        };
        match &mut entry.record {
            Record::Began(setup) => {
                let owner = self.arrival.files.first().and_then(|file| file.owner);
                setup
                    .opening
                    .media
                    .iter_mut()
                    .for_each(|file| file.owner = owner);
            }
            Record::Replied { turn, .. } => self.batch += u32::from(!turn.calls.is_empty()),
            Record::Stepped { .. } => self.batch += 1,
            Record::CallFinished(finished) => {
                finished.is_cut = finished.content.text.ends_with(&format!(
                    "{}]",
                    result_file(self.run, self.batch, finished.call)
                ));
            }
            Record::Decided(ending) => ending.cause = cause(ending),
            Record::Ended(ending) => {
                ending.cause = cause(ending);
                (ending.owner, ending.was_test) = (
                    Some(self.arrival.audience.owner.clone()),
                    self.arrival.mode.is_test(),
                );
            }
            _ => {}
        }
        Some(entry)
    }

    /// A draft named its channel only in the reason for the request.
    fn draft(&mut self, mut record: Value) -> Option<Entry> {
        let channel = record["why"].as_str()?.split('`').nth(1)?.to_owned();
        let draft = record.pointer_mut("/subject/draft")?.as_object_mut()?;
        let own = (channel.clone(), draft.get("entry")?.clone());
        if !self.drafts.contains(&own) {
            self.drafts.push(own.clone());
        }
        let nth = self
            .drafts
            .iter()
            .filter(|(other, _)| *other == channel)
            .position(|other| *other == own)?;
        draft.insert("to".to_owned(), json!(Destination { channel, nth }));
        serde_json::from_value(record).ok()
    }
}

fn cause(ending: &Ending) -> Cause {
    let starts = [
        ("it reached its working time", Cause::TimeLimit),
        ("it reached its dollar limit", Cause::DollarLimit),
        ("the model refused to answer", Cause::ModelRefused),
        ("the model refused the request", Cause::ModelRejected),
        ("the model was unavailable", Cause::ModelUnavailable),
        ("the model's calls were cut off", Cause::BadAnswer),
        ("the answer ", Cause::BadAnswer),
        ("it repeated the same calls", Cause::Repeats),
        ("the request is too long", Cause::TooLong),
        ("the check did not pass", Cause::Check),
        ("the review did not pass", Cause::Check),
    ];
    let reason = &ending.reason;
    if let Some((_, cause)) = starts
        .into_iter()
        .find(|(start, _)| reason.starts_with(start))
    {
        return cause;
    }
    let limit = reason
        .strip_prefix("it reached its limit of ")
        .and_then(|rest| rest.split([' ', ';', ':']).nth(1));
    let step = reason
        .strip_prefix("step `")
        .and_then(|rest| rest.split('`').next());
    match (limit, step, ending.outcome) {
        (Some("steps"), ..) => Cause::StepLimit,
        (Some("tokens"), ..) => Cause::TokenLimit,
        (_, Some(step), Outcome::Failed) => Cause::Step(step.to_owned()),
        (.., Outcome::Done) => Cause::Answered,
        (.., Outcome::Skipped) => Cause::NothingToDo,
        (.., Outcome::Cancelled) => Cause::Cancelled,
        (.., Outcome::Failed) => Cause::Other,
    }
}
