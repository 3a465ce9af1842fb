//! What each record does to the state.

use std::mem::take;
use std::time::Duration;

use nightdesk_triggers::Outcome;
use nightdesk_triggers::support::text::{cut_middle, excerpt};
use serde_json::Value;

use super::{Answered, Attempt, Outage, Question, Reservation, State};
use crate::model::{Content, Message, Stop, ToolCall, Turn};
use crate::run::repeats::Repeats;
use crate::run::{
    Answer, Batch, Conversation, Decision, Ending, Entry, Errand, Fate, Limits, Note, Nudge,
    Purpose, Record, Report, Setback, Setup, Slot, Stage, Subject, Voice,
};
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
            Record::Locked { name } => self.attempt.lock = Some(name),
            Record::Snapshotted => self.attempt.has_snapshot = true,
            Record::Began(setup) => self.begin(*setup),
            Record::Noted(note) => self.note(note),
            Record::Asking {
                purpose, reserved, ..
            } => {
                self.unheard.clear();
                self.attempt.drafts.clear();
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
                setback,
                error,
                usage,
                retry_at,
                ..
            } => {
                self.spend(usage);
                self.set_back(
                    setback,
                    Outage {
                        since: at,
                        error,
                        retry_at,
                    },
                );
            }
            Record::Compacted(compaction) => self.conversation.compact(compaction),
            Record::Stepped { step, calls, .. } => {
                self.course.begin(step);
                let steps = self.setup.as_ref().map_or(&[][..], |setup| &setup.steps);
                let width = steps.get(step).and_then(|step| step.parallel);
                self.open_batch(calls, width.unwrap_or(Batch::WIDTH));
            }
            Record::Vetted { call, arguments } => {
                self.edit_slot(call, |slot| slot.vetted = Some(arguments))
            }
            Record::CallStarted { call, effect, .. } => {
                self.edit_slot(call, |slot| slot.stage = Stage::Started(effect));
            }
            Record::CallFinished(finished) => {
                self.untrusted |= finished.untrusted;
                self.finish_call(finished.call, finished.fate, finished.content, None);
            }
            Record::Requested(pending) => {
                let remind_at = at.checked_add(pending.expires.duration_since(at) / 2).ok();
                self.attempt.question = Some(Question { pending, remind_at });
            }
            Record::Reminded => self
                .attempt
                .question
                .iter_mut()
                .for_each(|open| open.remind_at = None),
            Record::Answered(answer) => self.answer(answer),
            Record::Delegated {
                child,
                errand,
                allowance,
                ..
            } => {
                self.attempt.steps += u32::from(self.is_workflow());
                self.attempt.children.insert(child, (errand, allowance));
                if let Errand::Call(call) | Errand::Veto(call) = errand {
                    self.edit_slot(call, |slot| slot.stage = Stage::WithChild);
                }
            }
            Record::Returned(report) => self.take_report(report),
            Record::Planned { plan } => self.plan = plan,
            Record::Attached(file) => {
                self.attached.retain(|other| other.name != file.name);
                self.attached.push(file);
            }
            Record::FollowUpSet { due, .. } => self.follow_up_due = Some(due),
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
            Record::Isolated { crashes } => self.attempt.isolated_at = Some(crashes),
            Record::Decided(ending) => self.attempt.verdict = Some(ending),
            Record::Ended(ending) => self.attempt.ending = Some(ending),
            Record::Retried { limits } => self.retry(limits),
        }
    }

    fn begin(&mut self, mut setup: Setup) {
        let tools = setup.tools.iter();
        let tool_bytes =
            tools.map(|tool| 60 + tool.description.len() + tool.parameters.to_string().len());
        let prefix_bytes = setup.instructions.len() + tool_bytes.sum::<usize>();
        self.conversation = Conversation::new(self.id, setup.window, prefix_bytes);
        let conversation = &mut self.conversation;
        match &mut self.arrival.fork {
            Some(fork) => conversation.take_over(take(&mut fork.messages), fork.task),
            None => conversation.open(take(&mut setup.history), setup.opening.clone()),
        }
        self.untrusted |= setup.untrusted;
        self.attempt.limits = setup.limits;
        self.setup = Some(setup);
        self.release_notes();
    }

    fn note(&mut self, note: Note) {
        self.untrusted |= note.untrusted;
        let files: Vec<&str> = note.files.iter().map(|file| &*file.name).collect();
        let text = match &note.voice {
            Voice::Operator(_) => format!("An instruction from the operator:\n{}", note.text),
            Voice::Event if files.is_empty() => format!("A further event has come:\n{}", note.text),
            Voice::Event => format!(
                "A further event has come, with the files {}:\n{}",
                files.join(", "),
                note.text
            ),
            Voice::Harness(_) | Voice::Predecessor => note.text.clone(),
        };
        match note.voice {
            Voice::Harness(Nudge::Repeats) => self.attempt.is_warned = true,
            Voice::Harness(Nudge::BadAnswer) => self.attempt.bad_answers += 1,
            Voice::Harness(Nudge::LastWords) => self.attempt.is_winding_up = true,
            Voice::Operator(_) => self.attempt.repeats = Repeats::default(),
            Voice::Event => self.unheard.push(note),
            Voice::Predecessor => {}
        }
        self.tell(text);
    }

    /// Whatever the model had answered is no longer its last word.
    fn tell(&mut self, text: String) {
        if self
            .attempt
            .answer
            .as_ref()
            .is_some_and(|answer| answer.purpose == Purpose::LastWords)
        {
            return;
        }
        self.attempt.answer = None;
        self.held_notes.push(text);
        self.release_notes();
    }

    fn release_notes(&mut self) {
        if self.setup.is_some() && self.batch.is_none() && self.asking.is_none() {
            let most = self.conversation.window().task_bytes();
            for text in take(&mut self.held_notes) {
                self.attempt.answer = None;
                self.conversation
                    .push(Message::user(cut_middle(&text, most)), 0);
            }
        }
    }

    fn spend(&mut self, usage: Usage) {
        self.usage += usage;
        self.attempt.usage += usage;
    }

    fn reply(&mut self, mut turn: Turn, stop: Stop, usage: Usage) {
        self.spend(usage);
        let purpose = self
            .asking
            .take()
            .map_or(Purpose::Turn, |asking| asking.purpose);
        let attempt = &mut self.attempt;
        (attempt.outage, attempt.outages, attempt.isolated_at) = (None, 0, None);
        match purpose {
            Purpose::Summary(end) => {
                let plan = self.plan_text();
                self.conversation.summarise(end, &turn.text, &plan);
                return self.release_notes();
            }
            Purpose::LastWords => {
                turn = Turn {
                    text: turn.text,
                    ..Turn::default()
                }
            }
            Purpose::Turn => self.conversation.calibrate(usage.input_tokens),
        }
        (attempt.steps, attempt.too_long, attempt.is_warned) = (attempt.steps + 1, 0, false);
        let is_broken = turn.calls.iter().any(|call| call.fault.is_some());
        attempt.broken_turns = if is_broken {
            attempt.broken_turns + 1
        } else {
            0
        };
        let calls = turn.calls.clone();
        if calls.is_empty() && stop != Stop::Paused {
            attempt.answer = Some(Answered {
                text: turn.text.clone(),
                stop,
                purpose,
                is_checked: false,
                is_reviewed: false,
            });
        }
        // Providers refuse a history that holds an empty turn.
        if !calls.is_empty() || !turn.text.trim().is_empty() || stop == Stop::Paused {
            self.conversation.push(Message::Assistant(turn), 0);
        }
        if calls.is_empty() {
            self.release_notes();
        } else {
            self.open_batch(calls, Batch::WIDTH);
        }
    }

    fn set_back(&mut self, setback: Setback, mut outage: Outage) {
        let purpose = self.asking.take().map(|asking| asking.purpose);
        match setback {
            Setback::Outage => {
                outage.since = self
                    .attempt
                    .outage
                    .take()
                    .map_or(outage.since, |old| old.since);
                self.attempt.outage = Some(outage);
                self.attempt.outages += 1;
                self.attempt.isolated_at = None;
            }
            Setback::TooLong => {
                self.attempt.too_long += 1;
                self.conversation.was_too_long(match purpose {
                    Some(Purpose::Summary(end)) => end,
                    _ => usize::MAX,
                });
            }
            Setback::Rejected => {
                let reason = format!("the model refused the request: {}", outage.error);
                self.attempt.verdict.get_or_insert(Ending::failed(reason));
            }
            Setback::OutOfTime => self.attempt.worked = self.attempt.limits.time.0,
            Setback::Lost => {}
        }
        self.release_notes();
    }

    fn open_batch(&mut self, calls: Vec<ToolCall>, width: usize) {
        self.batches += 1;
        self.batch = Some(Batch::new(self.batches, calls, width));
        self.close_batch();
    }

    fn edit_slot(&mut self, call: usize, edit: impl FnOnce(&mut Slot)) {
        if let Some(slot) = self
            .batch
            .as_mut()
            .and_then(|batch| batch.slots.get_mut(call))
        {
            edit(slot);
        }
    }

    fn finish_call(&mut self, call: usize, fate: Fate, content: Content, output: Option<Value>) {
        let mut unknown = None;
        self.edit_slot(call, |slot| {
            let (tool, arguments) = slot.target();
            unknown = (fate == Fate::Unknown).then(|| (tool.to_owned(), arguments.clone()));
            slot.stage = Stage::Over {
                fate,
                content,
                output,
            };
        });
        self.unknown.extend(unknown);
        self.attempt.isolated_at = None;
        self.close_batch();
    }

    /// A workflow's failed batch stays open, so that a retry does only what is missing.
    fn close_batch(&mut self) {
        let is_workflow = self.is_workflow();
        let is_over = |batch: &mut Batch| {
            batch.unfinished().next().is_none() && !(is_workflow && batch.first_failure().is_some())
        };
        let Some(batch) = self.batch.take_if(is_over) else {
            return;
        };
        match &self.setup {
            Some(setup) if is_workflow => self.course.complete(&setup.steps, batch),
            _ => {
                self.attempt.repeats.add(&batch);
                let number = batch.number;
                self.conversation
                    .push(Message::Results(batch.into_results()), number);
            }
        }
        self.release_notes();
    }

    fn answer(&mut self, answer: Answer) {
        let is_open = |open: &mut Question| open.pending.id == answer.request;
        let Some(Question { pending, .. }) = self.attempt.question.take_if(is_open) else {
            return;
        };
        self.untrusted |= answer.untrusted;
        let is_denied = answer.decision == Decision::Denied;
        let said = answer.text.clone().unwrap_or_default();
        let said = cut_middle(&said, self.conversation.window().task_bytes());
        let (call, fate, text) = match pending.subject {
            Subject::Draft { entry, text } => {
                let sent = (!is_denied).then(|| answer.text.unwrap_or(text));
                self.attempt.drafts.insert(entry, sent);
                return;
            }
            Subject::Call(call) | Subject::Repeat(call) if !is_denied => {
                return self.edit_slot(call, |slot| {
                    (slot.stage, slot.is_approved) = (Stage::Ready, true)
                });
            }
            Subject::Call(call) => {
                let text =
                    format!("This call was denied, and did not run. Do not try it again. {said}");
                (call, Fate::Failed, text)
            }
            Subject::Repeat(call) => {
                let text =
                    format!("The outcome of this call is unknown, and a repeat was denied. {said}");
                (call, Fate::Unknown, text)
            }
            Subject::Question(call) if is_denied => (
                call,
                Fate::Failed,
                format!("No answer was given. Go on without one. {said}"),
            ),
            Subject::Question(call) => {
                let files = answer
                    .files
                    .iter()
                    .map(|file| format!("\nAttached: {}", file.name));
                (
                    call,
                    Fate::Worked,
                    format!("{said}{}", files.collect::<String>()),
                )
            }
        };
        self.finish_call(call, fate, Content::text(text.trim_end()), None);
    }

    fn take_report(
        &mut self,
        Report {
            child,
            ending,
            usage,
        }: Report,
    ) {
        self.spend(usage);
        let Some((errand, _)) = self.attempt.children.remove(&child) else {
            return;
        };
        let objection = objection(&ending);
        self.untrusted |=
            ending.untrusted && (objection.is_some() || matches!(errand, Errand::Call(_)));
        let most = self.conversation.window().result_bytes();
        let content = |text: &str| Content::text(cut_middle(text, most));
        match (errand, objection) {
            (Errand::Call(call), _) => match ending.outcome {
                Outcome::Done => {
                    self.finish_call(call, Fate::Worked, content(&ending.text), ending.output)
                }
                Outcome::Skipped => {
                    let text = format!("It found nothing to do: {}", ending.reason);
                    self.finish_call(call, Fate::Worked, content(&text), None);
                }
                Outcome::Failed | Outcome::Cancelled => {
                    let text = format!("It did not finish: {}\n{}", ending.reason, ending.text);
                    self.finish_call(call, Fate::Failed, content(text.trim_end()), None);
                }
            },
            (Errand::Veto(call), None) => {
                self.edit_slot(call, |slot| {
                    (slot.stage, slot.is_reviewed) = (Stage::Ready, true)
                });
            }
            (Errand::Veto(call), Some(objection)) => {
                let text =
                    format!("The reviewer vetoed this call, and it did not run: {objection}");
                self.finish_call(call, Fate::Failed, content(&text), None);
            }
            (Errand::Review, None) => self
                .attempt
                .answer
                .iter_mut()
                .for_each(|answer| answer.is_reviewed = true),
            (Errand::Review, Some(objection)) => self.reject_answer("review", &objection),
        }
    }

    fn reject_answer(&mut self, judge: &str, failure: &str) {
        self.attempt.failed_checks += 1;
        let count = self.attempt.failed_checks;
        if count >= self.attempt.limits.checks {
            let reason = format!(
                "the {judge} did not pass in {count} tries: {}",
                excerpt(failure, 500)
            );
            self.attempt.verdict.get_or_insert(Ending::failed(reason));
        }
        self.tell(format!(
            "The {judge} of your work failed. Mend this, then answer again.\n{failure}"
        ));
    }

    fn retry(&mut self, limits: Limits) {
        let limits = limits.within(self.lineage.allowance);
        let before = std::mem::replace(
            &mut self.attempt,
            Attempt {
                limits,
                ..Attempt::default()
            },
        );
        self.course.rounds.clear();
        self.unheard.clear();
        let is_workflow = self.is_workflow();
        for slot in self.batch.iter_mut().flat_map(|batch| &mut batch.slots) {
            let has_failed = matches!(slot.stage, Stage::Over { fate, .. } if fate != Fate::Worked);
            if slot.stage == Stage::WithChild || (is_workflow && has_failed) {
                (slot.stage, slot.is_approved) = (Stage::Ready, false);
            }
        }
        let has_answered = matches!(self.conversation.messages().last(), Some(Message::Assistant(turn)) if turn.calls.is_empty());
        if before.has_snapshot {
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
        | Record::Checked { millis, .. } => Some(*millis),
        Record::CallFinished(finished) => Some(finished.millis),
        _ => None,
    }
}

/// A reviewer that gives no verdict has not approved.
fn objection(review: &Ending) -> Option<String> {
    match &review.output {
        Some(verdict) if verdict["approve"] == true => None,
        Some(verdict) => Some(verdict["feedback"].as_str().unwrap_or_default().to_owned()),
        None => Some(format!("the reviewer gave no verdict: {}", review.reason)),
    }
}
