//! One case, run once.

use std::sync::Arc;
use std::time::Instant;

use anyhow::{Context, Result};
use nightdesk_core::event::{Event, Outcome};
use nightdesk_core::id::RunId;
use nightdesk_core::keys;
use nightdesk_core::model::Media;
use nightdesk_core::run::{Arrival, Ending, History, Lineage, Mode, Note, Record, Voice};
use nightdesk_core::store::{NewRun, Op};
use nightdesk_core::template::Scope;
use nightdesk_core::usage::Usage;
use serde::Serialize;
use serde_json::Value;
use tokio::sync::Mutex;

use super::judge::Judgement;
use super::stand_in::{StandIns, Tape};
use super::trace::Trace;
use super::{Ablation, Bench, Case};
use crate::admin::ApiError;
use crate::config::TriggerConfig;
use crate::desk::Desk;
use crate::intake::task;

#[derive(Clone, Debug, Serialize)]
pub struct Trial {
    /// It has passed if there are none.
    pub failures: Vec<String>,
    pub status: Outcome,
    pub reason: String,
    pub text: String,
    pub output: Option<Value>,
    /// Each tool's name with its arguments.
    pub calls: Vec<String>,
    /// The reads that the case had no result for.
    pub unrecorded: Vec<String>,
    pub steps: u32,
    pub usage: Usage,
    pub seconds: f64,
    pub model_judged: Option<Judgement>,
}

impl Trial {
    pub fn has_passed(&self) -> bool {
        self.failures.is_empty()
    }
}

impl Bench {
    /// Whether the case can be tried under this config.
    pub fn trigger_of(&self, case: &Case) -> Result<&TriggerConfig, ApiError> {
        let triggers = &self.config.triggers;
        let unknown = || ApiError::unknown("trigger", &case.trigger, triggers.keys());
        triggers.get(&case.trigger).ok_or_else(unknown)
    }

    /// The rubric is left to [`Self::judge`].
    pub async fn try_case(&self, case: &Case, ablation: Option<Ablation>) -> Result<Trial> {
        let (trigger, started) = (self.trigger_of(case)?, Instant::now());
        let head = trigger.agent();
        let (stage, mut parts) = self
            .stage(self.harmless_config()?, head, case.event.time, ablation)
            .await?;
        let tape = Arc::new(Mutex::new(Tape::of(case)));
        for (name, agent) in &mut parts.agents {
            let mut tools = StandIns::new(agent, &self.config, case, head, &tape).await;
            if name != head {
                tools = tools.without_notes();
            }
            *agent = Arc::new(agent.with_tools(Arc::new(tools)));
        }
        let run = stage.desk.new_id();
        let start = start(&stage.desk, run, trigger, case, ablation)?;
        let trace = stage.perform(parts, run, start).await?;

        let ending = trace.ending.clone().context("the run has not ended")?;
        Ok(Trial {
            failures: case.expect.failures(&trace, &ending),
            status: ending.outcome,
            reason: ending.reason,
            text: ending.text,
            output: ending.output,
            calls: calls(&trace),
            unrecorded: std::mem::take(&mut tape.lock().await.unrecorded),
            steps: trace.steps,
            usage: trace.usage,
            seconds: started.elapsed().as_secs_f64(),
            model_judged: None,
        })
    }
}

fn calls(trace: &Trace) -> Vec<String> {
    let calls = trace.calls.iter();
    calls
        .map(|call| format!("{} {}", call.tool, call.arguments))
        .collect()
}

/// The writes that start a case's run.
fn start(
    desk: &Desk,
    id: RunId,
    trigger: &TriggerConfig,
    case: &Case,
    ablation: Option<Ablation>,
) -> Result<Vec<Op>> {
    let (event, mut ops, mut files) = (case.event(desk.now()), Vec::new(), Vec::new());
    for file in &case.files {
        let blob = format!("event/{}", files.len());
        ops.push(Op::PutBlob {
            run: id,
            name: blob.clone(),
            content: file.content()?.into(),
        });
        files.push(Media {
            name: file.name.clone(),
            media_type: file.media_type(),
            blob,
        });
    }
    let thread = keys::own_thread(trigger.agent(), id);
    if ablation != Some(Ablation::History) {
        let history = History {
            messages: case.history.clone(),
            untrusted: true,
            ..History::default()
        };
        ops.push(Op::put(keys::history(&thread), &history, None));
    }
    let task = task_of(trigger, &event);
    let arrival = Arrival {
        files,
        ..dry_arrival(id, event, task.as_ref().ok().cloned())
    };
    let mut run = new_run(desk, id, trigger.agent(), arrival);
    let further = case.further.iter();
    let records = match task {
        Ok(_) => further
            .map(|text| Record::Noted(Note::new(Voice::Event, text)))
            .collect(),
        Err(ending) => vec![Record::Decided(*ending)],
    };
    run.records
        .extend(records.into_iter().map(|record| record.stored(desk.now())));
    run.thread = Some(thread);
    ops.insert(0, Op::Enqueue(run));
    Ok(ops)
}

/// Today's `when` and `prompt` are under test too.
fn task_of(trigger: &TriggerConfig, event: &Event) -> Result<String, Box<Ending>> {
    let scope = Scope::default().with("event", event);
    match trigger.when.as_ref().map(|when| when.holds(&scope)) {
        None | Some(Ok(true)) => task::render(trigger, event).map_err(Ending::failed),
        Some(Err(error)) => Err(Ending::failed(format!(
            "the trigger's `when` failed: {error}"
        ))),
        Some(Ok(false)) => Err(Ending::new(
            Outcome::Skipped,
            "the trigger's `when` does not hold",
        )),
    }
    .map_err(Box::new)
}

/// With a lineage, no precheck is run and no permission is looked up.
pub(super) fn dry_arrival(id: RunId, event: Event, task: Option<String>) -> Arrival {
    Arrival {
        mode: Mode::Dry,
        lineage: Some(Lineage::of_root(id)),
        ..Arrival::new(Arc::new(event), task, true)
    }
}

pub(super) fn new_run(desk: &Desk, id: RunId, agent: &str, arrival: Arrival) -> NewRun {
    NewRun {
        id,
        agent: agent.to_owned(),
        trigger: arrival.event.trigger.clone(),
        thread: None,
        parent: None,
        title: String::new(),
        not_before: None,
        records: vec![Record::Arrived(Box::new(arrival)).stored(desk.now())],
    }
}
