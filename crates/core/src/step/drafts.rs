//! What a person's word on a draft means for each of the trigger's deliveries.

use super::context::Context;
use super::edit;
use crate::outbox::alerts::Alert;
use crate::policy::Deliver;
use crate::run::{Destination, Draft, Ending, Omission, Part, schema_errors};

/// The result as a person has changed it, if one has.
pub(super) fn edited(run: &Context, ending: &Ending) -> Option<Ending> {
    (run.state.attempt.drafts.values()).find_map(|draft| match draft {
        Draft::Edited { draft, edit } => Some(apply_edit(run, ending, draft, edit)),
        Draft::Approved(_) | Draft::Dropped => None,
    })
}

/// An edit that breaks the agent's schema leaves no `output`.
pub(super) fn apply_edit(run: &Context, ending: &Ending, draft: &str, edit: &str) -> Ending {
    let mut edited = edit::apply(ending, draft, edit);
    let schema = run.state.setup.as_ref().and_then(|it| it.output.as_ref());
    if let Some(Ok(validator)) = schema.map(crate::schema::validator) {
        edited
            .output
            .take_if(|it| schema_errors(&validator, it).is_some());
    }
    edited
}

/// The parts of the result that edits have replaced, and that `run.output` still holds.
pub(super) fn outdated(run: &Context, entries: &[Deliver], ending: &Ending) -> Vec<Vec<String>> {
    let drafts = &run.state.attempt.drafts;
    let of_entry = |(index, entry): (usize, &Deliver)| {
        let Draft::Edited { draft, edit } = drafts.get(&destination(entries, index)?)? else {
            return None;
        };
        let is_unmatched = apply_edit(run, ending, draft, edit).output.is_none();
        is_unmatched.then(|| edit::outdated(ending, entry.text.as_ref(), draft, edit))
    };
    (entries.iter().enumerate().filter_map(of_entry).flatten()).collect()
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
        Omission {
            text: Some(text.to_owned()),
            ..Omission::new(Part::Delivery, channel, why)
        },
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
        Omission {
            text: Some(text.to_owned()),
            ..Omission::new(Part::Delivery, channel, why)
        },
        Alert::new(
            format!("edited {} {channel}", run.row.trigger),
            "A result was not sent",
            told,
        ),
    )
}
