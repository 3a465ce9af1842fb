//! The keys of an agent's table that say what it can draw on.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result};
use nightdesk_core::problems::Problems;
use nightdesk_core::tool::{Offer, Reach, SideEffect};
use nightdesk_host::environment::Environment;
use nightdesk_host::model::Embedder;
use nightdesk_host::store::Store;
use nightdesk_host::tool::Toolset;
use schemars::JsonSchema;
use serde::Deserialize;

use super::knowledge::{self, Knowledge, Vectors};
use super::memory_tools::{self, Memories, MemoryScope, Recall, Remember};
use super::past_runs::{self, SearchRuns};
use super::skills::{self, Skills};
use super::toolset::Sources;

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct RecallConfig {
    /// Whose a new memory is. Default: "sender".
    memory: MemoryScope,
    /// Documents, text files and folders that `search_knowledge` searches. Default: none.
    knowledge: Vec<PathBuf>,
    /// An embedding model, with which knowledge is also ranked by meaning. Default: none.
    embedding: Option<String>,
    /// Folders of skills in the Agent Skills format, which `load_skill` loads. Default: none.
    skills: Vec<PathBuf>,
    /// What is looked up for the task and added to it at a run's start. Default: nothing.
    preload: Vec<Preload>,
    /// The triggers whose runs `search_runs` sees. Default: none.
    past_runs: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Preload {
    Memory,
    Knowledge,
}

impl RecallConfig {
    pub fn offers(&self) -> Vec<Offer> {
        let read = |name| Offer::new(name, SideEffect::Read, Reach::Outside);
        let mut offers = vec![
            Offer::new(
                memory_tools::REMEMBER,
                SideEffect::Idempotent,
                Reach::Outside,
            ),
            read(memory_tools::RECALL),
            read(past_runs::TOOL),
        ];
        for (name, paths) in [
            (knowledge::TOOL, &self.knowledge),
            (skills::TOOL, &self.skills),
        ] {
            if !paths.is_empty() {
                offers.push(Offer {
                    implied: true,
                    ..read(name)
                });
            }
        }
        offers
    }

    pub fn check(
        &self,
        listed: &[String],
        models: &[&str],
        triggers: &[&str],
        problems: &mut Problems,
    ) {
        let lists = |tool: &str| listed.iter().any(|name| name == tool);
        let preloads = |what| self.preload.contains(&what);
        if let Some(model) = &self.embedding {
            problems
                .at("embedding")
                .require_known("model", model, models);
            if self.knowledge.is_empty() {
                problems
                    .at("embedding")
                    .warning("has no effect without `knowledge`");
            }
        }
        if preloads(Preload::Knowledge) && self.knowledge.is_empty() {
            problems
                .at("preload")
                .error(r#"there is nothing to preload; add `knowledge = ["docs/"]`"#);
        }
        if lists(memory_tools::REMEMBER)
            && !lists(memory_tools::RECALL)
            && !preloads(Preload::Memory)
        {
            problems.warning(r#"its memories are never read; add `recall` to `tools`, or `preload = ["memory"]`"#);
        }
        for (index, trigger) in self.past_runs.iter().enumerate() {
            problems
                .at("past_runs")
                .at(index)
                .require_known("trigger", trigger, triggers);
        }
        match (lists(past_runs::TOOL), self.past_runs.is_empty()) {
            (true, true) => {
                problems.error("`search_runs` would see nothing; name triggers in `past_runs`")
            }
            (false, false) => problems
                .at("past_runs")
                .warning("has no effect without `search_runs` in `tools`"),
            _ => {}
        }
    }

    pub fn connect(
        &self,
        agent: &str,
        listed: &[String],
        environment: &Environment,
        store: Arc<dyn Store>,
        embedder: Option<Box<dyn Embedder>>,
        private: Vec<PathBuf>,
    ) -> Result<Arc<dyn Toolset>> {
        for (key, paths) in [("knowledge", &self.knowledge), ("skills", &self.skills)] {
            for path in paths.iter().map(|path| environment.path(path)) {
                path.metadata()
                    .with_context(|| format!("cannot read {}, named in `{key}`", path.display()))?;
            }
        }
        let lists = |tool: &str| listed.iter().any(|name| name == tool);
        let memories = Memories {
            agent: agent.to_owned(),
            scope: self.memory,
            store: store.clone(),
            clock: environment.clock.clone(),
        };
        let mut sources = Sources::default();
        if lists(memory_tools::REMEMBER) {
            sources
                .tools
                .push(Arc::new(Remember::new(memories.clone())));
        }
        if lists(memory_tools::RECALL) {
            sources.tools.push(Arc::new(Recall::new(memories.clone())));
        }
        if lists(past_runs::TOOL) {
            sources.tools.push(Arc::new(SearchRuns::new(
                store.clone(),
                self.past_runs.clone(),
            )));
        }
        sources.preloaded_memories = self.preload.contains(&Preload::Memory).then_some(memories);
        if !self.knowledge.is_empty() {
            let vectors =
                embedder.map(|embedder| Vectors::new(embedder, store, environment.clock.clone()));
            let knowledge = Arc::new(Knowledge::new(
                environment,
                self.knowledge.clone(),
                private,
                vectors,
            ));
            sources.tools.push(knowledge.clone());
            sources.knowledge = Some(knowledge);
            sources.preloads_knowledge = self.preload.contains(&Preload::Knowledge);
        }
        if !self.skills.is_empty() {
            let skills = Arc::new(Skills::new(
                self.skills
                    .iter()
                    .map(|path| environment.path(path))
                    .collect(),
            ));
            sources.tools.push(skills.clone());
            sources.skills = Some(skills);
        }
        Ok(Arc::new(sources))
    }

    /// Whether a new memory belongs to whoever the run works for.
    pub fn keeps_memories_apart(&self, listed: &[String]) -> bool {
        self.memory == MemoryScope::Sender
            && listed.iter().any(|tool| tool == memory_tools::REMEMBER)
    }

    /// The folders of its knowledge and its skills.
    pub fn folders(&self) -> impl Iterator<Item = &PathBuf> {
        self.knowledge.iter().chain(&self.skills)
    }

    pub fn has_knowledge(&self) -> bool {
        !self.knowledge.is_empty()
    }

    pub fn has_skills(&self) -> bool {
        !self.skills.is_empty()
    }

    pub fn drop_knowledge(&mut self) {
        self.knowledge.clear();
    }

    pub fn drop_skills(&mut self) {
        self.skills.clear();
    }

    /// Whether it may be shown what other agents' runs ended with.
    pub fn sees_past_runs(&self) -> bool {
        !self.past_runs.is_empty()
    }

    /// The model that this agent uses for embeddings, and so not for conversation.
    pub fn embedding_model(&self) -> Option<&str> {
        self.embedding.as_deref()
    }
}
