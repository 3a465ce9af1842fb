//! What results, answers and reports do to the open batch.

use serde_json::Value;

use super::{Draft, Question, State};
use crate::event::Outcome;
use crate::model::{Content, Message, ToolCall};
use crate::run::{
    Answer, Batch, CallOutcome, ChildPurpose, Decision, Ending, Item, Report, Rest, Slot, Stage,
    Subject, canonical,
};
use crate::text::excerpt;
use crate::tool::{Input, SideEffect};

impl State {
    pub(super) fn open_batch(&mut self, calls: Vec<ToolCall>) {
        self.batches += 1;
        self.batch = Some(Batch::new(self.batches, calls, Vec::new(), Batch::WIDTH));
        self.close_batch();
    }

    pub(super) fn open_step_with(&mut self, index: usize, calls: Vec<ToolCall>, items: Vec<Item>) {
        let steps = self.setup.as_ref().map_or(&[][..], |it| &it.steps);
        let Some(step) = steps.get(index) else {
            return;
        };
        self.batches += 1;
        let width = step.parallel.unwrap_or(Batch::WIDTH);
        let batch = self
            .batch
            .insert(Batch::new(self.batches, calls, items, width));
        self.workflow.begin(steps, index, &mut batch.slots);
        self.close_batch();
    }

    pub(super) fn edit_slot(&mut self, call: usize, edit: impl FnOnce(&mut Slot)) {
        if let Some(slot) = self
            .batch
            .as_mut()
            .and_then(|batch| batch.slots.get_mut(call))
        {
            edit(slot);
        }
    }

    pub(super) fn finish_call(
        &mut self,
        call: usize,
        outcome: CallOutcome,
        content: Content,
        output: Option<Value>,
    ) {
        let slot = self.batch.as_ref().and_then(|batch| batch.slots.get(call));
        self.changes
            .extend(slot.and_then(|slot| change(slot, outcome, &content.text)));
        let (mut made, has_doubts) = (None, !self.unresolved.is_empty());
        self.edit_slot(call, |slot| {
            let (tool, arguments) = slot.target();
            made = (outcome == CallOutcome::Unknown || has_doubts)
                .then(|| (tool.to_owned(), arguments.clone()));
            slot.stage = Stage::Over {
                outcome,
                content,
                output,
            };
        });
        match (made, outcome) {
            (Some(made), CallOutcome::Unknown) => {
                self.unknown.push(made.clone());
                self.unresolved.push(made);
            }
            (Some((tool, arguments)), CallOutcome::Worked) => {
                let arguments = canonical(&arguments);
                self.unresolved
                    .retain(|(other, own)| *other != tool || canonical(own) != arguments);
            }
            _ => {}
        }
        self.attempt.isolated_at = None;
        self.close_batch();
    }

    /// A workflow's failed batch stays open, so that a retry does only what is missing.
    fn close_batch(&mut self) {
        let is_workflow = self.is_workflow();
        let is_over = |batch: &mut Batch| {
            batch.unfinished().next().is_none() && !(is_workflow && batch.has_failed())
        };
        let Some(batch) = self.batch.take_if(is_over) else {
            return;
        };
        match &self.setup {
            Some(setup) if is_workflow => self.workflow.complete(&setup.steps, batch),
            _ => {
                self.attempt.repeats.add(&batch);
                let below = batch.slots.iter().flat_map(|it| it.errors_below.clone());
                self.attempt.errors_below.extend(below);
                let number = batch.number;
                self.conversation
                    .push(Message::Results(batch.into_results()), number);
            }
        }
        self.release_notes();
    }

    pub(super) fn answer(&mut self, answer: Answer, at: jiff::Timestamp) {
        let is_open = |open: &mut Question| open.pending.id == answer.request;
        let Some(Question { pending, .. }) = self.attempt.questions.extract_if(.., is_open).next()
        else {
            return;
        };
        self.untrusted |= answer.untrusted;
        self.received_files.extend(answer.files.iter().cloned());
        let is_denied = answer.decision == Decision::Denied;
        if answer.by == Answer::DAEMON && at >= pending.expires {
            self.attempt.expired.push(self.name_of(&pending.subject));
        }
        let said = answer.text.clone().unwrap_or_default();
        let (call, outcome, text) = match pending.subject {
            Subject::Draft { to, text, .. } => {
                let draft = match answer.text {
                    _ if is_denied => Draft::Dropped,
                    Some(edit) if edit != text => Draft::Edited { draft: text, edit },
                    _ => Draft::Approved(text),
                };
                self.attempt.drafts.insert(to, draft);
                return;
            }
            Subject::Call(call) | Subject::Repeat(call)
                if answer.decision == Decision::Answered =>
            {
                self.edit_slot(call, |slot| {
                    slot.effect = slot.effect.or(Some(SideEffect::Once))
                });
                (call, CallOutcome::Worked, said)
            }
            Subject::Call(call) | Subject::Repeat(call) if !is_denied => {
                return self.edit_slot(call, |slot| {
                    (slot.stage, slot.approved) = (Stage::Ready, Some(at));
                    (slot.resumption, slot.approved_bound) = (None, pending.bound);
                    if answer.arguments.is_some() {
                        (slot.changed, slot.vetted) = (answer.arguments, None);
                    }
                });
            }
            // A workflow has no model to instruct, and people read this in its failure.
            Subject::Call(call) if self.is_workflow() => {
                let text = format!("This call was denied by {}. {said}", answer.by);
                (call, CallOutcome::Failed, text)
            }
            Subject::Call(call) => {
                let text =
                    format!("This call was denied, and did not run. Do not try it again. {said}");
                (call, CallOutcome::Failed, text)
            }
            Subject::Repeat(call) => {
                let text =
                    format!("The outcome of this call is unknown, and a repeat was denied. {said}");
                (call, CallOutcome::Unknown, text)
            }
            Subject::Input(call) => {
                let input = match is_denied {
                    true if answer.by == Answer::DAEMON => Input::Missing,
                    true => Input::Declined,
                    false => Input::Given(said),
                };
                return self.edit_slot(call, |slot| {
                    if let Some(resumption) = &mut slot.resumption {
                        resumption.input = input;
                    }
                });
            }
            Subject::Question(call) if is_denied => (
                call,
                CallOutcome::Failed,
                format!("No answer was given. Go on without one. {said}"),
            ),
            Subject::Question(call) => {
                let files = answer
                    .files
                    .iter()
                    .map(|file| format!("\nAttached: {}", file.name));
                (
                    call,
                    CallOutcome::Worked,
                    format!("{said}{}", files.collect::<String>()),
                )
            }
        };
        let most = self
            .result_bytes()
            .max(self.conversation.window().task_bytes());
        let text = self.show(text.trim_end().to_owned(), most);
        self.finish_call(call, outcome, Content::text(text), None);
    }

    fn name_of(&self, subject: &Subject) -> String {
        match subject {
            Subject::Call(call) | Subject::Repeat(call) => {
                let slot = self.batch.as_ref().and_then(|it| it.slots.get(*call));
                let tool = slot.map_or("", |slot| slot.target().0);
                format!("the request to call `{tool}`")
            }
            Subject::Question(_) => "its question".to_owned(),
            Subject::Input(_) => "a tool's question".to_owned(),
            Subject::Draft { to, .. } => format!("its draft for `{}`", to.channel),
        }
    }

    pub(super) fn let_rest(&mut self, Rest { child, used }: Rest) {
        if let Some((_, given)) = self.attempt.children.get_mut(&child) {
            (given.tokens, given.usd) = (used.tokens(), given.usd.and(Some(used.usd)));
            self.attempt.resting.insert(child);
        }
    }

    pub(super) fn take_report(
        &mut self,
        Report {
            child,
            ending,
            usage,
            has_private,
        }: Report,
    ) {
        self.spend(usage);
        self.has_unreported_spend |= ending.has_unreported_spend;
        self.attempt.resting.remove(&child);
        let Some((purpose, _)) = self.attempt.children.remove(&child) else {
            return;
        };
        let objection = objection(&ending);
        self.untrusted |=
            ending.untrusted && (objection.is_some() || matches!(purpose, ChildPurpose::Call(_)));
        self.audience.has_private |= has_private;
        if let ChildPurpose::Call(call) = purpose {
            self.edit_slot(call, |slot| {
                slot.is_skipped = ending.outcome == Outcome::Skipped;
                slot.errors_below.clone_from(&ending.errors);
            });
        }
        let mut finish = |call, outcome, text: String, output| {
            let text = self.show(text, self.result_bytes());
            self.finish_call(call, outcome, Content::text(text), output);
        };
        match (purpose, objection) {
            (ChildPurpose::Call(call), _) => match ending.outcome {
                Outcome::Done => finish(call, CallOutcome::Worked, ending.text, ending.output),
                Outcome::Skipped => {
                    let text = format!("It found nothing to do: {}", ending.reason);
                    finish(call, CallOutcome::Worked, text, None);
                }
                Outcome::Failed | Outcome::Cancelled => {
                    let text = format!("It did not finish: {}\n{}", ending.reason, ending.text);
                    finish(call, CallOutcome::Failed, text.trim_end().to_owned(), None);
                }
            },
            (ChildPurpose::Veto(call), None) => {
                self.edit_slot(call, |slot| {
                    (slot.stage, slot.is_reviewed) = (Stage::Ready, true)
                });
            }
            (ChildPurpose::Veto(call), Some(objection)) => {
                let text =
                    format!("The reviewer vetoed this call, and it did not run: {objection}");
                finish(call, CallOutcome::Failed, text, None);
            }
            (ChildPurpose::Review, None) => self
                .attempt
                .answer
                .iter_mut()
                .for_each(|answer| answer.is_reviewed = true),
            (ChildPurpose::Review, Some(objection)) => self.reject_answer("review", &objection),
        }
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

fn change(slot: &Slot, outcome: CallOutcome, result: &str) -> Option<String> {
    let may_change = matches!(
        slot.stage,
        Stage::WithChild | Stage::Started(SideEffect::Once | SideEffect::Idempotent)
    );
    let (tool, arguments) = slot.target();
    let is_worth_telling =
        may_change && (outcome != CallOutcome::Failed || slot.stage == Stage::WithChild);
    is_worth_telling.then(|| {
        format!(
            "- {tool}({}) gave: {}",
            excerpt(&arguments.to_string(), 300),
            excerpt(result, 300)
        )
    })
}
