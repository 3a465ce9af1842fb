//! A config, with its secrets read and its edges connected. A reload replaces it whole.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anyhow::{Context, Result, anyhow};
use nightdesk_channels::log::LogSettings;
use nightdesk_config::policy::policy;
use nightdesk_config::{ChannelConfig, Config};
use nightdesk_core::forge::ForgeKind;
use nightdesk_core::outbox::alerts;
use nightdesk_engine::Components;
use nightdesk_forges::{ForgeTables, Forges};
use nightdesk_host::channel::{Channel, ChannelSettings};
use nightdesk_host::environment::Environment;
use nightdesk_host::headers::{self, Variables};
use nightdesk_host::store::Store;
use nightdesk_host::tool::Toolset;
use nightdesk_tools::mcp;
use nightdesk_tools::run_files::RunFiles;

use super::lazy_model::LazyModel;
use crate::app::agent::Agent;

/// Which parts a command needs. It works without the secrets of the others.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Need<'a> {
    Nothing,
    /// What this agent's runs use, but for channels.
    Agent(&'a str),
    Trigger(&'a str),
    Everything,
}

/// Secrets could not be read, or the edges could not be made from the config.
#[derive(Debug, thiserror::Error)]
#[error("{0:#}")]
pub struct SetupError(pub anyhow::Error);

pub struct Wiring {
    pub config: Config,
    pub components: Components,
    pub forges: Forges,
    /// By agent: its memory, knowledge and skills.
    pub recall: BTreeMap<String, Arc<dyn Toolset>>,
}

impl Wiring {
    /// Reports every part that fails, not only the first.
    pub fn connect(
        config: Config,
        need: Need,
        environment: &Environment,
        store: &Arc<dyn Store>,
    ) -> Result<Self, SetupError> {
        let wanted = Wanted::of(&config, need);
        let mut errors = Vec::new();
        let forges: Forges = (config.forges.all())
            .filter(|table| wanted.forges.contains(&table.kind()))
            .filter_map(|table| {
                attempt(
                    table.kind().key(),
                    &mut errors,
                    Some(table.client(environment)),
                )
            })
            .collect();
        let mut models = connect_all("models", &wanted.models, &mut errors, |name| {
            config.models[name].connect(environment)
        });
        for (name, model) in &config.models {
            models
                .entry(name.clone())
                .or_insert_with(|| Arc::new(LazyModel(model.clone(), environment.clone())));
        }
        let mut channels = connect_all("channels", &wanted.channels, &mut errors, |name| {
            connect_channel(&config.channels[name], &forges, environment)
        });
        let log = attempt(
            "log",
            &mut errors,
            Some(LogSettings::default().connect(environment)),
        );
        channels.extend(log.map(|log| (alerts::LOG.to_owned(), log)));
        let servers = connect_all("mcp", &wanted.mcp, &mut errors, |name| {
            config.mcp[name].connect(name, environment)
        });
        let public_url = config
            .daemon
            .public_url
            .as_ref()
            .filter(|_| !wanted.channels.is_empty());
        let public_url = attempt(
            "daemon.public_url",
            &mut errors,
            public_url.map(|url| environment.url(url)),
        );
        // Read now, so that a missing one stops the start, and all are masked from the first event on.
        connect_all("triggers", &wanted.triggers, &mut errors, |name| {
            headers::variables(&config.triggers[name].env, environment).context("env")
        });
        let variables = config.triggers.iter().map(|(name, trigger)| {
            let (settings, environment) = (trigger.env.clone(), environment.clone());
            (
                name.clone(),
                Variables {
                    settings,
                    environment,
                },
            )
        });
        let connect =
            |name: &str| Agent::connect(name, &config, &forges, &servers, environment, store);
        let connected = if errors.is_empty() {
            connect_all("agents", &wanted.agents, &mut errors, connect)
        } else {
            BTreeMap::new()
        };
        if !errors.is_empty() {
            return Err(SetupError(anyhow!(errors.join("\n"))));
        }
        let (mut policy, mut agents, mut recall) =
            (policy(&config), BTreeMap::new(), BTreeMap::new());
        policy.daemon.public_url =
            public_url.map(|url| url.as_str().trim_end_matches('/').to_owned());
        policy.daemon.max_workspace = store.is_shared().then_some(config.daemon.max_workspace.0);
        for (name, agent) in connected {
            policy.agents.entry(name.clone()).and_modify(|own| {
                (own.is_connected, own.instructions) = (true, agent.instructions)
            });
            agents.insert(name.clone(), agent.tools);
            recall.insert(name, agent.recall);
        }
        let components = Components {
            policy: Arc::new(policy),
            agents,
            models,
            channels,
            variables: variables.collect(),
            forge: Arc::new(forges.clone()),
            files: Arc::new(RunFiles {
                data_dir: environment.data_dir.clone(),
            }),
        };
        Ok(Self {
            config,
            components,
            forges,
            recall,
        })
    }
}

#[derive(Default)]
struct Wanted {
    agents: BTreeSet<String>,
    models: BTreeSet<String>,
    channels: BTreeSet<String>,
    mcp: BTreeSet<String>,
    triggers: BTreeSet<String>,
    forges: BTreeSet<ForgeKind>,
}

impl Wanted {
    fn of(config: &Config, need: Need) -> Self {
        let mut wanted = Self::default();
        let set_up: Vec<ForgeKind> = config.forges.all().map(|table| table.kind()).collect();
        match need {
            Need::Nothing => {}
            Need::Everything => {
                wanted.agents.extend(config.agents.keys().cloned());
                wanted.channels.extend(config.channels.keys().cloned());
                wanted.triggers.extend(config.triggers.keys().cloned());
                wanted.forges.extend(ForgeKind::ALL);
            }
            Need::Agent(name) => wanted
                .agents
                .extend(config.team(name).into_iter().map(str::to_owned)),
            Need::Trigger(name) => {
                if let Some(trigger) = config.triggers.get(name) {
                    wanted.triggers.insert(name.to_owned());
                    wanted
                        .agents
                        .extend(config.team(trigger.agent()).into_iter().map(str::to_owned));
                    wanted
                        .channels
                        .extend(trigger.deliver().into_iter().map(|entry| entry.channel));
                }
            }
        }
        for agent in wanted.agents.iter().map(|name| &config.agents[name]) {
            let models = agent
                .model()
                .into_iter()
                .flat_map(|model| config.model_chain(model));
            wanted.models.extend(models.map(str::to_owned));
            let listed = agent.permissions.listed();
            let servers = listed
                .iter()
                .filter_map(|tool| mcp::server_of(tool).map(str::to_owned));
            wanted
                .mcp
                .extend(servers.filter(|server| config.mcp.contains_key(server)));
            wanted
                .channels
                .extend(agent.permissions.approvers.iter().cloned());
            wanted
                .forges
                .extend(agent.permissions.repository.forges(&listed, &set_up));
        }
        if matches!(need, Need::Agent(_)) {
            wanted.channels.clear();
        }
        let channels = wanted
            .channels
            .iter()
            .filter_map(|name| config.channels.get(name));
        wanted
            .forges
            .extend(channels.filter_map(ChannelConfig::forge));
        wanted
    }
}

fn connect_channel(
    channel: &ChannelConfig,
    forges: &Forges,
    environment: &Environment,
) -> Result<Arc<dyn Channel>> {
    // One client, so that tools and channel share its tokens and its pace.
    if let Some(forge) = channel.forge().and_then(|kind| forges.get(kind)) {
        return Ok(Arc::new(forge.clone()));
    }
    channel
        .settings(&ForgeTables::default())
        .context("its forge's table does not work")?
        .connect(environment)
}

fn attempt<T>(key: &str, errors: &mut Vec<String>, outcome: Option<Result<T>>) -> Option<T> {
    outcome?
        .map_err(|error| errors.push(format!("{key}: {error:#}")))
        .ok()
}

fn connect_all<T>(
    section: &str,
    names: &BTreeSet<String>,
    errors: &mut Vec<String>,
    connect: impl Fn(&str) -> Result<T>,
) -> BTreeMap<String, T> {
    let one = |name: &String| {
        Some((
            name.clone(),
            attempt(&format!("{section}.{name}"), errors, Some(connect(name)))?,
        ))
    };
    names.iter().filter_map(one).collect()
}
