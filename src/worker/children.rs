//! Runs that a run starts: sub-agents, reviewers, follow-ups and continuations.

use std::fmt::Write;
use std::time::Duration;

use jiff::Timestamp;
use nightdesk_core::event::Outcome;
use nightdesk_core::id::RunId;
use nightdesk_core::keys;
use nightdesk_core::model::Message;
use nightdesk_core::run::{
    Allowance, Arrival, CallOutcome, ChildPurpose, Ending, Lineage, Note, Place, Record, Slot,
    Voice,
};
use nightdesk_core::store::{Key, NewRun, Op};
use nightdesk_core::text::excerpt;
use serde_json::json;

use super::session::{Flow, Session};
use crate::desk::Agent;

impl Session {
    /// `launching` calls, this one included, share what is left of the run's limits.
    pub(super) fn delegate(&mut self, agent: &Agent, call: usize, slot: &Slot, launching: usize) {
        let arguments = slot.target().1;
        let name = arguments["agent"].as_str().unwrap_or_default();
        let attempt = &self.state.attempt;
        let refusal = if !agent.config.delegates.iter().any(|listed| listed == name) {
            format!("The agent `{name}` is no longer available. Go on without it.")
        } else if self.state.lineage.ancestors.len() >= attempt.limits.depth as usize {
            "Sub-agents cannot be nested any deeper. Do the task yourself.".to_owned()
        } else if self.state.is_workflow() && attempt.steps >= attempt.limits.steps {
            format!(
                "The workflow reached its limit of {} steps.",
                attempt.limits.steps
            )
        } else {
            let mut arrival = self.offspring(arguments["task"].as_str().unwrap_or_default());
            // The child that this one replaces may have made some of its calls.
            arrival.is_rerun |= slot.is_restarted;
            if self.state.is_workflow() {
                arrival.files.clone_from(&self.state.arrival.files);
            }
            return self.start_child(
                name,
                arrival,
                ChildPurpose::Call(call),
                self.state.allowance().shared_by(launching),
            );
        };
        self.finish_call(call, CallOutcome::Failed, &refusal);
    }

    pub(super) fn review_answer(&mut self, answer: &str) {
        let reviewer = self
            .state
            .setup
            .as_ref()
            .and_then(|setup| setup.reviewer.clone());
        let question = format!(
            "Its result:\n{answer}\n\nApprove the result only if the evidence shows that it does the task."
        );
        self.start_reviewer(
            &reviewer.unwrap_or_default(),
            &question,
            ChildPurpose::Review,
        );
    }

    pub(super) fn review_call(&mut self, reviewer: &str, call: usize, slot: &Slot) {
        let (tool, arguments) = slot.target();
        let question = format!(
            "It now wants to call `{tool}` with {arguments}\n\nApprove the call only if it is safe and the task needs it."
        );
        self.start_reviewer(reviewer, &question, ChildPurpose::Veto(call));
    }

    fn start_reviewer(&mut self, reviewer: &str, question: &str, errand: ChildPurpose) {
        if !self.parts.config.agents.contains_key(reviewer) {
            return self.decide(Ending::failed(format!(
                "its reviewer `{reviewer}` is no longer in the config"
            )));
        }
        if self.state.lineage.ancestors.len() > self.state.attempt.limits.depth as usize {
            return self.decide(Ending::failed(
                "reviewers are nested deeper than `limits.depth`",
            ));
        }
        let task = self
            .state
            .setup
            .as_ref()
            .map_or("", |setup| &setup.opening.text);
        let brief = format!(
            "Review another agent's work.\n\nIts task:\n{task}\n\nIts calls so far:\n{}\n{question}",
            self.evidence()
        );
        let verdict = json!({
            "type": "object",
            "properties": {
                "approve": { "type": "boolean" },
                "feedback": { "type": "string", "description": "What is wrong, and how to mend it." },
            },
            "required": ["approve", "feedback"],
            "additionalProperties": false,
        });
        let arrival = Arrival {
            output: Some(verdict),
            ..self.offspring(&brief)
        };
        self.start_child(reviewer, arrival, errand, self.state.allowance());
    }

    /// Calls and their results, without the agent's own account of them.
    fn evidence(&self) -> String {
        let mut evidence = String::new();
        for pair in self.state.conversation.messages().windows(2) {
            if let [Message::Assistant(turn), Message::Results(results)] = pair {
                for (call, result) in turn.calls.iter().zip(results) {
                    let (arguments, result) = (&call.arguments, &result.content.text);
                    let _ = writeln!(evidence, "- {}({arguments}) gave: {result}", call.name);
                }
            }
        }
        evidence
    }

    fn start_child(
        &mut self,
        agent: &str,
        arrival: Arrival,
        errand: ChildPurpose,
        allowance: Allowance,
    ) {
        let mine = &self.state.lineage;
        let mut payers = mine.payers.clone();
        payers.extend(Some(self.row.agent.clone()).filter(|own| !mine.payers.contains(own)));
        let lineage = Lineage {
            workspace: self.place(),
            payers,
            ancestors: [&mine.ancestors[..], &[self.row.id]].concat(),
            allowance: Some(allowance),
            ..Lineage::of_root(mine.root)
        };
        let (child, agent) = (self.desk.new_id(), agent.to_owned());
        let run = NewRun {
            agent: agent.clone(),
            parent: Some(self.row.id),
            ..self.new_run(child, None, arrival, lineage)
        };
        self.stage([Op::Enqueue(run)]);
        self.record(Record::Delegated {
            child,
            agent,
            errand,
            allowance,
        });
    }

    pub(super) async fn await_children(&mut self) -> Flow {
        let reason = match self.state.attempt.children.len() {
            1 => "it waits for a sub-agent".to_owned(),
            count => format!("it waits for {count} sub-agents"),
        };
        self.park(None, None, reason, []).await
    }

    pub(super) fn set_follow_up(&mut self, due: Timestamp, note: &str) {
        let (run, thread) = (self.desk.new_id(), self.history_thread());
        let lineage = Lineage {
            workspace: Place::Run(run),
            follow_ups: self.state.lineage.follow_ups + 1,
            ..Lineage::of_root(self.state.lineage.root)
        };
        let mut task = format!("It is time for the follow-up that you set: {note}");
        let has_files = self
            .state
            .tools()
            .iter()
            .any(|tool| ["read_file", "write_file", "shell"].contains(&&*tool.name));
        if has_files && matches!(self.place(), Place::Run(_)) {
            task += "\nThis run has a fresh workspace, without the files of the earlier one.";
        }
        let arrival = Arrival {
            not_before: Some(due),
            ..self.offspring(&task)
        };
        self.stage([Op::Enqueue(self.new_run(
            run,
            Some(thread),
            arrival,
            lineage,
        ))]);
        self.record(Record::FollowUpSet { run, due });
    }

    /// The thread that keeps this run's history, if a later run wants it.
    pub(super) fn history_thread(&self) -> Key {
        self.row
            .thread
            .clone()
            .unwrap_or_else(|| keys::own_thread(&self.row.agent, self.row.id))
    }

    /// A limit is reached. An unfinished plan goes on in a fresh run.
    pub(super) fn exhaust(&mut self, ending: Ending) {
        let (state, mine) = (&self.state, &self.state.lineage);
        let has_work = state.plan.iter().any(|item| !item.done);
        if !has_work
            || mine.continuations >= state.attempt.limits.continuations
            || !state.attempt.children.is_empty()
        {
            return self.decide(ending);
        }
        let left = state.allowance();
        let lineage = Lineage {
            first: mine.first.or(Some(self.row.id)),
            continuations: mine.continuations + 1,
            allowance: Some(Allowance {
                tokens: mine
                    .allowance
                    .map_or(u64::MAX, |given| given.less(state.attempt.usage).tokens),
                usd: left.usd,
            }),
            used_before: mine.used_before + state.usage,
            ..mine.clone()
        };
        let task = state
            .arrival
            .task
            .as_ref()
            .or(state.setup.as_ref().map(|setup| &setup.opening.text));
        let arrival = Arrival {
            output: state.arrival.output.clone(),
            ..self.offspring(task.map_or("", String::as_str))
        };
        let notes = format!(
            "An earlier run began this task and reached a limit. Go on from where it stopped.\n{}\n{}",
            ending.text,
            state.plan_text()
        );
        let (id, now) = (self.desk.new_id(), self.desk.now());
        let mut run = self.new_run(id, self.row.thread.clone(), arrival, lineage);
        run.parent = self.row.parent;
        run.records.push(
            Record::Planned {
                plan: state.plan.clone(),
            }
            .stored(now),
        );
        run.records
            .push(Record::Noted(Note::new(Voice::Predecessor, notes)).stored(now));
        if let Place::Run(owner) = self.place() {
            let until = now + self.parts.config.daemon.retention.0 + Duration::from_hours(7 * 24);
            self.stage([Op::put(keys::kept_workspace(owner), &id, Some(until))]);
        }
        self.stage([Op::Enqueue(run)]);
        self.decide(Ending {
            outcome: Outcome::Done,
            reason: format!("{}; run {id} goes on", ending.reason),
            continued_in: Some(id),
            ..ending
        });
    }

    /// A fresh run for further events that this one ended without hearing.
    pub(super) fn run_for_unheard(&self) -> Option<Op> {
        let (first, rest) = self.state.unheard.split_first()?;
        let (id, now) = (self.desk.new_id(), self.desk.now());
        let lineage = Lineage {
            workspace: self.place(),
            ..Lineage::of_root(self.row.id)
        };
        let mut run = self.new_run(
            id,
            self.row.thread.clone(),
            self.offspring(&first.text),
            lineage,
        );
        run.records.extend(
            rest.iter()
                .map(|note| Record::Noted(note.clone()).stored(now)),
        );
        Some(Op::Enqueue(run))
    }

    fn offspring(&self, task: &str) -> Arrival {
        let mut audience = self.state.audience.clone();
        audience.runs.push(self.home());
        Arrival {
            audience: Some(audience),
            is_rerun: self.state.arrival.is_rerun,
            mode: self.state.arrival.mode,
            ..Arrival::new(
                self.state.arrival.event.clone(),
                Some(task.to_owned()),
                self.state.untrusted,
            )
        }
    }

    fn new_run(
        &self,
        id: RunId,
        thread: Option<Key>,
        mut arrival: Arrival,
        lineage: Lineage,
    ) -> NewRun {
        arrival.lineage = Some(lineage);
        NewRun {
            id,
            agent: self.row.agent.clone(),
            trigger: self.row.trigger.clone(),
            thread,
            parent: None,
            title: excerpt(arrival.task.as_deref().unwrap_or_default(), 80),
            not_before: arrival.not_before,
            records: vec![Record::Arrived(Box::new(arrival)).stored(self.desk.now())],
        }
    }
}
