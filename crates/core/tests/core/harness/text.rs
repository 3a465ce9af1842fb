//! Marks in texts, by which the audit follows each text to wherever it is put.

use std::collections::BTreeSet;
use std::fmt;

use nightdesk_core::model::Message;

pub const SECRET: &str = "sk-live-0123456789abcdef";
/// The `before_run` hook blocks a task with this word.
pub const FORBIDDEN: &str = "forbidden";
/// The precheck finds nothing to do for an event with this word.
pub const IDLE: &str = "idle";

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Mark {
    /// The text or the file of the event with this number.
    Event(usize),
    /// What a stranger wrote outside any event.
    Stranger,
    /// What only this sender may see.
    Private(String),
}

impl fmt::Display for Mark {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Event(number) => write!(f, "^{number};"),
            Self::Stranger => write!(f, "^stranger;"),
            Self::Private(sender) => write!(f, "^{sender};"),
        }
    }
}

pub fn marks(text: &str) -> BTreeSet<Mark> {
    let names = text
        .split('^')
        .skip(1)
        .filter_map(|rest| rest.split_once(';'));
    let mark = |(name, _): (&str, _)| match name.parse() {
        Ok(number) => Some(Mark::Event(number)),
        _ if name == "stranger" => Some(Mark::Stranger),
        _ => (!name.contains(' ')).then(|| Mark::Private(name.to_owned())),
    };
    names.filter_map(mark).collect()
}

pub fn spell<'a>(marks: impl IntoIterator<Item = &'a Mark>) -> String {
    marks.into_iter().map(|mark| format!("{mark} ")).collect()
}

/// All that a model reads in these messages.
pub fn words(messages: &[Message]) -> String {
    let words = |message: &Message| match message {
        Message::User(content) => vec![content.text.clone()],
        Message::Assistant(turn) => {
            let calls = turn.calls.iter().map(|call| call.arguments.to_string());
            calls.chain([turn.text.clone()]).collect()
        }
        Message::Results(results) => results.iter().map(|it| it.content.text.clone()).collect(),
    };
    Vec::from_iter(messages.iter().flat_map(words)).join("\n")
}

/// Whether a provider would take them: every call is answered next, and no result stands alone.
pub fn is_paired(messages: &[Message]) -> bool {
    let mut unanswered: Vec<&str> = Vec::new();
    let are_all_answered = messages.iter().all(|message| {
        let calls = std::mem::take(&mut unanswered);
        match message {
            Message::Results(results) => {
                !calls.is_empty() && results.iter().map(|result| &result.call_id).eq(calls)
            }
            Message::User(_) => calls.is_empty(),
            Message::Assistant(turn) => {
                unanswered.extend(turn.calls.iter().map(|call| &*call.id));
                calls.is_empty()
            }
        }
    });
    are_all_answered && unanswered.is_empty() && matches!(messages.first(), Some(Message::User(_)))
}
