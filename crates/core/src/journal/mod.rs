//! Records as they are stored. An event and a thread's history are blobs, which records refer to.

mod quotes;

use std::collections::{BTreeSet, HashMap};
use std::mem::take;
use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use self::quotes::Quote;
use crate::event::Event;
use crate::facts::{Decided, Facts, Query};
use crate::id::RunId;
use crate::model::Message;
use crate::run::{Arrival, Entry, EventRef, HistoryPart, Log, Mode, Record, State, Voice};
use crate::store::{Holder, Json, NewRun, Op, StoreError};
use std::collections::HashSet;

/// Lets a reader find the few records that refer to something without parsing the others.
const STARTS_WITH_REFERENCES: &str = r#"{"refers":"#;
/// How many of a thread's earlier files the model is shown again.
const MEDIA_IN_HISTORY: usize = 8;

#[derive(Default, Serialize, Deserialize)]
struct References {
    event: EventRef,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    history: Vec<Log>,
    /// The passages that were taken out of the record's text, as the event has them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    quotes: Vec<Quote>,
}

#[derive(Deserialize)]
struct Head {
    refers: References,
}

#[derive(Serialize)]
struct Stored<'a> {
    refers: References,
    #[serde(flatten)]
    entry: &'a Entry,
}

/// The one write that stores an event.
pub fn store_event(event: &Event, at: &EventRef) -> Op {
    put_json(at.owner, at.blob.clone(), event)
}

pub fn put_json(owner: RunId, name: String, value: &impl Serialize) -> Op {
    let content = String::from(Json::of(value)).into();
    Op::PutBlob {
        run: owner,
        name,
        content,
    }
}

/// `state` is that of the run before this entry, if it has one. The entry is left as it was.
pub fn encode(entry: &mut Entry, state: Option<&State>) -> Json {
    let source = match (&entry.record, state) {
        (Record::Arrived(arrival) | Record::Joined(arrival), _) => Some(&**arrival),
        (Record::Began(_), Some(state)) => Some(&state.arrival),
        (Record::Noted(note), Some(state)) if note.voice == Voice::Event => state.joined.front(),
        _ => None,
    };
    let Some((event, at)) = source.map(|it| (it.event.clone(), it.event_at.clone())) else {
        return Json::of(entry);
    };
    let mut refers = References {
        event: at,
        ..References::default()
    };
    // The large parts are set aside, so that they are not copied with the rest.
    let whole = text_of(&mut entry.record).map(take);
    let mut history = Vec::new();
    if let Record::Began(setup) = &mut entry.record
        && !setup.history_at.is_empty()
    {
        (refers.history, history) = (setup.history_at.clone(), take(&mut setup.history));
    }
    let mut bare = entry.clone();
    if let Record::Began(setup) = &mut entry.record {
        setup.history.append(&mut history);
    }
    if let (Some(whole), Some(text), Some(rest)) =
        (whole, text_of(&mut entry.record), text_of(&mut bare.record))
    {
        (*rest, refers.quotes) = quotes::take_out(&whole, &event, &refers.event.noise);
        *text = whole;
    }
    if let Record::Arrived(arrival) | Record::Joined(arrival) = &mut bare.record {
        arrival.event = Arc::default();
    }
    Json::of(&Stored {
        refers,
        entry: &bare,
    })
}

fn text_of(record: &mut Record) -> Option<&mut String> {
    match record {
        Record::Arrived(arrival) | Record::Joined(arrival) => arrival.task.as_mut(),
        Record::Began(setup) => Some(&mut setup.opening.text),
        Record::Noted(note) => Some(&mut note.text),
        _ => None,
    }
}

/// The writes that keep what a record of `run` refers to for as long as `run` is stored.
pub fn holds<'a>(run: RunId, records: impl IntoIterator<Item = &'a Record>) -> Vec<Op> {
    let in_messages = |messages: &[Message]| {
        Vec::from_iter(
            messages
                .iter()
                .flat_map(Message::media)
                .filter_map(|it| it.owner),
        )
    };
    let mut owners = BTreeSet::new();
    for record in records {
        match record {
            Record::Arrived(arrival) | Record::Joined(arrival) => {
                owners.insert(arrival.event_at.owner);
                owners.extend(
                    arrival
                        .lineage
                        .iter()
                        .flat_map(|it| &it.history)
                        .map(|log| log.id),
                );
                owners.extend(arrival.files.iter().filter_map(|file| file.owner));
                owners.extend(
                    arrival
                        .fork
                        .iter()
                        .flat_map(|fork| in_messages(&fork.messages)),
                );
            }
            Record::Began(setup) => {
                owners.extend(setup.history_at.iter().map(|log| log.id));
                owners.extend(in_messages(&setup.history));
            }
            Record::Attached(file) => owners.extend(file.owner),
            _ => {}
        }
    }
    owners.remove(&run);
    let hold = |owner| Op::Hold {
        owner,
        by: Holder::Run(run),
    };
    owners.into_iter().map(hold).collect()
}

/// The writes that store a new run, whose journal starts with the arrival and these records.
pub fn enqueue(mut run: NewRun, arrival: Arrival, records: Vec<Record>, at: Timestamp) -> Vec<Op> {
    run.not_before = arrival.not_before;
    run.is_dry = arrival.mode == Mode::Dry;
    let records = Vec::from_iter(
        [Record::Arrived(Box::new(arrival))]
            .into_iter()
            .chain(records),
    );
    let holds = holds(run.id, &records);
    run.records = records
        .into_iter()
        .map(|record| encode(&mut Entry { at, record }, None))
        .collect();
    [Op::Enqueue(run)].into_iter().chain(holds).collect()
}

/// Gives back what [`encode`] was given.
pub fn decode(records: &[Json], facts: &Facts) -> Decided<Vec<Entry>> {
    let references = |json: &Json| match json.as_str().starts_with(STARTS_WITH_REFERENCES) {
        true => json.parse().map(|head: Head| Some(head.refers)),
        false => Ok(None),
    };
    let all = records
        .iter()
        .map(references)
        .collect::<Result<Vec<_>, _>>()?;
    facts.require(all.iter().flatten().flat_map(|refers| {
        let logs = refers.history.iter().map(|log| Query::Blobs(log.id));
        logs.chain([Query::Blob(refers.event.owner, refers.event.blob.clone())])
    }))?;
    let (mut entries, mut events) = (Vec::new(), HashMap::<_, Arc<Event>>::new());
    for (json, refers) in records.iter().zip(all) {
        let mut entry: Entry = json.parse()?;
        if let Some(refers) = refers {
            let name = (refers.event.owner, refers.event.blob.clone());
            let event = match events.get(&name) {
                Some(known) => known.clone(),
                None => events
                    .entry(name)
                    .or_insert(event(&refers.event, facts)?)
                    .clone(),
            };
            fill(&mut entry.record, refers, event, facts)?;
        }
        entries.push(entry);
    }
    Ok(entries)
}

fn fill(record: &mut Record, refers: References, event: Arc<Event>, facts: &Facts) -> Decided<()> {
    if let Some(text) = text_of(record) {
        quotes::put_back(text, &refers.quotes, &event, &refers.event.noise)
            .ok_or_else(|| missing("a passage of an event"))?;
    }
    match record {
        Record::Arrived(arrival) | Record::Joined(arrival) => {
            (arrival.event, arrival.event_at) = (event, refers.event)
        }
        Record::Began(setup) => {
            setup.history.extend(messages(&refers.history, facts)?);
            setup.history_at = refers.history;
        }
        _ => {}
    }
    Ok(())
}

pub fn event(at: &EventRef, facts: &Facts) -> Decided<Arc<Event>> {
    let blob = facts
        .blob(at.owner, &at.blob)?
        .ok_or_else(|| missing("an event"))?;
    Ok(serde_json::from_slice(blob).map_err(StoreError::from)?)
}

/// Those that these logs hold.
pub fn messages(logs: &[Log], facts: &Facts) -> Decided<Vec<Message>> {
    facts.require(logs.iter().map(|log| Query::Blobs(log.id)))?;
    let mut messages = Vec::new();
    for log in logs {
        let parts = facts.blobs(log.id)?;
        for number in 0..log.parts {
            let part = parts
                .get(&number.to_string())
                .ok_or_else(|| missing("a part of a thread's history"))?;
            let part: HistoryPart = serde_json::from_slice(part).map_err(StoreError::from)?;
            messages.extend(part.messages);
        }
    }
    make_call_ids_unique(&mut messages);
    let mut room = MEDIA_IN_HISTORY;
    for message in messages.iter_mut().rev() {
        if let Message::User(content) = message {
            content.media.truncate(room);
            room -= content.media.len();
        }
    }
    Ok(messages)
}

/// Runs that did not see each other's calls may have used the same ids, which providers refuse.
fn make_call_ids_unique(messages: &mut [Message]) {
    let (mut used, mut latest) = (HashSet::new(), Vec::new());
    for (index, message) in messages.iter_mut().enumerate() {
        match message {
            Message::Assistant(turn) => {
                for call in &mut turn.calls {
                    if !used.insert(call.id.clone()) {
                        (call.id, turn.native) = (format!("earlier_{index}_{}", used.len()), None);
                        used.insert(call.id.clone());
                    }
                }
                latest = turn.calls.iter().map(|call| call.id.clone()).collect();
            }
            Message::Results(results) => results
                .iter_mut()
                .zip(latest.drain(..))
                .for_each(|(result, id)| result.call_id = id),
            Message::User(_) => {}
        }
    }
}

pub fn entries(run: RunId, facts: &Facts) -> Decided<Vec<Entry>> {
    decode(facts.journal(run)?, facts)
}

pub fn state(run: RunId, facts: &Facts) -> Decided<State> {
    let no_start = || StoreError::Unreadable(format!("the journal of {run} has no start"));
    Ok(State::of(run, entries(run, facts)?).ok_or_else(no_start)?)
}

/// One for each run, or `None` if there is no such run.
pub fn arrivals(runs: &[RunId], facts: &Facts) -> Decided<Vec<Option<Arrival>>> {
    facts.require(runs.iter().copied().map(Query::Journal))?;
    let firsts = runs
        .iter()
        .map(|run| Ok(facts.journal(*run)?.first().cloned()))
        .collect::<Decided<Vec<_>>>()?;
    let mut entries = decode(&Vec::from_iter(firsts.iter().flatten().cloned()), facts)?.into_iter();
    let arrival = |first: Option<Json>| match first.and_then(|_| entries.next())?.record {
        Record::Arrived(arrival) => Some(*arrival),
        _ => None,
    };
    Ok(firsts.into_iter().map(arrival).collect())
}

fn missing(what: &str) -> StoreError {
    StoreError::Unreadable(format!("{what} is missing"))
}
