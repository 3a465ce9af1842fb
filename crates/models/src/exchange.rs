//! One request to one model, and the decisions about it that no protocol makes differently.

use std::borrow::Cow;

use base64::prelude::{BASE64_STANDARD, Engine};
use nightdesk_core::model::{Content, Media, Message, Stop, ToolCall, ToolUse, Turn};
use nightdesk_core::text::excerpt;
use nightdesk_core::usage::{Price, Usage};
use nightdesk_host::model::Request;
use serde_json::{Map, Value};

use crate::provider::{Dialect, MediaKind, Schemas};
use crate::strict::{self, Strict};

/// Stands for a blank message, which several providers refuse.
pub const BLANK: &str = "(empty)";

/// A model's configuration, with every default filled in.
pub struct Profile {
    pub model: String,
    pub maker: String,
    pub max_output: u64,
    pub is_max_output_a_guess: bool,
    /// The configured price, which overrules a cost that the provider reports.
    pub price: Option<Price>,
    /// For a call whose cost the provider does not report.
    pub list_price: Option<Price>,
    pub stream: bool,
    pub media: Vec<MediaKind>,
    pub schemas: Schemas,
    pub dialect: Dialect,
    pub hosted_tools: Vec<Value>,
    pub request: Map<String, Value>,
}

impl Profile {
    /// The blob of each file that a request shows the model.
    pub fn files<'a>(&self, request: &Request<'a>) -> Vec<&'a str> {
        let contents = request.messages.iter().flat_map(|message| match message {
            Message::User(content) => vec![content],
            Message::Assistant(_) => Vec::new(),
            Message::Results(results) => results.iter().map(|result| &result.content).collect(),
        });
        let media = contents.flat_map(|content| &content.media);
        let shown = media.filter(|media| self.admit(request, media).is_ok());
        shown.map(|media| media.blob.as_str()).collect()
    }

    fn admit<'a>(
        &self,
        request: &Request<'a>,
        media: &Media,
    ) -> Result<(MediaKind, &'a [u8]), &'static str> {
        let kind = MediaKind::of(&media.media_type)
            .filter(|kind| self.media.contains(kind))
            .ok_or("this model does not read such files")?;
        match request
            .media
            .get(&media.blob)
            .filter(|bytes| !bytes.is_empty())
        {
            None => Err("it is empty"),
            Some(bytes) if bytes.len() > kind.max_bytes() => Err("it is too large"),
            Some(bytes) => Ok((kind, bytes)),
        }
    }
}

pub struct Exchange<'a> {
    pub profile: &'a Profile,
    pub request: &'a Request<'a>,
    pub has_newer_limit_field: bool,
    /// The blobs of files with which the provider has refused this request.
    pub refused_files: &'a [&'a str],
}

/// A reply as a protocol reads it.
pub struct Draft {
    pub text: String,
    pub calls: Vec<ToolCall>,
    pub native: Option<Value>,
    pub end: End,
    pub usage: Usage,
    pub cache_writes: u64,
    pub read_web: bool,
}

/// Why a reply has ended, in the provider's view.
#[derive(Debug, PartialEq, Eq)]
pub enum End {
    Stop(Stop),
    /// It wants the results of its calls.
    Calls,
    /// It is neither an answer nor a sound call, for this reason.
    Broken(String),
}

impl End {
    pub fn unknown(reason: &str) -> Self {
        let reason = excerpt(reason, 80);
        Self::Broken(format!("the provider ended the reply early ({reason})"))
    }

    pub fn stop(&self) -> Stop {
        match self {
            Self::Stop(stop) => *stop,
            Self::Calls | Self::Broken(_) => Stop::Complete,
        }
    }
}

impl Draft {
    pub fn broken(why: String) -> Self {
        Self {
            text: String::new(),
            calls: Vec::new(),
            native: None,
            end: End::Broken(why),
            usage: Usage::default(),
            cache_writes: 0,
            read_web: false,
        }
    }
}

/// A message's text and the files that the model can read. The text tells of the others.
pub struct Parts<'a> {
    pub text: Cow<'a, str>,
    pub files: Vec<File<'a>>,
}

pub struct File<'a> {
    pub kind: MediaKind,
    pub media: &'a Media,
    pub base64: String,
}

impl File<'_> {
    pub fn data_url(&self) -> String {
        format!("data:{};base64,{}", self.media.media_type, self.base64)
    }
}

impl<'a> Exchange<'a> {
    /// The turn in this provider's own form, if this provider made it.
    pub fn native(&self, turn: &'a Turn) -> Option<&'a Value> {
        let native = turn.native.as_ref()?;
        (native.maker == self.profile.maker).then_some(&native.message)
    }

    /// Whether the message before `index` is a turn that goes back in its own form, ids included.
    pub fn follows_native(&self, index: usize) -> bool {
        let before = self.request.messages[..index].last();
        matches!(before, Some(Message::Assistant(turn)) if self.native(turn).is_some())
    }

    pub fn has_tools(&self) -> bool {
        !self.request.tools.is_empty() || !self.profile.hosted_tools.is_empty()
    }

    /// Whether the request must say that its tools are not to be used.
    pub fn forbids_tools(&self) -> bool {
        self.has_tools() && self.request.tool_use == ToolUse::Forbidden
    }

    /// The schema in the form that the provider enforces, if it does and the schema has one.
    pub fn strict(&self, schema: &Value) -> Option<Strict> {
        (self.profile.schemas == Schemas::Strict).then(|| strict::tighten(schema))?
    }

    /// The schema of the answer, if the provider is to be given it.
    pub fn output(&self) -> Option<&'a Value> {
        self.request
            .output
            .filter(|schema| match self.profile.schemas {
                Schemas::Strict => schema["type"] == "object",
                Schemas::Answer => !self.has_tools() || self.forbids_tools(),
                Schemas::None => false,
            })
    }

    /// The answer's schema as both of OpenAI's protocols name it.
    pub fn output_format(&self) -> Option<Value> {
        let schema = self.output()?;
        let strict = self.strict(schema);
        Some(serde_json::json!({
            "name": "answer",
            "strict": strict.is_some(),
            "schema": strict.as_ref().map_or(schema, |strict| &strict.schema),
        }))
    }

    pub fn parts(&self, content: &'a Content) -> Parts<'a> {
        let (mut text, mut files) = (Cow::Borrowed(content.text.as_str()), Vec::new());
        for media in &content.media {
            match self.file(media) {
                Ok(file) => files.push(file),
                Err(why) => *text.to_mut() += &format!("\n[{} is not shown: {why}]", media.name),
            }
        }
        if text.trim().is_empty() {
            text = BLANK.into();
        }
        Parts { text, files }
    }

    fn file(&self, media: &'a Media) -> Result<File<'a>, &'static str> {
        let (kind, bytes) = self.profile.admit(self.request, media)?;
        if self.refused_files.contains(&media.blob.as_str()) {
            return Err("the provider refused the request with this file in it");
        }
        Ok(File {
            kind,
            media,
            base64: BASE64_STANDARD.encode(bytes),
        })
    }
}
