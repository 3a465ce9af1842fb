//! A new run that goes on from the middle of another.

use anyhow::Context;
use nightdesk_core::id::RunId;
use nightdesk_core::model::{Media, Message};
use nightdesk_core::run::{Arrival, Entry, Fork, Lineage, Mode, Record, State};
use nightdesk_core::store::{NewRun, Op, RunRow, StoreError};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::trace::{Trace, read_journal};
use crate::admin::ApiError;
use crate::config::Config;
use crate::desk::Desk;
use crate::intake;

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema, clap::Args)]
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

pub async fn fork(desk: &Desk, source: &RunRow, order: ForkOrder) -> Result<RunId, ApiError> {
    check(desk, &desk.parts().config, source, &order)?;
    let (mut state, mut journal) = read_journal(&*desk.store, source.id).await?;
    let at = model_call(&journal, order.at)?;
    journal.drain(..at - 1).for_each(|entry| state.apply(entry));

    let (id, now) = (desk.new_id(), desk.now());
    let trace = Trace::read(&*desk.store, source.id).await?;
    let fork = Fork {
        of: source.id,
        at,
        model: order.model,
        messages: state.conversation.messages().to_vec(),
        task: state.conversation.opening(),
        recorded: trace
            .recordings()
            .filter(|_| !order.live)
            .cloned()
            .collect(),
    };
    let opening = state.setup.as_ref().map(|setup| &setup.opening.text);
    let mut audience = match state.arrival.audience {
        Some(_) => state.audience.clone(),
        None => intake::audience(&state.arrival.event, source.thread.as_ref()),
    };
    audience.runs.push(source.id);
    let arrival = Arrival {
        task: state.arrival.task.as_ref().or(opening).cloned(),
        untrusted: state.untrusted,
        mode: if order.live { Mode::Manual } else { Mode::Dry },
        not_before: None,
        // With a lineage, the trigger's precheck is not run again.
        lineage: Some(Lineage::of_root(id)),
        fork: Some(fork),
        audience: Some(audience),
        is_rerun: order.live,
        ..state.arrival.clone()
    };
    let plan = Some(state.plan.clone()).filter(|plan| !plan.is_empty());
    let run = NewRun {
        id,
        agent: source.agent.clone(),
        trigger: source.trigger.clone(),
        thread: None,
        parent: None,
        title: format!("Fork of {} at step {at}", source.id),
        not_before: None,
        records: [Record::Arrived(Box::new(arrival))]
            .into_iter()
            .chain(plan.map(|plan| Record::Planned { plan }))
            .map(|record| record.stored(now))
            .collect(),
    };
    let blobs = copy_files(desk, &state, id).await?;
    desk.commit([vec![Op::Enqueue(run)], blobs].concat())
        .await?;
    Ok(id)
}

fn check(desk: &Desk, config: &Config, source: &RunRow, order: &ForkOrder) -> Result<(), ApiError> {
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
        .connect(&desk.environment)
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

/// The fork gets its own, as it may outlast the run.
async fn copy_files(desk: &Desk, state: &State, fork: RunId) -> Result<Vec<Op>, StoreError> {
    let mut files: Vec<&Media> = state.arrival.files.iter().collect();
    for message in state.conversation.messages() {
        match message {
            Message::User(content) => files.extend(&content.media),
            Message::Results(results) => {
                files.extend(results.iter().flat_map(|result| &result.content.media))
            }
            Message::Assistant(_) => {}
        }
    }
    let mut ops = Vec::new();
    for file in files {
        let content = match desk.store.blob(state.id, &file.blob).await? {
            None => desk.store.blob(state.lineage.root, &file.blob).await?,
            found => found,
        };
        ops.extend(content.map(|content| Op::PutBlob {
            run: fork,
            name: file.blob.clone(),
            content,
        }));
    }
    Ok(ops)
}
