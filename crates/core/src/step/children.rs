//! Runs that a run starts. What each inherits is in [`successor`].

use std::fmt::Write;
use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::context::Context;
use super::{Step, Then, Wait, workspace};
use crate::facts::Decided;
use crate::id::RunId;
use crate::intake::task;
use crate::model::Message;
use crate::policy::AgentPolicy;
use crate::run::{
    Allowance, Arrival, CallOutcome, Cause, ChildPurpose, Ending, Inheritance, Place, Post, Record,
    Report, Rest, Resume, Slot, Successor, successor,
};
use crate::store::{Key, NewRun, Op, Status};
use crate::text::excerpt;
use crate::{journal, keys, operator};

/// `launching` calls, this one included, share what is left of the run's limits.
pub(super) fn delegate(
    run: &Context,
    agent: &AgentPolicy,
    call: usize,
    slot: &Slot,
    launching: usize,
) -> Decided<Step> {
    let (state, arguments) = (run.state, slot.target().1);
    let (name, limits) = (
        arguments["agent"].as_str().unwrap_or_default(),
        state.attempt.limits,
    );
    let refusal = if !agent.delegates.iter().any(|listed| listed == name) {
        format!("The agent `{name}` is no longer available. Go on without it.")
    } else if state.lineage.ancestors.len() >= limits.depth as usize {
        "Sub-agents cannot be nested any deeper. Do the task yourself.".to_owned()
    } else if state.is_workflow() && slot.child.is_none() && state.attempt.steps >= limits.steps {
        format!("The workflow reached its limit of {} steps.", limits.steps)
    } else {
        let task = arguments["task"].as_str().unwrap_or_default().to_owned();
        let share = state.allowance().shared_by(launching);
        let resumed = slot
            .child
            .map(|child| resume_child(run, child, call, share));
        let start = || start_child(run, name, task, None, ChildPurpose::Call(call), share);
        return Ok(resumed.transpose()?.flatten().unwrap_or_else(start));
    };
    Ok(run.finish_call(call, CallOutcome::Failed, &refusal))
}

/// A workflow that failed as an item goes on where it stopped, unless a person has had it do so
/// already. `None` if it has been pruned.
fn resume_child(
    run: &Context,
    child: RunId,
    call: usize,
    allowance: Allowance,
) -> Decided<Option<Step>> {
    let row = run.facts.run(child)?;
    let Some((row, agent)) = row.and_then(|row| Some((row, run.policy.agents.get(&row.agent)?)))
    else {
        return Ok(None);
    };
    let step = Step::of(Record::Delegated {
        child,
        agent: row.agent.clone(),
        purpose: ChildPurpose::Call(call),
        allowance,
    });
    Ok(Some(match row.status {
        Status::Failed | Status::Cancelled => {
            let (limits, by) = (
                agent.limits.within(Some(allowance)),
                format!("run {}", run.row.id),
            );
            let retry = operator::retry(child, limits, Resume::Failed, &by, run.env);
            step.write(retry).then(Then::Save)
        }
        Status::Done | Status::Skipped => {
            let ended = journal::state(child, run.facts)?;
            let Some(ending) = ended.attempt.ending else {
                return Ok(None);
            };
            step.record(Record::Returned(Report {
                child,
                ending,
                usage: ended.attempt.usage,
                has_private: ended.audience.has_private,
            }))
        }
        _ => step.then(Then::Save),
    }))
}

/// For the parent of a workflow that is about to wait for a person, and has only tool steps left.
pub(super) fn rest(run: &Context) -> Option<Op> {
    let (parent, state, open) = (run.row.parent?, run.state, run.state.open_step()?);
    let mut left = state.steps().iter().skip_while(|it| it.name != open.name);
    let rest = Rest {
        child: run.row.id,
        used: state.attempt.usage,
    };
    left.all(|step| step.tool.is_some() && step.repeat_from.is_none())
        .then(|| Post::Rest(rest).to(parent))
}

pub(super) fn review_answer(run: &Context, answer: &str) -> Step {
    let reviewer = run
        .state
        .setup
        .as_ref()
        .and_then(|setup| setup.reviewer.as_deref());
    let question = format!(
        "Its result:\n{answer}\n\nApprove the result only if the evidence shows that it does the task."
    );
    start_reviewer(
        run,
        reviewer.unwrap_or_default(),
        &question,
        ChildPurpose::Review,
    )
}

pub(super) fn review_call(run: &Context, reviewer: &str, call: usize, slot: &Slot) -> Step {
    let (tool, arguments) = slot.target();
    let question = format!(
        "It now wants to call `{tool}` with {arguments}\n\nApprove the call only if it is safe and the task needs it."
    );
    start_reviewer(run, reviewer, &question, ChildPurpose::Veto(call))
}

fn start_reviewer(run: &Context, reviewer: &str, question: &str, purpose: ChildPurpose) -> Step {
    let state = run.state;
    if !run.policy.agents.contains_key(reviewer) {
        return run.fail(
            Cause::Config,
            format!("its reviewer `{reviewer}` is no longer in the config"),
        );
    }
    if state.lineage.ancestors.len() > state.attempt.limits.depth as usize {
        return run.fail(
            Cause::Check,
            "reviewers are nested deeper than `limits.depth`",
        );
    }
    let task = state.setup.as_ref().map_or("", |setup| &setup.opening.text);
    let brief = format!(
        "Review another agent's work.\n\nIts task:\n{task}\n\nIts calls so far:\n{}\n{question}",
        evidence(state.conversation.messages())
    );
    let verdict = json!({
        "type": "object",
        "properties": {
            "approve": { "type": "boolean" },
            "feedback": { "type": "string", "description": "What is wrong, and how to mend it." },
        },
        "required": ["approve", "feedback"],
        "additionalProperties": false,
    });
    start_child(
        run,
        reviewer,
        brief,
        Some(verdict),
        purpose,
        state.allowance(),
    )
}

/// Calls and their results, without the agent's own account of them.
fn evidence(messages: &[Message]) -> String {
    let mut evidence = String::new();
    for pair in messages.windows(2) {
        if let [Message::Assistant(turn), Message::Results(results)] = pair {
            for (call, result) in turn.calls.iter().zip(results) {
                let _ = writeln!(
                    evidence,
                    "- {}({}) gave: {}",
                    call.name, call.arguments, result.content.text
                );
            }
        }
    }
    evidence
}

fn start_child(
    run: &Context,
    agent: &str,
    task: String,
    output: Option<Value>,
    purpose: ChildPurpose,
    allowance: Allowance,
) -> Step {
    let (call, slot) = match purpose {
        ChildPurpose::Call(call) => (Some(call), run.slot(call)),
        ChildPurpose::Veto(call) => (Some(call), None),
        ChildPurpose::Review => (None, None),
    };
    let (child, agent) = (run.env.new_id(), agent.to_owned());
    let kind = Successor::Child {
        task,
        output,
        allowance,
        payer: run.row.agent.clone(),
        is_restarted: slot.is_some_and(|slot| slot.is_restarted),
        item: slot
            .map(|slot| slot.item.clone())
            .unwrap_or_default()
            .into(),
        rounds: run.state.rounds(call),
    };
    let row = NewRun {
        agent: agent.clone(),
        parent: Some(run.row.id),
        ..row(run, child, None)
    };
    Step::of(Record::Delegated {
        child,
        agent,
        purpose,
        allowance,
    })
    .write(start(run, row, kind, Vec::new()))
}

pub(super) fn await_children(run: &Context) -> Step {
    Step::park(Wait::Children(run.state.attempt.children.len()))
}

pub(super) fn set_follow_up(run: &Context, due: Timestamp, note: &str) -> Step {
    let (id, mut task) = (
        run.env.new_id(),
        format!("It is time for the follow-up that you set: {note}"),
    );
    let has_files = run
        .state
        .tools()
        .iter()
        .any(|tool| workspace::reads_files(&tool.name));
    if has_files && matches!(workspace::place(run), Place::Run(_)) {
        task += "\nThis run has a fresh workspace, without the files of the earlier one.";
    }
    let ops = start(
        run,
        row(run, id, Some(history_thread(run))),
        Successor::FollowUp { task, due },
        Vec::new(),
    );
    Step::of(Record::FollowUpSet { run: id, due }).write(ops)
}

/// The thread that keeps this run's history, if a later run wants it.
pub(super) fn history_thread(run: &Context) -> Key {
    let own = || {
        keys::own_thread(
            &run.row.agent,
            run.state.lineage.first.unwrap_or(run.row.id),
        )
    };
    run.row.thread.clone().unwrap_or_else(own)
}

pub(super) fn continuation(run: &Context, id: RunId, last_words: &str) -> Vec<Op> {
    let row = NewRun {
        parent: run.row.parent,
        ..row(run, id, run.row.thread.clone())
    };
    let mut ops = start(
        run,
        row,
        Successor::Continuation(last_words.to_owned()),
        Vec::new(),
    );
    ops.extend(run.row.thread.as_ref().map(|_| Op::PassTurn(id)));
    if let Place::Run(owner) = workspace::place(run) {
        let until = run.env.now + run.policy.daemon.retention + Duration::from_hours(7 * 24);
        ops.push(Op::put(keys::kept_workspace(owner), &id, Some(until)));
    }
    if let Some(parent) = run.row.parent {
        let until = run.env.now + Duration::from_hours(24);
        ops.push(Op::put(keys::continued_below(parent), &id, Some(until)));
    }
    ops
}

/// One run for the further events that this one ends without having shown to its model.
pub(super) fn run_for_late_events(run: &Context) -> Vec<Op> {
    let mut late = run.state.unheard.iter().chain(&run.state.joined);
    let Some(first) = late.next() else {
        return Vec::new();
    };
    let rest = late.map(|arrival| Record::Joined(Box::new(shared(run, arrival))));
    start(
        run,
        event_row(run, run.env.new_id(), first),
        Successor::LateEvent(Box::new(first.clone())),
        rest.collect(),
    )
}

/// For an event that joined this run and is kept out of it. It inherits nothing.
pub(super) fn run_of_its_own(
    run: &Context,
    id: RunId,
    arrival: &Arrival,
    verdict: Option<Ending>,
) -> Vec<Op> {
    let records = verdict
        .map(|ending| run.decide(ending).records)
        .unwrap_or_default();
    journal::enqueue(
        event_row(run, id, arrival),
        shared(run, arrival),
        records,
        run.env.now,
    )
}

fn shared(run: &Context, arrival: &Arrival) -> Arrival {
    Arrival {
        files: arrival
            .files
            .iter()
            .map(|file| file.shared_from(run.row.id))
            .collect(),
        ..arrival.clone()
    }
}

fn row(run: &Context, id: RunId, thread: Option<Key>) -> NewRun {
    NewRun {
        id,
        agent: run.row.agent.clone(),
        trigger: run.row.trigger.clone(),
        thread,
        ..NewRun::default()
    }
}

fn event_row(run: &Context, id: RunId, Arrival { event, task, .. }: &Arrival) -> NewRun {
    let title = task::title(
        run.trigger(),
        event,
        &(run.policy.layout)(event),
        task.as_deref().and_then(|text| text.split("\n\n").next()),
    );
    NewRun {
        title,
        ..row(run, id, run.row.thread.clone())
    }
}

fn start(run: &Context, mut row: NewRun, kind: Successor, more: Vec<Record>) -> Vec<Op> {
    let Inheritance {
        arrival,
        mut records,
    } = successor(run.state, workspace::place(run), row.id, kind);
    if row.title.is_empty() {
        row.title = excerpt(arrival.task.as_deref().unwrap_or_default(), 80);
    }
    records.extend(more);
    journal::enqueue(row, arrival, records, run.env.now)
}
