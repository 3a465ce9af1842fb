//! What a thread's runs hand on to each other.
//!
//! The messages are stored once, in logs that only grow. The thread's document and each run that
//! began with them say how many parts of which logs they mean.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::id::RunId;
use crate::model::{Media, Message};

/// How many earlier runs' own files stay within a thread's reach.
const MAX_RUNS: usize = 50;
const MAX_FILES: usize = 20;

/// The first `parts` blobs of `id`, each a [`HistoryPart`] and named by its number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Log {
    pub id: RunId,
    pub parts: u32,
}

/// The messages that one run added.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HistoryPart {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sender: Option<String>,
    pub messages: Vec<Message>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct History {
    pub logs: Vec<Log>,
    pub untrusted: bool,
    /// The first sender, or the one to whom `logs` are private.
    pub sender: Option<String>,
    /// A second sender has written.
    pub is_shared: bool,
    /// Set once `logs` hold something private to `sender`: what anyone else is shown instead.
    pub shareable: Option<Vec<Log>>,
    /// The runs whose own files the messages may point to.
    pub runs: Vec<RunId>,
    /// The latest files that came with the thread's events.
    pub files: Vec<Media>,
    /// Some message is cut, and points to a file.
    pub has_cut: bool,
    /// The run that added to it last, if that run's conversation holds all of it.
    pub latest: Option<RunId>,
    pub until: Option<Timestamp>,
}

/// What one run adds to its thread, besides its messages.
pub struct Contribution {
    /// The run, if its conversation holds the whole history.
    pub whole_in: Option<RunId>,
    pub sender: Option<String>,
    pub untrusted: bool,
    pub has_cut: bool,
    /// The run whose folder holds its own files, if it has any.
    pub files_in: Option<RunId>,
    pub files: Vec<Media>,
    pub needed_until: Timestamp,
}

impl History {
    /// As a run for this sender finds it.
    #[must_use]
    pub fn joined_by(mut self, sender: Option<&String>) -> Self {
        if self.sender.is_some() && self.sender.as_ref() != sender {
            self.is_shared = true;
            if let Some(shareable) = self.shareable.take() {
                (self.logs, self.runs, self.files) = (shareable, Vec::new(), Vec::new());
            }
        }
        self
    }

    pub fn add(&mut self, new: Contribution) {
        self.runs.retain(|run| Some(*run) != new.files_in);
        self.runs.extend(new.files_in);
        self.runs.drain(..self.runs.len().saturating_sub(MAX_RUNS));
        self.files.retain(|file| !new.files.contains(file));
        self.files.extend(new.files);
        self.files
            .drain(..self.files.len().saturating_sub(MAX_FILES));
        self.untrusted |= new.untrusted;
        self.has_cut |= new.has_cut;
        self.sender = self.sender.take().or(new.sender);
        self.latest = new.whole_in;
        self.until = self.until.max(Some(new.needed_until));
    }
}
