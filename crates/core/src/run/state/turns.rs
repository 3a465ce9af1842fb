//! What replies, failures and notes do to the conversation.

use std::mem::take;

use super::{Answered, AnsweredByPerson, Outage, State};
use crate::model::{Content, Message, Stop, Turn};
use crate::run::repeats::Repeats;
use crate::run::{Arrival, Cause, Screening, Stage};
use crate::run::{Ending, ModelFailure, Note, Nudge, PersonReply, Purpose, Voice};
use crate::usage::Usage;

impl State {
    pub(super) fn note(&mut self, note: Note) {
        self.untrusted |= note.untrusted;
        self.received_files.extend(note.files.iter().cloned());
        let files: Vec<&str> = note.files.iter().map(|file| &*file.name).collect();
        let text = match &note.voice {
            Voice::Operator(_) => format!("An instruction from the operator:\n{}", note.text),
            Voice::Event if files.is_empty() => format!("A further event has come:\n{}", note.text),
            Voice::Event => format!(
                "A further event has come, with the files {}:\n{}",
                files.join(", "),
                note.text
            ),
            Voice::Harness(_) | Voice::Predecessor | Voice::Inherited => note.text.clone(),
        };
        let is_direction = matches!(
            note.voice,
            Voice::Operator(_) | Voice::Event | Voice::Inherited
        );
        match note.voice {
            Voice::Harness(Nudge::Repeats) => self.attempt.is_warned = true,
            Voice::Harness(Nudge::BadAnswer) => self.attempt.bad_answers += 1,
            Voice::Harness(Nudge::NearLimit) => self.attempt.is_warned_of_limit = true,
            Voice::Harness(Nudge::LastWords) => self.attempt.is_winding_up = true,
            Voice::Operator(_) => self.attempt.repeats = Repeats::default(),
            Voice::Event => {
                let joined = self.joined.pop_front();
                let is_for_a_later_run = joined.is_some() && self.setup.is_none();
                self.unheard.push(Arrival {
                    task: Some(note.text),
                    untrusted: note.untrusted,
                    files: note.files,
                    screening: Screening::Passed,
                    ..joined.unwrap_or_else(|| self.arrival.clone())
                });
                // This run ends without beginning, and a retry of it must not answer the event as well.
                if is_for_a_later_run {
                    return;
                }
            }
            Voice::Predecessor | Voice::Inherited | Voice::Harness(Nudge::TooManyCalls) => {}
        }
        self.directions.extend(is_direction.then(|| text.clone()));
        self.tell_with(Content {
            text,
            media: note.shown,
        });
    }

    pub(super) fn take_reply(&mut self, reply: PersonReply) {
        let is_at_work = self.setup.is_some()
            || self.lineage.continuations > 0
            || !self.lineage.ancestors.is_empty();
        if is_at_work && self.attempt.answered_by_person.is_none() {
            self.directions.push(reply.account());
            self.unheeded.push(PersonReply {
                goes_into_history: false,
                ..reply.clone()
            });
            for slot in self.batch.iter_mut().flat_map(|batch| &mut batch.slots) {
                slot.approved.take_if(|_| slot.stage == Stage::Ready);
            }
            // A workflow's steps are fixed, and it has no model to tell.
            if !self.is_workflow() {
                self.tell(reply.account());
            }
        } else {
            let events = self.joined.iter().chain(&self.unheard);
            self.attempt.answered_by_person = Some(AnsweredByPerson {
                name: reply.by.clone(),
                events: events.map(|it| it.event_at.id()).collect(),
            });
        }
        self.replies
            .extend(Some(reply).filter(|it| it.goes_into_history));
    }

    /// Those that joined after the reply still get a run.
    pub(super) fn settle_answered_events(&mut self) {
        let answered = self.attempt.answered_by_person.as_ref();
        let is_answered =
            |it: &mut Arrival| answered.is_some_and(|by| by.events.contains(&it.event_at.id()));
        let settled = self.unheard.extract_if(.., is_answered);
        (self.heard_from).extend(settled.filter_map(|it| it.event.origin.clone()));
    }

    pub(super) fn tell(&mut self, text: String) {
        self.tell_with(Content::text(text));
    }

    /// Whatever the model had answered is no longer its last word.
    fn tell_with(&mut self, content: Content) {
        if self
            .attempt
            .answer
            .as_ref()
            .is_some_and(|answer| answer.purpose == Purpose::LastWords)
        {
            return;
        }
        self.attempt.answer = None;
        self.held_notes.push(content);
        self.release_notes();
    }

    pub(super) fn release_notes(&mut self) {
        if self.setup.is_some() && self.batch.is_none() && self.asking.is_none() {
            let most = self.conversation.window().task_bytes();
            for Content { text, media } in take(&mut self.held_notes) {
                self.attempt.answer = None;
                let text = self.show(text, most);
                self.conversation
                    .push(Message::User(Content { text, media }), 0);
            }
        }
    }

    pub(super) fn reply(&mut self, mut turn: Turn, stop: Stop, usage: Usage) {
        self.spend(usage);
        let reserved = self.asking.as_ref().map(|asking| asking.usage);
        self.attempt.latest_call = (reserved.unwrap_or_default(), usage);
        let purpose = self
            .asking
            .take()
            .map_or(Purpose::Turn, |asking| asking.purpose);
        let attempt = &mut self.attempt;
        (attempt.outage, attempt.outages, attempt.isolated_at) = (None, 0, None);
        match purpose {
            Purpose::Summary(end) => {
                // Reasoning can use up the output limit before any text, or in the middle of it.
                match (stop, turn.text.trim()) {
                    (Stop::Length | Stop::Refusal | Stop::Paused, _) | (_, "") => {
                        self.conversation.summary_failed()
                    }
                    (_, summary) => self.conversation.summarise(end, summary, &self.plan_text()),
                }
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
        if calls.is_empty() && (stop != Stop::Paused || purpose == Purpose::LastWords) {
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
        if !calls.is_empty() {
            self.open_batch(calls);
        } else if purpose != Purpose::LastWords {
            self.release_notes();
        }
    }

    pub(super) fn fail_model_call(&mut self, failure: ModelFailure, mut outage: Outage) {
        let purpose = self.asking.take().map(|asking| asking.purpose);
        match failure {
            ModelFailure::Outage => {
                outage.since = self
                    .attempt
                    .outage
                    .take()
                    .map_or(outage.since, |old| old.since);
                self.attempt.outage = Some(outage);
                self.attempt.outages += 1;
                self.attempt.isolated_at = None;
            }
            ModelFailure::TooLong => {
                self.attempt.too_long += 1;
                self.conversation.was_too_long(match purpose {
                    Some(Purpose::Summary(end)) => end,
                    _ => usize::MAX,
                });
            }
            ModelFailure::Rejected => {
                let reason = format!("the model refused the request: {}", outage.error);
                self.attempt
                    .verdict
                    .get_or_insert(Ending::new(Cause::ModelRejected, reason));
            }
            ModelFailure::OutOfTime => self.attempt.worked = self.attempt.limits.time.0,
            ModelFailure::Lost => {}
        }
        self.release_notes();
    }
}
