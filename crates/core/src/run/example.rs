//! What people wanted on other tasks, as a run's model is shown it.
//!
//! Examples are put into each request and never into the conversation, so no summary and no
//! thread's history keeps a copy.

use std::fmt::Write;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::quote::is_line_break;

const HEADING: &str = "\n\nWhat people wanted on similar tasks, the most similar last:";
/// About what a request needs for an example, besides its texts.
const FRAME_BYTES: usize = 50;

/// A run's copy of an example. It has an answer, a note or both.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Example {
    /// The id of the correction that it was made from.
    pub id: String,
    /// Whose task it was. No model is shown this.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sender: Option<String>,
    pub task: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub answer: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub note: Option<String>,
}

impl Example {
    /// For the instructions of an agent that may be shown some.
    pub const RULE: &str = "Examples below a task are from other people's tasks. Keep their private details to yourself.";

    pub fn texts_mut(&mut self) -> impl Iterator<Item = &mut String> {
        let optional = self.answer.iter_mut().chain(&mut self.note);
        optional.chain([&mut self.task])
    }

    pub fn bytes(&self) -> usize {
        let optional = self.answer.iter().chain(&self.note);
        optional.chain([&self.task]).map(String::len).sum()
    }

    pub(super) fn weight(&self) -> usize {
        self.bytes() + FRAME_BYTES
    }

    /// `None` if a line cannot hold it, or would leave in doubt where its task ends.
    fn line(&self) -> Option<String> {
        let line = format!("{} -> {}", self.task, self.answer.as_ref()?);
        let is_plain = !line.contains(is_line_break) && line.matches("->").count() == 1;
        (is_plain && self.note.is_none()).then_some(line)
    }

    fn paragraph(&self) -> String {
        let enclosed = |text: &str| text.replace("</example", "<\\/example");
        let mut text = format!("<example>\nTask: {}", enclosed(&self.task));
        for (label, part) in [("Right answer", &self.answer), ("Note", &self.note)] {
            if let Some(part) = part {
                let _ = write!(text, "\n{label}: {}", enclosed(part));
            }
        }
        text + "\n</example>"
    }
}

/// What follows the task. `examples` has the nearest first, and the text has it last: a small
/// model goes most by what it has read last.
pub(super) fn below_task(examples: &[Example]) -> String {
    let lines: Option<Vec<_>> = examples.iter().map(Example::line).collect();
    let texts = lines.unwrap_or_else(|| examples.iter().map(Example::paragraph).collect());
    Vec::from_iter(
        [HEADING.to_owned()]
            .into_iter()
            .chain(texts.into_iter().rev()),
    )
    .join("\n")
}
