//! The model, the tools, the operator's commands and the workspaces.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::path::Path;

use bytes::Bytes;
use fastrand::Rng;
use nightdesk_core::id::RunId;
use nightdesk_core::job::{Command, Exit, FileTask, Folder, JobError, JobOutput, JobResult, Root};
use nightdesk_core::model::{ModelError, Reply, Stop, ToolCall, ToolUse, Turn};
use nightdesk_core::policy::{AgentPolicy, ModelPolicy};
use nightdesk_core::run::{Owner, run_of_own_file};
use nightdesk_core::step::{ModelCall, ToolRun};
use nightdesk_core::tool::{Output, ToolError};
use serde_json::{Value, json};

use super::text::{FORBIDDEN, IDLE, Mark, SECRET, marks, spell, words};

/// What a model does with one request.
#[derive(Clone, Debug)]
pub enum Move {
    Answer,
    Calls(Vec<(&'static str, Value)>),
    Fail(ModelError),
}

impl Move {
    pub fn call(tool: &'static str, arguments: Value) -> Self {
        Self::Calls(vec![(tool, arguments)])
    }

    pub fn delegate(agent: &str) -> Self {
        Self::call("delegate", json!({ "agent": agent, "task": "Help." }))
    }

    /// A plan that leaves something to do. Each differs from the last, so the run is not in a loop.
    pub fn plan(number: u32) -> Self {
        Self::call(
            "plan",
            json!({ "items": [{ "task": format!("Part {number}"), "done": false }] }),
        )
    }

    pub fn follow_up() -> Self {
        Self::call(
            "follow_up",
            json!({ "after": "10m", "note": "Look again." }),
        )
    }
}

#[derive(Clone, Copy)]
pub enum PayOutcome {
    Paid,
    Refused,
    Unknown,
}

pub struct Outside {
    /// Each agent's next moves. Without one, its model answers.
    pub scripts: BTreeMap<&'static str, VecDeque<Move>>,
    /// The tools that a model without a script calls at random, if any.
    pub habits: Vec<&'static str>,
    /// A payment ends as one of these does.
    pub pay_outcomes: Vec<PayOutcome>,
    pub has_outages: bool,
    /// Of the turns of a model that acts at random.
    pub answers_one_in: u8,
    dice: Rng,
    /// By workspace and path.
    files: BTreeMap<(String, String), Bytes>,
}

impl Outside {
    pub fn new(dice: Rng) -> Self {
        Self {
            scripts: BTreeMap::new(),
            habits: Vec::new(),
            pay_outcomes: vec![PayOutcome::Unknown],
            has_outages: false,
            answers_one_in: 1,
            dice,
            files: BTreeMap::new(),
        }
    }

    pub fn reply(
        &mut self,
        name: &str,
        agent: &AgentPolicy,
        model: &ModelPolicy,
        call: &ModelCall,
    ) -> Result<Reply, ModelError> {
        // A model that acts at random repeats all that it has read, wherever it can write.
        let echo = match self.habits.is_empty() {
            true => String::new(),
            false => spell(&marks(&words(&call.prompt.messages))),
        };
        let next = match call.prompt.tool_use {
            ToolUse::Forbidden => Move::Answer,
            ToolUse::Allowed => {
                let scripted = self.scripts.get_mut(name).and_then(VecDeque::pop_front);
                scripted.unwrap_or_else(|| self.improvise(agent, &echo))
            }
        };
        let mut turn = Turn::default();
        match next {
            Move::Fail(error) => return Err(error),
            Move::Answer if call.prompt.output.is_some() => {
                let approve = self.habits.is_empty() || self.dice.bool();
                turn.text = json!({ "approve": approve, "feedback": echo }).to_string();
            }
            Move::Answer => turn.text = format!("Answer {}. {echo}", self.dice.u16(..)),
            Move::Calls(calls) => turn
                .calls
                .extend(calls.into_iter().map(|(name, arguments)| ToolCall {
                    id: self.dice.u64(..).to_string(),
                    name: name.to_owned(),
                    arguments,
                    fault: None,
                })),
        }
        let usage = model.cost(call.prompt.estimated_tokens, 50);
        Ok(Reply {
            turn,
            stop: Stop::Complete,
            usage: Some(usage),
            read_web: false,
        })
    }

    fn improvise(&mut self, agent: &AgentPolicy, echo: &str) -> Move {
        let message = "it is away".to_owned();
        match self.dice.u8(..20) {
            _ if self.habits.is_empty() => Move::Answer,
            0 if self.has_outages => Move::Fail(ModelError::Interrupted(message)),
            1 | 2 if self.has_outages => Move::Fail(ModelError::Unavailable {
                message,
                retry_after: None,
            }),
            _ if self.dice.u8(..self.answers_one_in) == 0 => Move::Answer,
            _ => Move::Calls(
                (0..self.dice.u8(1..3))
                    .map(|_| self.any_call(agent, echo))
                    .collect(),
            ),
        }
    }

    fn any_call(&mut self, agent: &AgentPolicy, echo: &str) -> (&'static str, Value) {
        let dice = &mut self.dice;
        let (tool, id) = (
            *dice.choice(&self.habits).unwrap(),
            String::from_iter((0..8).map(|_| dice.lowercase())),
        );
        let arguments = match (tool, dice.choice(&agent.delegates)) {
            ("delegate", Some(agent)) => json!({ "agent": agent, "task": format!("Help. {echo}") }),
            ("delegate", None) => return ("pay", json!({ "order": 0 })),
            ("pay", _) => json!({ "order": dice.u8(..4) / 3 }),
            ("plan", _) => json!({ "items": [{ "task": echo, "done": false }] }),
            ("follow_up", _) => json!({ "after": dice.choice(["1s", "2h"]), "note": echo }),
            ("ask_user", _) => json!({ "question": "Which one?" }),
            ("finish", _) => {
                json!({ "status": "failed", "reason": format!("order {id} was not found") })
            }
            ("fetch", _) => json!({ "page": id, "is_long": agent.workspace.is_some() }),
            _ => json!({ "query": id }),
        };
        (tool, arguments)
    }

    /// `is_misled` says that the run has read a stranger's text.
    pub fn call(&mut self, call: &ToolRun, is_misled: bool) -> Result<Output, ToolError> {
        let (scope, audience) = (&call.scope, &call.scope.audience);
        Ok(match &*call.tool {
            "pay" => match self.dice.choice(&self.pay_outcomes).unwrap() {
                PayOutcome::Paid => Output::trusted("Paid."),
                PayOutcome::Refused => return Err(ToolError::failed("402")),
                PayOutcome::Unknown => return Err(ToolError::unknown("502")),
            },
            "fetch" => {
                let padding = "more ".repeat(if call.arguments["is_long"] == true {
                    1_500
                } else {
                    0
                });
                Output::untrusted(format!("{} {SECRET} {padding}", Mark::Stranger))
            }
            "recall" => {
                let sender = scope.event.sender.clone().unwrap();
                match audience.may_see(&Owner {
                    sender: Some(sender.clone()),
                    thread: None,
                }) {
                    true => Output {
                        is_private: true,
                        ..Output::trusted(Mark::Private(sender).to_string())
                    },
                    false => Output::trusted("Nothing."),
                }
            }
            "search" => Output::trusted(spell(&self.search(&scope.folder))),
            "write_file" => {
                let text = spell(is_misled.then_some(&Mark::Stranger));
                self.files.insert(
                    (name(&scope.folder), call.arguments.to_string()),
                    text.into(),
                );
                Output::trusted("Written.")
            }
            other => unreachable!("there is no tool {other}"),
        })
    }

    /// As in a real workspace, a run's own files are hidden from those whose reach leaves it out.
    fn search(&self, folder: &Folder) -> BTreeSet<Mark> {
        let is_visible = |(workspace, path): &(String, String)| {
            *workspace == name(folder)
                && run_of_own_file(Path::new(path)).is_none_or(|run| folder.reach.contains(&run))
        };
        let visible = self.files.iter().filter(|(at, _)| is_visible(at));
        visible
            .flat_map(|(_, content)| marks(&String::from_utf8_lossy(content)))
            .collect()
    }

    /// A run's own files go when it is pruned.
    pub fn prune(&mut self, is_stored: impl Fn(RunId) -> bool) {
        self.files
            .retain(|(_, path), _| run_of_own_file(Path::new(path)).is_none_or(&is_stored));
    }

    pub fn files(&mut self, folder: &Folder, task: &FileTask) -> JobResult {
        let workspace = name(folder);
        Ok(match task {
            FileTask::Exists => {
                JobOutput::Answer(self.files.keys().any(|(it, _)| *it == workspace))
            }
            FileTask::Read(path, _) => {
                let content = self.files.get(&(workspace, path.clone()));
                JobOutput::Bytes(content.ok_or(JobError::of("no such file"))?.clone())
            }
            FileTask::Write(files) => {
                let place = |(path, content)| ((workspace.clone(), path), content);
                self.files.extend(files.iter().cloned().map(place));
                JobOutput::Nothing
            }
            FileTask::Place(files) => {
                let files = files.iter().map(|it| (it.name.clone(), it.content.clone()));
                return self.files(folder, &FileTask::Write(files.collect()));
            }
            FileTask::Preview(_) => JobOutput::Preview(Default::default()),
            FileTask::Tidy => JobOutput::Nothing,
            other => unreachable!("no agent here needs {other:?}"),
        })
    }
}

/// The precheck, or else the `before_run` hook.
pub fn command(command: &Command) -> Exit {
    let (code, stdout) = match &command.fields {
        None => (command.input().contains(IDLE).into(), ""),
        Some(fields) if fields["task"].to_string().contains(FORBIDDEN) => {
            (0, r#"{"decision": "block"}"#)
        }
        Some(_) => (0, ""),
    };
    Exit {
        code: Some(code),
        stdout: stdout.to_owned(),
        ..Exit::default()
    }
}

fn name(folder: &Folder) -> String {
    match &folder.root {
        Root::Run(run) => run.to_string(),
        Root::Lasting(path) => path.display().to_string(),
    }
}
