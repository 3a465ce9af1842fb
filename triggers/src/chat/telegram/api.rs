//! Calls of Telegram's Bot API.

use std::time::Duration;

use nightdesk_core::text::excerpt;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::chat::api::{Api, TIMEOUT};
use crate::chat::fault::Fault;

pub const HAS_WEBHOOK: &str = "the bot has a webhook, so Telegram refuses polling; \
    remove it with the Bot API's deleteWebhook, or use a webhook trigger";
pub const HAS_RIVAL: &str =
    "another program polls this Telegram bot too, and takes some of its messages; stop it";
const LONGEST_WAIT: Duration = Duration::from_hours(24);

pub struct BotApi {
    pub api: Api,
    pub token: String,
}

#[derive(Deserialize)]
struct Verdict<T> {
    result: Option<T>,
    error_code: Option<u16>,
    #[serde(default)]
    description: String,
    #[serde(default)]
    parameters: Value,
}

impl BotApi {
    pub async fn call<T: DeserializeOwned>(
        &self,
        method: &str,
        arguments: &Value,
    ) -> Result<T, Fault> {
        let held_for = Duration::from_secs(arguments["timeout"].as_u64().unwrap_or_default());
        let request = self.api.post(&[&format!("bot{}", self.token), method]);
        let request = request.timeout(held_for + TIMEOUT).json(arguments);
        let verdict: Verdict<T> = self.api.ask(request).await?.body;
        if let Some(result) = verdict.result {
            return Ok(result);
        }
        let said = excerpt(&verdict.description.replace(&self.token, ""), 200);
        let reason = format!("Telegram answered {method} with \"{said}\"");
        Err(match verdict.error_code {
            Some(401 | 404) => (self.api).refused(&self.token, format!("{reason}; check `token`")),
            Some(409) if said.contains("webhook") => Fault::Lasting(HAS_WEBHOOK.to_owned()),
            Some(409) => Fault::passing(HAS_RIVAL),
            Some(400 | 403) => Fault::Lasting(reason),
            _ => {
                let asked = verdict.parameters["retry_after"].as_u64();
                let asked = asked.map(|seconds| Duration::from_secs(seconds).min(LONGEST_WAIT));
                Fault::Passing(reason, asked)
            }
        })
    }
}
