//! What a tool's output goes through on its way to the journal and the model.

use std::time::Instant;

use nightdesk_core::event::Attachment;
use nightdesk_core::model::Media;
use nightdesk_core::run::{
    CallOutcome, Compaction, Finished, Record, Subject, cut_to_file, result_file,
};
use nightdesk_core::secrets::Secrets;
use nightdesk_core::store::Op;
use nightdesk_core::text::{cut_middle, excerpt};
use nightdesk_core::tool::{Extent, OnUnknown, Output, Reach, SideEffect, ToolError, ToolPolicy};
use nightdesk_tools::sandbox::Grants;
use serde_json::json;

use super::hooks::Hook;
use super::interrupt::BRIEF;
use super::session::{Flow, Session, millis_since};
use crate::desk::Agent;

const MAX_DIFF_BYTES: usize = 64 << 10;
const MAX_CHECK_BYTES: usize = 1 << 20;

impl Session {
    /// Records what came of a call, and gives what became of it in the world.
    pub(super) async fn take_result(
        &mut self,
        call: usize,
        policy: ToolPolicy,
        outcome: Result<Output, ToolError>,
        millis: u64,
    ) -> Flow<CallOutcome> {
        let (fate, output) = match outcome {
            Ok(output) => (CallOutcome::Worked, output),
            Err(ToolError::Failed(output)) => (CallOutcome::Failed, output),
            Err(ToolError::Unknown(output)) => (CallOutcome::Unknown, output),
        };
        let mut finished = self.screen(call, fate, policy, output).await;
        finished.millis = millis;
        let is_once = policy.effect == SideEffect::Once;
        if fate == CallOutcome::Unknown && is_once && policy.on_unknown == OnUnknown::Ask {
            self.ask_to_repeat(call, &finished.content.text).await?;
            return Ok(fate);
        }
        if fate == CallOutcome::Unknown {
            explain_unknown(&mut finished, policy.effect);
        } else if fate == CallOutcome::Worked
            && finished.fate != fate
            && policy.effect != SideEffect::Read
        {
            // It was made, and its reader cannot tell: that must not lead to a second one.
            finished.fate = CallOutcome::Unknown;
        }
        self.spill(&mut finished).await;
        let (has_written, told) = (
            policy.effect != SideEffect::Read || finished.is_cut,
            finished.fate,
        );
        self.record(Record::CallFinished(finished));
        if has_written {
            self.share_workspace().await;
        }
        Ok(told)
    }

    /// For a `once` call that a crash cut short.
    pub(super) async fn take_unknown(&mut self, call: usize, policy: OnUnknown, why: &str) -> Flow {
        if policy == OnUnknown::Ask {
            return self.ask_to_repeat(call, why).await;
        }
        let mut finished = self.finished(call, CallOutcome::Unknown, why);
        explain_unknown(&mut finished, SideEffect::Once);
        self.record(Record::CallFinished(finished));
        Ok(())
    }

    async fn ask_to_repeat(&mut self, call: usize, why: &str) -> Flow {
        let why = excerpt(why.trim_end_matches('.'), 300);
        let why = format!("the outcome of this call is unknown ({why}); approving makes it again");
        self.request(Subject::Repeat(call), why).await
    }

    /// Takes an output through the mask and the `after_tool` hook, and stages its files.
    async fn screen(
        &mut self,
        call: usize,
        fate: CallOutcome,
        policy: ToolPolicy,
        output: Output,
    ) -> Finished {
        let masked = self.mask(&output.text);
        // What comes from outside the workspace may have been masked before it was stored.
        let is_masked = masked != output.text
            || (policy.reach == Reach::Outside && masked.contains(Secrets::MASK));
        let mut finished = Finished {
            // If the store cannot say whether the workspace is tainted, it counts as tainted.
            untrusted: output.untrusted || self.is_workspace_tainted().await.unwrap_or(true),
            diff: output
                .diff
                .map(|diff| cut_middle(&self.mask(&diff), MAX_DIFF_BYTES).into_owned()),
            is_masked,
            is_private: output.is_private,
            ..self.finished(call, fate, "")
        };
        let details = || {
            let arguments = self.slot(call).map(|slot| slot.target().1.clone());
            json!({ "tool": finished.tool, "arguments": arguments, "is_error": fate != CallOutcome::Worked })
        };
        let text = match self.hook(Hook::AfterTool, masked, details).await {
            Ok(text) => text,
            Err(blocked) => {
                finished.fate = CallOutcome::Failed;
                finished.content.text =
                    format!("The call was made, but its result is withheld, as {blocked}");
                return finished;
            }
        };
        let is_seen =
            !output.media.is_empty() && output.media.iter().all(|file| self.can_look_at(file));
        finished.content.text = match output.extent {
            Extent::Partial(missing) if !is_seen => {
                let missing = self.mask(&missing);
                if self.state.is_workflow() && fate == CallOutcome::Worked {
                    finished.fate = CallOutcome::Failed;
                    format!("its result is not whole: {missing}")
                } else {
                    format!("{text}\n[This result is not whole: {missing}.]")
                }
            }
            _ => text,
        };
        let (run, batch) = (self.row.id, self.batch_number());
        for (index, file) in output.media.into_iter().enumerate() {
            let blob = format!("result/{run}-{batch}-{call}-{index}");
            self.stage([Op::PutBlob {
                run,
                name: blob.clone(),
                content: file.content,
            }]);
            finished.content.media.push(Media {
                name: file.name,
                media_type: file.media_type,
                blob,
            });
        }
        finished
    }

    /// A workflow's results are text alone, but its models get the event's files.
    fn can_look_at(&self, file: &Attachment) -> bool {
        if !self.state.is_workflow() {
            return self.is_shown(&file.media_type);
        }
        let (config, files) = (&self.parts.config, &self.state.arrival.files);
        let team = config.team(&self.row.agent).into_iter();
        let mut models = team
            .filter_map(|agent| config.models.get(config.agents.get(agent)?.model()?))
            .peekable();
        let own = files.iter().find(|own| own.name == file.name);
        models.peek().is_some()
            && own.is_some_and(|own| models.all(|model| model.takes(&own.media_type)))
    }

    fn batch_number(&self) -> u32 {
        self.state.batch.as_ref().map_or(0, |batch| batch.number)
    }

    /// A long result goes to a file and not to the journal, and the model gets its start and end.
    async fn spill(&self, finished: &mut Finished) {
        let (text, most) = (&mut finished.content.text, self.state.result_bytes());
        let file = result_file(self.row.id, self.batch_number(), finished.call);
        // If the file cannot be written, the journal keeps it all.
        if text.len() > most
            && self
                .write_file(file.clone(), text.clone().into())
                .await
                .is_ok()
        {
            *text = cut_to_file("result", text, most, &file);
            finished.is_cut = true;
        }
    }

    /// Writes the files that the conversation's cut texts point to.
    pub(super) async fn save_cut_texts(&mut self) -> anyhow::Result<()> {
        let all = self.state.conversation.cut_texts();
        if self.saved_texts < all.len() {
            for (file, text) in &all[self.saved_texts..] {
                self.write_file(file.clone(), text.clone().into()).await?;
            }
            self.saved_texts = all.len();
            self.share_workspace().await;
        }
        Ok(())
    }

    /// Ends a call in the harness's own words.
    pub(super) fn finish_call(&mut self, call: usize, fate: CallOutcome, text: &str) {
        let finished = self.finished(call, fate, text);
        self.record(Record::CallFinished(finished));
    }

    fn finished(&self, call: usize, fate: CallOutcome, text: &str) -> Finished {
        let slot = self
            .state
            .batch
            .as_ref()
            .and_then(|batch| batch.slots.get(call));
        Finished::new(
            call,
            slot.map_or("", |slot| slot.target().0),
            fate,
            self.mask(text),
        )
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
        let failure =
            failure.map(|text| cut_middle(self.mask(&text).trim(), MAX_CHECK_BYTES).into_owned());
        self.record(Record::Checked {
            failure,
            millis: millis_since(started),
        });
        Ok(())
    }
}

/// Tells the model what follows from an unknown outcome. The text so far says why it is unknown.
fn explain_unknown(finished: &mut Finished, effect: SideEffect) {
    let why = finished.content.text.trim_end().trim_end_matches('.');
    (finished.fate, finished.content.text) = match effect {
        SideEffect::Read => (
            CallOutcome::Failed,
            format!("The call failed: {why}. It is safe to try it again, or go on without it."),
        ),
        SideEffect::Idempotent => (
            CallOutcome::Unknown,
            format!(
                "The outcome of this call is unknown: {why}. It is safe to try it again with exactly \
                 the same arguments; with any others it could take effect twice."
            ),
        ),
        SideEffect::Once => (
            CallOutcome::Unknown,
            format!(
                "The outcome of this call is unknown: {why}. It may or may not have taken effect. \
                 Find out before you go on; the same call again needs a person's approval."
            ),
        ),
    };
}
