//! The tools that act on the run itself. The worker carries them out, in the commit that records them.

use std::sync::LazyLock;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use strum::VariantArray;

use super::{Offer, Reach, SideEffect, spec_for};
use crate::model::ToolSpec;
use crate::units::Period;

/// The file tool that can read a cut text too.
pub const READ_FILE: &str = "read_file";

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr, strum::EnumString, VariantArray,
)]
#[strum(serialize_all = "snake_case")]
pub enum Own {
    Finish,
    Plan,
    Notify,
    AskUser,
    HandOff,
    FollowUp,
    Attach,
    Delegate,
    FindTools,
    UseTool,
    ReadCutText,
}

#[derive(Deserialize, JsonSchema)]
pub struct Finish {
    pub status: Unfinished,
    pub reason: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Unfinished {
    Skipped,
    Failed,
}

#[derive(Deserialize, JsonSchema)]
pub struct Plan {
    /// The whole list, in order.
    #[schemars(length(max = 100))]
    pub items: Vec<PlanItem>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PlanItem {
    pub task: String,
    pub done: bool,
}

#[derive(Deserialize, JsonSchema)]
pub struct Notify {
    pub text: String,
}

#[derive(Deserialize, JsonSchema)]
pub struct AskUser {
    pub question: String,
}

#[derive(Deserialize, JsonSchema)]
pub struct HandOff {
    pub reason: String,
}

#[derive(Deserialize, JsonSchema)]
pub struct FollowUp {
    /// Such as "30m", "4h" or "2d".
    #[schemars(with = "String")]
    pub after: Period,
    /// What to do then.
    pub note: String,
}

#[derive(Deserialize, JsonSchema)]
pub struct Attach {
    /// A file in the workspace.
    pub path: String,
}

#[derive(Deserialize, JsonSchema)]
pub struct Delegate {
    pub agent: String,
    /// All that it needs to know: it sees nothing of this conversation.
    pub task: String,
}

#[derive(Deserialize, JsonSchema)]
pub struct FindTools {
    /// A few words on what the tool should do.
    pub query: String,
}

#[derive(Deserialize, JsonSchema)]
pub struct UseTool {
    pub name: String,
    pub arguments: Map<String, Value>,
}

#[derive(Deserialize, JsonSchema)]
pub struct ReadCutText {
    /// The file that the cut text names.
    pub path: String,
    /// The first line to give, counted from 1.
    pub offset: Option<usize>,
}

impl Own {
    /// A model that is shown a cut text must be able to read the rest.
    pub fn offer_reader(tools: &mut Vec<ToolSpec>) {
        let can_read =
            |tool: &ToolSpec| [READ_FILE, Self::ReadCutText.name()].contains(&&*tool.name);
        if !tools.iter().any(can_read) {
            tools.push(Self::ReadCutText.spec().clone());
        }
    }

    pub fn name(self) -> &'static str {
        self.into()
    }

    /// They write only to the run's own records and its configured channels.
    pub fn offers() -> Vec<Offer> {
        let offer = |own: &Self| Offer::new(own.name(), SideEffect::Read, Reach::Workspace);
        Self::VARIANTS.iter().map(offer).collect()
    }

    pub fn spec(self) -> &'static ToolSpec {
        static SPECS: LazyLock<Vec<ToolSpec>> =
            LazyLock::new(|| Own::VARIANTS.iter().map(|own| own.describe()).collect());
        &SPECS[self as usize]
    }

    fn describe(self) -> ToolSpec {
        let name = self.name();
        match self {
            Self::Finish => spec_for::<Finish>(
                name,
                "End without a result: `skipped` if there is nothing to do, `failed` if it cannot be done. To give a result, just answer.",
            ),
            Self::Plan => spec_for::<Plan>(
                name,
                "Write your to-do list, and update it as you go. It outlasts summaries, and lets a fresh run go on if you reach a limit.",
            ),
            Self::Notify => spec_for::<Notify>(
                name,
                "Tell people how long work is going. Your final answer is sent anyway.",
            ),
            Self::AskUser => spec_for::<AskUser>(
                name,
                "Ask a person and wait for the answer, which may take days. Use it only when you cannot go on without.",
            ),
            Self::HandOff => spec_for::<HandOff>(
                name,
                "Pass this conversation to a person. Its further messages wait until they give it back.",
            ),
            Self::FollowUp => spec_for::<FollowUp>(
                name,
                "Have a later run come back to this, with your note as its task.",
            ),
            Self::Attach => spec_for::<Attach>(
                name,
                "Send a file with your final answer, where the channel takes files.",
            ),
            Self::Delegate => spec_for::<Delegate>(
                name,
                "Give a task to another agent and get its answer. Several calls in one turn run in parallel.",
            ),
            Self::FindTools => spec_for::<FindTools>(
                name,
                "Search a catalogue of further tools. Look here before you conclude that you cannot do something.",
            ),
            Self::UseTool => spec_for::<UseTool>(name, "Call a tool that `find_tools` showed you."),
            Self::ReadCutText => spec_for::<ReadCutText>(
                name,
                "Read a text that was cut or moved to a file, a page at a time. Never guess what a cut left out.",
            ),
        }
    }
}
