use std::path::PathBuf;

use nightdesk_core::problems::Problems;
use nightdesk_core::units::Period;
use schemars::JsonSchema;
use serde::Deserialize;
use url::Url;

/// A text written in the config file, or the place to read it from.
#[derive(Clone, PartialEq, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum Setting {
    Text(String),
    Env {
        /// An environment variable.
        env: String,
    },
    File {
        /// A file, relative to the config file.
        file: PathBuf,
    },
    Credential {
        /// A systemd credential.
        credential: String,
    },
    Command {
        /// A program and its arguments, which prints the value.
        #[schemars(length(min = 1))]
        command: Vec<String>,
        /// How long the value is used before the program runs again. Default: until a 401.
        refresh: Option<Period>,
        /// The folder to run in. Default: the config file's.
        cwd: Option<PathBuf>,
    },
}

impl Setting {
    /// The text, if it can be known without reading anything.
    pub fn literal(&self) -> Option<&str> {
        match self {
            Self::Text(text) => Some(text),
            _ => None,
        }
    }

    /// As far as that can be told without reading anything.
    pub fn check_url(&self, problems: &mut Problems) {
        let is_web = |url: Url| matches!(url.scheme(), "http" | "https");
        if (self.literal()).is_some_and(|text| !Url::parse(text).is_ok_and(is_web)) {
            problems.error("it must be a URL that starts with http:// or https://");
        }
    }
}

impl From<&str> for Setting {
    fn from(text: &str) -> Self {
        Self::Text(text.to_owned())
    }
}

/// Names the source and never the value, which may be a secret.
impl std::fmt::Debug for Setting {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Text(_) => write!(f, "the value in the config file"),
            Self::Env { env } => write!(f, "the environment variable {env}"),
            Self::File { file } => write!(f, "the file {}", file.display()),
            Self::Credential { credential } => write!(f, "the credential {credential}"),
            Self::Command { command, .. } => {
                write!(
                    f,
                    "the output of `{}`",
                    command.first().map_or("", String::as_str)
                )
            }
        }
    }
}
