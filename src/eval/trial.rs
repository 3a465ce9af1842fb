//! One case, run once.

use std::sync::Arc;
use std::time::Instant;

use anyhow::{Context, Result};
use nightdesk_core::env::Env;
use nightdesk_core::event::{Event, Outcome};
use nightdesk_core::id::RunId;
use nightdesk_core::intake::task;
use nightdesk_core::model::Media;
use nightdesk_core::policy::TriggerPolicy;
use nightdesk_core::run::{
    Arrival, Cause, Ending, EventRef, History, HistoryPart, Mode, Note, Record, Screening, Voice,
};
use nightdesk_core::store::{NewRun, Op};
use nightdesk_core::usage::Usage;
use nightdesk_core::{journal, keys, thread};
use serde::Serialize;
use serde_json::Value;
use tokio::sync::Mutex;

use super::stand_in::{StandIns, Tape};
use super::trace::Trace;
use super::{Ablation, Bench, Case};
use crate::api_error::ApiError;
use crate::config::{TriggerConfig, policy};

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

#[derive(Clone, Debug, Serialize)]
pub struct Judgement {
    pub model: String,
    pub passed: bool,
    pub reason: String,
    /// The judge's own, which is not part of the trial's.
    pub usage: Usage,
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
        let (stage, mut wiring) = self
            .stage(self.harmless_config()?, head, case.event.time, ablation)
            .await?;
        let tape = Arc::new(Mutex::new(Tape::of(case)));
        let real = wiring.components.clone();
        for (name, agent) in &mut wiring.components.agents {
            let tools = StandIns::new(
                &real,
                name,
                wiring.recall[name].clone(),
                &self.config,
                case,
                head,
                &tape,
            )
            .await;
            agent.toolsets = vec![Arc::new(if name == head {
                tools
            } else {
                tools.without_notes()
            })];
        }
        let run = stage.app.decider.env().new_id();
        let start = start(
            &stage.app.decider.env(),
            run,
            &policy::trigger(trigger),
            case,
            ablation,
        )?;
        let trace = stage.perform(wiring, run, start).await?;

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
    env: &Env,
    id: RunId,
    trigger: &TriggerPolicy,
    case: &Case,
    ablation: Option<Ablation>,
) -> Result<Vec<Op>> {
    let (event, mut ops, mut files) = (case.event(env.now), Vec::new(), Vec::new());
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
            owner: None,
        });
    }
    let thread = keys::own_thread(&trigger.agent, id);
    if ablation != Some(Ablation::History) {
        let mut history = History {
            untrusted: true,
            ..History::default()
        };
        ops.push(thread::append(
            &mut history.logs,
            &HistoryPart {
                sender: None,
                messages: case.history.clone(),
            },
            env,
        ));
        ops.extend(thread::save(keys::history(&thread), &history));
    }
    let (task, records) = match task_of(trigger, &event) {
        Ok(task) => (
            Some(task),
            case.further
                .iter()
                .map(|text| Record::Noted(Note::new(Voice::Event, text)))
                .collect(),
        ),
        Err(ending) => (None, vec![Record::Decided(*ending)]),
    };
    let run = NewRun {
        id,
        agent: trigger.agent.clone(),
        thread: Some(thread),
        ..NewRun::default()
    };
    let arrival = Arrival {
        files,
        ..Arrival::new(Arc::new(event), task, true)
    };
    Ok([dry_run(run, arrival, records, env), ops].concat())
}

/// Today's `when` and `prompt` are under test too.
pub(super) fn task_of(trigger: &TriggerPolicy, event: &Event) -> Result<String, Box<Ending>> {
    match task::is_wanted(trigger, event)? {
        true => task::render(trigger, event, &nightdesk_triggers::layout::of(event)),
        false => Err(Box::new(Ending::new(
            Cause::Declined,
            "the trigger's `when` does not hold",
        ))),
    }
}

/// No precheck is run for it, and no permission is looked up.
pub(super) fn dry_run(
    mut run: NewRun,
    arrival: Arrival,
    records: Vec<Record>,
    env: &Env,
) -> Vec<Op> {
    let event_at = EventRef {
        owner: run.id,
        blob: "event".to_owned(),
        ..EventRef::default()
    };
    let event = journal::store_event(&arrival.event, &event_at);
    run.trigger.clone_from(&arrival.event.trigger);
    let arrival = Arrival {
        mode: Mode::Dry,
        screening: Screening::Hook,
        event_at,
        ..arrival
    };
    [
        journal::enqueue(run, arrival, records, env.now),
        vec![event],
    ]
    .concat()
}
