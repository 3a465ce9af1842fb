//! A case file: an event, what the tools said, and what should come of it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use jiff::Timestamp;
use nightdesk_core::event::{Event, Origin};
use nightdesk_core::json::{MAX_DEPTH, is_too_deep};
use nightdesk_core::model::{Message, ToolSpec};
use nightdesk_core::run::Recording;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::expect::Expect;

/// How deep in a case a payload, arguments or a schema may lie.
const OWN_LEVELS: usize = 16;

/// By name.
pub type Cases = BTreeMap<String, Case>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Case {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub about: Option<String>,
    pub trigger: String,
    /// It is scored apart, and no report shows its details.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub reserved: bool,
    #[serde(default)]
    pub expect: Expect,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub recorded: Vec<Recording>,
    #[serde(default)]
    pub event: CaseEvent,
    /// The tasks of the events that joined the run.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub further: Vec<String>,
    /// What followed the task: the precheck's output, and what was preloaded.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub notes: Option<String>,
    /// The notes or the history may be a stranger's. Of the event, the trigger's `trusted` says that.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub untrusted: bool,
    /// The thread's earlier messages.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub history: Vec<Message>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub files: Vec<File>,
    /// No MCP server is started, so the case says what they offer.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub mcp_tools: Vec<ToolSpec>,
    /// The same, for tools that the model has to look up.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub mcp_catalogue: Vec<ToolSpec>,
}

/// An [`Event`] of which a person need write no more than matters.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct CaseEvent {
    #[serde(rename = "type")]
    kind: Option<String>,
    id: Option<String>,
    /// The run's clock starts here.
    pub time: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    sender: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    conversation: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    origin: Option<Origin>,
    payload: Value,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct File {
    pub name: String,
    #[serde(default, rename = "type")]
    media_type: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    text: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    base64: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    path: Option<PathBuf>,
}

impl Case {
    pub fn parse(yaml: &str) -> Result<Self> {
        let options = serde_saphyr::options! {
            // Otherwise a country code `no` would be false.
            strict_booleans: true,
            with_snippet: false,
            // Whatever came as an event must fit. Aliases keep their own limits.
            budget: serde_saphyr::budget! {
                max_depth: MAX_DEPTH + OWN_LEVELS,
                max_events: usize::MAX,
                max_nodes: usize::MAX,
                max_total_scalar_bytes: usize::MAX,
            },
        };
        serde_saphyr::from_str_with_options::<Self>(yaml, options)?.checked()
    }

    pub(super) fn checked(self) -> Result<Self> {
        ensure!(
            !is_too_deep(&self.event.payload),
            "the payload is nested too deeply"
        );
        self.expect.check()?;
        Ok(self)
    }

    /// Reads the files that it names by a `path`, which starts at `folder`.
    pub(super) fn load_files(&mut self, folder: &Path) -> Result<()> {
        for file in &mut self.files {
            file.load(folder)
                .with_context(|| format!("the file {}", file.name))?;
        }
        Ok(())
    }

    pub fn to_yaml(&self) -> Result<String> {
        Ok(serde_saphyr::to_string(&json!(self))?)
    }

    pub fn event(&self, now: Timestamp) -> Event {
        let event = self.event.clone();
        Event {
            id: event.id.unwrap_or_else(|| "case".to_owned()),
            trigger: self.trigger.clone(),
            kind: event.kind.unwrap_or_else(|| "event".to_owned()),
            time: event.time.unwrap_or(now),
            payload: event.payload,
            sender: event.sender,
            conversation: event.conversation,
            origin: event.origin,
        }
    }
}

impl From<&Event> for CaseEvent {
    fn from(event: &Event) -> Self {
        Self {
            kind: Some(event.kind.clone()),
            id: Some(event.id.clone()),
            time: Some(event.time),
            sender: event.sender.clone(),
            conversation: event.conversation.clone(),
            origin: event.origin.clone(),
            payload: event.payload.clone(),
        }
    }
}

impl File {
    pub fn new(name: String, media_type: String, content: &[u8]) -> Self {
        let text = str::from_utf8(content).ok().map(str::to_owned);
        Self {
            name,
            media_type: Some(media_type),
            base64: text.is_none().then(|| BASE64_STANDARD.encode(content)),
            text,
            path: None,
        }
    }

    fn load(&mut self, folder: &Path) -> Result<()> {
        if self.text.is_none()
            && self.base64.is_none()
            && let Some(path) = self.path.take().map(|path| folder.join(path))
        {
            let content =
                std::fs::read(&path).with_context(|| format!("cannot read {}", path.display()))?;
            *self = Self::new(self.name.clone(), self.media_type(), &content);
        }
        self.content().map(drop)
    }

    pub fn media_type(&self) -> String {
        let guess = || mime_guess::from_path(&self.name).first_or_octet_stream();
        self.media_type
            .clone()
            .unwrap_or_else(|| guess().to_string())
    }

    pub fn content(&self) -> Result<Vec<u8>> {
        match (&self.text, &self.base64, &self.path) {
            (Some(text), None, None) => Ok(text.clone().into_bytes()),
            (None, Some(lines), None) => {
                Ok(BASE64_STANDARD.decode(lines.replace(char::is_whitespace, ""))?)
            }
            _ => bail!("it needs exactly one of `text`, `base64` and `path`"),
        }
    }
}
