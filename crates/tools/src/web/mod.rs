//! Reading the web: `fetch` and `web_search`.

mod fetch;
mod search;

use std::sync::Arc;

use anyhow::{Context, Result};
use async_trait::async_trait;
use nightdesk_core::problems::Problems;
use nightdesk_core::tool::{Offer, Reach, SideEffect};
use nightdesk_host::environment::Environment;
use nightdesk_host::tool::{Tool, Toolset};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::hosts::HostPattern;
use search::WebSearch;

pub use search::SearchConfig;

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
pub struct WebConfig {
    /// The hosts that `fetch` may reach, such as "example.com", "*.example.com", "localhost:8080",
    /// or "*" for every public one; default none.
    #[serde(default)]
    hosts: Vec<String>,
}

impl WebConfig {
    pub fn offers(&self) -> Vec<Offer> {
        [fetch::NAME, search::NAME]
            .map(|name| Offer::new(name, SideEffect::Read, Reach::Outside))
            .into()
    }

    /// `listed` is the agent's tools.
    pub fn check(&self, listed: &[String], search: Option<&SearchConfig>, problems: &mut Problems) {
        for (index, host) in self.hosts.iter().enumerate() {
            if let Err(message) = host.parse::<HostPattern>() {
                problems.at("hosts").at(index).error(message);
            }
        }
        match (has(listed, fetch::NAME), self.hosts.is_empty()) {
            (true, true) => problems.at("tools").error(
                r#"`fetch` needs `hosts`, such as ["example.com"], or ["*"] for every public host"#,
            ),
            (false, false) => problems
                .at("hosts")
                .warning("this limits `fetch` alone, which the agent does not have"),
            _ => {}
        }
        if has(listed, search::NAME) && search.is_none() {
            problems.at("tools").error(
                r#"`web_search` needs a [search] table, with `type = "searxng"` or "brave""#,
            );
        }
    }

    pub fn connect(
        &self,
        listed: &[String],
        search: Option<&SearchConfig>,
        environment: &Environment,
    ) -> Result<Arc<dyn Toolset>> {
        let mut web = Web::default();
        if has(listed, fetch::NAME) {
            web.tools.push(Arc::new(fetch::Fetch::new(&self.hosts)?));
        }
        if let Some(config) = search.filter(|_| has(listed, search::NAME)) {
            let search = Arc::new(config.connect(environment)?);
            web.tools.push(search.clone());
            web.search = Some(search);
        }
        Ok(Arc::new(web))
    }
}

fn has(listed: &[String], tool: &str) -> bool {
    listed.iter().any(|name| name == tool)
}

#[derive(Default)]
struct Web {
    tools: Vec<Arc<dyn Tool>>,
    search: Option<Arc<WebSearch>>,
}

#[async_trait]
impl Toolset for Web {
    async fn tools(&self) -> Result<Vec<Arc<dyn Tool>>> {
        Ok(self.tools.clone())
    }

    async fn probe(&self) -> Result<()> {
        if let Some(search) = &self.search {
            search
                .search("weather")
                .await
                .context("the search service failed")?;
        }
        Ok(())
    }
}
