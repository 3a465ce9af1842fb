//! What one provider refuses beyond its protocol's rules.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock, Mutex};

use jsonschema::Validator;
use serde_json::{Value, json};

use super::{Answer, FakeModel, Protocol, Seen, demand, items, string};
use crate::support::cache;

impl FakeModel {
    /// A fake of this `provider`, which also holds each request against its SDK's definition.
    pub async fn of(
        provider: &'static str,
        protocol: Protocol,
        decide: impl Fn(&Seen) -> Answer + Send + Sync + 'static,
    ) -> Self {
        let sdk = match provider {
            "groq" | "mistral" => provider,
            _ => protocol.api(),
        };
        // The others take OpenAI's request with fields of their own.
        let has_sdk = ["openai", "azure", "bedrock", "anthropic", "groq", "mistral"];
        let validator = has_sdk.contains(&provider).then(|| validator(sdk));
        Self::start(protocol, move |seen| {
            let errors = validator.iter().flat_map(|sdk| sdk.iter_errors(&seen.body));
            let errors: Vec<_> = errors.map(|error| error.to_string()).collect();
            match demand(errors.is_empty(), &errors.join("; "))
                .and(check(provider, protocol, &seen.body))
            {
                Ok(()) => decide(seen),
                Err(why) => Answer::status(400, json!({"error": {"message": why}})),
            }
        })
        .await
    }

    /// The body of a table that leaves all but the address and key to the provider's preset.
    pub fn config_of(&self, provider: &str, model: &str) -> String {
        let api = format!("api = \"{}\"", self.protocol.api());
        let config = self
            .config()
            .replace(&api, &format!("provider = \"{provider}\""));
        config.replace("\"fake-model\"", &format!("\"{model}\""))
    }
}

fn validator(sdk: &'static str) -> Arc<Validator> {
    static MADE: LazyLock<Mutex<HashMap<&str, Arc<Validator>>>> = LazyLock::new(Mutex::default);
    let make = || {
        let file = cache().join(format!("sdks/{sdk}.json"));
        let schema = std::fs::read(file).expect("tests/setup/models writes the schemas");
        Arc::new(jsonschema::validator_for(&serde_json::from_slice(&schema).unwrap()).unwrap())
    };
    MADE.lock().unwrap().entry(sdk).or_insert_with(make).clone()
}

fn check(provider: &str, protocol: Protocol, body: &Value) -> Result<(), String> {
    let messages = items(&body["messages"]);
    let mut with_calls = messages
        .iter()
        .filter(|message| message["tool_calls"].is_array());
    match provider {
        "openai" | "azure" if protocol == Protocol::Chat => {
            demand(
                body["max_tokens"].is_null(),
                "Unsupported parameter: 'max_tokens' is not supported with this model. Use 'max_completion_tokens' instead.",
            )?;
            demand(
                body["tools"].is_null() || !string(&body["model"]).starts_with("gpt-6"),
                "Function tools with reasoning_effort are not supported in /v1/chat/completions.",
            )
        }
        "mistral" => {
            let is_id = |id: &str| id.len() == 9 && id.chars().all(|c| c.is_ascii_alphanumeric());
            let mut calls = with_calls.flat_map(|message| items(&message["tool_calls"]));
            demand(
                calls.all(|call| is_id(string(&call["id"]))),
                "Tool call id must be a-z, A-Z, 0-9, with a length of 9.",
            )?;
            let is_abrupt = |pair: &[Value]| pair[0]["role"] == "tool" && pair[1]["role"] == "user";
            demand(
                !messages.windows(2).any(is_abrupt),
                "Unexpected role 'user' after role 'tool'",
            )
        }
        "deepseek" | "kimi" => demand(
            with_calls.all(|message| message["reasoning_content"].is_string()),
            "reasoning_content is missing in an assistant's message with calls",
        ),
        "gemini" | "vertex" => {
            // The fake's own turns carry their reasoning in place of a signature.
            let is_signed = |message: &Value| {
                message["tool_calls"][0]["extra_content"]["google"]["thought_signature"].is_string()
                    || message["reasoning_content"].is_string()
            };
            demand(
                with_calls.all(is_signed),
                "Function call is missing a thought_signature",
            )?;
            demand(
                body["cache_control"].is_null(),
                "Unknown name \"cache_control\"",
            )
        }
        _ => Ok(()),
    }
}
