//! Sorts a provider's errors by what the daemon should do about them.

use nightdesk_triggers::support::text::excerpt;
use reqwest::StatusCode;
use reqwest::header::HeaderMap;
use serde_json::Value;

use super::ModelError;
use crate::http;

const ACCOUNT_CODES: &[&str] = &[
    "insufficient_quota",
    "credit_balance_exhausted",
    "organization_spend_limit_exceeded",
    "project_spend_limit_exceeded",
    "organization_usage_limit_exceeded",
    "enforced_spend_limit_reached",
    "exceeded_current_quota_error",
    "billing_error",
    "authentication_error",
    "invalid_api_key",
];
/// Gemini and Anthropic send these as a 400 with no code of their own.
const ACCOUNT_PHRASES: &[&str] = &[
    "api key not valid",
    "api key expired",
    "pass a valid api key",
    "credit balance is too low",
    "reached your specified api usage limits",
];
const OVERFLOW_CODES: &[&str] = &[
    "context_length_exceeded",
    "exceed_context_size_error",
    "request_too_large",
];
const OVERFLOW_PHRASES: &[&str] = &[
    "exceeds the context window",
    "maximum context length",
    "prompt is too long",
    "exceed context limit",
    "exceeds the maximum number of tokens",
    "exceeded model token limit",
    "exceeds the available context size",
];
/// How OpenAI says, in a 429, that one request is above the account's whole allowance per minute.
const NEVER_FITS: &str = "request too large for";
const REJECTION_CODES: &[&str] = &["invalid_request_error", "invalid_prompt"];

pub fn of_status(status: StatusCode, headers: &HeaderMap, body: &str) -> ModelError {
    let json = serde_json::from_str(body).unwrap_or(Value::Null);
    // Gemini wraps its errors in a list.
    let json = json.get(0).unwrap_or(&json);
    let error = json.get("error").unwrap_or(json);
    let detail = excerpt(words(error).unwrap_or(body), 500);
    let mut message = format!("the provider answered {}", status.as_u16());
    if !detail.is_empty() {
        message += &format!(": {detail}");
    }
    let request_id = headers.get("x-request-id").or(headers.get("request-id"));
    if let Some(id) = request_id.and_then(|id| id.to_str().ok()) {
        message += &format!(" (request {})", excerpt(id, 80));
    }
    sort(status.as_u16(), headers, error, message)
}

/// The error that a body or event holds although the status was 200.
pub fn embedded(value: &Value) -> Option<ModelError> {
    let bare = Some(value).filter(|event| event["type"] == "error");
    let places = [
        &value["error"],
        &value["response"]["error"],
        &value["choices"][0]["error"],
    ];
    let error = places
        .into_iter()
        .find(|error| error.is_object() || error.is_string())
        .or(bare)?;
    let status = match error["code"]
        .as_u64()
        .and_then(|code| u16::try_from(code).ok())
    {
        Some(status @ 400..600) => status,
        _ if has_code(error, REJECTION_CODES) => 400,
        _ => 500,
    };
    let detail = words(error).map_or_else(|| error.to_string(), str::to_owned);
    let message = format!("the provider reported an error: {}", excerpt(&detail, 500));
    Some(sort(status, &HeaderMap::new(), error, message))
}

pub fn cut_short() -> ModelError {
    ModelError::Interrupted("the reply broke off before its end".to_owned())
}

/// An answer that is not of this protocol. A proxy's error page passes, so it counts as an outage.
pub fn unexpected(what: &str) -> ModelError {
    ModelError::Unavailable {
        message: format!("the provider's answer {what}; check `base_url` and `api`"),
        retry_after: None,
    }
}

/// Codes decide. Words are read only for requests that are refused anyway.
fn sort(status: u16, headers: &HeaderMap, error: &Value, message: String) -> ModelError {
    let lower_case = message.to_lowercase();
    let says = |phrases: &[&str]| phrases.iter().any(|phrase| lower_case.contains(phrase));
    let retry_after = http::retry_after(headers);
    let is_final = headers
        .get("x-should-retry")
        .is_some_and(|value| value == "false");
    // OpenRouter's moderation answers 403, and that concerns one request only.
    let is_moderation = error["metadata"].get("reasons").is_some();
    let unavailable = |message| ModelError::Unavailable {
        message,
        retry_after,
    };
    match status {
        _ if has_code(error, ACCOUNT_CODES) => ModelError::Account(message),
        _ if has_code(error, OVERFLOW_CODES) => ModelError::TooLong(message),
        402 if retry_after.is_some() => unavailable(message),
        401..=403 if !is_moderation => ModelError::Account(message),
        413 => ModelError::TooLong(message),
        429 if says(&[NEVER_FITS]) => ModelError::TooLong(message),
        400 | 422 | 500 if says(OVERFLOW_PHRASES) => ModelError::TooLong(message),
        400 if says(ACCOUNT_PHRASES) => ModelError::Account(message),
        408 | 409 | 429 | 500.. if !is_final => unavailable(message),
        300..400 | 404 | 405 => {
            ModelError::Rejected(message + "; check `base_url`, `api` and `model`")
        }
        _ => ModelError::Rejected(message),
    }
}

fn words(error: &Value) -> Option<&str> {
    // OpenRouter's own message only says that the provider behind it failed.
    let places = [
        &error["metadata"]["raw"],
        &error["message"],
        &error["detail"],
        error,
    ];
    places.into_iter().find_map(Value::as_str)
}

fn has_code(error: &Value, codes: &[&str]) -> bool {
    let places = [
        &error["code"],
        &error["type"],
        &error["details"]["error_code"],
    ];
    places
        .into_iter()
        .filter_map(Value::as_str)
        .any(|code| codes.contains(&code))
}
