//! Keeps what a hook or a person took out of a result's text from going out beside it, in its
//! `output`, its subject or a file.

use std::collections::HashSet;

use nightdesk_core::json;
use nightdesk_core::message::{Kind, Message};
use nightdesk_core::run::{Ending, Omission, Part};
use nightdesk_core::store::{Op, StoreError};
use serde_json::{Value, json};

use super::hooks::Hook;
use super::session::Session;
use crate::config::{ChannelConfig, Deliver};

/// Who may have changed the text.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Change {
    ByHookAtMost,
    ByPerson,
}

pub(super) struct Filter<'a> {
    run: &'a Session,
    entry: &'a Deliver,
    change: Change,
    left_out: Vec<Omission>,
}

impl<'a> Filter<'a> {
    pub fn new(run: &'a Session, entry: &'a Deliver, change: Change) -> Self {
        Self {
            run,
            entry,
            change,
            left_out: Vec::new(),
        }
    }

    /// Gives the writes that store changed files, and what had to be left out.
    pub async fn apply(
        mut self,
        message: &mut Message,
        ending: &Ending,
    ) -> Result<(Vec<Op>, Vec<Omission>), StoreError> {
        let has_hook = !self.run.hook_command(Hook::BeforeDeliver).is_empty();
        if !has_hook && self.change == Change::ByHookAtMost {
            return Ok((Vec::new(), Vec::new()));
        }
        let channel = self.run.parts.config.channels.get(&self.entry.channel);
        let mut has_lost_words = !message.text.contains(&ending.text);
        message
            .fields
            .insert("text".to_owned(), json!(message.text));
        if let (Some(output), Some(ChannelConfig::Webhook(_))) = (&ending.output, channel) {
            let sent = self.output(output, &message.text, has_lost_words).await;
            has_lost_words |= sent.as_ref() != Some(output);
            message.fields.insert("output".to_owned(), json!(sent));
        }
        if !has_hook {
            return Ok((Vec::new(), self.left_out));
        }
        let (title, trigger) = (&self.run.row.title, &self.run.row.trigger);
        let sent = format!("{} {}", message.text, message.fields["output"]);
        let is_title_unsafe = has_lost_words && repeats_a_lost_word(title, &ending.text, &sent);
        if is_title_unsafe {
            message.fields.insert("title".to_owned(), json!(trigger));
        }
        if message.subject != *title {
            let subject = self.pass("subject", &message.subject).await;
            message.subject = subject.unwrap_or_else(|| trigger.clone());
        } else if is_title_unsafe {
            message.subject.clone_from(trigger);
        }
        let blobs = self.files(message).await?;
        Ok((blobs, self.left_out))
    }

    async fn output(&mut self, output: &Value, text: &str, has_lost_words: bool) -> Option<Value> {
        let changed = match (&self.entry.text, self.change) {
            (None, Change::ByHookAtMost) if !has_lost_words => return Some(output.clone()),
            // Without a template, the text is the output.
            (None, _) => text.to_owned(),
            (Some(_), Change::ByHookAtMost) => self.pass("output", &output.to_string()).await?,
            (Some(_), Change::ByPerson) => String::new(),
        };
        let parsed = json::parse(&changed)
            .ok()
            .filter(|value| !json::is_too_deep(value));
        if parsed.is_none() {
            self.leave_out(
                "the result was changed, and its `output` cannot be made to match".to_owned(),
            );
        }
        parsed
    }

    async fn files(&mut self, message: &mut Message) -> Result<Vec<Op>, StoreError> {
        let mut blobs = Vec::new();
        for mut file in std::mem::take(&mut message.files) {
            let Some(name) = self.pass("file_name", &file.name).await else {
                continue;
            };
            file.name = name;
            let content = match self.run.staged_blob(&file.blob) {
                None => self.run.blob(&file.blob).await?,
                staged => staged,
            };
            if let Some(Ok(text)) = content.as_deref().map(str::from_utf8) {
                let Some(passed) = self.pass("file", text).await else {
                    continue;
                };
                if passed != text {
                    file.blob = format!("{}/{}", file.blob, self.entry.channel);
                    blobs.push(Op::PutBlob {
                        run: self.run.row.id,
                        name: file.blob.clone(),
                        content: passed.into(),
                    });
                }
            }
            message.files.push(file);
        }
        Ok(blobs)
    }

    /// `None` if the hook blocks it. What a hook only adds, such as a footer, is for the text alone.
    async fn pass(&mut self, part: &str, text: &str) -> Option<String> {
        let details =
            || json!({ "kind": Kind::Result, "channel": self.entry.channel, "part": part });
        match self
            .run
            .hook(Hook::BeforeDeliver, text.to_owned(), details)
            .await
        {
            Ok(passed) if passed.contains(text) => Some(text.to_owned()),
            Ok(passed) => Some(passed),
            Err(blocked) => {
                self.leave_out(format!("its {part} was not sent, as {blocked}"));
                None
            }
        }
    }

    fn leave_out(&mut self, why: String) {
        self.left_out
            .push(Omission::new(Part::Field, &self.entry.channel, why));
    }
}

/// Whether the title has a word, or the start of one, that was taken out of the answer.
fn repeats_a_lost_word(title: &str, answer: &str, sent: &str) -> bool {
    fn words(text: &str) -> impl Iterator<Item = &str> {
        text.split(|c: char| !c.is_alphanumeric())
            .filter(|word| word.len() > 3)
    }
    let kept = HashSet::<&str>::from_iter(words(sent));
    let mut lost = words(answer).filter(|word| !kept.contains(word));
    lost.any(|lost| words(title).any(|word| lost.starts_with(word)))
}
