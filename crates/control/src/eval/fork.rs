//! A new run that goes on from the middle of another.

use anyhow::Context;
use nightdesk_config::Config;
use nightdesk_core::id::RunId;
use nightdesk_core::run::{Entry, Fork, Inheritance, Record, Successor, successor};
use nightdesk_core::store::{NewRun, RunRow};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::trace::{Trace, read_journal};
use crate::api_error::ApiError;
use crate::app::App;

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema, clap::Args)]
#[serde(deny_unknown_fields)]
pub struct ForkOrder {
    /// A step's number in `runs show`; the model call that led to it is made again
    #[arg(long, value_name = "STEP")]
    pub at: usize,
    /// Ask this one of the config's models, in place of the agent's own
    #[arg(long, value_name = "NAME")]
    pub model: Option<String>,
    /// Really make the calls that change something, and deliver the result
    #[arg(long)]
    #[serde(default)]
    pub live: bool,
}

pub async fn fork(app: &App, source: &RunRow, order: ForkOrder) -> Result<RunId, ApiError> {
    check(app, &app.wiring().config, source, &order)?;
    let (mut state, mut journal) = read_journal(&app.decider, source.id).await?;
    let at = model_call(&journal, order.at)?;
    journal.drain(..at - 1).for_each(|entry| state.apply(entry));

    let (id, now) = (app.decider.env().new_id(), app.now());
    let trace = Trace::read(&app.decider, source.id).await?;
    let fork = Fork {
        of: source.id,
        at,
        model: order.model,
        messages: state.conversation.shared_messages(),
        task: state.conversation.opening(),
        has_cut: state
            .tools()
            .contains(nightdesk_core::tool::own::Own::ReadCutText.spec()),
        recorded: trace
            .recordings()
            .filter(|_| !order.live)
            .cloned()
            .collect(),
    };
    let workspace = state.lineage.workspace.clone();
    let Inheritance { arrival, records } = successor(
        &state,
        workspace,
        id,
        Successor::Fork {
            fork,
            is_live: order.live,
        },
    );
    let title = format!("Fork of {} at step {at}", source.id);
    let run = NewRun {
        id,
        agent: source.agent.clone(),
        trigger: source.trigger.clone(),
        title,
        ..NewRun::default()
    };
    app.decider
        .write(nightdesk_core::journal::enqueue(run, arrival, records, now))
        .await?;
    Ok(id)
}

fn check(app: &App, config: &Config, source: &RunRow, order: &ForkOrder) -> Result<(), ApiError> {
    let agent = config
        .agents
        .get(&source.agent)
        .ok_or_else(|| ApiError::unknown("agent", &source.agent, config.agents.keys()))?;
    if agent.model().is_none() {
        return Err(ApiError::usage(
            "a workflow's steps are fixed; fork one of its children",
        ));
    }
    if order.live && source.parent.is_some() {
        return Err(ApiError::usage(
            "a sub-agent's answer is for its parent, so its fork cannot be live; fork the parent",
        ));
    }
    let Some(name) = &order.model else {
        return Ok(());
    };
    let model = config
        .models
        .get(name)
        .ok_or_else(|| ApiError::unknown("model", name, config.models.keys()))?;
    let limits = agent.permissions.limits;
    if model.price.is_none() && limits.usd.or(limits.usd_per_day).is_some() {
        return Err(ApiError::usage(format!(
            "the agent's dollar limit needs a `price` in [models.{name}]"
        )));
    }
    model
        .connect(&app.environment)
        .with_context(|| format!("models.{name}"))?;
    Ok(())
}

/// The index of the last model call up to `step`, or else of the first. `rest` starts at index 1.
fn model_call(rest: &[Entry], step: usize) -> Result<usize, ApiError> {
    if step > rest.len() {
        return Err(ApiError::usage(format!(
            "the run's last step is {}",
            rest.len()
        )));
    }
    let is_call = |(_, entry): &(usize, &Entry)| matches!(entry.record, Record::Asking { .. });
    let calls: Vec<usize> = (1..).zip(rest).filter(is_call).map(|(at, _)| at).collect();
    let chosen = calls.iter().rfind(|at| **at <= step).or(calls.first());
    chosen
        .copied()
        .ok_or_else(|| ApiError::usage("the run has made no model call"))
}
