//! What a run sends to its trigger's `deliver` channels. The config and the event choose them.

use nightdesk_triggers::support::Scope;
use nightdesk_triggers::support::text::excerpt;
use serde_json::json;

use super::hooks::{Blocked, Hook};
use super::session::{Flow, Session};
use crate::config::Deliver;
use crate::outbox::{Kind, Message, RunView, post};
use crate::run::{Ending, Subject};
use crate::store::Op;

pub(super) enum Results {
    Ready(Vec<Op>),
    /// A draft has been put to a person.
    Held,
    Failed(String),
}

impl Session {
    /// The entries that have somewhere to go, each with its index.
    fn entries(&self) -> Vec<(usize, Deliver)> {
        let origin = self.state.arrival.event.origin.as_ref();
        let all = self
            .trigger_config()
            .map(|trigger| trigger.deliver())
            .unwrap_or_default();
        let reaches = |entry: &Deliver| {
            self.parts
                .config
                .channel(&entry.channel)
                .is_some_and(|channel| channel.reaches(origin))
        };
        all.into_iter()
            .enumerate()
            .filter(|(_, entry)| reaches(entry))
            .collect()
    }

    /// Where whoever started the run can be told something without a person looking first.
    pub(super) fn sender_channels(&self) -> Vec<String> {
        let answers = |name: &String| {
            self.parts
                .config
                .channel(name)
                .is_some_and(|channel| channel.answers_sender())
        };
        self.open_channels()
            .into_iter()
            .filter(answers)
            .take(1)
            .collect()
    }

    fn open_channels(&self) -> Vec<String> {
        let mut channels = Vec::new();
        for (_, entry) in self.entries() {
            if !entry.ask && !channels.contains(&entry.channel) {
                channels.push(entry.channel);
            }
        }
        channels
    }

    fn notice(&self, text: String) -> Message {
        let mut message = Message::new(Kind::Notice, &self.row.title, text);
        message.origin = self.state.arrival.event.origin.clone();
        message.fields.insert("run".to_owned(), json!(self.row.id));
        message
    }

    pub(super) async fn notices(&self, text: &str) -> Result<Vec<Op>, Blocked> {
        let text = self
            .hook(
                Hook::BeforeDeliver,
                text.to_owned(),
                || json!({ "kind": Kind::Notice }),
            )
            .await?;
        Ok(self.post_to(&self.open_channels(), &self.notice(text)))
    }

    /// The reason stays with the operator.
    pub(super) fn apology(&self) -> Vec<Op> {
        let text = format!(
            "Sorry, this could not be finished. The operator has been told. (Run {})",
            self.row.id
        );
        self.post_to(&self.sender_channels(), &self.notice(text))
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
        let scope =
            std::sync::LazyLock::new(|| Scope::default().with("run", &view).with("event", &event));
        let mut ops = Vec::new();
        for (index, entry) in self.entries() {
            if entry
                .when
                .as_ref()
                .is_some_and(|when| when.holds(&scope) != Ok(true))
            {
                continue;
            }
            let text = match self.state.attempt.drafts.get(&index) {
                Some(Some(approved)) => approved.clone(),
                Some(None) => continue,
                None => match self.result_text(&entry, ending, &scope).await {
                    Err(why) => {
                        return Ok(Results::Failed(format!(
                            "the result cannot go to `{}`: {why}",
                            entry.channel
                        )));
                    }
                    Ok(text) if entry.ask => {
                        let why = format!("results for `{}` are held as drafts", entry.channel);
                        self.request(Subject::Draft { entry: index, text }, why)
                            .await?;
                        return Ok(Results::Held);
                    }
                    Ok(text) => text,
                },
            };
            let template = self
                .parts
                .config
                .channel(&entry.channel)
                .and_then(|channel| channel.subject());
            let subject = match template.map(|subject| subject.render(&scope)).transpose() {
                Ok(subject) => excerpt(subject.as_ref().unwrap_or(&self.row.title), 200),
                Err(error) => {
                    return Ok(Results::Failed(format!(
                        "the subject for `{}`: {error}",
                        entry.channel
                    )));
                }
            };
            let message = Message {
                origin: event.origin.clone(),
                fields: view.fields(),
                files: self.state.attached.clone(),
                ..Message::new(Kind::Result, subject, text)
            };
            ops.push(post(
                &self.desk,
                self.delivery_id(index),
                Some(self.row.id),
                &entry.channel,
                message,
            ));
        }
        Ok(Results::Ready(ops))
    }

    async fn result_text(
        &self,
        entry: &Deliver,
        ending: &Ending,
        scope: &(impl std::ops::Deref<Target = Scope> + Sync),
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
