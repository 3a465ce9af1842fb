//! `remember` and `recall`. Whose memories they touch follows from the event, never from the model.

use std::cmp::Reverse;
use std::sync::Arc;

use async_trait::async_trait;
use nightdesk_core::model::ToolSpec;
use nightdesk_core::ranking::Ranking;
use nightdesk_core::run::Owner;
use nightdesk_core::store::{Commit, StoreError};
use nightdesk_core::text::excerpt;
use nightdesk_core::tool::{Output, Reach, SideEffect, ToolError, ToolPolicy, spec_for};
use nightdesk_host::clock::Clock;
use nightdesk_host::store::Store;
use nightdesk_host::tool::{Call, RunContext, Tool};
use schemars::JsonSchema;
use serde::Deserialize;

use super::author::{self, Standing};
use super::memory::{Memory, MemoryGroup};

pub const REMEMBER: &str = "remember";
pub const RECALL: &str = "recall";
pub const NO_MEMORIES: &str = "You have no memories yet.";
const MAX_CHARS: usize = 1000;
const MAX_PER_OWNER: usize = 1000;
const MAX_SHOWN: usize = 20;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum MemoryScope {
    /// It belongs to the event's sender, or else to its thread. A schedule's is the agent's own.
    #[default]
    Sender,
    /// All of the agent's runs see it.
    Agent,
}

#[derive(Clone)]
pub struct Memories {
    pub agent: String,
    pub scope: MemoryScope,
    pub store: Arc<dyn Store>,
    pub clock: Arc<dyn Clock>,
}

impl Memories {
    /// The best matches for the task, then the newest of the rest.
    pub async fn preload(
        &self,
        run: &RunContext,
        task: &str,
    ) -> Result<Option<Output>, StoreError> {
        let all = self.visible(run).await?;
        let mut order = ranked(&all, task);
        order.truncate(MAX_SHOWN);
        let rest: Vec<_> = (0..all.len())
            .filter(|index| !order.contains(index))
            .collect();
        order.extend(rest);
        self.show(&all, order, run).await
    }

    /// One line each, so that a memory cannot pose as several. `None` if there are none.
    async fn show(
        &self,
        all: &[Memory],
        order: Vec<usize>,
        run: &RunContext,
    ) -> Result<Option<Output>, StoreError> {
        let mut output = Output::default();
        for index in order.into_iter().take(MAX_SHOWN) {
            let memory = &all[index];
            let doubt = if memory.untrusted { ", unverified" } else { "" };
            let source = match author::standing(&*self.store, memory.run).await? {
                Standing::Failed => ", from a run that failed, so it may be wrong",
                Standing::Unfinished if memory.run != run.id => ", from a run that has not ended",
                Standing::Unfinished | Standing::Sound => "",
            };
            let (id, day) = (&memory.id, memory.time.strftime("%F"));
            output.text += &format!(
                "- [{id}, {day}{doubt}{source}] {}\n",
                excerpt(&memory.text, MAX_CHARS)
            );
            output.untrusted |= memory.untrusted;
            output.is_private |= run.audience.is_private(&memory.owner());
        }
        Ok(output.text.pop().map(|_| output))
    }

    fn owner(&self, run: &RunContext) -> Owner {
        match self.scope {
            MemoryScope::Sender => run.audience.owner.clone(),
            MemoryScope::Agent => Owner::default(),
        }
    }

    /// Newest first.
    async fn visible(&self, run: &RunContext) -> Result<Vec<Memory>, StoreError> {
        let own = &run.audience.owner;
        let thread = Owner {
            sender: None,
            thread: own.thread.clone(),
        };
        let mut owners = vec![Owner::default(), thread, own.clone()];
        owners.dedup();
        let mut all = Vec::new();
        for owner in &owners {
            all.extend(
                MemoryGroup::new(&self.agent, owner)
                    .read(&*self.store)
                    .await?,
            );
        }
        all.retain(|memory| run.audience.may_see(&memory.owner()));
        all.sort_by_key(|memory| Reverse(memory.time));
        Ok(all)
    }
}

fn ranked(memories: &[Memory], query: &str) -> Vec<usize> {
    let texts: Vec<_> = memories.iter().map(|memory| &memory.text).collect();
    Ranking::of(&texts).search(query)
}

fn unreachable(error: StoreError) -> ToolError {
    ToolError::failed(format!(
        "The memories cannot be reached: {error}. Try again, or go on without them."
    ))
}

pub struct Remember {
    spec: ToolSpec,
    memories: Memories,
}

#[derive(Deserialize, JsonSchema)]
struct RememberArguments {
    /// One fact or lesson, in words that will make sense without this conversation.
    text: String,
    /// The id of a memory that this one corrects.
    replaces: Option<String>,
}

impl Remember {
    pub fn new(memories: Memories) -> Self {
        let spec =
            spec_for::<RememberArguments>(REMEMBER, "Keep a fact or a lesson for later runs.");
        Self { spec, memories }
    }
}

#[async_trait]
impl Tool for Remember {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    fn policy(&self) -> ToolPolicy {
        ToolPolicy::new(SideEffect::Idempotent, Reach::Outside)
    }

    async fn call(&self, call: Call<'_>) -> Result<Output, ToolError> {
        let RememberArguments { text, replaces } = call.parse()?;
        let text = text.trim();
        if !(1..=MAX_CHARS).contains(&text.chars().count()) {
            return Err(ToolError::failed(format!(
                "A memory has 1 to {MAX_CHARS} characters. Give one short fact."
            )));
        }
        let Memories {
            agent,
            store,
            clock,
            ..
        } = &self.memories;
        let owner = self.memories.owner(call.run);
        let group = MemoryGroup::new(agent, &owner);
        let stored = group.read(&**store).await.map_err(unreachable)?;
        let find = |id: &str| stored.iter().find(|memory| memory.id == id);
        let id = group.id_of(text);
        let same = find(&id);

        let mut ops = Vec::new();
        match replaces.filter(|old| !old.is_empty() && *old != id) {
            Some(old) if find(&old).is_some() => ops.extend(group.remove(&old)),
            // If the new text is there, this call ran before a crash and removed the old one then.
            Some(_) if same.is_none() => {
                return Err(ToolError::failed(
                    "No memory that you may replace has that id. Call again without `replaces`.",
                ));
            }
            _ if same.is_none() && stored.len() >= MAX_PER_OWNER => {
                return Err(ToolError::failed(format!(
                    "There are already {MAX_PER_OWNER} memories. Name one that is out of date in `replaces`."
                )));
            }
            _ => {}
        }
        // A trusted memory stays trusted when an untrusted run repeats it.
        let untrusted = call.run.untrusted && same.is_none_or(|same| same.untrusted);
        let is_news = |same: &Memory| {
            same.untrusted != untrusted || !call.run.audience.may_see(&same.owner())
        };
        // A lesson that a later run draws too stands or falls with that run.
        let is_in_doubt = match same {
            Some(same) => {
                let standing = author::standing(&**store, same.run).await;
                standing.map_err(unreachable)? == Standing::Failed
            }
            None => false,
        };
        if is_in_doubt || same.is_none_or(is_news) {
            ops.push(author::watch(call.run.id));
            ops.extend(group.put(&Memory {
                id: id.clone(),
                agent: agent.clone(),
                sender: owner.sender,
                thread: owner.thread,
                text: text.to_owned(),
                untrusted,
                run: call.run.id,
                time: clock.now(),
                is_from_failed_run: false,
            }));
        }
        if !ops.is_empty() {
            store.commit(Commit::of(ops)).await.map_err(unreachable)?;
        }
        Ok(Output::trusted(format!("Remembered as {id}.")))
    }
}

pub struct Recall {
    spec: ToolSpec,
    memories: Memories,
}

#[derive(Deserialize, JsonSchema)]
struct Query {
    /// Words to look for. Without it, the newest memories are shown.
    query: Option<String>,
}

impl Recall {
    pub fn new(memories: Memories) -> Self {
        let spec = spec_for::<Query>(RECALL, "Search what you remembered in earlier runs.");
        Self { spec, memories }
    }
}

#[async_trait]
impl Tool for Recall {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    fn policy(&self) -> ToolPolicy {
        ToolPolicy::new(SideEffect::Read, Reach::Outside)
    }

    async fn call(&self, call: Call<'_>) -> Result<Output, ToolError> {
        let Query { query } = call.parse()?;
        let all = self.memories.visible(call.run).await.map_err(unreachable)?;
        let order = match query.filter(|query| !query.trim().is_empty()) {
            Some(query) => ranked(&all, &query),
            None => (0..all.len()).collect(),
        };
        let found = self.memories.show(&all, order, call.run).await;
        let found = found.map_err(unreachable)?;
        Ok(found.unwrap_or_else(|| {
            Output::trusted(match all.len() {
                0 => NO_MEMORIES.to_owned(),
                count => {
                    format!("None of your {count} memories matches. Try other words, or no query.")
                }
            })
        }))
    }
}
