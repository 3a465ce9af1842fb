//! Where a run's files are, and who may have written them.

use bytes::Bytes;

use super::context::Context;
use crate::event::Attachment;
use crate::facts::{Decided, Query};
use crate::id::RunId;
use crate::job::{FileTask, Folder, Job, JobError, Root, ToolScope};
use crate::keys;
use crate::model::Media;
use crate::run::{Allowance, Place, own_file};
use crate::store::{Key, Op};
use crate::tool::Reader;

pub(super) fn place(run: &Context) -> Place {
    match run.agent().and_then(|agent| agent.workspace.as_ref()) {
        Some(_) => Place::Agent(run.row.agent.clone()),
        None => run.state.lineage.workspace.clone(),
    }
}

pub(super) fn folder(run: &Context) -> Folder {
    let root = match place(run) {
        Place::Run(owner) => Root::Run(owner),
        Place::Agent(name) => {
            let lasting = run
                .policy
                .agents
                .get(&name)
                .and_then(|agent| agent.workspace.as_ref());
            Root::Lasting(lasting.map_or_else(|| name.into(), |it| it.path.clone()))
        }
    };
    Folder {
        root,
        reach: [
            &run.state.audience.runs[..],
            &[run.row.id, run.state.lineage.root],
        ]
        .concat(),
    }
}

/// The run whose folder holds this one's own files.
pub(super) fn home(run: &Context) -> RunId {
    match place(run) {
        Place::Run(owner) => owner,
        Place::Agent(_) => run.row.id,
    }
}

pub(super) fn reader(run: &Context) -> Reader {
    match run.state.is_workflow() {
        true => Reader::Workflow,
        false => Reader::Model {
            bytes: run.state.result_bytes(),
        },
    }
}

pub(super) fn edits_a_file(tool: &str) -> bool {
    ["write_file", "edit_file"].contains(&tool)
}

pub(super) fn reads_files(tool: &str) -> bool {
    ["read_file", "write_file", "shell"].contains(&tool)
}

/// Tools may spend half of what is `left`, so that the run can still answer.
pub(super) fn tool_scope(run: &Context, left: Allowance) -> ToolScope {
    ToolScope {
        run: run.row.id,
        agent: run.row.agent.clone(),
        payers: run.state.lineage.payers.clone(),
        event: run.state.arrival.event.clone(),
        folder: folder(run),
        untrusted: run.state.untrusted,
        audience: run.state.audience.clone(),
        reader: reader(run),
        allowance: left.shared_by(2),
    }
}

/// `None` for a run's own workspace: it inherits the distrust of all others who write there.
fn taint_key(run: &Context) -> Option<Key> {
    match place(run) {
        Place::Run(owner) => (owner != run.row.id).then(|| keys::taint(owner)),
        Place::Agent(name) => {
            let lasting = run
                .policy
                .agents
                .get(&name)
                .and_then(|agent| agent.workspace.as_ref());
            Some(lasting.map_or_else(|| keys::taint(&name), |it| it.taint.clone()))
        }
    }
}

/// Says that an untrusted run has written to a workspace that others share.
pub(super) fn taint(run: &Context) -> Option<Op> {
    let expires =
        matches!(place(run), Place::Run(_)).then(|| run.env.now + run.policy.daemon.retention);
    Some(Op::put(taint_key(run)?, &run.row.id, expires)).filter(|_| run.state.untrusted)
}

/// Whether an untrusted run has written where this trusted one reads.
pub(super) fn is_tainted(run: &Context) -> Decided<bool> {
    let read = run
        .agent()
        .into_iter()
        .flat_map(|agent| agent.reads_from.clone());
    let keys = Vec::from_iter(read.chain(taint_key(run)));
    Ok(!run.state.untrusted && run.facts.all_raw(&keys)?.iter().any(Option::is_some))
}

/// In a lasting workspace or a checkout, a stranger's file must not replace one that is there.
pub(super) fn path_of(run: &Context, file: &Media) -> String {
    match place(run) {
        Place::Run(_) if !run.agent().is_some_and(|agent| agent.checks_out) => file.name.clone(),
        _ => own_file(run.state.lineage.root, &file.name),
    }
}

/// `None` for a file that is no longer stored.
pub(super) fn contents<'a>(run: &Context<'a>, files: &[&Media]) -> Decided<Vec<Option<&'a Bytes>>> {
    let owner = |file: &Media| file.owner.unwrap_or(run.row.id);
    run.facts.require(
        files
            .iter()
            .map(|file| Query::Blob(owner(file), file.blob.clone())),
    )?;
    files
        .iter()
        .map(|file| run.facts.blob(owner(file), &file.blob))
        .collect()
}

pub(super) fn place_files(run: &Context, files: &[Media]) -> Decided<Result<(), JobError>> {
    let mut placed = Vec::new();
    for (file, content) in files.iter().zip(contents(run, &Vec::from_iter(files))?) {
        match content {
            Some(content) => placed.push(Attachment {
                name: path_of(run, file),
                media_type: file.media_type.clone(),
                content: content.clone(),
            }),
            None => {
                return Ok(Err(JobError::of(format!(
                    "the file {} is no longer stored",
                    file.name
                ))));
            }
        }
    }
    if placed.is_empty() {
        Ok(Ok(()))
    } else {
        change(run, folder(run), FileTask::Place(placed))
    }
}

pub(super) fn write(run: &Context, files: Vec<(String, Bytes)>) -> Decided<Result<(), JobError>> {
    if files.is_empty() {
        Ok(Ok(()))
    } else {
        change(run, folder(run), FileTask::Write(files))
    }
}

pub(super) fn tidy(run: &Context) -> Decided<Result<(), JobError>> {
    match place(run) {
        Place::Agent(_) => change(run, folder(run), FileTask::Tidy),
        Place::Run(_) => Ok(Ok(())),
    }
}

pub(super) fn change(
    run: &Context,
    folder: Folder,
    task: FileTask,
) -> Decided<Result<(), JobError>> {
    Ok(run
        .facts
        .job(Job::Files(folder, task))?
        .map(drop)
        .map_err(Clone::clone))
}
