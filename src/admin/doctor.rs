//! Tries each model, source, channel and agent's tools, without sending anything.

use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use axum::Json;
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, join_all};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Reply, Shared};
use crate::config::Config;
use crate::daemon::triggers::{Connected, connect};
use crate::desk::{Desk, Need, Parts};
use crate::tools::mcp;

const PATIENCE: Duration = Duration::from_mins(1);

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Examination {
    /// Its table in the config, such as `models.default`.
    pub part: String,
    /// What is wrong and how to mend it; absent if all is well.
    pub problem: Option<String>,
}

pub async fn examine(desk: Shared) -> Reply<Vec<Examination>> {
    let (parts, desk) = (desk.parts(), &desk.0);
    let (config, site) = (&parts.config, &desk.site);
    let mut probes: Vec<(String, BoxFuture<Result<()>>)> = Vec::new();
    // An embedding model cannot chat; the tools that use it try it.
    let embeds = |name: &str| {
        config
            .agents
            .values()
            .any(|agent| agent.powers.recall.embedding_model() == Some(name))
    };
    for (name, model) in config.models.iter().filter(|(name, _)| !embeds(name)) {
        probes.push((
            format!("models.{name}"),
            async move { model.connect(site)?.probe().await }.boxed(),
        ));
    }
    for (name, trigger) in &config.triggers {
        let probe = async move {
            match connect(desk, name, &trigger.kind)? {
                Connected::Source(source) => source.probe().await,
                Connected::Hook(_) => Ok(()),
            }
        };
        probes.push((format!("triggers.{name}"), probe.boxed()));
    }
    for name in config.channels.keys() {
        let probe = async move {
            let channel = config
                .channel(name)
                .context("it needs a [github] table")?
                .connect(site)?;
            channel.probe().await
        };
        probes.push((format!("channels.{name}"), probe.boxed()));
    }
    if let Some(github) = &config.github {
        probes.push((
            "github".to_owned(),
            async move { github.client(site)?.probe().await }.boxed(),
        ));
    }
    for name in config.agents.keys().filter(|name| !name.contains('.')) {
        probes.push((
            format!("agents.{name}"),
            probe_tools(desk, config, name).boxed(),
        ));
    }
    let examine = |(part, probe)| async move {
        let outcome = tokio::time::timeout(PATIENCE, probe).await;
        let outcome: Result<()> =
            outcome.unwrap_or_else(|_| Err(anyhow!("it gave no answer within a minute")));
        let problem = outcome
            .err()
            .map(|error| site.secrets.mask(&format!("{error:#}")).into_owned());
        Examination { part, problem }
    };
    Ok(Json(join_all(probes.into_iter().map(examine)).await))
}

async fn probe_tools(desk: &Desk, config: &Config, name: &str) -> Result<()> {
    let agent = match desk.parts().agents.get(name) {
        Some(agent) => agent.clone(),
        None => Parts::connect(config.clone(), Need::Agent(name), &desk.site, &desk.store)?.agents
            [name]
            .clone(),
    };
    for toolset in &agent.toolsets {
        toolset.probe().await?;
    }
    let (at_hand, mut missing) = (agent.tools_at_hand().await, agent.config.powers.listed());
    missing.retain(|tool| {
        mcp::server_of(tool).is_some()
            && !tool.ends_with('*')
            && !at_hand.iter().any(|other| other.spec().name == *tool)
    });
    anyhow::ensure!(
        missing.is_empty(),
        "its MCP server has no tool {}",
        missing.join(", ")
    );
    Ok(())
}
