//! What every event passes before a model sees it, whether it starts a run or joins one.

use std::time::Duration;

use serde_json::json;

use super::context::Context;
use super::hooks::{self, Blocked, Hook};
use crate::facts::{Decided, output};
use crate::intake::task;
use crate::job::{Command, Job, JobError};
use crate::policy::TriggerPolicy;
use crate::run::{Arrival, Cause, Ending, Mode, Screening};
use crate::text::{cut_middle, excerpt};
use crate::tool::LoginNeeded;

const SEARCHED_BYTES: usize = 64 << 10;
const SEARCHED_TASK_BYTES: usize = 256 << 10;

/// What the model is given.
#[derive(Default)]
pub(super) struct Screened {
    pub task: String,
    /// What the precheck printed.
    pub notes: String,
    /// The same without a heading, and no more than a search needs.
    pub findings: String,
    /// The notes may be a stranger's.
    pub untrusted: bool,
}

impl Screened {
    /// What memories and knowledge are looked up by. A precheck's findings say more than a fixed prompt.
    pub fn query(&self) -> String {
        let task = cut_middle(&self.task, SEARCHED_TASK_BYTES);
        match &*self.findings {
            "" => task.into_owned(),
            findings => format!("{findings}\n\n{task}"),
        }
    }
}

pub(super) enum StartError {
    Ends(Box<Ending>),
    /// A service is away, and may come back.
    Later(String),
    Login(LoginNeeded),
}

impl StartError {
    pub fn new(cause: Cause, reason: impl Into<String>) -> Self {
        Self::Ends(Box::new(Ending::new(cause, reason)))
    }

    /// An outage is waited out for a day.
    pub fn of(run: &Context, error: &JobError, context: &str) -> Self {
        if let Some(login) = &error.login {
            return Self::Login(login.clone());
        }
        let text = run.env.mask(&format!("{context}{error}"));
        match error.is_outage && run.env.now < run.row.created + Duration::from_hours(24) {
            true => Self::Later(text),
            false => Self::new(Cause::Tools, text),
        }
    }
}

/// Like `?`, for the result inside a [`Decided`].
macro_rules! or_return {
    ($result:expr) => {
        match $result {
            Ok(value) => value,
            Err(error) => return Ok(Err(error)),
        }
    };
}

pub(super) use or_return;

pub(super) fn screen(run: &Context, arrival: &Arrival) -> Decided<Result<Screened, StartError>> {
    let trigger = run
        .trigger()
        .filter(|_| arrival.screening == Screening::Whole);
    let task = match (&arrival.task, trigger) {
        (Some(task), _) => task.clone(),
        (None, Some(trigger)) => or_return!(
            task::render(
                trigger,
                &arrival.event,
                &(run.policy.layout)(&arrival.event)
            )
            .map_err(StartError::Ends)
        ),
        (None, None) => {
            return Ok(Err(StartError::new(
                Cause::Config,
                "its trigger is no longer in the config",
            )));
        }
    };
    let mut screened = Screened::default();
    if let Some(trigger) = trigger {
        or_return!(check_permission(run, trigger, arrival)?);
        screened = or_return!(precheck(run, trigger, arrival)?);
    }
    let untrusted = arrival.untrusted || run.state.untrusted;
    let passed = match arrival.screening {
        Screening::Passed => Ok(task),
        _ => hooks::pass_about(
            run,
            &arrival.event,
            untrusted,
            Hook::BeforeRun,
            task,
            || json!({}),
        )?,
    };
    Ok(match passed {
        Ok(mut task) => {
            run.env.secrets.mask_in_place(&mut task);
            Ok(Screened { task, ..screened })
        }
        Err(blocked @ Blocked::OnPurpose(..)) => {
            Err(StartError::new(Cause::Declined, blocked.to_string()))
        }
        Err(blocked @ Blocked::Broken(..)) => {
            Err(StartError::new(Cause::Hook, blocked.to_string()))
        }
    })
}

fn check_permission(
    run: &Context,
    trigger: &TriggerPolicy,
    arrival: &Arrival,
) -> Decided<Result<(), StartError>> {
    let Some(least) = trigger
        .min_permission
        .filter(|_| arrival.mode == Mode::Live)
    else {
        return Ok(Ok(()));
    };
    Ok(
        match output!(
            run.facts,
            Job::Permission(arrival.event.clone(), least),
            Answer
        ) {
            Ok(true) => Ok(()),
            Ok(false) => Err(StartError::new(
                Cause::Declined,
                format!("the sender lacks the permission `{least}`"),
            )),
            Err(error) => Err(StartError::of(
                run,
                error,
                "cannot check the sender's permission: ",
            )),
        },
    )
}

fn precheck(
    run: &Context,
    trigger: &TriggerPolicy,
    arrival: &Arrival,
) -> Decided<Result<Screened, StartError>> {
    if trigger.precheck.is_empty() {
        return Ok(Ok(Screened::default()));
    }
    let job = Job::Command(Command {
        arguments: trigger.precheck.clone(),
        cwd: trigger.cwd.clone(),
        trigger: Some(run.row.trigger.clone()),
        event: arrival.event.clone(),
        fields: None,
        time: Duration::from_mins(5),
        output_bytes: 16 << 20,
    });
    let failed = |error| StartError::new(Cause::Precheck, format!("the precheck failed: {error}"));
    let exit = or_return!(output!(run.facts, job, Exit).map_err(failed));
    let said = run.env.mask(exit.stdout.trim());
    Ok(match exit.code {
        Some(0) if said.is_empty() => Ok(Screened::default()),
        Some(0) => Ok(Screened {
            notes: format!("The precheck printed:\n{said}"),
            findings: cut_middle(&said, SEARCHED_BYTES).into_owned(),
            // It may have fetched a stranger's text, so only the config's own word counts.
            untrusted: !(trigger.trusted.is_some() && trigger.trusts(&arrival.event)),
            ..Screened::default()
        }),
        Some(1) if exit.stderr.is_empty() => {
            let reason = format!("the precheck found nothing to do. {}", excerpt(&said, 200));
            Err(StartError::new(
                Cause::Declined,
                reason.trim_end_matches(". "),
            ))
        }
        _ => Err(StartError::new(
            Cause::Precheck,
            format!("the precheck failed with {}", exit.complaint()),
        )),
    })
}
