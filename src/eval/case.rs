//! A case file: an event, what the tools said, and what should come of it.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use jiff::Timestamp;
use nightdesk_core::event::{Event, Origin};
use nightdesk_core::json::is_too_deep;
use nightdesk_core::model::{Message, ToolSpec};
use nightdesk_core::run::Recording;
use nightdesk_core::text::decode;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use walkdir::WalkDir;

use super::expect::Expect;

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
}

impl Case {
    /// One file, or every `.yaml` and `.yml` file below a folder. It reports all that are broken.
    pub fn read_all(path: &Path) -> Result<Cases> {
        let (mut cases, mut errors) = (Cases::new(), Vec::new());
        let is_hidden = |name: &std::ffi::OsStr| name.as_encoded_bytes().starts_with(b".");
        let walk = WalkDir::new(path).follow_links(true).sort_by_file_name();
        for entry in walk
            .into_iter()
            .filter_entry(|entry| entry.depth() == 0 || !is_hidden(entry.file_name()))
        {
            let entry = entry.with_context(|| format!("cannot read {}", path.display()))?;
            let file = entry.path();
            let is_yaml = file.extension().is_some_and(|extension| {
                extension.eq_ignore_ascii_case("yaml") || extension.eq_ignore_ascii_case("yml")
            });
            if entry.file_type().is_dir() || (entry.depth() > 0 && !is_yaml) {
                continue;
            }
            let name = match entry.depth() {
                0 => Path::new(entry.file_name()),
                _ => file.strip_prefix(path)?,
            };
            let parse =
                |bytes: Vec<u8>| Self::parse(&decode(&bytes).context("it is not UTF-8 text")?);
            match std::fs::read(file)
                .map_err(anyhow::Error::from)
                .and_then(parse)
            {
                Ok(case) => drop(cases.insert(name.display().to_string(), case)),
                Err(error) => errors.push(format!("{}: {error:#}", file.display())),
            }
        }
        ensure!(errors.is_empty(), errors.join("\n"));
        ensure!(
            !cases.is_empty(),
            "there is no .yaml file in {}; `nightdesk runs export` writes one",
            path.display()
        );
        Ok(cases)
    }

    pub fn parse(yaml: &str) -> Result<Self> {
        // Otherwise a country code `no` would be false.
        let options = serde_saphyr::options! { strict_booleans: true, with_snippet: false };
        let case: Self = serde_saphyr::from_str_with_options(yaml, options)?;
        ensure!(
            !is_too_deep(&case.event.payload),
            "the payload is nested too deeply"
        );
        case.expect.check()?;
        for file in &case.files {
            file.content()
                .with_context(|| format!("the file {}", file.name))?;
        }
        Ok(case)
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
        }
    }

    pub fn media_type(&self) -> String {
        let guess = || mime_guess::from_path(&self.name).first_or_octet_stream();
        self.media_type
            .clone()
            .unwrap_or_else(|| guess().to_string())
    }

    pub fn content(&self) -> Result<Vec<u8>> {
        match (&self.text, &self.base64) {
            (Some(text), None) => Ok(text.clone().into_bytes()),
            (None, Some(lines)) => {
                Ok(BASE64_STANDARD.decode(lines.replace(char::is_whitespace, ""))?)
            }
            _ => bail!("it needs exactly one of `text` and `base64`"),
        }
    }
}
