//! The users who may start runs.

use std::fmt;

use nightdesk_core::problems::Problems;
use schemars::JsonSchema;
use serde::Deserialize;

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum UserId {
    Number(i64),
    Text(String),
}

impl fmt::Display for UserId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number(id) => id.fmt(f),
            Self::Text(id) => id.fmt(f),
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Service {
    Slack,
    Telegram,
}

/// A missing list is reported at the key `named_by`, which says what the service is.
pub fn check(allow: &[UserId], service: Service, named_by: &str, problems: &mut Problems) {
    let (is_id, example): (fn(char) -> bool, _) = match service {
        Service::Slack => (|c| matches!(c, 'A'..='Z' | '0'..='9'), r#""U012AB3CD""#),
        Service::Telegram => (|c| c.is_ascii_digit(), "123456789"),
    };
    if allow.is_empty() {
        problems.at(named_by).error(format!(
            r#"say who may start runs: `allow = [{example}]`, or `allow = ["*"]` for anyone"#
        ));
    }
    for (index, user) in allow.iter().map(UserId::to_string).enumerate() {
        if user != "*" && (user.is_empty() || !user.chars().all(is_id)) {
            problems.at("allow").at(index).error(format!(
                "`{user}` is not a user id such as {example}; a name can pass to someone else"
            ));
        }
    }
}
