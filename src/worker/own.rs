//! Carries out the tools that act on the run itself.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use nightdesk_core::event::Outcome;
use nightdesk_core::model::Media;
use nightdesk_core::ranking::Ranking;
use nightdesk_core::run::{CallOutcome, Ending, Record, Slot, Subject};
use nightdesk_core::store::Op;
use nightdesk_core::text::excerpt;
use nightdesk_core::tool::ToolError;
use nightdesk_core::tool::own::{
    AskUser, Attach, FindTools, Finish, FollowUp, HandOff, Notify, Own, Plan, ReadCutText,
    Unfinished,
};
use nightdesk_host::tool::Tool;
use nightdesk_host::workspace::Workspace;
use nightdesk_tools::files::ReadFile;
use serde::de::DeserializeOwned;
use serde_json::json;

use super::calls::DRY_RESULT;
use super::session::{Flow, Session};
use super::workspace::blocking;
use crate::people::{Pause, Target, quote};

const MAX_ATTACHED_FILES: usize = 10;
const MAX_ATTACHMENT_BYTES: u64 = 10 << 20;
pub(super) const LONGEST_FOLLOW_UP: Duration = Duration::from_hours(366 * 24);
const TOOLS_PER_SEARCH: usize = 5;

/// What the model is told: `Err` if the call failed.
type Told = Result<String, String>;

impl Session {
    pub(super) async fn use_own(
        &mut self,
        own: Own,
        call: usize,
        slot: &Slot,
        tools: &[Arc<dyn Tool>],
    ) -> Flow {
        let told = match own {
            Own::Notify | Own::AskUser | Own::HandOff | Own::FollowUp if self.is_dry() => {
                Ok(DRY_RESULT.to_owned())
            }
            Own::Finish => parse(slot).map(|finish| self.finish(finish)),
            Own::Plan => parse(slot).map(|plan| self.plan(plan)),
            Own::FollowUp => parse(slot).and_then(|follow_up| self.follow_up(&follow_up)),
            Own::HandOff => parse(slot).map(|hand_off| self.hand_off(&hand_off)),
            Own::Notify => self.notify(slot).await,
            Own::Attach => self.attach(slot).await,
            Own::AskUser => match parse::<AskUser>(slot) {
                Ok(asked) => {
                    return self
                        .request(Subject::Question(call), self.mask(&asked.question))
                        .await;
                }
                Err(error) => Err(error),
            },
            Own::FindTools => parse(slot).map(|search| find_tools(&search, tools)),
            Own::ReadCutText => self.read_cut_text(slot).await,
            Own::UseTool | Own::Delegate => {
                Err("Give the `name` of a tool that `find_tools` showed you.".to_owned())
            }
        };
        match told {
            Ok(text) => self.finish_call(call, CallOutcome::Worked, &text),
            Err(text) => self.finish_call(call, CallOutcome::Failed, &text),
        }
        Ok(())
    }

    fn finish(&mut self, Finish { status, reason }: Finish) -> String {
        let outcome = match status {
            Unfinished::Skipped => Outcome::Skipped,
            Unfinished::Failed => Outcome::Failed,
        };
        let reason = Some(excerpt(&reason, 1_000)).filter(|reason| !reason.is_empty());
        self.decide(Ending::new(
            outcome,
            reason.unwrap_or_else(|| "the agent gave no reason".to_owned()),
        ));
        "The run has ended.".to_owned()
    }

    fn plan(&mut self, Plan { items }: Plan) -> String {
        let told = format!(
            "The plan is saved: {} of {} done.",
            items.iter().filter(|item| item.done).count(),
            items.len()
        );
        self.record(Record::Planned { plan: items });
        told
    }

    fn follow_up(&mut self, FollowUp { after, note }: &FollowUp) -> Told {
        let limit = self.state.attempt.limits.follow_ups;
        if self.row.parent.is_some() {
            Err(
                "A sub-agent cannot set a follow-up. Say in your answer that one is needed."
                    .to_owned(),
            )
        } else if self.state.follow_up_due.is_some() {
            Err("This run has set its one follow-up. That run can set the next.".to_owned())
        } else if self.state.lineage.follow_ups >= limit {
            Err(format!(
                "The limit of {limit} follow-ups is reached. Say in your answer what is still open."
            ))
        } else if after.0 > LONGEST_FOLLOW_UP {
            Err("A follow-up must be within a year.".to_owned())
        } else {
            let due = self.desk.now() + after.0;
            self.set_follow_up(due, note);
            Ok(format!("A run will follow up at {due:.0}."))
        }
    }

    fn hand_off(&mut self, HandOff { reason }: &HandOff) -> String {
        let id = self.row.id;
        let mut text = format!(
            "`{}` hands run {id} to a person, and says:\n\n{}",
            self.row.agent,
            quote(reason)
        );
        if let Some(thread) = self.row.thread.clone() {
            text += &format!("\n\nIts thread is paused until `nightdesk resume thread {id}`.");
            let pause = Pause {
                target: Target::Thread(thread),
                by: format!("run {id}: {}", excerpt(reason, 200)),
                since: self.desk.now(),
            };
            self.stage([pause.begin()]);
        }
        self.stage(self.tell_approvers(&text));
        "A person has been told and will take over. Give a short last answer.".to_owned()
    }

    async fn notify(&mut self, slot: &Slot) -> Told {
        let Notify { text } = parse(slot)?;
        self.send_notice(text).await?;
        Ok("It is on its way.".to_owned())
    }

    /// It reads the runs' own files alone, as the agent may have been given no file tool.
    async fn read_cut_text(&self, slot: &Slot) -> Told {
        let ReadCutText { path, offset } = parse(slot)?;
        let is_own = Workspace::run_of(Path::new(&path)).is_some() && !path.contains("..");
        if !is_own {
            return Err("Give the `path` of the file that a cut text names.".to_owned());
        }
        let page = ReadFile {
            path,
            offset,
            limit: None,
        };
        match page.read(self.workspace(), self.reader()).await {
            Ok(output) => Ok(output.text),
            Err(ToolError::Failed(output) | ToolError::Unknown(output)) => Err(output.text),
        }
    }

    async fn attach(&mut self, slot: &Slot) -> Told {
        let Attach { path } = parse(slot)?;
        if self.state.attached.len() >= MAX_ATTACHED_FILES {
            return Err(format!(
                "No more than {MAX_ATTACHED_FILES} files can be attached."
            ));
        }
        let name = Path::new(&path)
            .file_name()
            .unwrap_or_default()
            .to_string_lossy()
            .into_owned();
        let workspace = self.workspace();
        let content = blocking(move || Ok(workspace.read(path, MAX_ATTACHMENT_BYTES)?)).await;
        let content = content.map_err(|error| {
            format!("Cannot read the file: {error}. Name a file in the workspace.")
        })?;
        let content = String::from_utf8(content).map_or_else(
            |binary| binary.into_bytes(),
            |text| self.mask(&text).into_bytes(),
        );
        let file = Media {
            media_type: mime_guess::from_path(&name)
                .first_or_octet_stream()
                .to_string(),
            blob: format!("attached/{}", self.state.records),
            name,
        };
        self.stage([Op::PutBlob {
            run: self.row.id,
            name: file.blob.clone(),
            content: content.into(),
        }]);
        self.record(Record::Attached(file));
        Ok("It will go with your final answer.".to_owned())
    }
}

fn parse<T: DeserializeOwned>(slot: &Slot) -> Result<T, String> {
    T::deserialize(slot.target().1)
        .map_err(|error| format!("Bad arguments: {error}. Mend them and call again."))
}

fn find_tools(FindTools { query }: &FindTools, tools: &[Arc<dyn Tool>]) -> String {
    let specs: Vec<_> = tools
        .iter()
        .filter(|tool| tool.is_deferred())
        .map(|tool| tool.spec())
        .collect();
    let texts: Vec<String> = specs
        .iter()
        .map(|spec| {
            format!(
                "{} {}",
                spec.name.replace(['_', '-'], " "),
                spec.description
            )
        })
        .collect();
    let found = Ranking::of(&texts).search(query);
    if found.is_empty() {
        return "No tool matches. Try other words.".to_owned();
    }
    let lines = found
        .into_iter()
        .take(TOOLS_PER_SEARCH)
        .map(|index| json!(specs[index]).to_string());
    format!(
        "Call these through `use_tool`:\n{}",
        lines.collect::<Vec<_>>().join("\n")
    )
}
