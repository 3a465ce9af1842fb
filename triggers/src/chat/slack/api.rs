//! The methods of Slack's Web API that a trigger calls.

use nightdesk_core::text::excerpt;
use nightdesk_host::http;
use serde_json::{Value, json};
use url::Url;

use crate::chat::api::{Answer, Api};
use crate::chat::fault::Fault;

const PASSING_ERRORS: &[&str] = &[
    "ratelimited",
    "rate_limited",
    "internal_error",
    "fatal_error",
    "service_unavailable",
    "request_timeout",
];
const TOKEN_ERRORS: &[&str] = &[
    "invalid_auth",
    "not_authed",
    "token_revoked",
    "token_expired",
    "account_inactive",
    "not_allowed_token_type",
    "missing_scope",
];

pub struct WebApi {
    pub api: Api,
    pub app_token: String,
    pub token: String,
}

impl WebApi {
    /// As the bot.
    pub async fn call(&self, method: &str, arguments: &Value) -> Result<Answer<Value>, Fault> {
        let advice = "check `token`, which is the Bot User OAuth Token";
        self.call_with(&self.token, advice, method, arguments).await
    }

    /// The address of one socket, as HTTP names it. It holds a ticket, so it is a secret.
    pub async fn socket_url(&self) -> Result<Url, Fault> {
        let advice = "check `app_token`, an app-level token with the scope connections:write";
        let (method, none) = ("apps.connections.open", json!({}));
        let answer = (self.call_with(&self.app_token, advice, method, &none)).await?;
        let url = answer.body["url"].as_str().unwrap_or_default();
        let url = match url.split_once("://") {
            Some(("wss", rest)) => Url::parse(&format!("https://{rest}")).ok(),
            Some(("ws", rest)) if self.api.base.scheme() == "http" => {
                Url::parse(&format!("http://{rest}")).ok()
            }
            _ => None,
        };
        url.ok_or_else(|| Fault::passing("Slack gave no address of a secure socket"))
    }

    async fn call_with(
        &self,
        token: &str,
        advice: &str,
        method: &str,
        arguments: &Value,
    ) -> Result<Answer<Value>, Fault> {
        let request = self.api.post(&[method]).bearer_auth(token).json(arguments);
        let answer: Answer<Value> = self.api.ask(request).await?;
        // Slack reports failures with status 200.
        if answer.body["ok"] == true {
            return Ok(answer);
        }
        let code = answer.body["error"].as_str();
        let said = excerpt(code.unwrap_or("no error code"), 100);
        let reason = format!("Slack answered {method} with {said}");
        Err(match code {
            Some(code) if TOKEN_ERRORS.contains(&code) => {
                self.api.refused(token, format!("{reason}; {advice}"))
            }
            Some(code) if !PASSING_ERRORS.contains(&code) => Fault::Lasting(reason),
            _ => Fault::Passing(reason, http::retry_after(&answer.headers)),
        })
    }
}
