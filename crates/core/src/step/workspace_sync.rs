//! Lets a workspace follow its run from node to node, where several share the store.

use super::context::Context;
use super::screening::or_return;
use super::{Step, workspace};
use crate::facts::{Decided, Query, output};
use crate::id::RunId;
use crate::job::{FileTask, Folder, Job, JobError, Packed, Version};
use crate::keys;
use crate::run::{Cause, Place};
use crate::store::Op;

const ARCHIVE: &str = "workspace";
const VERSION: &str = "workspace-version";
const VOLUME_MARKER: &str = ".nightdesk/volume";

/// Stores a copy of the run's own folder, for whichever node comes next.
pub(super) fn share(run: &Context) -> Decided<Step> {
    let (Some(limit), home) = (run.policy.daemon.max_workspace, workspace::home(run)) else {
        return Ok(Step::default());
    };
    let put = |name: &str, content| Op::PutBlob {
        run: home,
        name: name.to_owned(),
        content,
    };
    Ok(
        match output!(
            run.facts,
            Job::Files(Folder::of_run(home), FileTask::Pack(limit)),
            Packed
        ) {
            Ok(None) => Step::default(),
            Ok(Some(packed))
                if run
                    .facts
                    .blob(home, VERSION)?
                    .is_some_and(|stored| *stored == packed.version.to_string()) =>
            {
                Step::default()
            }
            Ok(Some(Packed { version, archive })) => Step::default()
                .write(archive.clone().map(|archive| put(ARCHIVE, archive)))
                .write([put(VERSION, version.to_string().into())]),
            Err(error) => run.fail(
                Cause::Workspace,
                format!("cannot save the workspace: {error}"),
            ),
        },
    )
}

/// Brings this node's copy up to date. Gives the writes that go with that.
pub(super) fn fetch(run: &Context) -> Decided<Result<Vec<Op>, JobError>> {
    match workspace::place(run) {
        _ if run.policy.daemon.max_workspace.is_none() => Ok(Ok(Vec::new())),
        Place::Run(owner) => Ok(fetch_folder(run, owner)?.map(|()| Vec::new())),
        // A lasting workspace is on shared storage, but each run's own files follow it.
        Place::Agent(agent) => {
            let ops = or_return!(verify_volume(run, &agent)?);
            let earlier = &run.state.audience.runs;
            run.facts.require(
                earlier
                    .iter()
                    .map(|owner| Query::Blob(*owner, VERSION.to_owned())),
            )?;
            for owner in earlier {
                // If an earlier run's files are out of reach, reading one says so.
                let _ = fetch_folder(run, *owner)?;
            }
            Ok(fetch_folder(run, run.row.id)?.map(|()| ops))
        }
    }
}

fn fetch_folder(run: &Context, owner: RunId) -> Decided<Result<(), JobError>> {
    let is_fresh = owner == run.row.id && run.state.setup.is_none();
    let Some(version) = (if is_fresh {
        None
    } else {
        run.facts.blob(owner, VERSION)?
    }) else {
        return Ok(Ok(()));
    };
    let (version, folder) = (
        Version::from(&*String::from_utf8_lossy(version)),
        Folder::of_run(owner),
    );
    if output!(
        run.facts,
        Job::Files(folder.clone(), FileTask::HasVersion(version.clone())),
        Answer
    ) == Ok(&true)
    {
        return Ok(Ok(()));
    }
    if let Version::Local(_) = version {
        return Ok(Err(JobError::of(
            "its workspace is on another node and larger than `max_workspace`; raise that, or put `data_dir/workspaces` on shared storage",
        )));
    }
    let archive = run.facts.blob(owner, ARCHIVE)?.cloned().unwrap_or_default();
    workspace::change(run, folder, FileTask::Unpack(version, archive))
}

/// A marker shows whether this node sees the same folder as the first one that used it.
fn verify_volume(run: &Context, agent: &str) -> Decided<Result<Vec<Op>, JobError>> {
    let read = Job::Files(
        workspace::folder(run),
        FileTask::Read(VOLUME_MARKER.to_owned(), 64),
    );
    let here = output!(run.facts, read, Bytes)
        .ok()
        .and_then(|mark| str::from_utf8(mark).ok());
    match run.facts.document::<String>(&keys::volume(agent))? {
        Some(known) if here == Some(&known) => Ok(Ok(Vec::new())),
        Some(known) => Ok(Err(JobError::of(format!(
            "the workspace of `{agent}` is not the folder that other nodes use: put it on shared storage, or, if it has moved, write `{known}` to {VOLUME_MARKER} in it"
        )))),
        None => {
            let mark = here.unwrap_or(agent).to_owned();
            let written =
                workspace::write(run, vec![(VOLUME_MARKER.to_owned(), mark.clone().into())])?;
            Ok(written.map(|()| Op::insert(keys::volume(agent), &mark, None).into()))
        }
    }
}
