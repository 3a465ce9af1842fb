//! One request to one model, and the decisions about it that no protocol makes differently.

use std::borrow::Cow;

use base64::prelude::{BASE64_STANDARD, Engine};
use nightdesk_triggers::support::json::{self, is_too_deep};
use serde_json::{Map, Value};

use super::provider::{MediaKind, Schemas, StandIn};
use super::strict::{self, Strict};
use super::{Content, Media, Message, Native, Reply, Request, Stop, ToolCall, ToolUse, Turn};
use crate::usage::{Price, Usage, Usd};

/// Stands for a blank message, which several providers refuse.
pub const BLANK: &str = "(empty)";

/// A model's configuration, with every default filled in.
pub struct Profile {
    pub model: String,
    pub maker: String,
    pub max_output: u64,
    pub price: Option<Price>,
    pub stream: bool,
    pub media: Vec<MediaKind>,
    pub schemas: Schemas,
    pub limit_field: &'static str,
    pub stand_in: StandIn,
    pub hosted_tools: Vec<Value>,
    pub request: Map<String, Value>,
}

pub struct Exchange<'a> {
    pub profile: &'a Profile,
    pub request: &'a Request<'a>,
}

/// A reply as a protocol reads it.
pub struct Draft {
    pub text: String,
    pub calls: Vec<ToolCall>,
    pub native: Option<Value>,
    pub stop: Stop,
    pub usage: Usage,
    pub cache_writes: u64,
    pub read_web: bool,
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
        let kind = MediaKind::of(&media.media_type)
            .filter(|kind| self.profile.media.contains(kind))
            .ok_or("this model does not read such files")?;
        let bytes = self.request.media.get(&media.blob);
        let bytes = bytes
            .filter(|bytes| !bytes.is_empty())
            .ok_or("it is empty")?;
        if bytes.len() > kind.max_bytes() {
            return Err("it is too large");
        }
        Ok(File {
            kind,
            media,
            base64: BASE64_STANDARD.encode(bytes),
        })
    }

    pub fn conclude(&self, mut draft: Draft) -> Reply {
        if let Some(schema) = self.output().filter(|schema| self.strict(schema).is_some())
            && let Ok(mut answer) = json::parse(&draft.text)
            && strict::loosen(&mut answer, schema)
        {
            draft.text = answer.to_string();
        }
        if let Some(price) = self.profile.price {
            draft.usage.usd = price.of(&draft.usage, draft.cache_writes);
        }
        draft.usage.usd = draft.usage.usd.max(Usd(0));
        let native = draft.native.filter(|message| !is_too_deep(message));
        Reply {
            turn: Turn {
                text: draft.text,
                calls: draft.calls,
                native: native.map(|message| Native {
                    maker: self.profile.maker.clone(),
                    message,
                }),
            },
            stop: draft.stop,
            // No prompt is free: zero means that the server does not count.
            usage: Some(draft.usage).filter(|usage| usage.input_tokens > 0),
            read_web: draft.read_web,
        }
    }
}
