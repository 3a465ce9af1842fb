//! Puts approvals, questions and drafts to people, and waits for them.

use nightdesk_core::keys;
use nightdesk_core::message::{Kind, Message};
use nightdesk_core::run::{Answer, CallOutcome, Decision, Pending, Record, Subject};
use nightdesk_core::store::{Key, Op};
use serde_json::json;

use super::hooks::Hook;
use super::session::{Flow, Session};
use crate::outbox::alerts::Alert;
use crate::outbox::post;
use crate::people::{Request, RequestKind, link};

impl Session {
    /// `why` is the reason for an approval, or the text of a question.
    pub(super) async fn request(&mut self, subject: Subject, mut why: String) -> Flow {
        if let Subject::Question(call) = subject {
            match self
                .hook(
                    Hook::BeforeDeliver,
                    why,
                    || json!({ "kind": Kind::Question, "channel": self.question_channel() }),
                )
                .await
            {
                Ok(text) => why = text,
                Err(blocked) => {
                    self.finish_call(
                        call,
                        CallOutcome::Failed,
                        &format!("The question was not sent, as {blocked}"),
                    );
                    return Ok(());
                }
            }
        }
        let now = self.desk.now();
        let wait = self
            .agent_config()
            .map(|agent| agent.permissions.wait_for_people().0);
        let pending = Pending {
            id: format!("{}-{}", self.row.id, self.state.records),
            subject,
            why,
            expires: now + wait.unwrap_or_default(),
        };
        let request = self.describe(&pending);
        self.stage([Op::put(Request::key(&request.id), &request, None)]);
        self.stage(
            request
                .awaits_reply
                .clone()
                .map(|key| Op::put(key, &request.id, Some(request.expires))),
        );
        self.send(&request, "").await?;
        self.record(Record::Requested(pending));
        Ok(())
    }

    fn describe(&self, pending: &Pending) -> Request {
        let (kind, call, text) = match &pending.subject {
            Subject::Call(call) | Subject::Repeat(call) => {
                (RequestKind::Approval, self.slot(*call), None)
            }
            Subject::Question(_) => (RequestKind::Question, None, Some(pending.why.clone())),
            Subject::Draft { text, .. } => (RequestKind::Draft, None, Some(text.clone())),
        };
        let awaits_reply = self.reply_key(&pending.subject);
        let approvers = self
            .approvers()
            .iter()
            .filter_map(|name| self.parts.config.channel(name));
        Request {
            id: pending.id.clone(),
            kind,
            run: self.row.id,
            agent: self.row.agent.clone(),
            trigger: self.row.trigger.clone(),
            title: self.row.title.clone(),
            tool: call.as_ref().map(|slot| slot.target().0.to_owned()),
            arguments: call.as_ref().map(|slot| slot.target().1.clone()),
            why: (kind != RequestKind::Question).then(|| pending.why.clone()),
            text,
            files: (self
                .state
                .attached
                .iter()
                .filter(|_| kind == RequestKind::Draft))
            .map(|file| file.name.clone())
            .collect(),
            asked: approvers
                .filter(|_| awaits_reply.is_none())
                .flat_map(|channel| channel.responders())
                .collect(),
            awaits_reply,
            is_restored: false,
            created: self.desk.now(),
            expires: pending.expires,
        }
    }

    /// Set for a question that goes to the event's sender.
    fn reply_key(&self, subject: &Subject) -> Option<Key> {
        let event = &self.state.arrival.event;
        let (conversation, sender) = (event.conversation.as_ref()?, event.sender.as_ref()?);
        let asks_sender =
            matches!(subject, Subject::Question(_)) && self.question_channel().is_some();
        asks_sender.then(|| keys::question(conversation, sender))
    }

    async fn send(&mut self, request: &Request, preface: &str) -> Flow {
        let (channels, mut message) = if request.awaits_reply.is_some() {
            (
                Vec::from_iter(self.question_channel()),
                request.message_to_sender(),
            )
        } else {
            let approvers = self.approvers().to_vec();
            // Those who read alerts are not approvers, so an alert has no link.
            let base = self.parts.public_url.as_ref();
            let base = base.filter(|_| !approvers.is_empty());
            let link = link::of(&self.desk, base, &request.id).await?;
            (approvers, request.message(link))
        };
        message.text.insert_str(0, preface);
        if channels.is_empty() {
            let topic = format!("requests {}", request.agent);
            let alert = Alert::new(topic, message.subject, message.text);
            self.stage([alert.raise(&self.desk)]);
            return Ok(());
        }
        message.origin = self
            .state
            .arrival
            .event
            .origin
            .clone()
            .filter(|_| request.awaits_reply.is_some());
        self.stage(self.post_to(&channels, &message));
        Ok(())
    }

    fn approvers(&self) -> &[String] {
        // A sub-agent with none of its own asks those of the nearest agent above it.
        let mut agents = self
            .state
            .lineage
            .payers
            .iter()
            .chain([&self.row.agent])
            .rev();
        let found = agents.find_map(|name| {
            Some(&self.parts.config.agents.get(name)?.permissions.approvers)
                .filter(|list| !list.is_empty())
        });
        found.map_or(&[], Vec::as_slice)
    }

    pub(super) fn tell_approvers(&self, text: &str) -> Vec<Op> {
        let subject = format!("{} needs a person", self.row.agent);
        match self.approvers() {
            [] => vec![
                Alert::new(format!("hand-off {}", self.row.id), subject, text).raise(&self.desk),
            ],
            channels => self.post_to(channels, &Message::new(Kind::Notice, subject, text)),
        }
    }

    pub(super) fn post_to(&self, channels: &[String], message: &Message) -> Vec<Op> {
        let one = |(index, channel): (usize, &String)| {
            post(
                &self.desk,
                self.delivery_id(index),
                Some(self.row.id),
                channel,
                message.clone(),
            )
        };
        channels.iter().enumerate().map(one).collect()
    }

    pub(super) async fn await_person(&mut self) -> Flow {
        let (Some(open), now) = (self.state.attempt.question.clone(), self.desk.now()) else {
            return Ok(());
        };
        let Pending { id, expires, .. } = &open.pending;
        if now >= *expires {
            self.close_request("Nobody answered in time, so the request expired.");
        } else if open.remind_at.is_some_and(|due| due <= now) {
            self.send(&self.describe(&open.pending), "Reminder: ")
                .await?;
            self.record(Record::Reminded);
        } else {
            let what = match open.pending.subject {
                Subject::Question(_) => "an answer to question",
                _ => "approval",
            };
            self.park(
                open.remind_at.or(Some(*expires)),
                None,
                format!("it waits for {what} {id}"),
                [],
            )
            .await?;
        }
        Ok(())
    }

    /// Denies the open request in the daemon's own name.
    pub(super) fn close_request(&mut self, why: &str) {
        let Some(open) = &self.state.attempt.question else {
            return;
        };
        let (id, why) = (open.pending.id.clone(), Some(why.to_owned()));
        let answer = Answer::new(id, Decision::Denied, why, "nightdesk");
        self.stage(self.forget_request());
        self.record(Record::Answered(answer));
    }

    pub(super) fn forget_request(&self) -> Vec<Op> {
        let Some(open) = &self.state.attempt.question else {
            return Vec::new();
        };
        Request::close(&open.pending.id, self.reply_key(&open.pending.subject))
    }
}
