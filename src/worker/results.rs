//! What a tool's output goes through on its way to the journal and the model.

use std::time::Instant;

use nightdesk_triggers::support::text::cut_middle;
use serde_json::json;

use super::hooks::Hook;
use super::interrupt::BRIEF;
use super::session::{Flow, Session, millis_since};
use crate::desk::Agent;
use crate::model::{Content, Media};
use crate::run::{Compaction, Fate, Finished, Record, Subject, result_file};
use crate::store::Op;
use crate::tools::sandbox::Grants;
use crate::tools::{Conduct, Effect, OnUnknown, Output, ToolError};

const MAX_DIFF_BYTES: usize = 64 << 10;

impl Session {
    pub(super) async fn take_result(
        &mut self,
        call: usize,
        conduct: Conduct,
        outcome: Result<Output, ToolError>,
        millis: u64,
    ) -> Flow {
        let (mut fate, output) = match outcome {
            Ok(output) => (Fate::Worked, output),
            Err(ToolError::Failed(output)) => (Fate::Failed, output),
            Err(ToolError::Unknown(Output { text: why, .. })) if conduct.effect == Effect::Once => {
                return self
                    .settle_unknown(call, conduct.on_unknown, &why, millis)
                    .await;
            }
            Err(ToolError::Unknown(Output { text: why, .. })) => {
                let text = format!(
                    "The call failed: {why}. It is safe to try it again, or go on without it."
                );
                (Fate::Failed, Output::trusted(text))
            }
        };
        let (Some(slot), Some(batch)) = (
            self.slot(call),
            self.state.batch.as_ref().map(|batch| batch.number),
        ) else {
            return Ok(());
        };
        let (tool, arguments) = slot.target();
        let details =
            || json!({ "tool": tool, "arguments": arguments, "is_error": fate != Fate::Worked });
        let (text, files) = match self
            .hook(Hook::AfterTool, self.mask(&output.text), details)
            .await
        {
            Ok(text) => (text, output.media),
            Err(blocked) => {
                fate = Fate::Failed;
                (
                    format!("The call was made, but its result is withheld, as {blocked}"),
                    Vec::new(),
                )
            }
        };
        let is_spilled = text.len() > self.state.conversation.window().result_bytes();
        let mut content =
            Content::text(self.fit(text, result_file(self.row.id, batch, call)).await);
        for (index, file) in files.into_iter().enumerate() {
            let (run, blob) = (
                self.row.id,
                format!("result/{}-{batch}-{call}-{index}", self.row.id),
            );
            self.stage([Op::PutBlob {
                run,
                name: blob.clone(),
                content: file.content,
            }]);
            content.media.push(Media {
                name: file.name,
                media_type: file.media_type,
                blob,
            });
        }
        // If the store cannot say, the safe side keeps the result.
        let untrusted = output.untrusted || self.is_workspace_tainted().await.unwrap_or(true);
        self.record(Record::CallFinished(Finished {
            call,
            tool: tool.to_owned(),
            fate,
            content,
            untrusted,
            diff: output
                .diff
                .map(|diff| cut_middle(&self.mask(&diff), MAX_DIFF_BYTES).into_owned()),
            millis,
        }));
        if conduct.effect != Effect::Read || is_spilled {
            self.share_workspace().await;
        }
        Ok(())
    }

    /// A long text is saved to `file`, and the model gets its start and end.
    async fn fit(&self, text: String, file: String) -> String {
        let most = self.state.conversation.window().result_bytes();
        if text.len() <= most {
            return text;
        }
        let shown = cut_middle(&text, most).into_owned();
        match self.write_file(file.clone(), text.into()).await {
            Ok(()) => format!("{shown}\n[The whole result is in the file {file}]"),
            Err(_) => shown,
        }
    }

    /// Ends a call in the harness's own words.
    pub(super) fn finish_call(&mut self, call: usize, fate: Fate, text: &str) {
        let finished = self.finished(call, fate, text);
        self.record(Record::CallFinished(finished));
    }

    pub(super) fn finished(&self, call: usize, fate: Fate, text: &str) -> Finished {
        let text = self.mask(text);
        Finished {
            call,
            tool: self
                .slot(call)
                .map(|slot| slot.target().0.to_owned())
                .unwrap_or_default(),
            fate,
            content: Content::text(cut_middle(
                &text,
                self.state.conversation.window().result_bytes(),
            )),
            untrusted: false,
            diff: None,
            millis: 0,
        }
    }

    pub(super) async fn settle_unknown(
        &mut self,
        call: usize,
        policy: OnUnknown,
        why: &str,
        millis: u64,
    ) -> Flow {
        let why = why.trim_end_matches('.');
        if policy == OnUnknown::Ask {
            let why =
                format!("the outcome of this call is unknown ({why}); approving makes it again");
            return self.request(Subject::Repeat(call), self.mask(&why)).await;
        }
        let text = format!(
            "The outcome of this call is unknown: {why}. It may or may not have taken effect. \
             Find out before you go on; the same call again needs a person's approval."
        );
        let finished = self.finished(call, Fate::Unknown, &text);
        self.record(Record::CallFinished(Finished { millis, ..finished }));
        Ok(())
    }

    pub(super) async fn compact(&mut self, compaction: Compaction) {
        if let Compaction::Clear { before } = compaction {
            let results = self.state.conversation.clearable(before);
            let files: Vec<_> = results
                .map(|(file, result)| (file, result.content.text.clone()))
                .collect();
            for (file, text) in files {
                // The file of a result that was cut already holds more than the model saw.
                if !text.ends_with(&format!("{file}]"))
                    && let Err(error) = self.write_file(file, text.into()).await
                {
                    tracing::warn!(run = %self.row.id, "{error:#}");
                }
            }
            self.share_workspace().await;
        }
        self.record(Record::Compacted(compaction));
    }

    /// Runs the agent's `check` command.
    pub(super) async fn check(&mut self, agent: &Agent) -> Flow {
        let started = Instant::now();
        self.save().await?;
        let command = self
            .state
            .setup
            .as_ref()
            .map(|setup| setup.check.clone())
            .unwrap_or_default();
        let grants = Grants {
            time: Some(self.state.time_left()),
            ..Grants::default()
        };
        // A dry run made no edits for it to judge.
        let failure = if self.is_dry() {
            None
        } else {
            match self
                .interrupts
                .race(
                    BRIEF,
                    agent.sandbox.run(&command, &self.workspace(), &grants),
                )
                .await
            {
                None => return Ok(()),
                Some(Ok(finished)) if finished.status.success() => None,
                Some(Ok(finished)) => Some(format!(
                    "`{}` ended with {}\n{}\n{}",
                    command.join(" "),
                    finished.status,
                    finished.stdout.text(),
                    finished.stderr.text()
                )),
                Some(Err(error)) => Some(format!("{error:#}")),
            }
        };
        let most = self.state.conversation.window().result_bytes();
        self.record(Record::Checked {
            failure: failure.map(|text| cut_middle(self.mask(&text).trim(), most).into_owned()),
            millis: millis_since(started),
        });
        Ok(())
    }
}
