//! What a thread's runs hand on to each other.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Audience;
use crate::id::RunId;
use crate::model::Message;

/// How many earlier runs' files stay within a thread's reach.
const MAX_RUNS: usize = 50;
const MAX_SHAREABLE: usize = 200;
const WITHHELD: &str =
    "(The answer to that is left out, as it drew on what only its sender may see.)";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct History {
    pub messages: Vec<Message>,
    pub untrusted: bool,
    /// The first sender.
    pub sender: Option<String>,
    /// A second sender has written.
    pub is_shared: bool,
    /// Set once `messages` hold something private to `sender`: what anyone else is shown instead.
    pub shareable: Option<Vec<Message>>,
    /// The runs whose own files the messages may point to.
    pub runs: Vec<RunId>,
    /// Some message is cut, and points to a file.
    pub has_cut: bool,
    /// When the stored history expires.
    pub until: Option<Timestamp>,
}

/// What one run adds to its thread.
pub struct Chapter<'a> {
    pub audience: &'a Audience,
    pub task: String,
    /// The whole conversation, the earlier runs' part included.
    pub messages: Vec<Message>,
    pub untrusted: bool,
    pub has_cut: bool,
    /// The run that holds its files, if it has any.
    pub files_in: Option<RunId>,
    pub needed_until: Timestamp,
}

impl History {
    /// As a run for this sender finds it.
    #[must_use]
    pub fn joined_by(mut self, sender: Option<&String>) -> Self {
        if self.sender.is_some() && self.sender.as_ref() != sender {
            self.is_shared = true;
            if let Some(shareable) = self.shareable.take() {
                (self.messages, self.runs) = (shareable, Vec::new());
            }
        }
        self
    }

    #[must_use]
    pub fn followed_by(self, chapter: Chapter) -> Self {
        let sender = chapter.audience.owner.sender.as_ref();
        let mut before = self.joined_by(sender);
        let earlier = || chapter.audience.has_private.then_some(before.messages);
        let shareable = before.shareable.or_else(earlier).map(|mut shareable| {
            if shareable.len() < MAX_SHAREABLE {
                shareable.push(Message::user(format!("{}\n\n{WITHHELD}", chapter.task)));
            }
            shareable
        });
        before.runs.retain(|run| Some(*run) != chapter.files_in);
        before.runs.extend(chapter.files_in);
        Self {
            messages: chapter.messages,
            untrusted: chapter.untrusted,
            sender: before.sender.or(sender.cloned()),
            is_shared: before.is_shared,
            shareable,
            runs: before
                .runs
                .split_off(before.runs.len().saturating_sub(MAX_RUNS)),
            has_cut: chapter.has_cut,
            until: before.until.max(Some(chapter.needed_until)),
        }
    }
}
