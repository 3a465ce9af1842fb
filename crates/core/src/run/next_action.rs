//! The loop: from a journal, and nothing else, to the next action.

use jiff::Timestamp;

use super::answer::{self, Accepted};
use super::context::Shortening;
use super::limits::Left;
use super::repeats::Repetition;
use super::state::Answered;
use super::{
    Action, Cause, Compaction, Ending, Note, Nudge, Purpose, Question, Record, Setup, State,
    Subject, Voice,
};
use crate::model::{Message, Stop};
use crate::text::excerpt;

/// How often a model may try again after a blank, cut-off or ill-formed turn.
const SECOND_CHANCES: u32 = 2;
const MAX_TOO_LONG: u32 = 8;

pub fn next_action(state: &State, now: Timestamp) -> Action {
    let attempt = &state.attempt;
    if attempt.ending.is_some() {
        return Action::Rest;
    }
    if state.asking.is_some() {
        return Action::WriteOff;
    }
    if state.has_event_to_screen() {
        return Action::Screen;
    }
    if let Some(verdict) = &attempt.verdict {
        return Action::End(verdict.clone());
    }
    if attempt.resume.is_some() {
        return Action::Replan;
    }
    // A workflow's other items go on while one waits.
    let holds_run = |open: &&Question| state.open_step().is_none() || now >= open.due();
    if let Some(open) = state.next_question().filter(holds_run) {
        let is_draft = matches!(open.pending.subject, Subject::Draft { .. });
        let is_outdated = is_draft && attempt.answer.is_none() && !state.is_workflow();
        return if is_outdated {
            Action::Withdraw
        } else {
            Action::AwaitPerson
        };
    }
    // It begins first, so that its events are screened on their way into the thread's history.
    if let Some(person) = &attempt.answered_by_person {
        let reason = format!("{} has answered it", person.name);
        return match state.setup {
            None => Action::Begin,
            Some(_) => Action::Record(Record::Decided(Ending::new(
                Cause::AnsweredByPerson,
                reason,
            ))),
        };
    }
    match (&state.setup, state.arrival.not_before) {
        (None, Some(until)) if until > now => Action::AwaitStart(until),
        (None, _) => Action::Begin,
        (Some(setup), _) if state.is_workflow() => next_in_workflow(state, setup),
        (Some(setup), _) => match &attempt.answer {
            Some(answer) => weigh(state, setup, answer),
            None => go_on(state, now),
        },
    }
}

fn next_in_workflow(state: &State, setup: &Setup) -> Action {
    let action = match &state.batch {
        None => state.workflow.next(&setup.steps, &state.arrival),
        Some(batch) if batch.unfinished().next().is_some() => Action::Call,
        Some(batch) => state.workflow.failure(batch),
    };
    match action {
        Action::Call if state.time_left().is_zero() => Action::End(out_of_time(state)),
        action => action,
    }
}

fn weigh(state: &State, setup: &Setup, answer: &Answered) -> Action {
    let attempt = &state.attempt;
    if answer.purpose == Purpose::LastWords {
        let reason = format!("it reached its limit of {} steps", attempt.limits.steps);
        return Action::Exhaust(Ending::new(Cause::StepLimit, reason).with_text(&answer.text));
    }
    if answer.stop == Stop::Refusal {
        let reason = format!(
            "the model refused to answer. {}",
            excerpt(&answer.text, 300)
        );
        return Action::End(Ending::new(Cause::ModelRefused, reason.trim_end()));
    }
    match answer::judge(&answer.text, answer.stop, setup) {
        Err(flaw) if attempt.bad_answers >= SECOND_CHANCES => {
            Action::End(Ending::new(Cause::BadAnswer, flaw.reason))
        }
        Err(flaw) => nudge(
            Nudge::BadAnswer,
            format!("That does not count: {}. {}", flaw.reason, flaw.advice),
        ),
        Ok(Accepted::Skip) => Action::End(Ending::new(
            Cause::NothingToDo,
            "the agent found nothing to do",
        )),
        Ok(_) if !attempt.children.is_empty() => Action::AwaitChildren,
        Ok(_) if !setup.check.is_empty() && !answer.is_checked => Action::Check,
        Ok(_) if setup.reviewer.is_some() && !answer.is_reviewed => {
            Action::Review(answer.text.clone())
        }
        Ok(Accepted::Result { text, output }) => Action::End(Ending {
            output,
            ..Ending::new(Cause::Answered, "the agent answered").with_text(text)
        }),
    }
}

fn go_on(state: &State, now: Timestamp) -> Action {
    let attempt = &state.attempt;
    let fail = |cause, reason: &str| Action::End(Ending::new(cause, reason));
    if state.time_left().is_zero() {
        return Action::Exhaust(out_of_time(state));
    }
    if attempt.broken_turns > SECOND_CHANCES {
        return fail(
            Cause::BadAnswer,
            "the model's calls were cut off by its output limit, or could not be read, three times in a row",
        );
    }
    if state.batch.is_some() {
        return Action::Call;
    }
    if !attempt.children.is_empty() {
        return Action::AwaitChildren;
    }
    match attempt.repeats.repetition() {
        Repetition::Persists => {
            return fail(
                Cause::Repeats,
                "it repeated the same calls without progress, after a warning",
            );
        }
        Repetition::Begun if !attempt.is_warned => {
            let text = "You are repeating the same calls and getting the same results. \
                Do something different, or answer with what you have. More repeats will stop the run.";
            return nudge(Nudge::Repeats, text.to_owned());
        }
        _ => {}
    }
    if let Some(outage) = &attempt.outage {
        // It takes a failure at the end of the day: the daemon may have been off since the first.
        if state.has_waited_out_outage(outage.latest) {
            return fail(
                Cause::ModelUnavailable,
                &format!("the model was unavailable for a day: {}", outage.error),
            );
        }
        if let Some(until) = outage
            .retry_at
            .filter(|until| *until > now && !state.has_waited_out_outage(now))
        {
            return Action::AwaitRetry {
                until,
                error: outage.error.clone(),
            };
        }
    }
    if let Some(text) = limit_warning(state) {
        return nudge(Nudge::NearLimit, text);
    }
    let purpose = match attempt.steps < attempt.limits.steps {
        true => Purpose::Turn,
        false if attempt.is_winding_up => Purpose::LastWords,
        false => {
            let text = "You have reached the step limit and cannot call tools any more. \
                Say what is done, what is left, and what whoever goes on needs to know.";
            return nudge(Nudge::LastWords, text.to_owned());
        }
    };
    let is_single_call = state
        .setup
        .as_ref()
        .is_some_and(|setup| setup.is_single_call);
    match state.conversation.shortening() {
        Shortening::Compact(Compaction::Cut { .. }) if is_single_call => fail(
            Cause::TooLong,
            "the prompt is too long for the model, and a part of it would not do",
        ),
        shortening
            if matches!(shortening, Shortening::Impossible) || attempt.too_long >= MAX_TOO_LONG =>
        {
            fail(
                Cause::TooLong,
                "the request is too long for the model, and cannot be made short enough; check the model's `context`",
            )
        }
        Shortening::Compact(compaction) => Action::Compact(compaction),
        Shortening::Summarise(end) => Action::Ask(Purpose::Summary(end)),
        Shortening::NotNeeded | Shortening::Impossible => Action::Ask(purpose),
    }
}

/// Once in an attempt, and only after calls, so that it never displaces what a person has said.
fn limit_warning(state: &State) -> Option<String> {
    let (attempt, messages) = (&state.attempt, state.conversation.messages());
    let is_due = state.setup.as_ref()?.knows_limits
        && !attempt.is_warned_of_limit
        && attempt.steps < attempt.limits.steps
        && matches!(messages.last(), Some(Message::Results(_)));
    let left = Left {
        steps: attempt.limits.steps.saturating_sub(attempt.steps),
        time: state.time_left(),
        allowance: state.allowance(),
    };
    let (reserved, used) = attempt.latest_call;
    is_due.then(|| attempt.limits.warning(&left, reserved, used))?
}

fn nudge(kind: Nudge, text: String) -> Action {
    Action::Record(Record::Noted(Note::new(Voice::Harness(kind), text)))
}

fn out_of_time(state: &State) -> Ending {
    Ending::new(
        Cause::TimeLimit,
        format!(
            "it reached its working time limit of {}",
            state.attempt.limits.time
        ),
    )
}
