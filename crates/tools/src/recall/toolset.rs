//! One agent's sources, and what they add to the start of a run.

use std::sync::Arc;

use anyhow::Result;
use async_trait::async_trait;
use nightdesk_core::tool::Briefing;
use nightdesk_host::tool::{RunContext, Tool, Toolset};

use super::knowledge::Knowledge;
use super::memory_tools::Memories;
use super::skills::Skills;

pub const MEMORIES_HEADING: &str = "Your memories from earlier runs:\n";
pub const PASSAGES_HEADING: &str = "Passages from your knowledge that may help:\n\n";
const PRELOADED_PASSAGES: usize = 3;

#[derive(Default)]
pub struct Sources {
    pub tools: Vec<Arc<dyn Tool>>,
    pub preloaded_memories: Option<Memories>,
    pub knowledge: Option<Arc<Knowledge>>,
    pub preloads_knowledge: bool,
    pub skills: Option<Arc<Skills>>,
}

#[async_trait]
impl Toolset for Sources {
    async fn tools(&self) -> Result<Vec<Arc<dyn Tool>>> {
        Ok(self.tools.clone())
    }

    async fn prepare(&self, run: &RunContext, task: &str) -> Result<Briefing> {
        let mut briefing = Briefing::default();
        let mut notes = Vec::new();
        if let Some(skills) = &self.skills {
            briefing.instructions = skills.catalogue().await?;
        }
        if let Some(memories) = &self.preloaded_memories
            && let Some(found) = memories.preload(run, task).await?
        {
            notes.push(format!("{MEMORIES_HEADING}{}", found.text));
            (briefing.untrusted, briefing.is_private) = (found.untrusted, found.is_private);
        }
        if let Some(knowledge) = self.knowledge.as_ref().filter(|_| self.preloads_knowledge)
            && let Some(passages) = knowledge
                .search(task, PRELOADED_PASSAGES, &*run.budget)
                .await?
        {
            notes.push(format!("{PASSAGES_HEADING}{passages}"));
        }
        briefing.notes = notes.join("\n\n");
        Ok(briefing)
    }

    async fn probe(&self) -> Result<()> {
        if let Some(skills) = &self.skills {
            skills.probe().await?;
        }
        if let Some(knowledge) = &self.knowledge {
            knowledge.probe().await?;
        }
        Ok(())
    }
}
