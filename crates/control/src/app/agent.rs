//! Connects one agent's tools.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use nightdesk_config::Config;
use nightdesk_config::policy::gate;
use nightdesk_engine::AgentTools;
use nightdesk_forges::Forges;
use nightdesk_host::environment::Environment;
use nightdesk_host::store::Store;
use nightdesk_host::tool::Toolset;
use nightdesk_tools::{files, mcp};

use super::vault::StoreVault;

/// A checkout's record must outlast its run's waits and continuations, and the `retention` after
/// them in which the run can be retried.
const CHECKOUT_IN_USE: Duration = Duration::from_hours(90 * 24);

pub(super) struct Agent {
    pub tools: AgentTools,
    /// Among its tools: memory, knowledge and skills.
    pub recall: Arc<dyn Toolset>,
    pub instructions: String,
}

impl Agent {
    pub fn connect(
        name: &str,
        all: &Config,
        forges: &Forges,
        servers: &BTreeMap<String, Arc<dyn Toolset>>,
        environment: &Environment,
        store: &Arc<dyn Store>,
    ) -> Result<Self> {
        let config = &all.agents[name];
        let (permissions, listed, gate) = (
            &config.permissions,
            config.permissions.listed(),
            gate(config),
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
        let kept_for = CHECKOUT_IN_USE + all.daemon.retention.0;
        let vault = StoreVault::on(store.clone()).expiring(kept_for, environment.clock.clone());
        let expiring = Environment {
            vault: Arc::new(vault),
            ..environment.clone()
        };
        toolsets.extend(permissions.repository.connect(
            &listed,
            &config.check,
            forges,
            &sandbox,
            &expiring,
        ));
        let is_listed = |server: &str| {
            listed
                .iter()
                .any(|tool| mcp::server_of(tool) == Some(server))
        };
        toolsets.extend(
            servers
                .iter()
                .filter(|(server, _)| is_listed(server))
                .map(|(_, tools)| tools.clone()),
        );

        let reads_code = ["read_file", "shell"].iter().any(|it| gate.grants(it));
        if reads_code && config.steps.is_empty() {
            toolsets.push(Arc::new(files::Guidance));
        }

        let instructions = config
            .instructions
            .as_ref()
            .map(|setting| environment.text(setting));
        Ok(Self {
            instructions: instructions
                .transpose()
                .context("instructions")?
                .unwrap_or_default()
                .replace("\r\n", "\n"),
            tools: AgentTools {
                toolsets,
                checker: Arc::new(sandbox),
            },
            recall,
        })
    }
}
