use std::sync::Arc;

use bytes::Bytes;
use nightdesk_core::problems::Problems;
use nightdesk_host::environment::Environment;
use nightdesk_host::setting::Setting;
use nightdesk_host::source::{Sample, Source};
use schemars::JsonSchema;
use serde::Deserialize;

use super::api::WebApi;
use super::listener::Listener;
use super::message;
use crate::chat::allow::{self, Service, UserId};
use crate::chat::api::Api;
use crate::chat::filter::Filter;
use crate::chat::inbox;

#[derive(Clone, Debug, Deserialize, JsonSchema)]
pub struct SlackConfig {
    /// An app-level token ("xapp-...") with the scope connections:write; required.
    pub app_token: Setting,
    /// The bot's token ("xoxb-..."); required.
    token: Setting,
    /// The ids of the users who may start runs, or ["*"] for anyone; required.
    #[serde(default)]
    allow: Vec<UserId>,
    /// Whether a channel's messages start runs only if they mention the bot or follow a mention in its thread; default true.
    mentions_only: Option<bool>,
    /// The Web API's address; default "https://slack.com/api".
    base_url: Option<Setting>,
}

impl SlackConfig {
    pub fn check(&self, problems: &mut Problems) {
        allow::check(&self.allow, Service::Slack, "type", problems);
        if let Some(url) = &self.base_url {
            url.check_url(&mut problems.at("base_url"));
        }
    }

    /// Reads its secrets, and does not use the network.
    pub fn connect(
        &self,
        name: &str,
        environment: &Environment,
    ) -> anyhow::Result<Arc<dyn Source>> {
        let api = WebApi {
            api: Api::new(environment, self.base_url.as_ref(), "https://slack.com/api")?,
            app_token: environment.secret(&self.app_token)?,
            token: environment.secret(&self.token)?,
        };
        Ok(Arc::new(Listener {
            trigger: name.to_owned(),
            api: Arc::new(api),
            allow: self.allow.clone(),
            mentions_only: self.filter().mentions_only,
            clock: environment.clock.clone(),
        }))
    }

    /// The event that a saved `event_callback` would be.
    pub fn sample(
        &self,
        name: &str,
        environment: &Environment,
        body: Option<Bytes>,
    ) -> anyhow::Result<Sample> {
        inbox::sample(name, &*environment.clock, body.as_deref(), |payload| {
            message::read(payload, self.filter())
        })
    }

    fn filter(&self) -> Filter<'_> {
        Filter {
            allow: &self.allow,
            mentions_only: self.mentions_only.unwrap_or(true),
        }
    }
}
