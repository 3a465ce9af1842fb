//! What became of a request that is closed.

use crate::facts::{Decided, Facts};
use crate::id::RunId;
use crate::run::{Answer, Entry, Post, Record};

/// `None` if it is open or unknown, or if its run ended without an answer.
pub fn answer_given(request: &str, facts: &Facts) -> Decided<Option<Answer>> {
    let run = request.split_once('-').map(|(run, _)| run.parse::<RunId>());
    let Some(Ok(run)) = run else {
        return Ok(None);
    };
    // The inbox is read first, since an answer moves from there to the journal.
    let posted = facts
        .inbox(run)?
        .iter()
        .filter_map(|json| match json.parse() {
            Ok(Post::Answer(answer)) => Some(answer),
            _ => None,
        });
    let records = facts.journal(run)?.iter();
    let recorded = records.filter_map(|json| match json.parse().map(|it: Entry| it.record) {
        Ok(Record::Answered(answer)) => Some(answer),
        _ => None,
    });
    Ok(recorded
        .chain(posted)
        .find(|answer| answer.request == request))
}
