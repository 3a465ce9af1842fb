//! An agent, ready to work.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use nightdesk_triggers::support::Site;
use serde_json::json;
use strum::VariantArray;

use super::Parts;
use super::vault::StoreVault;
use crate::config::{AgentConfig, Config};
use crate::model::ToolSpec;
use crate::store::Store;
use crate::tools::gate::Gate;
use crate::tools::own::Own;
use crate::tools::sandbox::Sandbox;
use crate::tools::{Tool, Toolset, files, mcp};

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
        site: &Site,
        store: &Arc<dyn Store>,
    ) -> Result<Self> {
        let all = &parts.config;
        let config = all.agents[name].clone();
        let (powers, listed, gate) = (&config.powers, config.powers.listed(), Gate::new(&config));
        let sandbox = powers.sandbox.connect(site, &all.private_paths())?;

        let declared = all.tools.iter().filter(|(name, _)| listed.contains(name));
        let declared = declared.map(|(name, tool)| {
            tool.connect(name, site)
                .with_context(|| format!("tools.{name}"))
        });
        let recall = powers.recall.connect(
            name,
            &listed,
            site,
            store.clone(),
            &all.models,
            all.private_paths(),
        )?;
        let mut toolsets: Vec<Arc<dyn Toolset>> = vec![
            Arc::new(declared.collect::<Result<Vec<_>>>()?),
            files::toolset(),
            powers.web.connect(&listed, all.search.as_ref(), site)?,
            recall.clone(),
        ];
        if powers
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
            .filter(|_| powers.repository.is_used(&listed))
        {
            let kept_for = CHECKOUT_IN_USE + all.daemon.retention.0;
            let vault = StoreVault::on(store.clone()).expiring(kept_for, site.clock.clone());
            let site = Site {
                vault: Arc::new(vault),
                ..site.clone()
            };
            toolsets.push(
                powers
                    .repository
                    .connect(&listed, github, &sandbox, &site)?,
            );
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
            .map(|setting| site.text(setting));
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
