//! What the output of a tool or a check goes through on its way to the journal and the model.

use serde_json::json;

use super::context::Context;
use super::hooks::{self, Hook};
use super::{
    CallTicket, Effect, Step, Then, deferral, login, requests, unknown, workspace, workspace_sync,
};
use crate::event::Attachment;
use crate::facts::{Decided, output};
use crate::job::{Exit, Job, JobError, ToolInfo};
use crate::model::Media;
use crate::run::{
    CallOutcome, Compaction, Finished, Place, Record, Subject, cut_to_file, result_file,
};
use crate::secrets::Secrets;
use crate::store::Op;
use crate::text::{cut_middle, excerpt};
use crate::tool::{Extent, InputNeeded, OnUnknown, Output, Reach, SideEffect, ToolError};

const MAX_DIFF_BYTES: usize = 64 << 10;
const MAX_CHECK_BYTES: usize = 1 << 20;

pub(super) fn settle_call(
    run: &Context,
    ticket: &CallTicket,
    result: &Result<Output, ToolError>,
    millis: u64,
) -> Decided<Step> {
    let (outcome, output) = match result {
        Ok(output) => (CallOutcome::Worked, output),
        Err(ToolError::Failed(output)) => (CallOutcome::Failed, output),
        Err(ToolError::Unknown(output)) => (CallOutcome::Unknown, output),
        Err(ToolError::Shortage(why)) => return deferral::in_shortage(run, ticket, why),
        Err(ToolError::Busy { why, at_least }) => {
            return deferral::while_busy(run, ticket, why, *at_least);
        }
        Err(ToolError::Login(needed)) => return login::put_off(run, ticket, needed, millis),
        Err(ToolError::Input(needed)) => return ask_for_input(run, ticket.call, needed, millis),
    };
    let (mut finished, blobs) = screen(run, ticket, outcome, output)?;
    let effect = ticket.policy.effect;
    finished.millis = millis;
    if let Some(step) = deferral::defer(run, ticket, outcome, output, &finished) {
        return Ok(step);
    }
    match outcome {
        CallOutcome::Unknown
            if effect == SideEffect::Once && ticket.policy.on_unknown == OnUnknown::Ask =>
        {
            return ask_to_repeat(run, ticket.call, &finished.content.text);
        }
        CallOutcome::Unknown => explain_unknown(&mut finished, effect),
        // It was made, and its reader cannot tell: that must not lead to a second one.
        CallOutcome::Worked if finished.outcome != outcome && effect != SideEffect::Read => {
            finished.outcome = CallOutcome::Unknown
        }
        _ => {}
    }
    spill(run, &mut finished)?;
    let shared = match effect != SideEffect::Read || finished.is_cut {
        true => workspace_sync::share(run)?,
        false => Step::default(),
    };
    let settled = unknown::finish(ticket, finished.outcome);
    Ok(Step::of(Record::CallFinished(finished))
        .write(blobs)
        .write(settled)
        .and(shared))
}

/// The call's outcome stays unknown to other runs meanwhile, as it may have done part of its work.
fn ask_for_input(run: &Context, call: usize, needed: &InputNeeded, millis: u64) -> Decided<Step> {
    let question = run.env.mask(&needed.question);
    if run.is_dry() {
        let text =
            format!("This is a dry run, so nobody was asked the tool's question: {question}");
        return Ok(Step::of(Record::CallFinished(Finished {
            untrusted: true,
            millis,
            ..run.finished(call, CallOutcome::Failed, &text)
        })));
    }
    let mut progress = needed.progress.clone();
    run.env.secrets.mask_json(&mut progress);
    let stopped = Record::CallAwaitsInput {
        call,
        progress,
        millis,
    };
    Ok(Step::of(stopped).and(requests::request(run, Subject::Input(call), question)?))
}

/// For a `once` call that started and has no result.
pub(super) fn after_crash(run: &Context, call: usize, policy: OnUnknown) -> Decided<Step> {
    let why = "the daemon stopped while it ran";
    if policy == OnUnknown::Ask {
        return ask_to_repeat(run, call, why);
    }
    let mut finished = run.finished(call, CallOutcome::Unknown, why);
    explain_unknown(&mut finished, SideEffect::Once);
    Ok(Step::of(Record::CallFinished(finished)))
}

fn ask_to_repeat(run: &Context, call: usize, why: &str) -> Decided<Step> {
    let why = excerpt(why.trim_end_matches('.'), 300);
    requests::request_in_doubt(
        run,
        Subject::Repeat(call),
        format!("the outcome of this call is unknown ({why}); approving makes it again"),
    )
}

/// Takes an output through the mask and the `after_tool` hook. Gives the writes for its files too.
fn screen(
    run: &Context,
    ticket: &CallTicket,
    outcome: CallOutcome,
    output: &Output,
) -> Decided<(Finished, Vec<Op>)> {
    let (call, untrusted) = (ticket.call, output.untrusted || workspace::is_tainted(run)?);
    let masked = run.env.mask(&output.text);
    let mut finished = Finished {
        untrusted,
        diff: output
            .diff
            .as_ref()
            .map(|diff| cut_middle(&run.env.mask(diff), MAX_DIFF_BYTES).into_owned()),
        // What comes from outside the workspace may have been masked before it was stored.
        is_masked: masked != output.text
            || (ticket.policy.reach == Reach::Outside && masked.contains(Secrets::MASK)),
        is_private: output.is_private,
        ..run.finished(call, outcome, "")
    };
    let details = || {
        let arguments = run.slot(call).map(|slot| slot.target().1);
        json!({ "tool": finished.tool, "arguments": arguments, "is_error": outcome != CallOutcome::Worked })
    };
    let text = match hooks::pass(run, Hook::AfterTool, masked, details)? {
        Ok(text) => text,
        Err(blocked) => {
            finished.outcome = CallOutcome::Failed;
            finished.content.text =
                format!("The call was made, but its result is withheld, as {blocked}");
            return Ok((finished, Vec::new()));
        }
    };
    let is_seen =
        !output.media.is_empty() && output.media.iter().all(|file| can_look_at(run, file));
    finished.content.text = match &output.extent {
        Extent::Partial(missing)
            if !is_seen && run.state.is_workflow() && outcome == CallOutcome::Worked =>
        {
            finished.outcome = CallOutcome::Failed;
            format!("its result is not whole: {}", run.env.mask(missing))
        }
        Extent::Partial(missing) if !is_seen => format!(
            "{text}\n[This result is not whole: {}.]",
            run.env.mask(missing)
        ),
        _ => text,
    };
    let mut blobs = Vec::new();
    for (
        index,
        Attachment {
            name,
            media_type,
            content,
        },
    ) in output.media.iter().cloned().enumerate()
    {
        let blob = format!(
            "result/{}-{}-{call}-{index}",
            run.row.id,
            run.batch_number()
        );
        blobs.push(Op::PutBlob {
            run: run.row.id,
            name: blob.clone(),
            content,
        });
        finished.content.media.push(Media {
            name,
            media_type,
            blob,
            owner: None,
        });
    }
    Ok((finished, blobs))
}

/// A workflow's results are text alone, but its models get the event's files.
fn can_look_at(run: &Context, file: &Attachment) -> bool {
    if !run.state.is_workflow() {
        return run
            .model()
            .is_some_and(|model| model.takes(&file.media_type));
    }
    let team = run.policy.team(&run.row.agent);
    let mut models = team
        .filter_map(|agent| run.policy.models.get(agent.model.as_ref()?))
        .peekable();
    let came_with_the_event = run
        .state
        .arrival
        .files
        .iter()
        .any(|own| own.name == file.name);
    came_with_the_event
        && models.peek().is_some()
        && models.all(|model| model.takes(&file.media_type))
}

/// A long result goes to a file and not to the journal, and the model gets its start and end.
fn spill(run: &Context, finished: &mut Finished) -> Decided<()> {
    let (text, most) = (&mut finished.content.text, run.state.result_bytes());
    let file = result_file(run.row.id, run.batch_number(), finished.call);
    // If the file cannot be written, the journal keeps it all.
    if text.len() > most
        && workspace::write(run, vec![(file.clone(), text.clone().into())])?.is_ok()
    {
        *text = cut_to_file("result", text, most, &file);
        finished.is_cut = true;
    }
    Ok(())
}

pub(super) fn compact(run: &Context, compaction: Compaction) -> Decided<Step> {
    let mut step = Step::default();
    if let Compaction::Clear { before } = compaction {
        let files = run
            .state
            .conversation
            .files_to_clear(before)
            .map(|(file, text)| (file, text.to_owned().into()));
        // If they cannot be written, reading one tells the model so.
        let _ = workspace::write(run, files.collect())?;
        step = workspace_sync::share(run)?;
    }
    Ok(Step::of(Record::Compacted(compaction)).and(step))
}

/// Runs the agent's `check` command.
pub(super) fn check(run: &Context) -> Decided<Step> {
    if run.is_dry() && !can_check_dry(run)? {
        return Ok(Step::of(Record::Checked {
            failure: None,
            millis: 0,
            is_left_out: true,
        }));
    }
    let check = Effect::Check {
        command: check_command(run),
        answer: run.state.accepted_answer().unwrap_or_default() + "\n",
        folder: workspace::folder(run),
        time: run.state.time_left(),
    };
    Ok(Step::default().then(Then::Do(vec![check])))
}

/// Not if the command could leave a lasting trace, or would miss edits that were never made.
fn can_check_dry(run: &Context) -> Decided<bool> {
    let is_harmless = matches!(workspace::place(run), Place::Run(_))
        && (run.agent()).is_some_and(|it| it.is_confined && it.delegates.is_empty());
    let edits = |tool: &ToolInfo| {
        tool.policy.effect != SideEffect::Read && tool.policy.reach == Reach::Workspace
    };
    Ok(is_harmless
        && output!(run.facts, Job::Tools(None), Tools).is_ok_and(|all| !all.iter().any(edits)))
}

pub(super) fn settle_check(run: &Context, result: &Result<Exit, JobError>, millis: u64) -> Step {
    let failure = match result {
        Ok(exit) if exit.code == Some(0) => None,
        Ok(Exit {
            status,
            stdout,
            stderr,
            ..
        }) => Some(format!(
            "`{}` ended with {status}\n{stdout}\n{stderr}",
            check_command(run).join(" ")
        )),
        Err(error) => Some(error.to_string()),
    };
    let failure =
        failure.map(|text| cut_middle(run.env.mask(&text).trim(), MAX_CHECK_BYTES).into_owned());
    Step::of(Record::Checked {
        failure,
        millis,
        is_left_out: false,
    })
}

fn check_command(run: &Context) -> Vec<String> {
    run.state
        .setup
        .as_ref()
        .map(|setup| setup.check.clone())
        .unwrap_or_default()
}

/// Tells the model what follows from an unknown outcome. The text so far says why it is unknown.
fn explain_unknown(finished: &mut Finished, effect: SideEffect) {
    let why = finished.content.text.trim_end().trim_end_matches('.');
    (finished.outcome, finished.content.text) = match effect {
        SideEffect::Read => (
            CallOutcome::Failed,
            format!("The call failed: {why}. It is safe to try it again, or go on without it."),
        ),
        SideEffect::Idempotent => (
            CallOutcome::Unknown,
            format!(
                "The outcome of this call is unknown: {why}. It is safe to try it again with exactly \
                 the same arguments; with any others it could take effect twice."
            ),
        ),
        SideEffect::Once => (
            CallOutcome::Unknown,
            format!(
                "The outcome of this call is unknown: {why}. It may or may not have taken effect. \
                 Find out before you go on; the same call again needs a person's approval."
            ),
        ),
    };
}
