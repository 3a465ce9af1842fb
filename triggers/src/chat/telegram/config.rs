use std::sync::Arc;

use bytes::Bytes;
use nightdesk_core::problems::Problems;
use nightdesk_host::environment::Environment;
use nightdesk_host::setting::Setting;
use nightdesk_host::source::{Sample, Source};
use schemars::JsonSchema;
use serde::Deserialize;

use super::api::BotApi;
use super::message;
use super::poller::Poller;
use crate::chat::allow::{self, Service, UserId};
use crate::chat::api::Api;
use crate::chat::filter::Filter;
use crate::chat::inbox;

#[derive(Clone, Debug, Deserialize, JsonSchema)]
pub struct TelegramConfig {
    /// The bot's token, from BotFather; required.
    pub token: Setting,
    /// The ids of the users who may start runs, or ["*"] for anyone; required.
    #[serde(default)]
    allow: Vec<UserId>,
    /// Whether a group's messages start runs only if they mention the bot, answer it or are commands; default true.
    mentions_only: Option<bool>,
    /// The Bot API's address; default "https://api.telegram.org".
    base_url: Option<Setting>,
}

impl TelegramConfig {
    pub fn check(&self, problems: &mut Problems) {
        allow::check(&self.allow, Service::Telegram, "type", problems);
        if let Some(url) = &self.base_url {
            url.check_url(&mut problems.at("base_url"));
        }
    }

    /// Reads its secret, and does not use the network.
    pub fn connect(
        &self,
        name: &str,
        environment: &Environment,
    ) -> anyhow::Result<Arc<dyn Source>> {
        let usual = "https://api.telegram.org";
        let api = BotApi {
            api: Api::new(environment, self.base_url.as_ref(), usual)?,
            token: environment.secret(&self.token)?,
        };
        Ok(Arc::new(Poller {
            trigger: name.to_owned(),
            api: Arc::new(api),
            allow: self.allow.clone(),
            mentions_only: self.filter().mentions_only,
            clock: environment.clock.clone(),
        }))
    }

    /// The event that a saved update would be.
    pub fn sample(
        &self,
        name: &str,
        environment: &Environment,
        body: Option<Bytes>,
    ) -> anyhow::Result<Sample> {
        inbox::sample(name, &*environment.clock, body.as_deref(), |update| {
            message::read(update, self.filter(), None)
        })
    }

    fn filter(&self) -> Filter<'_> {
        Filter {
            allow: &self.allow,
            mentions_only: self.mentions_only.unwrap_or(true),
        }
    }
}
