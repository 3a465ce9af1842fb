//! The many words with which servers say why a reply has ended.

use nightdesk_core::model::{ModelError, Stop};

use crate::exchange::End;

const COMPLETE: &[&str] = &[
    "",
    "stop",
    "stop_sequence",
    "end",
    "end_turn",
    "eos",
    "eos_token",
    "complete",
    "completed",
];
const CALLS: &[&str] = &["tool_calls", "tool_call", "tool_use", "function_call"];
const LENGTH: &[&str] = &[
    "length",
    "max_tokens",
    "max_output_tokens",
    "model_length",
    "model_context_window_exceeded",
    "continuation",
];
const GIVEN_UP: &[&str] = &[
    "error",
    "abort",
    "aborted",
    "cancelled",
    "timeout",
    "network_error",
    "insufficient_system_resource",
];
/// These two lists hold parts of words, as in Gemini's `content_filter: SAFETY`.
const REFUSAL: &[&str] = &[
    "content_filter",
    "refusal",
    "safety",
    "recitation",
    "blocklist",
    "prohibited",
    "spii",
    "sensitive",
    "guardrail",
    "toxic",
];
const BROKEN_CALL: &[&str] = &["malformed", "unexpected_tool_call", "too_many_tool_calls"];

/// `native` is the word of the provider behind OpenRouter.
pub fn of(reason: &str, native: &str) -> Result<End, ModelError> {
    let (word, native_word) = (reason.to_lowercase(), native.to_lowercase());
    let holds = |parts: &[&str]| {
        parts
            .iter()
            .any(|part| word.contains(part) || native_word.contains(part))
    };
    Ok(match word.as_str() {
        _ if holds(BROKEN_CALL) => {
            let reason = if native.is_empty() { reason } else { native };
            End::Broken(format!("the provider found it malformed ({reason})"))
        }
        _ if holds(REFUSAL) => End::Stop(Stop::Refusal),
        word if COMPLETE.contains(&word) => End::Stop(Stop::Complete),
        word if CALLS.contains(&word) => End::Calls,
        word if LENGTH.contains(&word) => End::Stop(Stop::Length),
        word if GIVEN_UP.contains(&word) => {
            let message = format!("the provider gave up on the reply ({reason})");
            return Err(ModelError::Interrupted(message));
        }
        _ => End::unknown(reason),
    })
}
