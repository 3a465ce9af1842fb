//! Keeps what a hook or a person took out of a result's text from going out beside it, in its
//! `output`, its subject or a file.

use std::collections::HashSet;

use serde_json::{Value, json};

use super::context::Context;
use super::hooks::{self, Hook};
use super::workspace;
use crate::facts::Decided;
use crate::json;
use crate::message::{Kind, Message};
use crate::policy::Deliver;
use crate::run::{Ending, Omission, Part};
use crate::store::Op;

pub(super) struct Filter<'a> {
    pub run: &'a Context<'a>,
    pub entry: &'a Deliver,
    /// The result, if a person has edited this entry's draft.
    pub edited: Option<&'a Ending>,
    pub left_out: &'a mut Vec<Omission>,
}

impl Filter<'_> {
    /// Gives the writes that store changed files.
    pub fn apply(mut self, message: &mut Message, ending: &Ending) -> Decided<Vec<Op>> {
        let has_hook = hooks::exists(self.run, Hook::BeforeDeliver);
        if !has_hook && self.edited.is_none() {
            return Ok(Vec::new());
        }
        let sends_output = self
            .run
            .policy
            .channels
            .get(&self.entry.channel)
            .is_some_and(|it| it.sends_output);
        let mut has_lost_words = !message.text.contains(&ending.text);
        message
            .fields
            .insert("text".to_owned(), json!(message.text));
        if let Some(output) = ending.output.as_ref().filter(|_| sends_output) {
            let sent = self.output(output, &message.text, has_lost_words)?;
            has_lost_words |= sent.as_ref() != Some(output);
            message.fields.insert("output".to_owned(), json!(sent));
        }
        if !has_hook {
            return Ok(Vec::new());
        }
        let (title, trigger) = (&self.run.row.title, &self.run.row.trigger);
        let sent = format!("{} {}", message.text, message.fields["output"]);
        let is_title_unsafe = has_lost_words && repeats_a_lost_word(title, &ending.text, &sent);
        if is_title_unsafe {
            message.fields.insert("title".to_owned(), json!(trigger));
        }
        if message.subject != *title {
            message.subject = self
                .pass("subject", &message.subject)?
                .unwrap_or_else(|| trigger.clone());
        } else if is_title_unsafe {
            message.subject.clone_from(trigger);
        }
        self.files(message)
    }

    pub fn output(
        &mut self,
        output: &Value,
        text: &str,
        has_lost_words: bool,
    ) -> Decided<Option<Value>> {
        let parse = |text: &str| json::parse(text).ok().filter(|it| !json::is_too_deep(it));
        let parsed = match (self.edited, &self.entry.text) {
            (Some(edited), _) => Some(edited.output.clone()),
            (None, None) if !has_lost_words => return Ok(Some(output.clone())),
            // Without a template, the text is the output.
            (None, None) => Some(parse(text)),
            (None, Some(_)) => (self.pass("output", &output.to_string())?).map(|it| parse(&it)),
        };
        if parsed == Some(None) {
            self.leave_out(
                "the result was changed, and its `output` cannot be made to match".to_owned(),
            );
        }
        Ok(parsed.flatten())
    }

    fn files(&mut self, message: &mut Message) -> Decided<Vec<Op>> {
        let (mut blobs, files) = (Vec::new(), std::mem::take(&mut message.files));
        let contents = workspace::contents(self.run, &Vec::from_iter(&files))?;
        for (mut file, content) in files.into_iter().zip(contents) {
            let Some(name) = self.pass("file_name", &file.name)? else {
                continue;
            };
            file.name = name;
            if let Some(Ok(text)) = content.map(|content| str::from_utf8(content)) {
                let Some(passed) = self.pass("file", text)? else {
                    continue;
                };
                if passed != text {
                    (file.blob, file.owner) = (format!("filtered/{}", self.run.env.new_id()), None);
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
    fn pass(&mut self, part: &str, text: &str) -> Decided<Option<String>> {
        let details =
            || json!({ "kind": Kind::Result, "channel": self.entry.channel, "part": part });
        Ok(
            match hooks::pass(self.run, Hook::BeforeDeliver, text.to_owned(), details)? {
                Ok(passed) if passed.contains(text) => Some(text.to_owned()),
                Ok(passed) => Some(passed),
                Err(blocked) => {
                    self.leave_out(format!("its {part} was not sent, as {blocked}"));
                    None
                }
            },
        )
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
