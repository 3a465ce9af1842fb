//! Carries out the tools that act on the run itself, in the commit that records them.

use std::path::Path;
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde_json::json;

use super::context::Context;
use super::{Step, children, notices, requests, workspace};
use crate::facts::{Decided, output};
use crate::job::{FileTask, Job};
use crate::keys;
use crate::model::Media;
use crate::people::{HandOver, Pause, Target, quote};
use crate::ranking::Ranking;
use crate::run::{CallOutcome, Cause, Ending, Record, Slot, run_of_own_file};
use crate::store::Op;
use crate::text::excerpt;
use crate::tool::own::{
    AskUser, Attach, FindTools, Finish, FollowUp, HandOff, Notify, Own, Plan, ReadCutText,
    Unfinished,
};

/// What a model is told in place of the result of a call that a dry run does not make.
pub const DRY_RESULT: &str =
    "This is a dry run, so the call was not made. Go on as if it had worked.";
pub(super) const LONGEST_FOLLOW_UP: Duration = Duration::from_hours(366 * 24);
const MAX_ATTACHED_FILES: usize = 10;
const MAX_ATTACHMENT_BYTES: u64 = 10 << 20;
const TOOLS_PER_SEARCH: usize = 5;

/// What a call did, and what the model is told: `Err` if the call failed.
type Done = (Step, Result<String, String>);

pub(super) fn call(run: &Context, own: Own, call: usize, slot: &Slot) -> Decided<Step> {
    let (step, told) = match own {
        Own::Notify | Own::AskUser | Own::HandOff | Own::FollowUp if run.is_dry() => {
            tell(DRY_RESULT)
        }
        Own::Finish => with(slot, |arguments| Ok(finish(run, arguments)))?,
        Own::Plan => with(slot, |arguments| Ok(plan(arguments)))?,
        Own::FollowUp => with(slot, |arguments| Ok(follow_up(run, &arguments)))?,
        Own::HandOff => with(slot, |arguments| hand_off(run, &arguments))?,
        Own::Notify => with(slot, |Notify { text }| notices::notify(run, &text))?,
        Own::Attach => with(slot, |arguments| attach(run, arguments))?,
        Own::FindTools => with(slot, |arguments| find_tools(run, &arguments))?,
        Own::ReadCutText => with(slot, |arguments| read_cut_text(run, arguments))?,
        Own::AskUser => match parse(slot) {
            Ok(AskUser { question }) => return requests::ask(run, call, run.env.mask(&question)),
            Err(error) => refuse(error),
        },
        Own::UseTool | Own::Delegate => {
            refuse("Give the `name` of a tool that `find_tools` showed you.")
        }
    };
    Ok(step.and(match told {
        Ok(text) => run.finish_call(call, CallOutcome::Worked, &text),
        Err(text) => run.finish_call(call, CallOutcome::Failed, &text),
    }))
}

fn parse<T: DeserializeOwned>(slot: &Slot) -> Result<T, String> {
    T::deserialize(slot.target().1)
        .map_err(|error| format!("Bad arguments: {error}. Mend them and call again."))
}

fn with<T: DeserializeOwned>(slot: &Slot, tool: impl FnOnce(T) -> Decided<Done>) -> Decided<Done> {
    parse(slot).map_or_else(|error| Ok(refuse(error)), tool)
}

fn tell(text: impl Into<String>) -> Done {
    (Step::default(), Ok(text.into()))
}

fn refuse(text: impl Into<String>) -> Done {
    (Step::default(), Err(text.into()))
}

fn finish(run: &Context, Finish { status, reason }: Finish) -> Done {
    let cause = match status {
        Unfinished::Skipped => Cause::NothingToDo,
        Unfinished::Failed => Cause::GaveUp,
    };
    let reason = Some(excerpt(&reason, 1_000)).filter(|reason| !reason.is_empty());
    let ending = Ending::new(
        cause,
        reason.unwrap_or_else(|| "the agent gave no reason".to_owned()),
    );
    (run.decide(ending), Ok("The run has ended.".to_owned()))
}

fn plan(Plan { items }: Plan) -> Done {
    let told = format!(
        "The plan is saved: {} of {} done.",
        items.iter().filter(|item| item.done).count(),
        items.len()
    );
    (Step::of(Record::Planned { plan: items }), Ok(told))
}

fn follow_up(run: &Context, FollowUp { after, note }: &FollowUp) -> Done {
    let limit = run.state.attempt.limits.follow_ups;
    if run.row.parent.is_some() {
        refuse("A sub-agent cannot set a follow-up. Say in your answer that one is needed.")
    } else if run.state.follow_up_due.is_some() {
        refuse("This run has set its one follow-up. That run can set the next.")
    } else if run.state.lineage.follow_ups >= limit {
        refuse(format!(
            "The limit of {limit} follow-ups is reached. Say in your answer what is still open."
        ))
    } else if after.0 > LONGEST_FOLLOW_UP {
        refuse("A follow-up must be within a year.")
    } else {
        let due = run.env.now + after.0;
        (
            children::set_follow_up(run, due, note),
            Ok(format!("A run will follow up at {due:.0}.")),
        )
    }
}

fn hand_off(run: &Context, HandOff { reason }: &HandOff) -> Decided<Done> {
    // A sub-agent has no thread of its own, and hands over that of the run which the event started.
    let mut top = run.row;
    while let Some(parent) = top
        .parent
        .map(|id| run.facts.run(id))
        .transpose()?
        .flatten()
    {
        top = parent;
    }
    let mut step = Step::default();
    if let Some(thread) = &top.thread {
        let pause = Pause {
            target: Target::Thread(thread.clone()),
            by: format!("run {}: {}", top.id, excerpt(reason, 200)),
            since: run.env.now,
            spares: Some(top.id),
        };
        let no_new_event = run.facts.unchanged(&keys::latest_event(thread))?;
        step = step.write([no_new_event, pause.begin()]);
    }
    let hand_over = HandOver {
        run: top.id,
        agent: &run.row.agent,
        // The sender's further messages will go to those of the thread's own agent.
        channels: match run.policy.approvers(&top.agent) {
            [] => notices::approvers(run),
            channels => channels,
        },
        preface: format!(
            "`{}` hands run {} to a person, and says:\n\n{}",
            run.row.agent,
            top.id,
            quote(reason)
        ),
        messages: HandOver::conversation(top.id, &run.state.arrival, run.policy, run.facts)?,
        files: Vec::new(),
        is_paused: top.thread.is_some(),
    };
    let told = "A person has been told and will take over. Give a short last answer.";
    Ok((step.write(hand_over.send(run.env)), Ok(told.to_owned())))
}

/// It reads the runs' own files alone, as the agent may have been given no file tool.
fn read_cut_text(run: &Context, ReadCutText { path, offset }: ReadCutText) -> Decided<Done> {
    if run_of_own_file(Path::new(&path)).is_none() || path.contains("..") {
        return Ok(refuse("Give the `path` of the file that a cut text names."));
    }
    let job = Job::Files(
        workspace::folder(run),
        FileTask::ReadPage(path, offset, workspace::reader(run)),
    );
    Ok(output!(run.facts, job, Text).map_or_else(|error| refuse(&error.text), tell))
}

fn attach(run: &Context, Attach { path }: Attach) -> Decided<Done> {
    if run.state.attached.len() >= MAX_ATTACHED_FILES {
        return Ok(refuse(format!(
            "No more than {MAX_ATTACHED_FILES} files can be attached."
        )));
    }
    let name = Path::new(&path)
        .file_name()
        .unwrap_or_default()
        .to_string_lossy()
        .into_owned();
    let content = match output!(
        run.facts,
        Job::Files(
            workspace::folder(run),
            FileTask::Read(path, MAX_ATTACHMENT_BYTES)
        ),
        Bytes
    ) {
        Ok(content) => str::from_utf8(content)
            .map_or_else(|_| content.clone(), |text| run.env.mask(text).into()),
        Err(error) => {
            return Ok(refuse(format!(
                "Cannot read the file: {error}. Name a file in the workspace."
            )));
        }
    };
    let media_type = mime_guess::from_path(&name)
        .first_or_octet_stream()
        .to_string();
    let file = Media {
        name,
        media_type,
        blob: format!("attached/{}", run.state.records),
        owner: None,
    };
    let blob = Op::PutBlob {
        run: run.row.id,
        name: file.blob.clone(),
        content,
    };
    Ok((
        Step::of(Record::Attached(file)).write([blob]),
        Ok("It will go with your final answer.".to_owned()),
    ))
}

fn find_tools(run: &Context, FindTools { query }: &FindTools) -> Decided<Done> {
    let tools = output!(run.facts, Job::Tools(None), Tools).map_or(&[][..], Vec::as_slice);
    let specs = Vec::from_iter(
        tools
            .iter()
            .filter(|tool| tool.is_deferred)
            .map(|tool| &tool.spec),
    );
    let texts = Vec::from_iter(specs.iter().map(|spec| {
        format!(
            "{} {}",
            spec.name.replace(['_', '-'], " "),
            spec.description
        )
    }));
    let found = Ranking::of(&texts)
        .search(query)
        .into_iter()
        .take(TOOLS_PER_SEARCH);
    Ok(
        match Vec::from_iter(found.map(|index| json!(specs[index]).to_string())).join("\n") {
            lines if lines.is_empty() => tell("No tool matches. Try other words."),
            lines => tell(format!("Call these through `use_tool`:\n{lines}")),
        },
    )
}
