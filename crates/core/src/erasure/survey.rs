//! Notes, of each stored thing, what is needed to say later whether it is the sender's.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;
use serde_json::Value;

use crate::corrections::Correction;
use crate::id::RunId;
use crate::keys;
use crate::people::{Said, Speaker};
use crate::run::{Audience, Example, History, Log};
use crate::sender::{SenderName, split};
use crate::store::{Delivery, Json, Key, Op, RunRow, Status};

const NOTICE: &str = "This held a message of a sender who has been forgotten.";
const WITHHELD: &str = "*";

pub struct Survey<'a> {
    name: SenderName<'a>,
    /// The name without its service, in lower case.
    pub(super) address: String,
    /// As events spell them.
    pub(super) senders: BTreeSet<String>,
    pub(super) rows: BTreeMap<RunId, Row>,
    /// The sender's runs, stored or pruned, and the threads that these are in.
    pub(super) runs: BTreeSet<RunId>,
    pub(super) threads: BTreeSet<Key>,
    /// The logs of threads' histories that hold a part of the sender's.
    pub(super) logs: BTreeSet<RunId>,
    /// The logs with which each run began.
    pub(super) read_logs: BTreeMap<RunId, Vec<Log>>,
    pub(super) histories: Vec<(Key, History)>,
    /// The names of each owner's blobs that still hold something.
    pub(super) blobs: BTreeMap<RunId, Vec<String>>,
    /// The runs in which the address stands.
    pub(super) mentions: BTreeSet<RunId>,
    pub(super) corrections: Vec<Correction>,
    /// They take the sender's examples out of other runs' journals.
    pub(super) rewrites: Vec<(RunId, Op)>,
    /// They take the sender's messages out of runs' requests and deliveries.
    pub(super) quotes: Vec<(RunId, Vec<Op>)>,
    /// The eval cases of corrections that hold a thread's history.
    pub(super) cases: Vec<(Key, Value)>,
    pub(super) memories: Vec<(Key, Memory)>,
    pub(super) traces: Vec<(Key, Json)>,
    pub(super) alerts: Vec<Delivery>,
}

pub(super) struct Row {
    pub status: Status,
    pub thread: Option<Key>,
}

#[derive(Deserialize)]
pub(super) struct Memory {
    pub id: String,
    pub sender: Option<String>,
    pub thread: Option<Key>,
    pub run: RunId,
}

/// The few fields of a record that matter here.
#[derive(Default, Deserialize)]
#[serde(default)]
struct RecordHead {
    audience: Audience,
    examples: Vec<Example>,
    refers: References,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct References {
    history: Vec<Log>,
}

/// Of an event, or of a part of a history.
#[derive(Deserialize)]
struct BlobHead {
    sender: Option<String>,
    messages: Option<serde::de::IgnoredAny>,
}

impl<'a> Survey<'a> {
    pub fn new(name: &'a str) -> Self {
        Self {
            name: SenderName(name),
            address: split(name.trim()).1.to_lowercase(),
            senders: BTreeSet::new(),
            rows: BTreeMap::new(),
            runs: BTreeSet::new(),
            threads: BTreeSet::new(),
            logs: BTreeSet::new(),
            read_logs: BTreeMap::new(),
            histories: Vec::new(),
            blobs: BTreeMap::new(),
            mentions: BTreeSet::new(),
            corrections: Vec::new(),
            rewrites: Vec::new(),
            quotes: Vec::new(),
            cases: Vec::new(),
            memories: Vec::new(),
            traces: Vec::new(),
            alerts: Vec::new(),
        }
    }

    pub fn run(&mut self, row: RunRow) {
        let RunRow {
            id, status, thread, ..
        } = row;
        self.rows.insert(id, Row { status, thread });
    }

    pub fn record(&mut self, run: RunId, index: u32, record: &Json) {
        let head: RecordHead = record.parse().unwrap_or_default();
        if index == 0 && self.is_theirs(head.audience.owner.sender.as_ref()) {
            self.runs.insert(run);
            self.threads.extend(head.audience.owner.thread);
        }
        if !head.refers.history.is_empty() {
            self.read_logs.insert(run, head.refers.history);
        }
        let (mut examples, mut has_changed) = (head.examples, false);
        for example in &mut examples {
            if self.is_theirs(example.sender.as_ref()) {
                // Replay goes by the size of a request, so each text keeps its length.
                example
                    .texts_mut()
                    .for_each(|text| *text = WITHHELD.repeat(text.len()));
                (example.sender, has_changed) = (None, true);
            }
        }
        match has_changed.then(|| record.parse::<Value>().ok()).flatten() {
            Some(mut whole) => {
                whole["examples"] = serde_json::json!(examples);
                let record = Json::of(&whole);
                self.note_mention(run, record.as_str());
                self.rewrites
                    .push((run, Op::Rewrite { run, index, record }));
            }
            None => self.note_mention(run, record.as_str()),
        }
    }

    pub fn blob(&mut self, owner: RunId, name: String, content: &[u8]) {
        // A file is named by a path, and may be any JSON that a stranger likes.
        if !name.contains('/')
            && let Ok(text) = str::from_utf8(content)
        {
            self.note_mention(owner, text);
            match serde_json::from_str::<BlobHead>(text) {
                Ok(head) if !self.is_theirs(head.sender.as_ref()) => {}
                Ok(head) if head.messages.is_some() => _ = self.logs.insert(owner),
                Ok(_) => _ = self.runs.insert(owner),
                Err(_) => {}
            }
        }
        if !content.is_empty() {
            self.blobs.entry(owner).or_default().push(name);
        }
    }

    pub fn delivery(&mut self, mut delivery: Delivery) {
        let Some(run) = delivery.run else {
            return self.alerts.push(delivery);
        };
        // Its text was made from the same messages as its fields.
        if let Some(mut message) = self.without_their_messages(&delivery.message) {
            message["text"] = format!("{NOTICE} `nightdesk runs show {run}` has the rest.").into();
            delivery.message = Json::of(&message);
            self.quotes.push((run, vec![Op::PutDelivery(delivery)]));
        } else {
            self.note_mention(run, delivery.message.as_str());
        }
    }

    /// What people are shown of a conversation may hold the sender's messages. `None` if it has none.
    fn without_their_messages(&mut self, json: &Json) -> Option<Value> {
        let has_messages = json.as_str().contains("\"speaker\"");
        let mut value = has_messages.then(|| json.parse().ok())??;
        self.blank_messages(&mut value).then_some(value)
    }

    fn blank_messages(&mut self, value: &mut Value) -> bool {
        if let Ok(mut said) = Said::deserialize(&*value)
            && said.speaker == Speaker::Sender
            && self.is_theirs(said.name.as_ref())
        {
            (said.name, said.subject, said.files) = (None, None, Vec::new());
            NOTICE.clone_into(&mut said.text);
            *value = serde_json::json!(said);
            return true;
        }
        let inner = match value {
            Value::Array(items) => Vec::from_iter(items),
            Value::Object(fields) => Vec::from_iter(fields.values_mut()),
            _ => Vec::new(),
        };
        inner
            .into_iter()
            .fold(false, |any, it| self.blank_messages(it) | any)
    }

    pub fn document(&mut self, key: Key, value: Json) {
        let is_under = |prefix: Key| key.as_str().starts_with(prefix.as_str());
        if keys::is_trace(&key) {
            self.traces.push((key, value));
        } else if is_under(keys::requests())
            && let Some(request) = self.without_their_messages(&value)
            && let Ok(run) = RunId::deserialize(&request["run"])
        {
            let unchanged = Op::Expect {
                key: key.clone(),
                value: Some(value),
            };
            let writes = vec![unchanged, Op::put(key, &request, None)];
            self.quotes.push((run, writes));
        } else if is_under(keys::histories())
            && let Ok(history) = value.parse::<History>()
        {
            self.histories.push((key, history));
        } else if is_under(keys::memories())
            && let Ok(memory) = value.parse::<Memory>()
        {
            self.is_theirs(memory.sender.as_ref());
            self.memories.push((key, memory));
        } else if is_under(keys::kept_cases())
            && let Ok(kept) = value.parse::<Value>()
            && kept["case"]["history"].is_array()
        {
            self.cases.push((key, kept));
        } else if is_under(keys::corrections())
            && let Ok(correction) = value.parse::<Correction>()
            && self.is_theirs(correction.sender.as_ref())
        {
            self.corrections.push(correction);
        }
    }

    /// Notes the spelling too.
    fn is_theirs(&mut self, sender: Option<&String>) -> bool {
        let theirs = sender.filter(|it| self.name.names(it));
        self.senders.extend(theirs.cloned());
        theirs.is_some()
    }

    fn note_mention(&mut self, run: RunId, text: &str) {
        if self.is_mentioned_in(text) {
            self.mentions.insert(run);
        }
    }

    /// Only a mail address is sure to mean this sender wherever it stands.
    pub(super) fn is_mentioned_in(&self, text: &str) -> bool {
        self.address.contains('@') && has_word(&text.to_lowercase(), &self.address)
    }
}

/// `ann@example.com` is not in `joann@example.com` or in `ann@example.com.au`.
pub(super) fn has_word(text: &str, word: &str) -> bool {
    let is_part = |c: char| c.is_alphanumeric() || "._-+".contains(c);
    text.match_indices(word).any(|(at, _)| {
        let (before, after) = (&text[..at], &text[at + word.len()..]);
        // JSON spells a line break with a letter.
        (!before.ends_with(is_part) || before.ends_with("\\n"))
            && !after.trim_start_matches('.').starts_with(is_part)
    })
}
