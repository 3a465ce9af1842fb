//! A run's ending and everything that follows from it are one commit.

use nightdesk_core::event::Outcome;
use nightdesk_core::keys;
use nightdesk_core::model::Message;
use nightdesk_core::run::{Chapter, Draft, Ending, History, Post, Record, Report};
use nightdesk_core::store::{Op, RunFilter, Status, StoreError};
use nightdesk_core::submission::Ended;
use nightdesk_core::text::cut_middle;
use nightdesk_core::tool::own::Own;

use super::deliver::Results;
use super::own::LONGEST_FOLLOW_UP;
use super::session::{Flow, Halt, Session};
use crate::config::TriggerKind;
use crate::outbox::alerts::Alert;
use crate::telemetry::days;

impl Session {
    pub(super) async fn end(&mut self, mut ending: Ending) -> Flow {
        ending.untrusted = self.state.untrusted;
        ending.owner = Some(self.state.audience.owner.clone());
        ending.was_test = self.state.arrival.mode.is_test();
        if self.state.attempt.verdict.is_none() && ending.outcome != Outcome::Failed {
            self.leave_out(self.state.steps_left_out(None));
        }
        let mut ops = Vec::new();
        if self.row.parent.is_none() && ending.continued_in.is_none() && !self.is_dry() {
            match ending.outcome {
                Outcome::Done => match self.results(&ending).await? {
                    Results::Ready(deliveries) => ops = deliveries,
                    Results::Held => return Ok(()),
                    Results::Failed(reason) => {
                        self.decide(Ending::failed(reason).with_text(ending.text));
                        return Ok(());
                    }
                },
                Outcome::Failed => ops = self.apology(),
                Outcome::Skipped | Outcome::Cancelled => {}
            }
            ops.extend(self.filing(ending.outcome));
        }
        self.settle_snapshot(&mut ending).await?;
        if ending.outcome == Outcome::Failed && self.row.parent.is_none() && !self.is_dry() {
            ops.push(Alert::of_failed_run(&self.row, &ending).raise(&self.desk));
        }
        if let (Outcome::Done | Outcome::Skipped, Some((tool, _))) =
            (ending.outcome, self.state.unresolved.first())
        {
            ops.push(Alert::of_unknown_call(&self.row, tool).raise(&self.desk));
        }
        if ending.outcome == Outcome::Cancelled {
            ops.extend(self.cancel_follow_up().await?);
        }
        if ending.outcome != Outcome::Cancelled && self.state.setup.is_some() {
            ops.extend(self.run_for_unheard());
        }
        ops.extend(self.history_for_thread().await?);
        ops.extend(self.report_to_parent(&ending));
        ops.extend(self.cancel_children().await?);
        ops.extend(self.forget_request());
        if let Some(lock) = self.state.attempt.lock.as_deref().map(keys::lock) {
            ops.extend([Op::Delete(lock.clone()), Op::Signal(lock)]);
        }
        let (outcome, reason) = (ending.outcome, ending.reason.clone());
        let is_continued = ending.continued_in.is_some() || !self.state.unheard.is_empty();
        ops.push(Op::Progress(self.state.usage));
        ops.push(days::count_ending(outcome.into(), self.desk.now()));
        ops.push(Op::Finish {
            outcome,
            reason: reason.clone(),
        });

        match self.commit(Some(Record::Ended(ending)), ops).await {
            Err(StoreError::InboxNotEmpty) => return self.read_inbox().await,
            finished => finished?,
        }
        if self.state.attempt.has_snapshot {
            let _ = tokio::fs::remove_file(self.snapshot_file()).await;
        }
        self.drop_checkout(outcome, is_continued).await;
        let status = Status::from(outcome);
        tracing::info!(run = %self.row.id, trigger = self.row.trigger, %status, reason, "run ended");
        Err(Halt::Ended)
    }

    async fn history_for_thread(&self) -> Result<Vec<Op>, StoreError> {
        let (state, now) = (&self.state, self.desk.now());
        let is_wanted = self.row.thread.is_some() || state.follow_up_due.is_some();
        let Some(setup) = state
            .setup
            .as_ref()
            .filter(|_| is_wanted && !state.is_workflow())
        else {
            return Ok(Vec::new());
        };
        let (thread, store) = (self.history_thread(), &self.desk.store);
        let key = keys::history(&thread);
        let before: History = store.document(&key).await?.unwrap_or_default();
        // A continuation began without the thread's history, so it adds to it.
        let mut messages = match state.lineage.continuations {
            0 => Vec::new(),
            _ => before.messages.clone(),
        };
        messages.extend(state.history());
        let answer = state.answer_text().unwrap_or_default();
        messages.extend(state.attempt.drafts.values().filter_map(|draft| {
            match draft {
                Draft::Dropped => Some(Message::user(
                    "A person dropped that answer, and it was not sent.",
                )),
                Draft::Approved(text) | Draft::Edited(text) => (text.trim() != answer.trim())
                    .then(|| Message::user(format!("What was sent in the end:\n{text}"))),
            }
        }));
        // Format 1 did not note until when a follow-up needs the history.
        let may_have_follow_up = before.until.is_none()
            && !before.messages.is_empty()
            && store.thread(&thread, 2).await?.len() > 1;
        let needed = match state.has_handed_off || may_have_follow_up {
            true => now + LONGEST_FOLLOW_UP,
            false => state.follow_up_due.unwrap_or(now).max(now),
        };
        let task = state.arrival.task.as_deref().unwrap_or_default();
        let history = before.followed_by(Chapter {
            audience: &state.audience,
            task: cut_middle(task, setup.window.result_bytes()).into_owned(),
            messages,
            untrusted: state.untrusted,
            has_cut: setup.tools.contains(Own::ReadCutText.spec()),
            files_in: self
                .own_workspace(self.home())
                .exists()
                .then(|| self.home()),
            needed_until: needed + self.parts.config.daemon.retention.0,
        });
        Ok(vec![
            Op::put(key.clone(), &history, history.until),
            Op::Signal(key),
        ])
    }

    fn report_to_parent(&self, ending: &Ending) -> Option<Op> {
        let parent = self.row.parent.filter(|_| ending.continued_in.is_none())?;
        let report = Report {
            child: self.state.lineage.first.unwrap_or(self.row.id),
            ending: Ending {
                diff: None,
                ..ending.clone()
            },
            usage: self.state.lineage.used_before + self.state.attempt.usage,
            has_private: self.state.audience.has_private,
        };
        Some(Post::Report(report).to(parent))
    }

    async fn cancel_follow_up(&mut self) -> Flow<Option<Op>> {
        let Some(id) = self.state.follow_up else {
            return Ok(None);
        };
        self.save().await?;
        let waiting = self
            .desk
            .store
            .run(id)
            .await?
            .filter(|row| !row.status.has_ended());
        let reason = format!("run {}, which set it, was cancelled", self.row.id);
        Ok(waiting.map(|_| Post::Cancel(reason).to(id)))
    }

    /// The store is asked, as a child may have gone on under another id.
    async fn cancel_children(&mut self) -> Flow<Vec<Op>> {
        if self.state.attempt.children.is_empty() {
            return Ok(Vec::new());
        }
        self.save().await?;
        let filter = RunFilter {
            parent: Some(self.row.id),
            limit: RunFilter::SEARCH_DEPTH,
            ..RunFilter::default()
        };
        let children = self.desk.store.runs(&filter).await?;
        let live = children.iter().filter(|child| !child.status.has_ended());
        Ok(live
            .map(|child| Post::Cancel(format!("its parent {} ended", self.row.id)).to(child.id))
            .collect())
    }

    /// For a mailbox that flags or moves each mail by its run's outcome.
    fn filing(&self, outcome: Outcome) -> Option<Op> {
        let files = matches!(&self.trigger_config()?.kind, TriggerKind::Mail(mail) if mail.files_by_outcome());
        let ended = Ended {
            run: self.row.id.to_string(),
            origin: self
                .state
                .arrival
                .event
                .origin
                .clone()
                .filter(|_| files && self.state.lineage.follow_ups == 0)?,
            outcome,
        };
        let expires = self.desk.now() + self.parts.config.daemon.retention.0;
        Some(Op::put(
            keys::endings(&self.row.trigger).and(&ended.run),
            &ended,
            Some(expires),
        ))
    }
}
