//! What each record does to the state.

use std::mem::take;
use std::sync::Arc;
use std::time::Duration;

use super::{Attempt, Outage, Question, Reservation, State};
use crate::model::{Message, ToolSpec};
use crate::run::{
    CallOutcome, Cause, ChildPurpose, Compaction, Conversation, Deferral, Ending, Entry, Example,
    Limits, Omission, Part, Record, Resume, Setup, Stage, WorkflowStep, example,
};
use crate::secrets::Secrets;
use crate::text::excerpt;
use crate::tool::own::Own;
use crate::tool::{Input, Resumption};
use crate::usage::Usage;

impl State {
    pub fn apply(&mut self, Entry { at, record }: Entry) {
        self.records += 1;
        if let Some(millis) = working_millis(&record) {
            // Calls that overlap count once.
            let since_last = at
                .duration_since(self.worked_until)
                .try_into()
                .unwrap_or_default();
            self.attempt.worked += Duration::from_millis(millis).min(since_last);
            self.worked_until = at;
        }
        match record {
            Record::Arrived(_) => {}
            Record::Joined(arrival) => self.joined.push_back(*arrival),
            Record::Locked { name, under } => {
                self.attempt.lock = Some(super::HeldLock { name, under })
            }
            Record::Snapshotted { by } => self.attempt.snapshot = Some(by.unwrap_or(self.id)),
            Record::Began(setup) => self.begin(*setup),
            Record::Noted(note) => self.note(note),
            Record::Asking {
                purpose, reserved, ..
            } => {
                let heard = self
                    .unheard
                    .drain(..)
                    .filter_map(|it| it.event.origin.clone());
                self.heard_from.extend(heard);
                self.left_out.clear();
                self.attempt.drafts.clear();
                self.replies.clear();
                self.unheeded.clear();
                self.asking = Some(Reservation {
                    purpose,
                    usage: reserved,
                    at,
                });
            }
            Record::Replied {
                turn,
                stop,
                usage,
                read_web,
                ..
            } => {
                self.untrusted |= read_web;
                self.reply(turn, stop, usage);
            }
            Record::ModelFailed {
                failure,
                error,
                usage,
                retry_at,
                ..
            } => {
                self.spend(usage);
                self.fail_model_call(
                    failure,
                    Outage {
                        since: at,
                        latest: at,
                        error,
                        retry_at,
                    },
                );
            }
            Record::Compacted(compaction) => {
                self.conversation.compact(compaction);
                if matches!(compaction, Compaction::Clear { .. }) {
                    self.offer_reader();
                }
            }
            Record::Stepped {
                step, calls, items, ..
            } => {
                self.left_out.clear();
                self.open_step_with(step, calls, items);
            }
            Record::Replanned { steps, tools } => self.replan(steps, tools),
            Record::Vetted { call, arguments } => {
                self.edit_slot(call, |slot| {
                    // An approval covers exactly what the person gave.
                    if slot.changed.as_ref().is_some_and(|it| *it != arguments) {
                        slot.approved = None;
                    }
                    slot.vetted = Some(arguments);
                });
            }
            Record::CallStarted { call, effect, .. } => {
                self.edit_slot(call, |slot| {
                    (slot.stage, slot.effect) = (Stage::Started(effect), Some(effect));
                    slot.login = None;
                });
            }
            Record::CallDeferred {
                call,
                error,
                retry_at: until,
                is_wait,
                ..
            } => self.edit_slot(call, |slot| {
                slot.resumption = None;
                let (failures, waits) =
                    (slot.deferral.as_ref()).map_or((0, 0), |it| (it.failures, it.waits));
                (slot.stage, slot.deferral) = (
                    Stage::Ready,
                    Some(Deferral {
                        failures: failures + u32::from(!is_wait),
                        waits: waits + u32::from(is_wait),
                        error,
                        until,
                    }),
                );
            }),
            Record::CallAwaitsLogin {
                call,
                login,
                retry_at,
                ..
            } => self.edit_slot(call, |slot| {
                (slot.stage, slot.login) = (Stage::Ready, Some((login, retry_at)));
            }),
            Record::CallAwaitsInput { call, progress, .. } => self.edit_slot(call, |slot| {
                let input = Input::Missing;
                (slot.stage, slot.resumption) =
                    (Stage::Ready, Some(Resumption { progress, input }));
            }),
            Record::CallFinished(finished) => {
                self.untrusted |= finished.untrusted;
                self.has_seen_mask |= finished.is_masked;
                self.audience.has_private |= finished.is_private;
                self.has_handed_off |=
                    finished.tool == Own::HandOff.name() && finished.outcome == CallOutcome::Worked;
                let mut content = finished.content;
                if finished.is_cut {
                    self.conversation
                        .note_cut_result(self.batches, finished.call);
                    self.offer_reader();
                } else {
                    content.text = self.conversation.fit(content.text, self.result_bytes());
                }
                self.finish_call(finished.call, finished.outcome, content, None);
            }
            Record::Requested(pending) => {
                let remind_at = at.checked_add(pending.expires.duration_since(at) / 2).ok();
                self.attempt.questions.push(Question {
                    pending,
                    since: at,
                    remind_at,
                });
            }
            Record::Reminded => {
                let open = self.attempt.questions.iter_mut();
                if let Some(due) = open.min_by_key(|open| open.due()) {
                    due.remind_at = None;
                }
            }
            Record::Answered(answer) => self.answer(answer, at),
            Record::PersonReplied(reply) => self.take_reply(reply),
            Record::Delegated {
                child,
                purpose,
                allowance,
                ..
            } => {
                let mut slots = self.batch.iter().flat_map(|batch| &batch.slots);
                let is_resumed = slots.any(|slot| slot.child == Some(child));
                self.attempt.steps += u32::from(self.is_workflow() && !is_resumed);
                self.attempt.children.insert(child, (purpose, allowance));
                if let ChildPurpose::Call(call) | ChildPurpose::Veto(call) = purpose {
                    self.edit_slot(call, |slot| slot.stage = Stage::WithChild);
                }
                if let ChildPurpose::Call(call) = purpose {
                    self.edit_slot(call, |slot| slot.child = Some(child));
                }
            }
            Record::ChildRests(rest) => self.let_rest(rest),
            Record::Returned(report) => self.take_report(report),
            Record::Planned { plan } => self.plan = plan,
            Record::Attached(file) => {
                self.attached.retain(|other| other.name != file.name);
                self.attached.push(file);
            }
            Record::FollowUpSet { run, due } => {
                (self.follow_up, self.follow_up_due) = (Some(run), Some(due))
            }
            Record::Checked {
                failure: Some(failure),
                ..
            } => self.reject_answer("check", &failure),
            Record::Checked { failure: None, .. } => {
                self.attempt
                    .answer
                    .iter_mut()
                    .for_each(|answer| answer.is_checked = true);
            }
            Record::Spent { usage } => self.spend(usage),
            Record::LeftOut(Omission {
                part: Part::Event, ..
            }) => drop(self.joined.pop_front()),
            Record::LeftOut(omission) => self.left_out.push(omission),
            Record::Isolated { crashes } => self.attempt.isolated_at = Some(crashes),
            Record::Decided(ending) => {
                if ending.cause == Cause::Cancelled {
                    self.cancelled_events.extend(self.joined.drain(..));
                    self.unheard.clear();
                }
                if ending.cause == Cause::AnsweredByPerson {
                    self.settle_answered_events();
                }
                self.attempt.verdict = Some(ending);
            }
            Record::Ended(ending) => {
                // The ending gave them to another run.
                (self.joined, self.unheard, self.replies) = Default::default();
                self.conversation.mark_handed_on(self.batch.is_some());
                self.has_unreported_spend |= ending.has_unreported_spend;
                if let Cause::Step(name) = &ending.cause {
                    self.workflow.failed_step = Some(name.clone());
                }
                self.attempt.ending = Some(ending);
            }
            Record::Retried { limits, resume, .. } => self.retry(limits, resume),
        }
        if !self.conversation.cut_texts().is_empty() {
            self.offer_reader();
        }
    }

    fn offer_reader(&mut self) {
        if let Some(setup) = self.setup.as_mut().filter(|setup| !setup.is_single_call) {
            Own::offer_reader(&mut Arc::make_mut(setup).tools);
        }
    }

    /// Gives a text from outside the journal's results as the model is shown it.
    pub(super) fn show(&mut self, text: String, most: usize) -> String {
        self.has_seen_mask |= text.contains(Secrets::MASK);
        self.conversation.fit(text, most)
    }

    fn begin(&mut self, mut setup: Setup) {
        let tools = setup.tools.iter();
        let tool_bytes =
            tools.map(|tool| 60 + tool.description.len() + tool.parameters.to_string().len());
        let example_bytes = setup.examples.iter().map(Example::weight);
        let prefix_bytes =
            setup.instructions.len() + tool_bytes.chain(example_bytes).sum::<usize>();
        self.conversation = Conversation::new(self.id, setup.window, prefix_bytes);
        let conversation = &mut self.conversation;
        match &mut self.arrival.fork {
            Some(fork) => conversation.take_over(take(&mut fork.messages), fork.task),
            None => conversation.open(take(&mut setup.history), setup.opening.clone()),
        }
        let shown = conversation.messages().iter().flat_map(texts);
        let examples = example::below_task(&setup.examples);
        self.has_seen_mask = shown
            .chain([&*setup.instructions, &examples])
            .any(|text| text.contains(Secrets::MASK));
        if let Some(audience) = setup.audience.take() {
            self.audience = audience;
        }
        self.untrusted |= setup.untrusted;
        self.attempt.limits = setup.limits;
        self.setup = Some(Arc::new(setup));
        self.release_notes();
    }

    pub(super) fn spend(&mut self, usage: Usage) {
        self.usage += usage;
        self.attempt.usage += usage;
    }

    pub(super) fn reject_answer(&mut self, judge: &str, failure: &str) {
        self.attempt.failed_checks += 1;
        let count = self.attempt.failed_checks;
        if count >= self.attempt.limits.checks {
            let reason = format!(
                "the {judge} did not pass in {count} tries: {}",
                excerpt(failure, 500)
            );
            self.attempt
                .verdict
                .get_or_insert(Ending::new(Cause::Check, reason));
        }
        self.tell(format!(
            "The {judge} of your work failed. Mend this, then answer again.\n{failure}"
        ));
    }

    fn replan(&mut self, steps: Vec<WorkflowStep>, tools: Vec<ToolSpec>) {
        let resume = self.attempt.resume.take().unwrap_or_default();
        self.workflow.resume(&resume, &steps, self.batch.take());
        if let Some(setup) = self.setup.as_mut().map(Arc::make_mut) {
            (setup.steps, setup.tools) = (steps, tools);
        }
    }

    fn retry(&mut self, limits: Limits, resume: Option<Resume>) {
        let limits = limits.within(self.lineage.allowance);
        let before = std::mem::replace(
            &mut self.attempt,
            Attempt {
                limits,
                ..Attempt::default()
            },
        );
        self.workflow.rounds.clear();
        self.left_out.clear();
        self.joined.extend(self.cancelled_events.drain(..));
        let is_workflow = self.is_workflow();
        if is_workflow && resume.is_some() {
            self.attempt.resume = resume;
            return;
        }
        for slot in self.batch.iter_mut().flat_map(|batch| &mut batch.slots) {
            let has_failed =
                matches!(slot.stage, Stage::Over { outcome, .. } if outcome != CallOutcome::Worked);
            if slot.stage == Stage::WithChild || (is_workflow && has_failed) {
                slot.is_restarted = slot.child.take().is_some();
                (slot.stage, slot.approved) = (Stage::Ready, None);
            }
        }
        let has_answered = matches!(self.conversation.messages().last(), Some(Message::Assistant(turn)) if turn.calls.is_empty());
        if before.ending.is_some_and(|it| it.cause == Cause::Cancelled)
            && self.follow_up.take().is_some()
        {
            self.follow_up_due = None;
            self.tell(
                "Your follow-up was cancelled with the run. Set it again if it is still needed."
                    .to_owned(),
            );
        }
        if before.snapshot.is_some() {
            self.tell(
                "The run was stopped, and your changes to the workspace were undone. Start again."
                    .to_owned(),
            );
        } else if has_answered || before.is_winding_up {
            self.tell(
                "The run was stopped, and is now resumed with fresh limits. Go on with the task."
                    .to_owned(),
            );
        }
    }
}

fn working_millis(record: &Record) -> Option<u64> {
    match record {
        Record::Replied { millis, .. }
        | Record::ModelFailed { millis, .. }
        | Record::CallDeferred { millis, .. }
        | Record::CallAwaitsLogin { millis, .. }
        | Record::CallAwaitsInput { millis, .. }
        | Record::Checked { millis, .. } => Some(*millis),
        Record::CallFinished(finished) => Some(finished.millis),
        _ => None,
    }
}

fn texts(message: &Message) -> Vec<&str> {
    match message {
        Message::User(content) => vec![&content.text],
        Message::Assistant(turn) => vec![&turn.text],
        Message::Results(results) => results.iter().map(|one| &*one.content.text).collect(),
    }
}
