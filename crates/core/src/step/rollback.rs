//! Puts a lasting workspace back as a failed run found it.

use std::fmt::Write;

use super::context::Context;
use super::{Step, Then, workspace};
use crate::event::Outcome;
use crate::facts::{Decided, output};
use crate::job::{FileTask, Job, Restored};
use crate::policy::AgentPolicy;
use crate::run::{Cause, Ending, Record};

pub(super) fn take_snapshot(run: &Context, agent: &AgentPolicy) -> Decided<Step> {
    if !agent.rollback || run.is_dry() || run.state.attempt.snapshot.is_some() {
        return Ok(Step::default());
    }
    Ok(
        match workspace::change(
            run,
            workspace::folder(run),
            FileTask::TakeSnapshot(run.row.id),
        )? {
            Ok(()) => Step::of(Record::Snapshotted { by: None }).then(Then::Save),
            Err(error) => run.fail(Cause::Workspace, error),
        },
    )
}

/// Notes in the ending what the run changed, and undoes that unless the run went well. The note
/// must be safe before the files change, so it may first give a step that saves it.
pub(super) fn settle(run: &Context, ending: &mut Ending) -> Decided<Option<Step>> {
    let Some(snapshot) = run.state.attempt.snapshot else {
        return Ok(None);
    };
    let job = |task| Job::Files(workspace::folder(run), task);
    let undoes = matches!(ending.outcome, Outcome::Failed | Outcome::Cancelled);
    if ending.diff.is_none() {
        let diff = output!(run.facts, job(FileTask::Diff(snapshot)), Text);
        ending.diff = Some(diff.map_or_else(
            |error| format!("The changes cannot be shown: {error}"),
            |diff| run.env.mask(diff),
        ));
        if undoes {
            return Ok(Some(run.decide(ending.clone()).then(Then::Save)));
        }
    }
    if undoes {
        let restored = output!(run.facts, job(FileTask::Restore(snapshot)), Restored).cloned();
        let Restored { aside, error } = restored.unwrap_or_else(|error| Restored {
            aside: None,
            error: Some(error.to_string()),
        });
        if let Some(aside) = aside {
            let _ = write!(
                ending.reason,
                "; what the rollback removed or replaced is in {}",
                aside.display()
            );
        }
        if let Some(error) = error {
            ending.outcome = Outcome::Failed;
            let _ = write!(
                ending.reason,
                "; the workspace could not be rolled back: {error}"
            );
        }
    }
    Ok(None)
}
