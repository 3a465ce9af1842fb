//! A request, written straight from the borrowed history.

use std::borrow::Cow;

use nightdesk_core::model::{Message, ToolSpec, Turn};
use serde::Serialize;
use serde_json::{Value, json};

use crate::calls::{mistral_id, portable_id};
use crate::exchange::{Exchange, File, Parts};
use crate::provider::{Dialect, MediaKind, ReasoningPlaceholder};
use crate::wire::words;

#[derive(Serialize)]
pub struct Conversation<'a> {
    model: &'a str,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tools: Vec<Tool<'a>>,
    messages: Vec<Entry<'a>>,
}

#[derive(Serialize)]
#[serde(tag = "role", rename_all = "lowercase")]
enum Entry<'a> {
    System {
        content: &'a str,
    },
    User {
        content: UserContent<'a>,
    },
    Assistant {
        content: Option<&'a str>,
        #[serde(skip_serializing_if = "Option::is_none")]
        reasoning_content: Option<&'static str>,
        #[serde(skip_serializing_if = "Vec::is_empty")]
        tool_calls: Vec<Call<'a>>,
    },
    Tool {
        tool_call_id: Cow<'a, str>,
        content: Cow<'a, str>,
    },
    #[serde(untagged)]
    Native(&'a Value),
}

#[derive(Serialize)]
#[serde(untagged)]
enum UserContent<'a> {
    Text(Cow<'a, str>),
    Parts(Vec<Value>),
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "function")]
struct Call<'a> {
    id: Cow<'a, str>,
    function: Invocation<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    extra_content: Option<Value>,
}

#[derive(Serialize)]
struct Invocation<'a> {
    name: &'a str,
    arguments: String,
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "lowercase")]
enum Tool<'a> {
    Function {
        function: Definition<'a>,
    },
    #[serde(untagged)]
    Hosted(&'a Value),
}

#[derive(Serialize)]
struct Definition<'a> {
    name: &'a str,
    description: &'a str,
    parameters: Cow<'a, Value>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    strict: bool,
}

pub fn conversation<'a>(exchange: &Exchange<'a>) -> Conversation<'a> {
    let Exchange {
        profile, request, ..
    } = *exchange;
    let mut messages = Vec::with_capacity(request.messages.len() + 1);
    if !request.instructions.is_empty() {
        let content = request.instructions;
        messages.push(Entry::System { content });
    }
    for (index, message) in request.messages.iter().enumerate() {
        match message {
            Message::User(content) => messages.push(user(exchange.parts(content))),
            Message::Assistant(turn) => messages.push(match exchange.native(turn) {
                Some(native) => Entry::Native(native),
                None => assistant(turn, profile.dialect),
            }),
            Message::Results(results) => {
                // A tool message holds text only, so its files follow in a user's message.
                let mut files = Vec::new();
                for result in results {
                    let parts = exchange.parts(&result.content);
                    files.extend(parts.files);
                    messages.push(Entry::Tool {
                        tool_call_id: match exchange.follows_native(index) {
                            true => result.call_id.as_str().into(),
                            false => call_id(&result.call_id, profile.dialect),
                        },
                        content: parts.text,
                    });
                }
                if !files.is_empty() {
                    let text = "These files came with the results above.".into();
                    messages.push(user(Parts { text, files }));
                }
            }
        }
    }
    if profile.dialect.has_mistral_rules {
        messages = bridged(messages);
    }
    let functions = request.tools.iter().map(|spec| function(exchange, spec));
    Conversation {
        model: &profile.model,
        tools: functions
            .chain(profile.hosted_tools.iter().map(Tool::Hosted))
            .collect(),
        messages,
    }
}

/// Puts an assistant's message between each tool's and a user's that follows it.
fn bridged(entries: Vec<Entry<'_>>) -> Vec<Entry<'_>> {
    let mut bridged = Vec::with_capacity(entries.len());
    for entry in entries {
        if let (Some(Entry::Tool { .. }), Entry::User { .. }) = (bridged.last(), &entry) {
            bridged.push(Entry::Assistant {
                content: Some("I have the results."),
                reasoning_content: None,
                tool_calls: Vec::new(),
            });
        }
        bridged.push(entry);
    }
    bridged
}

fn call_id(id: &str, dialect: Dialect) -> Cow<'_, str> {
    match dialect.has_mistral_rules {
        true => mistral_id(id),
        false => portable_id(id),
    }
}

fn user(Parts { text, files }: Parts) -> Entry {
    let content = if files.is_empty() {
        UserContent::Text(text)
    } else {
        let text = json!({"type": "text", "text": text});
        UserContent::Parts([text].into_iter().chain(files.iter().map(file)).collect())
    };
    Entry::User { content }
}

fn file(file: &File) -> Value {
    match file.kind {
        MediaKind::Image => json!({"type": "image_url", "image_url": {"url": file.data_url()}}),
        MediaKind::Pdf => {
            json!({"type": "file", "file": {"filename": file.media.name, "file_data": file.data_url()}})
        }
    }
}

fn assistant(turn: &Turn, dialect: Dialect) -> Entry<'_> {
    let reasoning_placeholder = dialect.reasoning_placeholder;
    let calls = turn.calls.iter().enumerate().map(|(index, call)| Call {
        id: call_id(&call.id, dialect),
        function: Invocation {
            name: &call.name,
            arguments: call.arguments.to_string(),
        },
        extra_content: (reasoning_placeholder == ReasoningPlaceholder::ThoughtSignature
            && index == 0)
            .then(|| json!({"google": {"thought_signature": "skip_thought_signature_validator"}})),
    });
    Entry::Assistant {
        content: words(turn),
        reasoning_content: (reasoning_placeholder == ReasoningPlaceholder::ReasoningContent)
            .then_some(" "),
        tool_calls: calls.collect(),
    }
}

fn function<'a>(exchange: &Exchange, spec: &'a ToolSpec) -> Tool<'a> {
    let strict = exchange.strict(&spec.parameters);
    let function = Definition {
        name: &spec.name,
        description: &spec.description,
        strict: strict.is_some(),
        parameters: strict.map_or(Cow::Borrowed(&spec.parameters), |strict| {
            Cow::Owned(strict.schema)
        }),
    };
    Tool::Function { function }
}
