//! The one way out. A run's ending and all that follows from it are one commit.

use super::context::Context;
use super::deliver::{self, Results};
use super::hooks::{self, Hook};
use super::{Step, Then, children, drafts, history, locks, notices, requests, rollback, workspace};
use crate::event::Outcome;
use crate::facts::{Decided, Query};
use crate::job::{FileTask, Job};
use crate::outbox::alerts::Alert;
use crate::policy::Source;
use crate::report::tally::Tally;
use crate::run::HeldLock;
use crate::run::{Cause, Draft, Ending, Place, Post, Record, Report, Stage};
use crate::store::{Key, Op};
use crate::submission::{Ended, Reply};
use crate::text::excerpt;
use crate::tool::SideEffect;
use crate::{budget, keys, people, search};

/// A limit is reached. An unfinished plan goes on in a fresh run, which the ending itself starts.
pub(super) fn exhaust(run: &Context, ending: Ending) -> Decided<Step> {
    let state = run.state;
    let goes_on = state.plan.iter().any(|item| !item.done)
        && state.lineage.continuations < state.attempt.limits.continuations
        && state.attempt.children.is_empty();
    if !goes_on {
        return Ok(run.decide(ending));
    }
    let id = run.env.new_id();
    let continuation = Step::default().write(children::continuation(run, id, &ending.text));
    let ending = Ending {
        outcome: Outcome::Done,
        reason: format!("{}; run {id} goes on", ending.reason),
        continued_in: Some(id),
        ..ending
    };
    Ok(continuation.and(end(run, ending)?))
}

pub(super) fn end(run: &Context, mut ending: Ending) -> Decided<Step> {
    let state = run.state;
    let (mut step, mut reply) = (Step::default(), Reply::NotOwed);
    if state.attempt.verdict.is_none() && ending.outcome != Outcome::Failed {
        step = run.leave_out(state.steps_left_out(None));
    }
    if ending.outcome == Outcome::Done && answers_the_event(run, &ending) {
        let edits = drafts::Edits::of(run, &ending);
        match deliver::results(run, &ending, &edits)? {
            Results::Ready(deliveries, to_sender) => {
                (step, reply) = (step.and(deliveries), to_sender);
                ending = edits.result.unwrap_or(ending);
            }
            Results::Held(request) => return Ok(request),
            Results::Failed(reason) => {
                return Ok(step
                    .and(run.decide(Ending::new(Cause::Delivery, reason).with_text(ending.text))));
            }
        }
    }
    if let Some(saving) = rollback::settle(run, &mut ending)? {
        return Ok(saving);
    }
    let step = step.write(history::hand_on(run)?);
    Ok(step.and(close(
        run,
        ending,
        &reply,
        Vec::from_iter(state.attempt.lock.as_ref().map(HeldLock::key)),
    )?))
}

/// All that follows from any ending, even that of a run whose journal cannot be read.
pub(super) fn close(
    run: &Context,
    mut ending: Ending,
    reply: &Reply,
    locks: Vec<Key>,
) -> Decided<Step> {
    let state = run.state;
    if let Some(below) = state.errors_of_sub_agents() {
        ending.reason += &format!("; a sub-agent went past errors: {below}");
        ending.errors.push(below);
    }
    if !state.attempt.expired.is_empty() {
        let expired = state.attempt.expired.join(" and ");
        let error = format!("{expired} expired, as nobody answered");
        ending.reason += &format!("; {error}");
        ending.errors.push(error);
    } else if (state.attempt.drafts.values()).any(|it| matches!(it, Draft::Dropped)) {
        ending.reason += "; a person dropped its draft";
    }
    ending.untrusted = state.untrusted;
    ending.owner = Some(state.audience.owner.clone());
    ending.screened_title = screened_title(run);
    ending.was_test = state.arrival.mode.is_test();
    ending.has_unreported_spend = state.has_unreported_spend || !state.attempt.children.is_empty();
    let (outcome, is_answer) = (ending.outcome, answers_the_event(run, &ending));
    let step = match outcome {
        Outcome::Failed if is_answer => notices::failure_notice(run, &ending),
        _ => Step::default(),
    };

    Ok(step
        .write(
            alerts(run, &ending)
                .into_iter()
                .map(|alert| alert.raise(run.env)),
        )
        .write(if is_answer {
            filing(run, outcome, reply)
        } else {
            Vec::new()
        })
        .write(place_in_conversation(run))
        .write(children::run_for_late_events(run))
        .write(report_to_parent(run, &ending))
        .write(cancel_children(run)?)
        .write(cancel_follow_up(run, outcome)?)
        .write(requests::forget(run))
        .write(locks::release(run, locks, ending.continued_in)?)
        .write(counts(run, outcome))
        .write([
            Op::Describe {
                run: run.row.id,
                keywords: search::keywords(
                    &state.arrival,
                    [&ending.text].into_iter().chain(&state.directions),
                ),
            },
            Op::Progress(state.usage),
            Op::Finish {
                outcome,
                reason: ending.reason.clone(),
            },
        ])
        .then(Then::End(tidying(run, &ending)))
        .record(Record::Ended(ending)))
}

fn counts(run: &Context, outcome: Outcome) -> Vec<Op> {
    let (status, now) = (outcome.into(), run.env.now);
    match run.is_dry() {
        true => Vec::new(),
        false => vec![
            budget::count_ending(status, now),
            Tally::Ended(status).add(1, &run.row.agent, now),
        ],
    }
}

/// A title comes from the raw event, so it may hold what the `before_run` hook keeps from models.
fn screened_title(run: &Context) -> Option<String> {
    match (&run.state.setup, &run.state.arrival.task) {
        _ if !hooks::exists(run, Hook::BeforeRun) => None,
        (Some(setup), Some(task)) if setup.opening.text.starts_with(task) => None,
        (Some(setup), _) => Some(excerpt(&setup.opening.text, 80)),
        (None, _) => Some("(not shown)".to_owned()),
    }
}

/// Whether this ending is the task's, and not only that of a part of it.
fn answers_the_event(run: &Context, ending: &Ending) -> bool {
    run.row.parent.is_none() && ending.continued_in.is_none() && !run.is_dry()
}

fn alerts(run: &Context, ending: &Ending) -> Vec<Alert> {
    if ending.outcome == Outcome::Failed && answers_the_event(run, ending) {
        return vec![Alert::of_failed_run(run.row, ending)];
    }
    let slots = run.state.batch.iter().flat_map(|batch| &batch.slots);
    let broken_off = slots
        .filter(|slot| slot.stage == Stage::Started(SideEffect::Once))
        .map(|slot| slot.target().0);
    let mut unknown = run
        .state
        .unresolved
        .iter()
        .map(|(tool, _)| &**tool)
        .chain(broken_off);
    let of_call = (unknown.next()).map(|tool| Alert::of_unknown_call(run.row, tool));
    let hides_errors = (ending.outcome == Outcome::Skipped || ending.cause == Cause::WithoutResult)
        && !ending.errors.is_empty()
        && answers_the_event(run, ending);
    let of_errors = hides_errors.then(|| Alert::of_run_without_result(run.row, &ending.errors));
    of_call.into_iter().chain(of_errors).collect()
}

/// For a mailbox that flags or moves each mail by its run's outcome.
fn filing(run: &Context, outcome: Outcome, reply: &Reply) -> Vec<Op> {
    let state = run.state;
    if !run.trigger().is_some_and(|trigger| {
        matches!(
            trigger.source,
            Source::Mailbox {
                files_by_outcome: true
            }
        )
    }) {
        return Vec::new();
    }
    let first = state
        .arrival
        .event
        .origin
        .iter()
        .filter(|_| state.lineage.follow_ups == 0);
    let file = |(index, origin): (usize, &_)| {
        let name = if index == 0 {
            run.row.id.to_string()
        } else {
            format!("{}-{index}", run.row.id)
        };
        let ended = Ended {
            run: name,
            origin: Clone::clone(origin),
            outcome,
            reply: reply.clone(),
        };
        Op::put(
            keys::endings(&run.row.trigger).and(&ended.run),
            &ended,
            Some(run.env.now + run.policy.daemon.retention),
        )
    };
    first
        .chain(&state.lineage.joined)
        .chain(&state.heard_from)
        .enumerate()
        .map(file)
        .collect()
}

/// A thread's events lead to the runs that they started, and not to those that came of these.
fn place_in_conversation(run: &Context) -> Option<Op> {
    let thread = run.row.thread.as_ref()?;
    (run.state.arrival.event_at.owner != run.row.id)
        .then(|| people::add_run(thread, run.row.id, run.policy, run.env))
}

fn report_to_parent(run: &Context, ending: &Ending) -> Option<Op> {
    let (state, parent) = (
        run.state,
        run.row.parent.filter(|_| ending.continued_in.is_none())?,
    );
    let report = Report {
        child: state.lineage.first.unwrap_or(run.row.id),
        ending: Ending {
            diff: None,
            ..ending.clone()
        },
        usage: state.lineage.used_before + state.attempt.usage,
        has_private: state.audience.has_private,
    };
    Some(Post::Report(report).to(parent))
}

/// The store is asked, as a child may have gone on under another id.
fn cancel_children(run: &Context) -> Decided<Vec<Op>> {
    let is_in_doubt = run
        .state
        .attempt
        .verdict
        .as_ref()
        .is_some_and(|it| it.cause == Cause::Crash);
    if run.state.attempt.children.is_empty() && !is_in_doubt {
        return Ok(Vec::new());
    }
    // This is read first, so that a child that continues after the look has the commit refused.
    let unchanged = run.facts.unchanged(&keys::continued_below(run.row.id))?;
    let live = run
        .facts
        .rows(Query::Children(run.row.id))?
        .iter()
        .filter(|child| !child.status.has_ended());
    Ok(live
        .map(|child| Post::Cancel(format!("its parent {} ended", run.row.id)).to(child.id))
        .chain([unchanged])
        .collect())
}

fn cancel_follow_up(run: &Context, outcome: Outcome) -> Decided<Option<Op>> {
    let Some(id) = run
        .state
        .follow_up
        .filter(|_| outcome == Outcome::Cancelled)
    else {
        return Ok(None);
    };
    let cancel = || Post::Cancel(format!("run {}, which set it, was cancelled", run.row.id)).to(id);
    Ok(run.facts.is_unfinished(id)?.then(cancel))
}

fn tidying(run: &Context, ending: &Ending) -> Vec<Job> {
    let state = run.state;
    // A checkout can be gigabytes, so it stays only while a retry or a later run may want it.
    let drops_checkout = run.agent().is_some_and(|agent| agent.checks_out)
        && ending.outcome == Outcome::Done
        && ending.continued_in.is_none()
        && state.unheard.is_empty()
        && state.joined.is_empty()
        && run.row.parent.is_none()
        && matches!(workspace::place(run), Place::Run(_));
    let tasks = [
        (state
            .attempt
            .snapshot
            .filter(|_| ending.continued_in.is_none()))
        .map(FileTask::DropSnapshot),
        drops_checkout.then_some(FileTask::Remove),
    ];
    tasks
        .into_iter()
        .flatten()
        .map(|task| Job::Files(workspace::folder(run), task))
        .collect()
}
