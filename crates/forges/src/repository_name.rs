//! A repository's name, checked so that it is safe in URLs and paths.

use std::fmt;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::error::{ForgeError, Result};

/// A repository, as `owner/name`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "String", inline)]
pub struct RepositoryName {
    owner: String,
    name: String,
}

impl RepositoryName {
    pub fn owner(&self) -> &str {
        &self.owner
    }

    pub fn without_owner(&self) -> &str {
        &self.name
    }

    pub fn is(&self, full_name: &str) -> bool {
        full_name.eq_ignore_ascii_case(&self.to_string())
    }

    /// Only GitLab has groups within groups.
    pub fn is_nested(&self) -> bool {
        self.owner.contains('/')
    }

    /// Parses a name that must not be nested.
    pub fn flat(text: &str) -> Result<Self> {
        let name: Self = text.parse()?;
        if name.is_nested() {
            return Err(malformed(text));
        }
        Ok(name)
    }
}

fn malformed(text: &str) -> ForgeError {
    ForgeError::Failed(format!(
        "`{text}` is not a repository; write it like \"owner/name\""
    ))
}

impl FromStr for RepositoryName {
    type Err = ForgeError;

    /// Its parts end up in URLs, searches and folder names.
    fn from_str(text: &str) -> Result<Self> {
        let is_plain = |part: &str| {
            !matches!(part, "" | "." | "..")
                && part
                    .chars()
                    .all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
        };
        match text.rsplit_once('/') {
            Some((owner, name)) if text.split('/').all(is_plain) => Ok(Self {
                owner: owner.to_owned(),
                name: name.to_owned(),
            }),
            _ => Err(malformed(text)),
        }
    }
}

impl TryFrom<String> for RepositoryName {
    type Error = ForgeError;

    fn try_from(text: String) -> Result<Self> {
        text.parse()
    }
}

impl fmt::Display for RepositoryName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.owner, self.name)
    }
}
