//! An agent, ready to work.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use nightdesk_core::model::ToolSpec;
use nightdesk_core::tool::own::Own;
use nightdesk_host::environment::Environment;
use nightdesk_host::store::Store;
use nightdesk_host::tool::{Tool, Toolset};
use nightdesk_tools::sandbox::Sandbox;
use nightdesk_tools::{files, mcp};
use serde_json::json;
use strum::VariantArray;

use super::Parts;
use super::vault::StoreVault;
use crate::config::{AgentConfig, Config};
use crate::worker::gate::Gate;

/// A checkout's record must outlast its run's waits and continuations, and the `retention` after
/// them in which the run can be retried.
const CHECKOUT_IN_USE: Duration = Duration::from_hours(90 * 24);

pub struct Agent {
    pub config: AgentConfig,
    pub instructions: String,
    pub gate: Gate,
    pub sandbox: Sandbox,
    pub toolsets: Vec<Arc<dyn Toolset>>,
    /// Among the `toolsets`: memory, knowledge and skills.
    pub recall: Arc<dyn Toolset>,
    own_specs: Vec<ToolSpec>,
}

impl Agent {
    pub(super) fn connect(
        name: &str,
        parts: &Parts,
        environment: &Environment,
        store: &Arc<dyn Store>,
    ) -> Result<Self> {
        let all = &parts.config;
        let config = all.agents[name].clone();
        let (permissions, listed, gate) = (
            &config.permissions,
            config.permissions.listed(),
            Gate::new(&config),
        );
        let sandbox = permissions
            .sandbox
            .connect(environment, &all.private_paths())?;

        let declared = all.tools.iter().filter(|(name, _)| listed.contains(name));
        let declared = declared.map(|(name, tool)| {
            tool.connect(name, environment)
                .with_context(|| format!("tools.{name}"))
        });
        let embedder = permissions.recall.embedding_model().map(|model| {
            all.models[model]
                .connect_embedder(environment)
                .with_context(|| format!("the model `{model}`"))
        });
        let recall = permissions.recall.connect(
            name,
            &listed,
            environment,
            store.clone(),
            embedder.transpose()?,
            all.private_paths(),
        )?;
        let mut toolsets: Vec<Arc<dyn Toolset>> = vec![
            Arc::new(declared.collect::<Result<Vec<_>>>()?),
            files::toolset(),
            permissions
                .web
                .connect(&listed, all.search.as_ref(), environment)?,
            recall.clone(),
        ];
        if permissions
            .sandbox
            .offers()
            .iter()
            .any(|offer| gate.grants(&offer.name))
            || !config.check.is_empty()
        {
            toolsets.push(sandbox.toolset());
        }
        if let Some(github) = parts
            .github
            .as_ref()
            .filter(|_| permissions.repository.is_used(&listed))
        {
            let kept_for = CHECKOUT_IN_USE + all.daemon.retention.0;
            let vault = StoreVault::on(store.clone()).expiring(kept_for, environment.clock.clone());
            let environment = Environment {
                vault: Arc::new(vault),
                ..environment.clone()
            };
            toolsets.push(permissions.repository.connect(
                &listed,
                github,
                &sandbox,
                &environment,
            )?);
        }
        let is_listed = |server: &str| {
            listed
                .iter()
                .any(|tool| mcp::server_of(tool) == Some(server))
        };
        toolsets.extend(
            parts
                .mcp
                .iter()
                .filter(|(server, _)| is_listed(server))
                .map(|(_, tools)| tools.clone()),
        );

        let instructions = config
            .instructions
            .as_ref()
            .map(|setting| environment.text(setting));
        let own = Own::VARIANTS.iter().filter(|own| gate.grants(own.name()));
        Ok(Self {
            instructions: instructions
                .transpose()
                .context("instructions")?
                .unwrap_or_default()
                .replace("\r\n", "\n"),
            own_specs: own.map(|own| own_spec(*own, &config, all)).collect(),
            config,
            gate,
            sandbox,
            toolsets,
            recall,
        })
    }

    /// The same agent with other tools, which may stand in for the harness's own.
    #[must_use]
    pub fn with_tools(&self, tools: Arc<dyn Toolset>) -> Self {
        Self {
            config: self.config.clone(),
            instructions: self.instructions.clone(),
            gate: Gate::new(&self.config),
            sandbox: self.sandbox.clone(),
            toolsets: vec![tools],
            recall: self.recall.clone(),
            own_specs: self.own_specs.clone(),
        }
    }

    /// Without those of a family that is out of reach, and without the harness's own.
    pub async fn tools_at_hand(&self) -> Vec<Arc<dyn Tool>> {
        self.families()
            .await
            .into_iter()
            .flatten()
            .flatten()
            .collect()
    }

    async fn families(&self) -> Vec<Result<Vec<Arc<dyn Tool>>>> {
        let mut families = Vec::new();
        for toolset in &self.toolsets {
            let mut family = toolset.tools().await;
            family
                .iter_mut()
                .for_each(|tools| tools.retain(|tool| self.gate.grants(&tool.spec().name)));
            families.push(family);
        }
        families
    }

    /// What a new run's model is told about.
    pub async fn specs(&self) -> Result<Vec<ToolSpec>> {
        let families = self
            .families()
            .await
            .into_iter()
            .collect::<Result<Vec<_>>>()?;
        let (deferred, shown): (Vec<_>, Vec<_>) = families
            .into_iter()
            .flatten()
            .partition(|tool| tool.is_deferred());
        let catalogue = [Own::FindTools, Own::UseTool]
            .into_iter()
            .filter(|_| !deferred.is_empty());
        let specs = shown
            .iter()
            .map(|tool| tool.spec())
            .filter(|spec| !self.own_specs.contains(spec))
            .chain(catalogue.map(|own| own.spec()));
        Ok(specs.chain(&self.own_specs).cloned().collect())
    }
}

fn own_spec(own: Own, agent: &AgentConfig, config: &Config) -> ToolSpec {
    let mut spec = own.spec().clone();
    if own == Own::Delegate {
        spec.parameters["properties"]["agent"]["enum"] = json!(agent.delegates);
        for name in &agent.delegates {
            if let Some(description) = config
                .agents
                .get(name)
                .and_then(|other| other.description.as_ref())
            {
                spec.description += &format!("\n- {name}: {description}");
            }
        }
    }
    spec
}
