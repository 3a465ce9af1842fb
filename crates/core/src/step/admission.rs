//! What a run must pass each time it takes up work: pauses, its lock, and suspicion after crashes.

use super::context::Context;
use super::run::Admission;
use super::steps::Mark;
use super::{Step, Then, Wait, locks, rollback, workspace, workspace_sync};
use crate::facts::Decided;
use crate::job::Job;
use crate::people::{Pause, Target};
use crate::policy::AgentPolicy;
use crate::run::{Cause, Mode, Record};
use crate::store::Json;

const CRASHES_BEFORE_ISOLATION: u32 = 3;

pub(super) fn admit(run: &Context, agent: &AgentPolicy, so_far: Admission) -> Decided<Step> {
    let crashes = run.row.crashes;
    if so_far == Admission::Pending {
        if run
            .state
            .attempt
            .isolated_at
            .is_some_and(|before| crashes > before)
        {
            let reason = format!(
                "the daemon died {crashes} times in a row with this run in flight, the last time with no other"
            );
            return Ok(run.fail(Cause::Crash, reason));
        }
        if let Some(step) = await_resume(run)? {
            return Ok(step);
        }
        if let Some(step) = locks::take(run, agent)? {
            return Ok(step);
        }
        let is_alone = crashes >= CRASHES_BEFORE_ISOLATION;
        let _ = run.facts.job(Job::Isolate { is_alone })?;
        if is_alone {
            return Ok(Step::of(Record::Isolated { crashes })
                .then(Then::Save)
                .mark(Mark::Isolated));
        }
    }
    let ready = match workspace_sync::fetch(run)? {
        Ok(ops) => workspace::tidy(run)?.map(|()| ops),
        failed => failed,
    };
    let step = match ready {
        Ok(ops) => Step::default()
            .write(ops)
            .and(rollback::take_snapshot(run, agent)?),
        Err(error) => run.fail(Cause::Workspace, error),
    };
    Ok(step.mark(Mark::Admitted))
}

/// The step that parks the run, if a pause holds it.
pub(super) fn await_resume(run: &Context) -> Decided<Option<Step>> {
    let targets = [
        Target::All,
        Target::Trigger(run.row.trigger.clone()),
        Target::Agent(run.row.agent.clone()),
    ];
    let above = run.state.lineage.payers.iter().cloned().map(Target::Agent);
    await_any(
        run,
        targets
            .into_iter()
            .chain(above)
            .chain(thread(run))
            .collect(),
    )
}

/// A person who has taken a thread over does not expect the agent to speak in it, unless they approve that.
pub(super) fn await_thread(run: &Context) -> Decided<Option<Step>> {
    let is_unseen = run.state.attempt.drafts.is_empty();
    await_any(run, Vec::from_iter(thread(run).filter(|_| is_unseen)))
}

/// A run that hands its thread off still has to finish, and one that a person answered only ends.
fn thread(run: &Context) -> Option<Target> {
    let is_spared = run.state.has_handed_off || run.state.attempt.answered_by_person.is_some();
    // A sub-agent has no turn in the thread, and works for it all the same.
    let above = run.row.parent.and(run.state.audience.owner.thread.clone());
    (run.row.thread.clone().or(above))
        .filter(|_| !is_spared)
        .map(Target::Thread)
}

fn await_any(run: &Context, targets: Vec<Target>) -> Decided<Option<Step>> {
    let Context {
        row, state, facts, ..
    } = run;
    let found = facts.all_raw(&Vec::from_iter(targets.iter().map(Target::key)))?;
    // Whoever fires a run by hand knows of the pauses until then, and of no later one.
    let holds = |pause: &Json| {
        pause.parse().ok().is_none_or(|pause: Pause| {
            let is_known = pause.since <= state.lineage.root.time();
            let is_spared = |run| run == row.id || state.lineage.ancestors.contains(&run);
            !pause.spares.is_some_and(is_spared) && (state.arrival.mode == Mode::Live || !is_known)
        })
    };
    match targets
        .into_iter()
        .zip(found)
        .find(|(_, pause)| pause.is_some_and(holds))
    {
        Some((target, _)) => Ok(Some(
            Step::default()
                .write([facts.unchanged(&target.key())?])
                .then(Then::Park(Wait::Pause(target))),
        )),
        None => Ok(None),
    }
}
