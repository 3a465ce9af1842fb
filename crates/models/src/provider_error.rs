//! The codes and words with which providers say what is wrong.
//!
//! An error code is matched whatever the HTTP status. A message's words are matched only for the
//! statuses with which providers are known to send them.

use serde_json::Value;

const ACCOUNT_CODES: &[&str] = &[
    "insufficient_quota",
    "credit_balance_exhausted",
    "spend_limit_exceeded",
    "usage_limit_exceeded",
    "enforced_spend_limit_reached",
    "exceeded_current_quota_error",
    "billing_error",
    "authentication_error",
    "invalid_api_key",
];
/// Gemini and Anthropic send these as a 400 with no code of their own.
const ACCOUNT_WORDS: &[&str] = &[
    "api key not valid",
    "api key expired",
    "pass a valid api key",
    "credit balance is too low",
    "reached your specified api usage limits",
];
const POLICY_CODES: &[&str] = &[
    "policy_violation",
    "policyviolation",
    "bio_policy",
    "cyber_policy",
    "content_filter",
    "moderation",
    "guardrail",
    "safety",
    "invalid_prompt",
];
const POLICY_WORDS: &[&str] = &[
    "policy_violation",
    "content policy",
    "usage guidelines",
    "guardrail",
    "was flagged",
    "request blocked: ",
];
const LENGTH_CODES: &[&str] = &[
    "context_length_exceeded",
    "context_window_exceeded",
    "exceed_context_size",
    "request_too_large",
    "prompt_too_long",
];
const LENGTH_WORDS: &[&str] = &[
    "maximum context length",
    "maximum prompt length",
    "maximum input length",
    "maximum number of tokens",
    "reduce the length of the messages",
    "too many tokens",
    "`inputs` tokens + `max_new_tokens`",
    // Ollama, once it has dropped the task to make room.
    "no user query found in messages",
];
/// A message with one of these words and one of [`EXCESS`] also means "the prompt is too long".
const INPUT: &[&str] = &[
    "context length",
    "context limit",
    "context size",
    "context window",
    "context overflow",
    "max_model_len",
    "model length",
    "max_seq_len",
    "prompt ",
    "input exceeds",
    "input is",
    "input length",
    "input token",
    "input too",
    "conversation is",
    "token count",
    "token limit",
    "tokens in request",
    "total tokens",
];
const EXCESS: &[&str] = &[
    "exceed",
    "too long",
    "too large",
    "too many",
    "longer than",
    "larger than",
    "greater than",
    "overflow",
    "not enough",
    "range of input length",
];
const MODEL_CODES: &[&str] = &[
    "model_not_found",
    "model_decommissioned",
    "model_deprecated",
    "model_not_available",
    "invalid_model",
    "unknown_model",
    "deploymentnotfound",
];
const MODEL_WORDS: &[&str] = &[
    "model not exist",
    "model not found",
    "invalid model",
    "unknown model",
    "not a valid model",
    "model identifier is invalid",
    "supported api model names",
    "has been decommissioned",
];
/// A 404 that concerns one request only.
const PART_WORDS: &[&str] = &[
    "item with id",
    "support image",
    "support file",
    "support input",
];
const CALL_CODES: &[&str] = &["tool_use_failed", "output_parse_failed"];
const CALL_WORDS: &[&str] = &["error parsing tool call", "failed to parse tool call"];
const LIMIT_WORDS: &[&str] = &[
    "max_tokens",
    "max_completion_tokens",
    "max_output_tokens",
    "maxoutputtokens",
    "output tokens",
];
const PASSING_CODES: &[&str] = &["rate_limit", "overloaded", "server_error", "timeout"];
const LASTING_CODES: &[&str] = &[
    "invalid",
    "unsupported",
    "image",
    "policy",
    "mismatch",
    "bad_request",
    "badrequest",
    "validation",
    "tool_use_failed",
];

pub struct ProviderError<'a> {
    error: &'a Value,
    /// In lower case, as are the words.
    codes: String,
    words: String,
}

impl<'a> ProviderError<'a> {
    pub fn new(error: &'a Value, words: &str) -> Self {
        let places = [
            &error["code"],
            &error["type"],
            &error["details"]["error_code"],
            &error["metadata"]["error_type"],
        ];
        let codes: Vec<&str> = places.into_iter().filter_map(Value::as_str).collect();
        Self {
            error,
            codes: codes.join(" ").to_lowercase(),
            words: words.to_lowercase(),
        }
    }

    /// The status that an error in a stream would have had on its own.
    pub fn status(&self) -> u16 {
        let numbers = ["code", "status_code", "status"].map(|field| &self.error[field]);
        let mut numbers = numbers
            .into_iter()
            .filter_map(|number| number.to_string().trim_matches('"').parse().ok());
        match numbers.find(|number| (400..600).contains(number)) {
            Some(status) => status,
            None if self.has_code(PASSING_CODES) => 500,
            None if self.has_code(&["not_found_error"]) => 404,
            None if self.has_code(&["permission_error"]) => 403,
            None if self.has_code(LASTING_CODES) => 400,
            None => 500,
        }
    }

    pub fn is_of_account(&self, status: u16) -> bool {
        self.has_code(ACCOUNT_CODES) || (status == 400 && self.says(ACCOUNT_WORDS))
    }

    pub fn is_of_policy(&self, status: u16) -> bool {
        // OpenRouter's moderation and guardrails list what they found.
        let lists = |field| self.error["metadata"].get(field).is_some();
        self.has_code(POLICY_CODES)
            || (status == 403 && (lists("reasons") || lists("patterns") || self.says(POLICY_WORDS)))
    }

    pub fn is_of_length(&self, status: u16) -> bool {
        let says_so = || self.says(LENGTH_WORDS) || (self.says(INPUT) && self.says(EXCESS));
        self.has_code(LENGTH_CODES)
            || match status {
                413 => true,
                // OpenAI's, for a request above the account's whole allowance per minute.
                429 => self.says(&["request too large for"]),
                400 | 422 | 500 => says_so(),
                _ => false,
            }
    }

    pub fn is_of_model(&self, status: u16) -> bool {
        self.has_code(MODEL_CODES)
            || match status {
                404 | 410 => !self.says(PART_WORDS),
                400 | 422 => self.says(MODEL_WORDS),
                _ => false,
            }
    }

    pub fn is_of_a_call(&self) -> bool {
        self.has_code(CALL_CODES) || self.says(CALL_WORDS)
    }

    pub fn is_of_limit_field(&self) -> bool {
        let names_it = self.error["param"] == "max_tokens" || self.says(&["max_tokens"]);
        names_it
            && (self.has_code(&["unsupported_parameter"])
                || (self.says(&["max_completion_tokens"]) && self.says(&["support"])))
    }

    pub fn is_of_limit(&self) -> bool {
        self.says(LIMIT_WORDS)
    }

    /// OpenAI's newer models take tools only through Responses.
    pub fn is_of_protocol(&self) -> bool {
        self.says(&["function tools with reasoning_effort", "v1/responses"])
    }

    fn has_code(&self, codes: &[&str]) -> bool {
        codes.iter().any(|code| self.codes.contains(code))
    }

    fn says(&self, phrases: &[&str]) -> bool {
        phrases.iter().any(|phrase| self.words.contains(phrase))
    }
}
