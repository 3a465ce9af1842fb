//! Why a call can stop short of its result, and wait for a person.

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// A service takes no request until a person signs in.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[error("{part} needs a login, as {why}. Run `nightdesk login {part}`")]
pub struct LoginNeeded {
    /// A table of the config, such as `mcp.tickets`.
    pub part: String,
    pub why: String,
}

/// What a tool must know from a person to finish a call.
#[derive(Clone, Debug, PartialEq)]
pub struct InputNeeded {
    pub question: String,
    /// How far the call has got. Only the tool reads it.
    pub progress: Value,
}

/// What a tool is given to go on with a call, perhaps days later and on another node.
#[derive(Clone, Debug, PartialEq)]
pub struct Resumption {
    pub progress: Value,
    pub input: Input,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Input {
    Given(String),
    Declined,
    /// Nobody answered in time.
    Missing,
}
