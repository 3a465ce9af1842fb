//! What the model sees. It only grows, until it nears the window's end and is compacted.

use serde::{Deserialize, Serialize};

use crate::id::RunId;
use crate::model::{Content, Message, ToolResult};
use crate::text::cut_middle;
use std::collections::BTreeSet;
use std::path::{Component, Path};
use std::sync::Arc;

/// Until the provider has counted a request.
const TOKENS_PER_BYTE: f64 = 0.3;
/// An image or a PDF weighs about as much as this much text.
const MEDIA_BYTES: usize = 5_000;
const FRAME_BYTES: usize = 24;
/// A result no longer than this is not worth a pointer.
const POINTER_BYTES: usize = 160;
/// After so many useless summaries in a row, the conversation is shortened in other ways.
const SUMMARY_TRIES: u32 = 2;
/// Its results are instructions, which are kept word for word, as the task is.
pub const LOAD_SKILL: &str = "load_skill";

/// A model's limits, in tokens.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Window {
    pub context: u64,
    pub max_output: u64,
}

impl Window {
    /// The most of an event or a sub-agent's task that the model is shown.
    pub fn task_bytes(self) -> usize {
        (self.bytes(TOKENS_PER_BYTE) * 2 / 5).clamp(1_000, 200_000)
    }

    /// The most of one tool result that the model is shown.
    pub fn result_bytes(self) -> usize {
        (self.bytes(TOKENS_PER_BYTE) / 5).clamp(500, 50_000)
    }

    /// The most that one request can hold.
    pub fn request_bytes(self) -> usize {
        self.bytes(TOKENS_PER_BYTE)
    }

    fn bytes(self, tokens_per_byte: f64) -> usize {
        (self.context.saturating_sub(self.max_output) as f64 / tokens_per_byte) as usize
    }
}

/// The path, within the workspace, of a file that belongs to one run.
pub fn own_file(run: RunId, name: &str) -> String {
    format!(".nightdesk/{run}/{name}")
}

/// The run whose own files a path is among.
pub fn run_of_own_file(path: &Path) -> Option<RunId> {
    let mut parts = path.components().filter(|part| *part != Component::CurDir);
    parts
        .next()
        .filter(|first| first.as_os_str() == ".nightdesk")?;
    parts.next()?.as_os_str().to_str()?.parse().ok()
}

/// Where a call's whole result is kept.
pub fn result_file(run: RunId, batch: u32, call: usize) -> String {
    own_file(run, &format!("result-{batch}-{call}.txt"))
}

/// The start and the end of a text that is too long, and where to read the rest.
pub fn cut_to_file(what: &str, text: &str, most: usize, file: &str) -> String {
    format!(
        "{}\n[The whole {what} is in the file {file}]",
        cut_middle(text, most)
    )
}

/// A way to shrink the conversation without a model.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "how", rename_all = "snake_case")]
pub enum Compaction {
    /// Results in the messages before this index become pointers to files.
    Clear { before: usize },
    /// The last resort: every text is cut to this size.
    Cut { bytes: usize },
}

pub(super) enum Shortening {
    NotNeeded,
    Compact(Compaction),
    Summarise(usize),
    Impossible,
}

#[derive(Clone, Copy, Debug)]
struct Label {
    bytes: usize,
    batch: u32,
}

#[derive(Clone, Debug)]
pub struct Conversation {
    run: RunId,
    window: Window,
    /// Shared with the request that is under way.
    messages: Arc<Vec<Message>>,
    /// How many of the first messages are the thread's, until one of those is changed.
    inherited: Option<usize>,
    /// How many of the first messages an earlier ending gave to the thread.
    handed_on: Option<usize>,
    /// The files that hold more of a result than its message does.
    whole_results: BTreeSet<String>,
    labels: Vec<Label>,
    /// The index of the task.
    opening: usize,
    /// Of the instructions and the tools.
    prefix_bytes: usize,
    tokens_per_byte: f64,
    /// The size of the smallest request that the provider called too long.
    refused_bytes: Option<usize>,
    stable_from: usize,
    /// Each text that was cut here, with the file that the model is told has all of it.
    cut_texts: Vec<(String, String)>,
    /// The skills that the model has loaded, as far as they fit in a third of the window.
    skills: Vec<String>,
    failed_summaries: u32,
}

impl Conversation {
    pub(super) fn new(run: RunId, window: Window, prefix_bytes: usize) -> Self {
        Self {
            run,
            window,
            messages: Arc::default(),
            inherited: None,
            handed_on: None,
            whole_results: BTreeSet::new(),
            labels: Vec::new(),
            opening: 0,
            prefix_bytes,
            tokens_per_byte: TOKENS_PER_BYTE,
            refused_bytes: None,
            stable_from: 0,
            cut_texts: Vec::new(),
            skills: Vec::new(),
            failed_summaries: 0,
        }
    }

    pub(super) fn open(&mut self, history: Vec<Message>, opening: Content) {
        let task = history.len();
        self.take_over(history, task);
        self.inherited = Some(task);
        self.push(Message::User(opening), 0);
    }

    /// Goes on from another run's messages, of which the one at `opening` is the task.
    pub(super) fn take_over(&mut self, messages: Vec<Message>, opening: usize) {
        for (index, message) in messages.into_iter().enumerate() {
            // Numbered from the far end, so that their files do not collide with this run's.
            self.push(message, u32::MAX - index as u32);
        }
        (self.opening, self.stable_from) = (opening, self.messages.len());
    }

    /// The index of the task.
    pub fn opening(&self) -> usize {
        self.opening
    }

    pub(super) fn push(&mut self, message: Message, batch: u32) {
        if let (Some(Message::Assistant(turn)), Message::Results(results)) =
            (self.messages.last(), &message)
        {
            for (
                call,
                ToolResult {
                    content, is_error, ..
                },
            ) in turn.calls.iter().zip(results)
            {
                let is_skill =
                    call.name == LOAD_SKILL && call.arguments["file"].is_null() && !is_error;
                let fits =
                    self.skill_bytes() + content.text.len() <= self.window.request_bytes() / 3;
                if is_skill && fits && !self.skills.contains(&content.text) {
                    self.skills.push(content.text.clone());
                }
            }
        }
        let bytes = weight(&message);
        self.labels.push(Label { bytes, batch });
        Arc::make_mut(&mut self.messages).push(message);
    }

    pub fn messages(&self) -> &Arc<Vec<Message>> {
        &self.messages
    }

    /// As another run must refer to them and their files.
    pub fn shared_messages(&self) -> Vec<Message> {
        let mut messages = self.messages.to_vec();
        let files = messages
            .iter_mut()
            .flat_map(Message::contents_mut)
            .flat_map(|content| &mut content.media);
        files.for_each(|file| *file = file.shared_from(self.run));
        messages
    }

    /// A turn whose calls are still open counts as not handed on, as its results are yet to come.
    pub(super) fn mark_handed_on(&mut self, has_open_calls: bool) {
        self.handed_on = self
            .messages
            .len()
            .checked_sub(has_open_calls.into())
            .filter(|count| *count > 0);
    }

    pub fn handed_on(&self) -> Option<usize> {
        self.handed_on
    }

    pub fn inherited(&self) -> Option<usize> {
        self.inherited
    }

    pub(super) fn note_cut_result(&mut self, batch: u32, call: usize) {
        self.whole_results
            .insert(result_file(self.run, batch, call));
    }

    /// The files that must be written before `Clear` points to them, with their texts.
    pub fn files_to_clear(&self, before: usize) -> impl Iterator<Item = (String, &str)> {
        let missing = self
            .clearable(before)
            .filter(|(file, _)| !self.whole_results.contains(file));
        missing.map(|(file, result)| (file, &*result.content.text))
    }

    /// The files that the worker must have written before the next request, with their texts.
    pub fn cut_texts(&self) -> &[(String, String)] {
        &self.cut_texts
    }

    /// The text as the model is shown it, in about `most` bytes.
    pub(super) fn fit(&mut self, text: String, most: usize) -> String {
        // Cutting less than a pointer takes would gain nothing.
        if text.len() <= most.saturating_add(POINTER_BYTES) {
            return text;
        }
        let file = own_file(self.run, &format!("text-{}.txt", self.cut_texts.len() + 1));
        let shown = cut_to_file("text", &text, most, &file);
        self.cut_texts.push((file, text));
        shown
    }

    pub fn window(&self) -> Window {
        self.window
    }

    pub(super) fn stable_from(&self) -> usize {
        self.stable_from
    }

    /// An estimate for a request that holds the first `count` messages.
    pub(super) fn tokens(&self, count: usize) -> u64 {
        (self.bytes(count) as f64 * self.tokens_per_byte).ceil() as u64
    }

    pub(super) fn calibrate(&mut self, input_tokens: u64) {
        let measured = input_tokens as f64 / self.bytes(usize::MAX).max(1) as f64;
        self.tokens_per_byte = measured.clamp(0.2, 1.0);
    }

    pub(super) fn was_too_long(&mut self, count: usize) {
        self.refused_bytes = Some(self.bytes(count));
    }

    /// Each relief shrinks the conversation by a good part, so a chain of them ends.
    pub(super) fn shortening(&self) -> Shortening {
        let (size, room) = (self.bytes(usize::MAX), self.room());
        if size <= room * 85 / 100 {
            return Shortening::NotNeeded;
        }
        let clear = |before: usize, least: usize| {
            let results = self.clearable(before);
            let gain: usize = results
                .map(|(_, result)| content_weight(&result.content) - POINTER_BYTES)
                .sum();
            (gain > least).then_some(Shortening::Compact(Compaction::Clear { before }))
        };
        let latest_turn = self.messages.len().saturating_sub(2);
        clear(latest_turn, room * 15 / 100)
            .or_else(|| self.summary_end(room).map(Shortening::Summarise))
            .or_else(|| (size <= room).then_some(Shortening::NotNeeded))
            .or_else(|| clear(self.messages.len(), 0))
            .or_else(|| self.cut().map(Shortening::Compact))
            .unwrap_or(match self.refused_bytes {
                Some(refused) if size >= refused => Shortening::Impossible,
                // Only the provider knows for sure.
                _ => Shortening::NotNeeded,
            })
    }

    /// The results that `Clear` would replace, each with the file that it will point to.
    fn clearable(&self, before: usize) -> impl Iterator<Item = (String, &ToolResult)> {
        let earlier = self.messages.iter().zip(&self.labels).take(before);
        earlier.flat_map(move |(message, label)| {
            let results = match message {
                Message::Results(results) => &results[..],
                _ => &[],
            };
            let numbered = results.iter().enumerate();
            numbered
                .filter(|(_, result)| self.is_clearable(result))
                .map(move |(call, result)| (result_file(self.run, label.batch, call), result))
        })
    }

    fn is_clearable(&self, result: &ToolResult) -> bool {
        content_weight(&result.content) > POINTER_BYTES
            && !self.skills.contains(&result.content.text)
    }

    fn skill_bytes(&self) -> usize {
        self.skills.iter().map(String::len).sum()
    }

    pub(super) fn summary_failed(&mut self) {
        self.failed_summaries += 1;
    }

    pub(super) fn compact(&mut self, compaction: Compaction) {
        let mut messages = Arc::unwrap_or_clone(std::mem::take(&mut self.messages));
        self.inherited = None;
        for (index, message) in messages.iter_mut().enumerate() {
            match (compaction, &mut *message) {
                (Compaction::Clear { before }, Message::Results(results)) if index < before => {
                    for (call, result) in results.iter_mut().enumerate() {
                        if self.is_clearable(result) {
                            let file = result_file(self.run, self.labels[index].batch, call);
                            result.content = Content::text(format!("[Moved to the file {file}]"));
                        }
                    }
                }
                (Compaction::Cut { bytes }, Message::User(content)) => {
                    *content = Content::text(self.fit(std::mem::take(&mut content.text), bytes));
                }
                _ => continue,
            }
            self.labels[index].bytes = weight(message);
        }
        self.messages = Arc::new(messages);
        self.stable_from = self.messages.len();
    }

    /// Replaces the messages before `end`, but for the task, which stays word for word.
    pub(super) fn summarise(&mut self, end: usize, summary: &str, plan: &str) {
        let end = end.min(self.messages.len());
        let summary = cut_middle(summary, summary_bytes(self.room()));
        let mut summary = format!("A summary of what came before:\n{summary}\n{plan}");
        let is_in_tail = |skill: &String| {
            self.messages[end..].iter().any(|message| {
                matches!(message, Message::Results(results) if results.iter().any(|one| one.content.text == *skill))
            })
        };
        for skill in self.skills.iter().filter(|skill| !is_in_tail(skill)) {
            summary.extend([
                "\nA skill that you loaded, which still applies:\n",
                skill,
                "\n",
            ]);
        }
        let summary = Message::user(summary);
        self.failed_summaries = 0;
        let mut kept = Vec::new();
        if self.opening < end {
            kept.push(self.messages[self.opening].clone());
        }
        kept.push(summary);
        self.opening = self.opening.checked_sub(end).map_or(0, |later| later + 1);
        let label = |message| Label {
            bytes: weight(message),
            batch: 0,
        };
        self.labels.splice(..end, kept.iter().map(label));
        Arc::make_mut(&mut self.messages).splice(..end, kept);
        (self.inherited, self.handed_on) = (None, None);
        self.stable_from = self.messages.len();
    }

    fn bytes(&self, count: usize) -> usize {
        let labels = self.labels.iter().take(count);
        self.prefix_bytes + labels.map(|label| label.bytes).sum::<usize>()
    }

    fn room(&self) -> usize {
        let refused = self
            .refused_bytes
            .map_or(usize::MAX, |bytes| bytes * 7 / 10);
        self.window.bytes(self.tokens_per_byte).min(refused)
    }

    /// Where to cut: between whole turns, leaving a short tail, and with a head that fits a request.
    fn summary_end(&self, room: usize) -> Option<usize> {
        if self.failed_summaries >= SUMMARY_TRIES {
            return None;
        }
        let size = self.bytes(usize::MAX);
        let (mut head, mut removed, mut removed_turns, mut best) = (self.prefix_bytes, 0, 0, None);
        for (index, label) in self.labels.iter().enumerate() {
            head += label.bytes;
            if head > room {
                break;
            }
            if index != self.opening {
                removed += label.bytes;
                removed_turns += 1;
            }
            let splits_a_turn = matches!(self.messages.get(index + 1), Some(Message::Results(_)));
            if !splits_a_turn
                && removed_turns > 1
                && removed > 2 * summary_bytes(room) + self.skill_bytes()
            {
                best = Some(index + 1);
                if size - head <= room / 4 {
                    break;
                }
            }
        }
        best
    }

    fn cut(&self) -> Option<Compaction> {
        self.refused_bytes?;
        let texts = self.messages.iter().filter_map(|message| match message {
            Message::User(content) => Some(content_weight(content)),
            _ => None,
        });
        let longest = texts.max().filter(|longest| *longest > 1_000)?;
        Some(Compaction::Cut { bytes: longest / 2 })
    }
}

fn summary_bytes(room: usize) -> usize {
    (room / 8).max(200)
}

fn weight(message: &Message) -> usize {
    match message {
        Message::User(content) => FRAME_BYTES + content_weight(content),
        Message::Assistant(turn) => {
            let calls = turn.calls.iter();
            let calls = calls
                .map(|call| 2 * FRAME_BYTES + call.name.len() + call.arguments.to_string().len());
            FRAME_BYTES + turn.text.len() + calls.sum::<usize>()
        }
        Message::Results(results) => {
            let results = results.iter();
            results
                .map(|result| 2 * FRAME_BYTES + content_weight(&result.content))
                .sum()
        }
    }
}

fn content_weight(content: &Content) -> usize {
    content.text.len() + content.media.len() * MEDIA_BYTES
}
