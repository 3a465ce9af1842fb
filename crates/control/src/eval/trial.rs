//! One case, run once.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Context, Result};
use nightdesk_config::{TriggerConfig, policy};
use nightdesk_core::env::Env;
use nightdesk_core::event::{Event, Outcome};
use nightdesk_core::gate::is_harmless;
use nightdesk_core::id::RunId;
use nightdesk_core::intake::task;
use nightdesk_core::model::Media;
use nightdesk_core::policy::{Policy, TriggerPolicy};
use nightdesk_core::review::Draw;
use nightdesk_core::run::{
    Arrival, Cause, Ending, EventRef, History, HistoryPart, Mode, Note, Record, Screening, Voice,
};
use nightdesk_core::store::{NewRun, Op};
use nightdesk_core::text::cut_middle;
use nightdesk_core::tool::{SideEffect, ToolPolicy};
use nightdesk_core::usage::Usage;
use nightdesk_core::{journal, keys, thread};
use serde::Serialize;
use serde_json::Value;
use tokio::sync::Mutex;

use super::stand_in::{StandIns, Tape};
use super::trace::{Fate, StepResult, Trace};
use super::{Ablation, Bench, Case};
use crate::api_error::ApiError;

/// Of a step's text, what a trial keeps.
const STEP_BYTES: usize = 64 << 10;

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
    #[serde(skip)]
    pub tried: Vec<TriedCall>,
    /// Of the workflows' steps, those of child runs included.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub step_results: Vec<StepResult>,
    /// The reads that the case had no result for.
    pub unrecorded: Vec<String>,
    pub steps: u32,
    pub usage: Usage,
    pub seconds: f64,
    pub model_judged: Option<Judgement>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct TriedCall {
    pub tool: String,
    pub arguments: Value,
    pub needs_approval: bool,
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

    /// The command and the rubric are left to [`Self::ask_command`] and [`Self::judge`].
    pub async fn try_case(&self, case: &Case, ablation: Option<Ablation>) -> Result<Trial> {
        let (trigger, started) = (self.trigger_of(case)?, Instant::now());
        let head = trigger.agent();
        let (mut config, mut case) = (self.harmless_config()?, case.clone());
        if let Some(part) = ablation {
            part.remove_from(&mut config, &mut case);
        }
        let case = &case;
        let (stage, mut wiring) = self.stage(config, head, case.event.time, ablation).await?;
        let (event, mut policies) = (case.event(stage.app.now()), BTreeMap::new());
        let tape = Arc::new(Mutex::new(Tape::of(case)));
        let real = wiring.components.clone();
        for (name, agent) in &mut wiring.components.agents {
            let mut tools = StandIns::new(
                &real,
                name,
                wiring.recall[name].clone(),
                &self.config,
                case,
                head,
                &tape,
            )
            .await;
            policies.insert(name.clone(), std::mem::take(&mut tools.policies));
            agent.toolsets = vec![Arc::new(if name == head {
                tools
            } else {
                tools.without_notes()
            })];
        }
        let run = stage.app.decider.env().new_id();
        let trigger = policy::trigger(trigger);
        let mut start = start(&stage.app.decider.env(), run, &trigger, case)?;
        // A case that was shown its own correction would pass for no merit.
        let task = task_of(&trigger, &event).unwrap_or_default();
        let others = self.examples.iter().filter(|(correction, marked)| {
            !correction.is_about(&event.payload, &task) && marked.example.task != task.trim()
        });
        start.extend(others.map(|(correction, marked)| marked.store(correction)));
        let mut trace = stage.perform(wiring, run, start).await?;
        self.apply_gate(&mut trace, case, &event, &real.policy, &policies);
        let tried = tried(&trace);

        let ending = trace.ending.clone().context("the run has not ended")?;
        Ok(Trial {
            failures: case.expect.failures(&trace, &ending),
            status: ending.outcome,
            reason: ending.reason,
            text: ending.text,
            output: ending.output,
            calls: (tried
                .iter()
                .map(|call| format!("{} {}", call.tool, call.arguments)))
            .collect(),
            tried,
            step_results: step_results(&trace),
            unrecorded: std::mem::take(&mut tape.lock().await.unrecorded),
            steps: trace.steps,
            usage: trace.usage,
            seconds: started.elapsed().as_secs_f64(),
            model_judged: None,
        })
    }

    /// A trial asks nobody, and its tools change nothing. This says what the real ones would have
    /// done. `tools` is by agent and by name.
    fn apply_gate(
        &self,
        trace: &mut Trace,
        case: &Case,
        event: &Event,
        policy: &Policy,
        tools: &BTreeMap<String, BTreeMap<String, ToolPolicy>>,
    ) {
        let agents = &self.config.agents;
        let lasts = |agent: &str| {
            agents
                .get(agent)
                .is_some_and(|it| it.permissions.workspace.is_some())
        };
        let head = self.trigger_of(case).map_or("", TriggerConfig::agent);
        for call in trace.calls.iter_mut().filter(|call| call.has_passed_gate()) {
            let has_own_workspace = !lasts(head) && !lasts(&call.agent);
            let tool = tools.get(&call.agent).and_then(|all| all.get(&call.tool));
            let harmful = tool.filter(|it| !is_harmless(it.effect, it.reach, has_own_workspace));
            call.effect = harmful.map_or(SideEffect::Read, |it| it.effect);
            let is_risky = call.is_untrusted && harmful.is_some();
            let leads_to_it = |name: &&str| self.config.team(name).contains(&*call.agent);
            let above = self.config.team(head).into_iter().filter(leads_to_it);
            let above = Vec::from_iter(above.map(str::to_owned));
            let tool = &call.tool;
            let scope = || policy.scope_of_call(tool, &call.arguments, event);
            call.needs_approval = (policy.agents.get(&call.agent))
                .and_then(|it| it.reason_to_ask(tool, &scope, is_risky, Draw::NONE))
                .or_else(|| policy.reason_to_ask_above(&above, tool, &scope, Draw::NONE))
                .is_some();
            let mut denied = case.expect.denied.iter();
            if call.needs_approval && denied.any(|it| it.describes(&call.tool, &call.arguments)) {
                call.fate = Fate::Denied;
            }
        }
    }
}

fn tried(trace: &Trace) -> Vec<TriedCall> {
    let calls = trace.tried().filter(|call| !call.is_child_step);
    Vec::from_iter(calls.map(|call| TriedCall {
        tool: call.tool.clone(),
        arguments: call.arguments.clone(),
        needs_approval: call.needs_approval,
    }))
}

fn step_results(trace: &Trace) -> Vec<StepResult> {
    let mut results = trace.step_results();
    for result in &mut results {
        result.text = cut_middle(&result.text, STEP_BYTES).into_owned();
    }
    results
}

/// The writes that start a case's run.
fn start(env: &Env, id: RunId, trigger: &TriggerPolicy, case: &Case) -> Result<Vec<Op>> {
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
    if !case.history.is_empty() {
        let mut history = History {
            untrusted: case.untrusted,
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
    let untrusted = case.untrusted || !trigger.trusts(&event);
    let arrival = Arrival {
        files,
        ..Arrival::new(Arc::new(event), task, untrusted)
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
