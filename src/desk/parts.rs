//! A config, with its secrets read and its edges connected. A reload replaces it whole.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anyhow::{Context, Result, anyhow};
use nightdesk_channels::log::LogSettings;
use nightdesk_forges::github::GitHub;
use nightdesk_host::channel::{Channel, ChannelSettings};
use nightdesk_host::environment::Environment;
use nightdesk_host::model::Model;
use nightdesk_host::store::Store;
use nightdesk_host::tool::Toolset;
use nightdesk_tools::mcp;
use url::Url;

use super::{Agent, SetupError};
use crate::config::{ChannelConfig, Config};
use crate::outbox::alerts;

/// Which parts a command needs. It works without the secrets of the others.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Need<'a> {
    Nothing,
    /// What this agent's runs use, but for channels.
    Agent(&'a str),
    Trigger(&'a str),
    Everything,
}

pub struct Parts {
    pub config: Config,
    pub agents: BTreeMap<String, Arc<Agent>>,
    pub models: BTreeMap<String, Arc<dyn Model>>,
    pub channels: BTreeMap<String, Arc<dyn Channel>>,
    pub mcp: BTreeMap<String, Arc<dyn Toolset>>,
    pub github: Option<GitHub>,
    pub public_url: Option<Url>,
}

impl Parts {
    /// Reports every part that fails, not only the first.
    pub fn connect(
        config: Config,
        need: Need,
        environment: &Environment,
        store: &Arc<dyn Store>,
    ) -> Result<Self, SetupError> {
        let wanted = Wanted::of(&config, need);
        let mut errors = Vec::new();
        let github = config.github.as_ref().filter(|_| wanted.github);
        let github = attempt(
            "github",
            &mut errors,
            github.map(|table| table.client(environment)),
        );
        let mut parts = Self {
            agents: BTreeMap::new(),
            models: connect_all("models", &wanted.models, &mut errors, |name| {
                config.models[name].connect(environment)
            }),
            channels: connect_all("channels", &wanted.channels, &mut errors, |name| {
                connect_channel(&config.channels[name], github.as_ref(), environment)
            }),
            mcp: connect_all("mcp", &wanted.mcp, &mut errors, |name| {
                config.mcp[name].connect(name, environment)
            }),
            github,
            public_url: attempt(
                "daemon.public_url",
                &mut errors,
                config
                    .daemon
                    .public_url
                    .as_ref()
                    .filter(|_| !wanted.channels.is_empty())
                    .map(|url| environment.url(url)),
            ),
            config,
        };
        if errors.is_empty() {
            let connect =
                |name: &str| Agent::connect(name, &parts, environment, store).map(Arc::new);
            parts.agents = connect_all("agents", &wanted.agents, &mut errors, connect);
        }
        let log = attempt(
            "log",
            &mut errors,
            Some(LogSettings::default().connect(environment)),
        );
        parts
            .channels
            .extend(log.map(|log| (alerts::LOG.to_owned(), log)));
        match errors.is_empty() {
            true => Ok(parts),
            false => Err(SetupError(anyhow!(errors.join("\n")))),
        }
    }
}

#[derive(Default)]
struct Wanted {
    agents: BTreeSet<String>,
    models: BTreeSet<String>,
    channels: BTreeSet<String>,
    mcp: BTreeSet<String>,
    github: bool,
}

impl Wanted {
    fn of(config: &Config, need: Need) -> Self {
        let mut wanted = Self::default();
        match need {
            Need::Nothing => {}
            Need::Everything => {
                wanted.agents.extend(config.agents.keys().cloned());
                wanted.channels.extend(config.channels.keys().cloned());
                wanted.github = true;
            }
            Need::Agent(name) => wanted
                .agents
                .extend(config.team(name).into_iter().map(str::to_owned)),
            Need::Trigger(name) => {
                if let Some(trigger) = config.triggers.get(name) {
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
            wanted.github |= agent.permissions.repository.is_used(&listed);
        }
        if matches!(need, Need::Agent(_)) {
            wanted.channels.clear();
        }
        wanted.github |= wanted
            .channels
            .iter()
            .any(|name| matches!(config.channels.get(name), Some(ChannelConfig::GitHub)));
        wanted
    }
}

fn connect_channel(
    channel: &ChannelConfig,
    github: Option<&GitHub>,
    environment: &Environment,
) -> Result<Arc<dyn Channel>> {
    match (channel, github) {
        // One client, so that tools and channel share its tokens and its pace.
        (ChannelConfig::GitHub, Some(github)) => Ok(Arc::new(github.clone())),
        _ => channel
            .settings(None)
            .context("it needs a working [github] table")?
            .connect(environment),
    }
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
