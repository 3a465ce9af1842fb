//! What goes, once the whole store has been seen.

use std::collections::BTreeSet;
use std::time::Duration;

use bytes::Bytes;
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::survey::{Survey, has_word};
use crate::corrections::Correction;
use crate::id::RunId;
use crate::people::Target;
use crate::run::{History, HistoryPart};
use crate::sender::split;
use crate::store::{Key, Op};
use crate::{journal, keys};

const ID_LENGTH: usize = 26;
const GROUPS_PER_COMMIT: usize = 100;

/// To be carried out in this order. What is left of it after a crash is found again.
pub struct Plan {
    /// They must have ended before the rest of the plan holds.
    pub unfinished: Vec<RunId>,
    /// Each is one commit.
    pub writes: Vec<Vec<Op>>,
    /// For the store to remove. Some are pruned already, and have left blobs or a folder.
    pub runs: Vec<RunId>,
    /// They empty the blobs that others would keep from being pruned.
    pub last_writes: Vec<Vec<Op>>,
    pub erased: Erased,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Erased {
    /// As events have spelt them.
    pub senders: BTreeSet<String>,
    /// With their journals, workspaces and deliveries.
    pub runs: usize,
    pub files: usize,
    pub threads: usize,
    pub memories: usize,
    pub corrections: usize,
    /// Other senders' runs, out of which this sender's examples were taken.
    pub readers_of_examples: usize,
    pub alerts: usize,
    /// Other senders' runs, which stay: they have read one of the threads, or hold the address.
    pub kept_runs: BTreeSet<RunId>,
}

impl Erased {
    pub const ABOUT_KEPT_RUNS: &str = "These runs are not this sender's, and stay until they are pruned. \
        They have read one of the threads, or hold the address:";

    /// Each with the words for it.
    pub fn counts(&self) -> [(usize, &'static str); 7] {
        [
            (self.runs, "run(s), with their workspaces and deliveries"),
            (self.files, "file(s)"),
            (self.threads, "thread(s)"),
            (self.memories, "memory or memories"),
            (self.corrections, "correction(s), with their examples"),
            (
                self.readers_of_examples,
                "copy or copies of examples in other runs",
            ),
            (self.alerts, "alert(s)"),
        ]
    }
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Obstacle {
    #[error("that name fits {}, who may be different people; give one of them in full", .0.join(" and "))]
    Ambiguous(Vec<String>),
    #[error(
        "run {0} of another sender has read a thread of this one, and would write it back; let that run end, or cancel it"
    )]
    SharedThread(RunId),
}

impl Plan {
    /// Other nodes have for as long as `retention` to remove their folders.
    pub fn of(survey: Survey, retention: Duration, now: Timestamp) -> Result<Self, Obstacle> {
        let services = BTreeSet::from_iter(survey.senders.iter().map(|it| split(it).0));
        if services.len() > 1 && !survey.address.contains('@') {
            return Err(Obstacle::Ambiguous(Vec::from_iter(survey.senders)));
        }
        let threads = Threads::of(&survey);
        let is_unfinished = |run: &&RunId| {
            survey
                .rows
                .get(*run)
                .is_some_and(|it| !it.status.has_ended())
        };
        if let Some(run) = threads.readers.iter().find(is_unfinished) {
            return Err(Obstacle::SharedThread(*run));
        }
        let (memories, alerts) = (memories(&survey, &threads), alerts(&survey));
        let rewrites = Vec::from_iter(
            survey
                .rewrites
                .iter()
                .filter(|(run, _)| !survey.runs.contains(run)),
        );
        let blobs = |owners: &BTreeSet<RunId>| {
            let found = owners
                .iter()
                .filter_map(|owner| survey.blobs.get_key_value(owner));
            Vec::from_iter(
                found.flat_map(|(owner, names)| names.iter().map(|name| (*owner, name.clone()))),
            )
        };
        let (files, parts) = (blobs(&survey.runs), blobs(&threads.logs));
        let mentions = survey
            .mentions
            .iter()
            .filter(|run| survey.rows.contains_key(run) && !survey.runs.contains(run));
        let erased = Erased {
            senders: survey.senders.clone(),
            runs: survey
                .runs
                .iter()
                .filter(|it| survey.rows.contains_key(it))
                .count(),
            files: files
                .iter()
                .filter(|(_, name)| name.starts_with("event/"))
                .count(),
            threads: threads.histories.len(),
            memories: memories.len(),
            corrections: survey.corrections.len(),
            readers_of_examples: rewrites.len(),
            alerts: alerts.len(),
            kept_runs: mentions.chain(&threads.readers).copied().collect(),
        };
        // Other runs refer to these parts by their numbers, so each must still be there.
        let nothing = HistoryPart {
            sender: None,
            messages: Vec::new(),
        };
        let emptied = parts
            .into_iter()
            .map(|(log, name)| journal::put_json(log, name, &nothing));
        let marks = (survey.runs.iter())
            .map(|run| Op::put(keys::erased_runs().and(run), run, Some(now + retention)));
        let pauses = (threads.own.iter()).map(|it| Target::Thread(it.clone()).resume().into());
        let quotes = survey
            .quotes
            .iter()
            .filter(|(run, _)| !survey.runs.contains(run));
        let alone = |op| vec![op];
        let writes = (quotes.map(|(_, ops)| ops.clone()))
            .chain(cases_without_history(&survey, &threads).map(alone))
            .chain(survey.corrections.iter().map(Correction::erase))
            .chain(rewrites.into_iter().map(|(_, op)| alone(op.clone())))
            .chain(memories.into_iter().map(Vec::from))
            .chain(alerts.into_iter().map(alone))
            .chain(traces(&survey, &threads).map(alone))
            .chain(threads.histories.iter().cloned().map(Op::Delete).map(alone))
            .chain(emptied.map(alone))
            .chain(pauses)
            .chain(marks.map(alone));
        let empty = |(run, name)| Op::PutBlob {
            run,
            name,
            content: Bytes::new(),
        };
        Ok(Self {
            unfinished: survey.runs.iter().filter(is_unfinished).copied().collect(),
            writes: commits(writes),
            runs: Vec::from_iter(survey.runs.iter().copied()),
            last_writes: commits(files.into_iter().map(empty).map(alone)),
            erased,
        })
    }
}

/// A group is never split: a crash between its writes would leave what no later survey finds.
fn commits(groups: impl Iterator<Item = Vec<Op>>) -> Vec<Vec<Op>> {
    let groups = Vec::from_iter(groups);
    groups
        .chunks(GROUPS_PER_COMMIT)
        .map(<[_]>::concat)
        .collect()
}

/// A history goes whole, since a summary or an answer in it may repeat what the sender wrote.
struct Threads {
    histories: Vec<Key>,
    logs: BTreeSet<RunId>,
    /// Those in which nobody else has a run.
    own: BTreeSet<Key>,
    /// Other senders' runs that began with one of `logs`.
    readers: BTreeSet<RunId>,
}

impl Threads {
    fn of(survey: &Survey) -> Self {
        let (mut logs, mut own) = (survey.logs.clone(), survey.threads.clone());
        let their_histories = BTreeSet::from_iter(survey.threads.iter().map(keys::history));
        let mut histories = Vec::new();
        for (key, history) in &survey.histories {
            if their_histories.contains(key)
                || history
                    .sender
                    .as_ref()
                    .is_some_and(|it| survey.senders.contains(it))
                || logs_of(history).any(|log| survey.logs.contains(&log))
            {
                histories.push(key.clone());
                logs.extend(logs_of(history));
            }
        }
        let mut readers = BTreeSet::new();
        // Oldest first. Once a run has read the sender's words, so has every later one in its thread.
        let mut affected = BTreeSet::new();
        for (run, row) in &survey.rows {
            let (is_theirs, read) = (survey.runs.contains(run), survey.read_logs.get(run));
            let read = || read.into_iter().flatten().map(|log| log.id);
            let Some(thread) = &row.thread else {
                continue;
            };
            if is_theirs
                || affected.contains(thread)
                || read().any(|log| survey.logs.contains(&log))
            {
                affected.insert(thread);
                logs.extend(read());
                readers.extend((!is_theirs && read().next().is_some()).then_some(*run));
            }
            if !is_theirs {
                own.remove(thread);
            }
        }
        Self {
            histories,
            logs,
            own,
            readers,
        }
    }
}

fn logs_of(history: &History) -> impl Iterator<Item = RunId> {
    let logs = history
        .logs
        .iter()
        .chain(history.shareable.iter().flatten());
    logs.map(|log| log.id)
}

/// Those about the sender, and those that their runs wrote for everyone.
fn memories(survey: &Survey, threads: &Threads) -> Vec<[Op; 2]> {
    let theirs = survey.memories.iter().filter(|(_, it)| match &it.sender {
        Some(sender) => survey.senders.contains(sender),
        None => {
            survey.runs.contains(&it.run)
                || it
                    .thread
                    .as_ref()
                    .is_some_and(|it| threads.own.contains(it))
        }
    });
    let erase = |key: &Key, id| [key.clone(), keys::memory_id(id)].map(Op::Delete);
    theirs.map(|(key, memory)| erase(key, &memory.id)).collect()
}

fn cases_without_history(survey: &Survey, threads: &Threads) -> impl Iterator<Item = Op> {
    let has_their_words = |kept: &Value| {
        let thread = Key::from_stored(kept["thread"].as_str().unwrap_or_default().to_owned());
        survey.threads.contains(&thread)
            || threads.histories.contains(&keys::history(&thread))
            || survey.is_mentioned_in(&kept["case"]["history"].to_string())
    };
    let affected = (survey.cases.iter()).filter(move |(_, kept)| has_their_words(kept));
    affected.cloned().map(|(key, mut kept)| {
        kept["case"]["history"] = serde_json::json!([]);
        Op::put(key, &kept, None)
    })
}

fn alerts(survey: &Survey) -> Vec<Op> {
    let about = survey
        .alerts
        .iter()
        .filter(|it| is_about(survey, it.message.as_str()));
    about.map(|it| Op::DropDelivery(it.id.clone())).collect()
}

fn traces<'a>(survey: &'a Survey, threads: &Threads) -> impl Iterator<Item = Op> + use<'a> {
    // As they are spelt within a key.
    let threads = threads.own.iter().map(ToString::to_string);
    let parts = survey.senders.iter().cloned().chain(threads);
    let parts = BTreeSet::from_iter(parts.map(|it| Key::new(&it).to_string()));
    let theirs = survey.traces.iter().filter(move |(key, value)| {
        key.as_str()
            .split_inclusive('/')
            .any(|part| parts.contains(part))
            || is_about(survey, &format!("{key} {}", value.as_str()))
    });
    theirs.map(|(key, _)| Op::Delete(key.clone()))
}

/// Whether it names the sender, or one of their runs.
fn is_about(survey: &Survey, text: &str) -> bool {
    let words = text.split(|c: char| !c.is_ascii_alphanumeric());
    let mut ids = words
        .filter(|it| it.len() == ID_LENGTH)
        .flat_map(str::parse);
    ids.any(|id| survey.runs.contains(&id))
        || survey.is_mentioned_in(text)
        || survey.senders.iter().any(|sender| has_word(text, sender))
}
