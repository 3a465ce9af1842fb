//! Offers an MCP server's tools to agents, and keeps their list up to date.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use async_trait::async_trait;
use aws_lc_rs::digest::{SHA256, digest};
use nightdesk_core::model::ToolSpec;
use nightdesk_core::problems::suggestion;
use nightdesk_core::tool::{Briefing, LoginNeeded};
use nightdesk_host::opaque::Opaque;
use nightdesk_host::tool::{RunContext, Tool, Toolset};
use rmcp::model;
use tokio::sync::Mutex;
use tokio::time::{Instant, timeout};

use super::guidance::Guidance;
use super::oauth::Outage;
use super::server::Server;
use super::tool::McpTool;
use super::{McpConfig, SEPARATOR, plain, schema};

/// The tools of a server that has more are looked up by the model, and not all sent to it.
const MAX_SENT: usize = 20;
/// The longest tool name that every provider takes.
const MAX_NAME: usize = 64;
/// How long a list is used if its server does not say. Its notice of a change can get lost.
const USUAL_LIFE: Duration = Duration::from_mins(5);
const LONGEST_LIFE: Duration = Duration::from_hours(1);
/// The least life of a list between a run's steps, and after a failure to get a new one.
const REST: Duration = Duration::from_mins(1);
/// How long runs wait for a new list when there is an old one.
const PATIENCE: Duration = Duration::from_secs(15);

type Tools = Vec<Arc<dyn Tool>>;

pub struct Catalogue {
    server: Opaque<Arc<Server>>,
    config: McpConfig,
    guidance: Arc<Guidance>,
    known: Mutex<Option<Known>>,
}

struct Known {
    tools: Tools,
    asked: Instant,
    life: Duration,
}

impl Catalogue {
    pub fn new(server: Arc<Server>, config: McpConfig) -> Self {
        Self {
            guidance: Arc::new(Guidance::new(&server.name, config.trusted)),
            known: Mutex::default(),
            server: server.into(),
            config,
        }
    }

    /// Once the tools are known, an outage fails their calls and nothing else.
    async fn current(&self, least_life: Duration) -> Result<Tools> {
        // A list that was asked for while this waited for its turn is new enough.
        let now = Instant::now();
        let mut known = self.known.lock().await;
        let has_changed = self.server.changes.take();
        let Some(old) = &mut *known else {
            return Ok(known.insert(self.fetch().await?).tools.clone());
        };
        if has_changed || now > old.asked + old.life.max(least_life) {
            let fetched = timeout(PATIENCE, self.fetch()).await;
            let name = &self.server.name;
            match fetched.unwrap_or_else(|_| {
                Err(anyhow!("the MCP server `{name}` is slow to list its tools"))
            }) {
                Ok(new) => *old = new,
                Err(error) if error.is::<LoginNeeded>() && least_life.is_zero() => {
                    return Err(error);
                }
                Err(error) => {
                    tracing::warn!("{error:#}");
                    (old.asked, old.life) = (Instant::now(), REST);
                }
            }
        }
        Ok(old.tools.clone())
    }

    async fn fetch(&self) -> Result<Known> {
        let asked = Instant::now();
        let listing = self.server.list().await?;
        if self.config.instructions {
            self.guidance.set(listing.instructions.as_deref());
        }
        let mut listed = listing.tools;
        // A fixed order keeps prompts cacheable. A name that needs no change keeps it in a clash.
        listed.sort_by_cached_key(|tool| (plain(&tool.name) != tool.name, tool.name.clone()));
        listed.dedup_by(|a, b| a.name == b.name);
        let (is_deferred, mut taken) = (listed.len() > MAX_SENT, HashSet::new());
        let adopt = |tool: model::Tool| -> Arc<dyn Tool> {
            Arc::new(McpTool {
                spec: ToolSpec {
                    name: full_name(&self.server.name, &tool.name, &mut taken),
                    description: tool
                        .description
                        .map(Into::into)
                        .or(tool.title)
                        .unwrap_or_default(),
                    parameters: schema::current(&tool.input_schema),
                },
                policy: self.config.policy(&tool.name),
                own_name: tool.name.into_owned(),
                is_deferred,
                trusted: self.config.trusted,
                server: self.server.clone().into(),
                guidance: self.guidance.clone(),
            })
        };
        Ok(Known {
            tools: listed.into_iter().map(adopt).collect(),
            life: listing.life.unwrap_or(USUAL_LIFE).min(LONGEST_LIFE),
            asked,
        })
    }
}

#[async_trait]
impl Toolset for Catalogue {
    async fn tools(&self) -> Result<Tools> {
        self.current(REST).await
    }

    /// A run that would lack a login waits before it spends anything.
    async fn prepare(&self, run: &RunContext, _task: &str) -> Result<Briefing> {
        self.server.take_token().await?;
        self.current(Duration::ZERO).await?;
        Ok(self.guidance.brief(run))
    }

    fn is_outage(&self, error: &anyhow::Error) -> bool {
        error.is::<Outage>()
    }

    async fn probe(&self) -> Result<()> {
        let names: Vec<String> = self
            .server
            .list()
            .await?
            .tools
            .iter()
            .map(|tool| plain(&tool.name))
            .collect();
        for name in self.config.effects.keys() {
            ensure!(
                names.contains(&plain(name)),
                "`effects` names `{name}`, which the server does not have; {}",
                suggestion(name, &names)
            );
        }
        Ok(())
    }
}

fn full_name(server: &str, tool: &str, taken: &mut HashSet<String>) -> String {
    let mut name = format!("{server}{SEPARATOR}{}", plain(tool));
    if name.len() > MAX_NAME || taken.contains(&name) {
        let mark = hex::encode(&digest(&SHA256, tool.as_bytes()).as_ref()[..4]);
        name.truncate(name.floor_char_boundary(MAX_NAME - mark.len() - 1));
        name = format!("{name}_{mark}");
    }
    taken.insert(name.clone());
    name
}
