//! What is kept of a request that closes: counts for the report, and a person's correction.

use super::context::Context;
use super::edit;
use crate::corrections::{CallInQuestion, Correction, CorrectionId, CorrectionKind};
use crate::report::tally::{Review, Tally, Work};
use crate::run::{Answer, Cause, Decision, Ending, Question, Subject};
use crate::store::Op;

/// `answer` is `None` if the request ends with its run.
pub(super) fn of_request(run: &Context, open: &Question, answer: Option<&Answer>) -> Vec<Op> {
    let add = |tally: Tally, amount| tally.add(amount, &run.row.agent, run.env.now);
    let waited = run
        .env
        .now
        .min(open.pending.expires)
        .duration_since(open.since);
    let mut ops = vec![
        add(Tally::Waits, 1),
        add(Tally::WaitedSeconds, waited.as_secs().max(0)),
    ];
    if let Some(answer) = answer
        && let Some((work, review)) = review(run, open, answer)
    {
        ops.push(add(Tally::Reviewed(work, review), 1));
        let correction = correction(run, &open.pending.subject, answer, review);
        ops.extend(correction.iter().flat_map(Correction::store));
    }
    ops
}

/// `None` if the answer is no judgement of the agent's work.
fn review(run: &Context, open: &Question, answer: &Answer) -> Option<(Work, Review)> {
    let (work, is_changed) = match &open.pending.subject {
        Subject::Draft { text, .. } => (
            Work::Draft,
            answer.text.as_ref().is_some_and(|it| it != text),
        ),
        Subject::Call(_) if !open.pending.is_in_doubt => (Work::Call, answer.arguments.is_some()),
        _ => return None,
    };
    let review = match answer.decision {
        _ if answer.by == Answer::DAEMON => {
            (run.env.now >= open.pending.expires).then_some(Review::Expired)?
        }
        Decision::Denied => Review::Refused,
        _ if is_changed => Review::Changed,
        _ => Review::Unchanged,
    };
    Some((work, review))
}

fn correction(
    run: &Context,
    subject: &Subject,
    answer: &Answer,
    review: Review,
) -> Option<Correction> {
    let new = |kind| {
        let id = CorrectionId::new(run.row.id, &answer.request);
        Correction::new(
            id,
            kind,
            (run.row, run.state),
            (&answer.by, run.env.now),
            run.policy,
        )
    };
    let note = answer.text.clone();
    Some(match (subject, review) {
        (Subject::Draft { text, .. }, Review::Changed) => {
            let (did, wanted) = as_answers(run, text, answer.text.as_ref()?);
            Correction {
                did,
                wanted: Some(wanted),
                ..new(CorrectionKind::Edit)
            }
        }
        (Subject::Draft { text, .. }, Review::Refused) => Correction {
            did: text.clone(),
            note,
            ..new(CorrectionKind::Drop)
        },
        (Subject::Call(call), Review::Changed | Review::Refused) => {
            let (tool, arguments) = run.slot(*call)?.target();
            let kind = match answer.arguments {
                Some(_) => CorrectionKind::Change,
                None => CorrectionKind::Denial,
            };
            let call = CallInQuestion {
                tool: tool.to_owned(),
                arguments: arguments.clone(),
                changed: answer.arguments.clone(),
            };
            Correction {
                did: format!("{tool} {arguments}"),
                call: Some(call),
                note,
                ..new(kind)
            }
        }
        _ => return None,
    })
}

/// A draft may be one field of the agent's output. What it should have answered is then all of it.
fn as_answers(run: &Context, draft: &str, edited: &str) -> (String, String) {
    let has_schema = (run.state.setup.as_ref()).is_some_and(|it| it.output.is_some());
    let answer = run.state.accepted_answer().filter(|_| has_schema);
    let whole = answer.and_then(|text| {
        let result = Ending {
            output: crate::json::parse(&text).ok(),
            ..Ending::new(Cause::Answered, "").with_text(text)
        };
        let wanted = edit::apply(&result, draft, edited)?.output?;
        Some((result.text, wanted.to_string()))
    });
    whole.unwrap_or_else(|| (draft.to_owned(), edited.to_owned()))
}
