//! Sorts a provider's errors by what the daemon should do about them.

use nightdesk_core::model::ModelError;
use nightdesk_core::text::excerpt;
use nightdesk_host::http;
use reqwest::StatusCode;
use reqwest::header::HeaderMap;
use serde_json::Value;

use crate::provider_error::ProviderError;

/// An error, with what the adapter needs to know to get around it.
#[derive(Debug)]
pub struct Failure {
    pub error: ModelError,
    pub cause: Cause,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    /// The provider does not have the model, or no longer.
    Model,
    /// A safety system has stopped the conversation, so it must not be tried in any other way.
    Policy,
    /// The server could not parse a call that its model wrote.
    BrokenCall,
    /// The output limit goes by another name.
    LimitField,
    /// The output limit is more than the model can write.
    Limit,
    Other,
}

impl From<ModelError> for Failure {
    fn from(error: ModelError) -> Self {
        let cause = Cause::Other;
        Self { error, cause }
    }
}

impl From<Failure> for ModelError {
    fn from(failure: Failure) -> Self {
        failure.error
    }
}

pub fn of_status(status: StatusCode, headers: &HeaderMap, body: &str) -> Failure {
    let json = serde_json::from_str(body).unwrap_or(Value::Null);
    // Gemini wraps its errors in a list.
    let json = json.get(0).unwrap_or(&json);
    let error = json.get("error").unwrap_or(json);
    let detail = excerpt(words(error).unwrap_or(body), 500);
    let mut message = format!("the provider answered {}", status.as_u16());
    if !detail.is_empty() {
        message += &format!(": {detail}");
    }
    let reported = ProviderError::new(error, &detail);
    let request_id = headers.get("x-request-id").or(headers.get("request-id"));
    if let Some(id) = request_id.and_then(|id| id.to_str().ok()) {
        message += &format!(" (request {})", excerpt(id, 80));
    }
    sort(status.as_u16(), headers, &reported, message)
}

/// The error that a body or event holds although the status was 200.
pub fn embedded(value: &Value) -> Option<Failure> {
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
    let detail = words(error).map_or_else(|| error.to_string(), str::to_owned);
    let detail = excerpt(&detail, 500);
    let reported = ProviderError::new(error, &detail);
    let message = format!("the provider reported an error: {detail}");
    Some(sort(
        reported.status(),
        &HeaderMap::new(),
        &reported,
        message,
    ))
}

pub fn cut_short() -> ModelError {
    ModelError::Interrupted("the reply broke off before its end".to_owned())
}

/// An answer that is not of this protocol. It is likely a proxy's error page, so it counts as an outage.
pub fn unexpected(what: &str) -> ModelError {
    ModelError::Unavailable {
        message: format!("the provider's answer {what}; check `base_url` and `api`"),
        retry_after: None,
    }
}

fn sort(status: u16, headers: &HeaderMap, reported: &ProviderError, message: String) -> Failure {
    use ModelError::{Account, Rejected, TooLong};
    let retry_after = http::retry_after(headers);
    let is_final = headers
        .get("x-should-retry")
        .is_some_and(|value| value == "false");
    let unavailable = |message| ModelError::Unavailable {
        message,
        retry_after,
    };
    let because = |cause, error| Failure { error, cause };
    let error = match status {
        _ if reported.is_of_account(status) => Account(message),
        _ if reported.is_of_policy(status) => return because(Cause::Policy, Rejected(message)),
        _ if reported.is_of_length(status) => TooLong(message),
        _ if reported.is_of_model(status) => {
            let message = message + "; check `model`, `base_url` and `api`";
            return because(Cause::Model, Account(message));
        }
        400 | 422 | 500 if reported.is_of_a_call() => {
            return because(Cause::BrokenCall, Rejected(message));
        }
        400 | 422 if reported.is_of_limit_field() => {
            return because(Cause::LimitField, Rejected(message));
        }
        400 | 422 if reported.is_of_limit() => return because(Cause::Limit, Rejected(message)),
        400 if reported.is_of_protocol() => {
            Rejected(message + r#"; write `api = "openai-responses"`"#)
        }
        402 if retry_after.is_some() => unavailable(message),
        401..=403 => Account(message),
        408 | 409 | 429 | 500.. if !is_final => unavailable(message),
        300..400 | 405 => Rejected(message + "; check `base_url` and `api`"),
        _ => Rejected(message),
    };
    error.into()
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
