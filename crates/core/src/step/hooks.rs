//! The operator's own guardrails: commands that get JSON and may allow, block or rewrite.

use std::sync::Arc;
use std::time::Duration;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

use super::context::Context;
use crate::event::Event;
use crate::facts::{Decided, output};
use crate::job::{Command, Exit, Job};

#[derive(Clone, Copy, Debug, strum::Display)]
#[strum(serialize_all = "snake_case")]
pub(super) enum Hook {
    BeforeRun,
    BeforeTool,
    AfterTool,
    BeforeDeliver,
}

impl Hook {
    /// The field that it may rewrite.
    fn subject(self) -> &'static str {
        match self {
            Self::BeforeRun => "task",
            Self::BeforeTool => "arguments",
            Self::AfterTool => "result",
            Self::BeforeDeliver => "text",
        }
    }
}

#[derive(Debug, thiserror::Error)]
pub(super) enum Blocked {
    #[error("the {0} hook blocked it: {1}")]
    OnPurpose(Hook, String),
    #[error("the {0} hook is broken, which blocks: {1}")]
    Broken(Hook, String),
}

#[derive(Deserialize)]
struct Ruling {
    decision: Option<Decision>,
    #[serde(default)]
    reason: String,
    #[serde(flatten)]
    rest: Map<String, Value>,
}

#[derive(PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Decision {
    Allow,
    Rewrite,
    Block,
}

fn command<'a>(run: &Context<'a>, hook: Hook) -> &'a [String] {
    run.agent().map_or(&[], |agent| match hook {
        Hook::BeforeRun => &agent.hooks.before_run,
        Hook::BeforeTool => &agent.hooks.before_tool,
        Hook::AfterTool => &agent.hooks.after_tool,
        Hook::BeforeDeliver => &agent.hooks.before_deliver,
    })
}

pub(super) fn exists(run: &Context, hook: Hook) -> bool {
    !command(run, hook).is_empty()
}

/// Gives the subject back, perhaps rewritten. `details` makes the further fields of the input.
pub(super) fn pass<T>(
    run: &Context,
    hook: Hook,
    subject: T,
    details: impl FnOnce() -> Value,
) -> Decided<Result<T, Blocked>>
where
    T: Into<Value> + DeserializeOwned + Clone,
{
    pass_about(
        run,
        &run.state.arrival.event,
        run.state.untrusted,
        hook,
        subject,
        details,
    )
}

/// Like [`pass`], for an event that may not be the run's first.
pub(super) fn pass_about<T>(
    run: &Context,
    event: &Arc<Event>,
    untrusted: bool,
    hook: Hook,
    subject: T,
    details: impl FnOnce() -> Value,
) -> Decided<Result<T, Blocked>>
where
    T: Into<Value> + DeserializeOwned + Clone,
{
    if !exists(run, hook) {
        return Ok(Ok(subject));
    }
    let mut fields = details();
    fields["hook"] = hook.to_string().into();
    fields["run"] = json!({ "id": run.row.id, "agent": run.row.agent, "untrusted": untrusted });
    fields[hook.subject()] = subject.clone().into();
    let job = Job::Command(Command {
        arguments: command(run, hook).to_vec(),
        cwd: run.agent().and_then(|agent| agent.hooks.cwd.clone()),
        trigger: None,
        event: event.clone(),
        fields: Some(fields),
        time: Duration::from_secs(30),
        output_bytes: 4 << 20,
    });
    let broken = |reason: String| Blocked::Broken(hook, run.env.mask(&reason));
    let ruling = output!(run.facts, job, Exit)
        .map_err(ToString::to_string)
        .and_then(read);
    Ok(ruling.map_err(broken).and_then(|mut ruling| {
        match (ruling.decision, ruling.rest.remove(hook.subject())) {
            (Some(Decision::Block), _) => {
                Err(Blocked::OnPurpose(hook, run.env.mask(&ruling.reason)))
            }
            (_, Some(mut rewritten)) => {
                run.env.secrets.mask_json(&mut rewritten);
                T::deserialize(rewritten).map_err(|error| broken(error.to_string()))
            }
            (Some(Decision::Allow), None) => Ok(subject),
            (_, None) => Err(broken(format!(
                "it printed neither \"allow\", \"block\" nor `{}`",
                hook.subject()
            ))),
        }
    }))
}

/// A hook that succeeds and prints nothing allows.
fn read(exit: &Exit) -> Result<Ruling, String> {
    match (exit.code, exit.stdout.trim_ascii()) {
        (Some(0), "") => Ok(Ruling {
            decision: Some(Decision::Allow),
            reason: String::new(),
            rest: Map::new(),
        }),
        (Some(0), json) => serde_json::from_str(json).map_err(|error| error.to_string()),
        _ => Err(exit.complaint()),
    }
}
