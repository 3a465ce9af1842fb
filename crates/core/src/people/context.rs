//! The facts that a person needs in order to decide a request.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::conversation::Said;
use crate::quote::{exact_json, quote};
use crate::text::{cut_middle, excerpt};

/// Long texts are cut, with a marker. The run's journal has them whole.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct RequestContext {
    /// The event that started the run, which a draft answers.
    pub message: Option<Said>,
    /// What was said in its thread just before, oldest first.
    pub earlier: Vec<Said>,
    /// What has come since, in its thread or from its sender, oldest first.
    pub later: Vec<Said>,
    /// The agent's latest calls, oldest first.
    pub look_ups: Vec<LookUp>,
    /// What the agent said as it made the call.
    pub said: Option<String>,
    /// The arguments that the config and the event give, and that the model cannot set.
    pub bound: Option<Value>,
    /// What the call would do to a file.
    pub diff: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct LookUp {
    pub tool: String,
    /// As JSON.
    pub arguments: String,
    pub result: String,
    pub has_failed: bool,
}

impl RequestContext {
    pub fn exact_bound(&self) -> Option<String> {
        self.bound.as_ref().map(exact_json)
    }

    /// Paragraphs of Markdown, short enough for a phone.
    pub(super) fn about_later_messages(&self) -> Vec<String> {
        let (heading, latest) = match (self.later.len(), last(&self.later, 3)) {
            (0, _) => return Vec::new(),
            (1, latest) => ("**A further message has come.**".to_owned(), latest),
            (_, latest) if latest.len() == self.later.len() => {
                ("**Further messages have come.**".to_owned(), latest)
            }
            (_, latest) => (
                format!(
                    "**Further messages have come. These are the last {}.**",
                    latest.len()
                ),
                latest,
            ),
        };
        let messages = latest.iter().map(|said| said.markdown(1_500));
        [heading].into_iter().chain(messages).collect()
    }

    pub(super) fn about_the_sender(&self) -> Vec<String> {
        let earlier = last(&self.earlier, 2).iter();
        let earlier = earlier.map(|said| format!("Earlier: {}", said.markdown(500)));
        let message = self.message.iter().map(|said| said.markdown(3_000));
        earlier.chain(message).collect()
    }

    pub(super) fn about_the_work(&self) -> Vec<String> {
        let line = |it: &LookUp| {
            let outcome = if it.has_failed { "failed" } else { "gave" };
            let (arguments, result) = (excerpt(&it.arguments, 120), excerpt(&it.result, 300));
            format!("{} {arguments} {outcome}: {result}", it.tool)
        };
        let lines = Vec::from_iter(last(&self.look_ups, 5).iter().map(line)).join("\n\n");
        let look_ups = (!lines.is_empty())
            .then(|| format!("The agent's latest look-ups:\n\n{}", quote(&lines)));
        let said = (self.said.as_ref())
            .map(|said| format!("The agent said:\n\n{}", quote(&cut_middle(said, 1_000))));
        look_ups.into_iter().chain(said).collect()
    }
}

fn last<T>(items: &[T], count: usize) -> &[T] {
    &items[items.len().saturating_sub(count)..]
}
