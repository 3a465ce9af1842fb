//! What a run sends to its trigger's `deliver` channels. The config and the event choose them.

use std::ops::Deref;
use std::sync::LazyLock;

use anyhow::Context;
use nightdesk_core::message::{Kind, Message};
use nightdesk_core::run::{Draft, Ending, Mode, Omission, Part, Subject};
use nightdesk_core::store::Op;
use nightdesk_core::template::{Condition, Scope};
use nightdesk_core::text::excerpt;
use serde_json::json;

use super::filter::{Change, Filter};
use super::hooks::Hook;
use super::session::{Flow, Session};
use crate::config::Deliver;
use crate::outbox::{RunView, post};

const ONLY_SHOWN: &str = "this is a trial; `--live` would send it to the event's sender";
/// The fields of `run` that have no value until it ends.
const AT_END: [&str; 6] = ["status", "reason", "text", "output", "usage", "ended"];

pub(super) enum Results {
    Ready(Vec<Op>),
    /// A draft has been put to a person.
    Held,
    Failed(String),
}

impl Session {
    fn entries(&self) -> Vec<Deliver> {
        self.trigger_config()
            .map(|trigger| trigger.deliver())
            .unwrap_or_default()
    }

    fn reaches(&self, channel: &str) -> bool {
        let (origin, channel) = (
            &self.state.arrival.event.origin,
            self.parts.config.channel(channel),
        );
        channel.is_some_and(|channel| channel.reaches(origin.as_ref()))
    }

    fn answers_sender(&self, channel: &str) -> bool {
        let channel = self.parts.config.channel(channel);
        channel.is_some_and(|channel| channel.answers_sender())
    }

    fn is_only_shown(&self, channel: &str) -> bool {
        self.state.arrival.mode == Mode::Trial && self.answers_sender(channel)
    }

    /// The channels that take a message before there is a result, without a person looking first.
    /// `in_doubt` stands for a `when` that hangs on the result.
    fn open_channels(&self, in_doubt: bool) -> Vec<String> {
        let holds = |when: &Condition| {
            let mut run = RunView::of(&self.row, None).fields();
            run.retain(|field, _| !AT_END.contains(&field.as_str()));
            let scope = Scope::default()
                .with("run", &run)
                .with("event", &self.state.arrival.event);
            match when.paths().iter().any(|path| path.starts_with("run")) {
                true => when.known(&scope).unwrap_or(in_doubt),
                false => when.holds(&scope) == Ok(true),
            }
        };
        let mut channels = Vec::new();
        for entry in self.entries() {
            let is_open =
                !entry.ask && self.reaches(&entry.channel) && entry.when.as_ref().is_none_or(holds);
            if is_open && !channels.contains(&entry.channel) {
                channels.push(entry.channel);
            }
        }
        channels
    }

    fn sender_channel(&self, in_doubt: bool) -> Option<String> {
        let mut open = self.open_channels(in_doubt).into_iter();
        open.find(|channel| self.answers_sender(channel) && !self.is_only_shown(channel))
    }

    /// Where whoever started the run can be asked something.
    pub(super) fn question_channel(&self) -> Option<String> {
        self.sender_channel(false)
    }

    fn notice(&self, text: String) -> Message {
        let mut message = Message::new(Kind::Notice, &self.row.title, text);
        message.origin = self.state.arrival.event.origin.clone();
        message.fields.insert("run".to_owned(), json!(self.row.id));
        message
    }

    /// An error says, for the model, why it went nowhere.
    pub(super) async fn send_notice(&mut self, text: String) -> Result<(), String> {
        let mut outcome =
            Err("No channel takes notices from this run. Put it in your answer.".to_owned());
        for (index, channel) in self.open_channels(false).into_iter().enumerate() {
            let details = || json!({ "kind": Kind::Notice, "channel": channel });
            let text = match self.hook(Hook::BeforeDeliver, text.clone(), details).await {
                Ok(text) => text,
                Err(blocked) => {
                    outcome = outcome.map_err(|_| format!("It was not sent, as {blocked}"));
                    self.leave_out([Omission::new(Part::Delivery, &channel, blocked.to_string())]);
                    continue;
                }
            };
            outcome = Ok(());
            if self.is_only_shown(&channel) {
                self.show_instead(&channel, text);
            } else {
                let (id, notice) = (self.delivery_id(index), self.notice(text));
                self.stage([post(&self.desk, id, Some(self.row.id), &channel, notice)]);
            }
        }
        outcome
    }

    fn show_instead(&mut self, channel: &str, text: String) {
        self.leave_out([Omission {
            text: Some(text),
            ..Omission::new(Part::Delivery, channel, ONLY_SHOWN)
        }]);
    }

    /// The reason stays with the operator.
    pub(super) fn apology(&self) -> Vec<Op> {
        let text = format!(
            "Sorry, this could not be finished. The operator has been told. (Run {})",
            self.row.id
        );
        self.post_to(self.sender_channel(true).as_slice(), &self.notice(text))
    }

    pub(super) async fn results(&mut self, ending: &Ending) -> Flow<Results> {
        if self.trigger_config().is_none() {
            return Ok(Results::Failed(
                "its trigger is no longer in the config, so the result has nowhere to go"
                    .to_owned(),
            ));
        }
        let view = RunView::at_end(&self.row, self.state.usage, ending, self.desk.now());
        let event = self.state.arrival.event.clone();
        let scope = LazyLock::new(|| Scope::default().with("run", &view).with("event", &event));
        let mut ops = Vec::new();
        for (index, entry) in self.entries().into_iter().enumerate() {
            let channel = &entry.channel;
            let cannot_go = |why| {
                Ok(Results::Failed(format!(
                    "the result cannot go to `{channel}`: {why:#}"
                )))
            };
            let why_not = match entry.when.as_ref().map(|when| when.holds(&scope)) {
                _ if !self.reaches(channel) => Some("the event has no sender to answer there"),
                Some(Ok(false)) => Some("its `when` is false"),
                Some(Err(error)) => return cannot_go(anyhow::Error::from(error).context("when")),
                Some(Ok(true)) | None => None,
            };
            if let Some(why) = why_not {
                self.leave_out([Omission::new(Part::Delivery, channel, why)]);
                continue;
            }
            let (text, change) = match self.state.attempt.drafts.get(&index).cloned() {
                Some(Draft::Dropped) => continue,
                Some(Draft::Edited(text)) => (text, Change::ByPerson),
                Some(Draft::Approved(text)) => (text, Change::ByHookAtMost),
                None => match self.result_text(&entry, ending, &scope).await {
                    Err(why) => return cannot_go(why),
                    Ok(text) if self.is_only_shown(channel) => {
                        self.show_instead(channel, text);
                        continue;
                    }
                    Ok(text) if entry.ask => {
                        let why = format!("results for `{channel}` are held as drafts");
                        self.request(Subject::Draft { entry: index, text }, why)
                            .await?;
                        return Ok(Results::Held);
                    }
                    Ok(text) => (text, Change::ByHookAtMost),
                },
            };
            let template = self
                .parts
                .config
                .channel(channel)
                .and_then(|channel| channel.subject());
            let subject = template.map(|subject| subject.render(&scope)).transpose();
            let subject = match subject.context("its subject") {
                Ok(subject) => excerpt(subject.as_ref().unwrap_or(&self.row.title), 200),
                Err(why) => return cannot_go(why),
            };
            let mut message = Message {
                origin: event.origin.clone(),
                fields: view.fields(),
                files: self.state.attached.clone(),
                ..Message::new(Kind::Result, subject, text)
            };
            let filter = Filter::new(self, &entry, change);
            let (blobs, left_out) = filter.apply(&mut message, ending).await?;
            self.leave_out(left_out);
            ops.extend(blobs);
            ops.push(post(
                &self.desk,
                self.delivery_id(index),
                Some(self.row.id),
                channel,
                message,
            ));
        }
        Ok(Results::Ready(ops))
    }

    async fn result_text(
        &self,
        entry: &Deliver,
        ending: &Ending,
        scope: &(impl Deref<Target = Scope> + Sync),
    ) -> anyhow::Result<String> {
        let text = entry.text.as_ref().map_or_else(
            || Ok(ending.text.clone()),
            |template| template.render(scope),
        )?;
        let details = || json!({ "kind": Kind::Result, "channel": entry.channel });
        let text = self.hook(Hook::BeforeDeliver, text, details).await?;
        anyhow::ensure!(!text.trim().is_empty(), "its text is blank");
        Ok(self.mask(&text))
    }
}
