//! What a person's word on a draft means for each of the trigger's deliveries.

use serde_json::Value;

use super::context::Context;
use super::edit;
use crate::outbox::alerts::Alert;
use crate::policy::Deliver;
use crate::run::{Destination, Draft, Ending, Omission, schema_errors};
use crate::template::Template;

/// What people's edits have made of a run's result.
#[derive(Default)]
pub(super) struct Edits {
    /// `None` if there was no edit.
    pub result: Option<Ending>,
    /// The paths of the fields that were edited, and that `run.output` still holds as they were.
    outdated: Vec<Vec<String>>,
    /// The result's text now has words of one draft's template, which were meant for its readers.
    has_foreign_text: bool,
}

impl Edits {
    /// Each draft was made from the result as the edits before it had left it.
    pub fn of(run: &Context, ending: &Ending) -> Self {
        let entries = run.trigger().map_or(&[][..], |it| &it.deliver);
        let index_of = |to: &Destination| {
            (0..entries.len()).find(|index| destination(entries, *index).as_ref() == Some(to))
        };
        let mut drafts =
            Vec::from_iter((run.state.attempt.drafts.iter()).map(|(to, it)| (index_of(to), it)));
        drafts.sort_unstable_by_key(|(index, _)| *index);
        let mut edits = Self::default();
        for (index, draft) in drafts {
            if let Draft::Edited { draft, edit } = draft {
                let template = index.and_then(|index| entries[index].text.as_ref());
                let before = edits.result.as_ref().unwrap_or(ending);
                let traced = edit::apply(before, draft, edit);
                edits.has_foreign_text |= template.is_some() && traced.is_none();
                let mut after = traced.unwrap_or_else(|| edit::with_text(before, edit, None));
                after.output.take_if(|it| breaks_schema(run, it));
                if after.output.is_none() {
                    (edits.outdated).extend(edit::outdated(ending, template, draft, edit));
                }
                edits.result = Some(after);
            }
        }
        edits
    }

    /// Whether a text from this template, or else the result's own, can be sent unseen.
    pub fn allow(&self, template: Option<&Template>) -> bool {
        let is_foreign = self.has_foreign_text && template.is_none_or(edit::prints_text);
        !is_foreign && !template.is_some_and(|it| edit::prints_any(it, &self.outdated))
    }
}

fn breaks_schema(run: &Context, output: &Value) -> bool {
    let schema = run.state.setup.as_ref().and_then(|it| it.output.as_ref());
    let validator = schema.and_then(|it| crate::schema::validator(it).ok());
    validator.is_some_and(|it| schema_errors(&it, output).is_some())
}

/// The place under which a person's word on this entry is kept. A reload may have reordered the
/// entries since, or taken `ask` from the channel: the word then holds for its first entry.
pub(super) fn destination(entries: &[Deliver], index: usize) -> Option<Destination> {
    let channel = entries[index].channel.clone();
    let count = |entries: &[Deliver], must_ask: bool| {
        entries
            .iter()
            .filter(|it| it.channel == channel && (it.may_ask() || !must_ask))
            .count()
    };
    let nth = match entries[index].may_ask() {
        true => count(&entries[..index], true),
        false if count(entries, true) == 0 => count(&entries[..index], false),
        false => return None,
    };
    Some(Destination { channel, nth })
}

/// For an approved draft whose place the config no longer allows. It goes nowhere else.
pub(super) fn stranded(run: &Context, channel: &str, text: &str) -> (Omission, Alert) {
    let (id, why) = (
        run.row.id,
        "its draft was approved, and the trigger's `deliver` has changed since",
    );
    let told = format!(
        "The draft of run {id} was approved and not sent, as `{}` no longer delivers it to `{channel}`. `nightdesk runs show {id}` has its text.",
        run.row.trigger
    );
    (
        Omission::unsent(channel, why, text),
        Alert::new(
            format!("stranded {} {channel}", run.row.trigger),
            "An approved draft was not sent",
            told,
        ),
    )
}

/// For a delivery that would contradict a person's edit. The edit may not be meant for its readers.
pub(super) fn overtaken(run: &Context, channel: &str, text: &str) -> (Omission, Alert) {
    let why = "its text has a part of the result that a person has edited in another draft";
    let id = run.row.id;
    let told = format!(
        "Run {id} sent nothing to `{channel}`, as {why}. `nightdesk runs show {id}` has that text."
    );
    (
        Omission::unsent(channel, why, text),
        Alert::new(
            format!("edited {} {channel}", run.row.trigger),
            "A result was not sent",
            told,
        ),
    )
}
