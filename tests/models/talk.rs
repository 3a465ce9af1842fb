//! A conversation with an adapter, without the daemon.

use std::collections::HashMap;
use std::sync::Arc;

use bytes::Bytes;
use nightdesk_core::model::{
    Content, Media, Message, ModelError, Reply, ToolResult, ToolSpec, ToolUse,
};
use nightdesk_host::model::{Model, Request};
use nightdesk_models::ModelConfig;
use serde_json::{Value, json};

use crate::support::TestEnvironment;
use crate::support::model::{Answer, FakeModel, Protocol, stream};

pub struct Talk {
    pub model: Arc<dyn Model>,
    pub instructions: String,
    pub tools: Vec<ToolSpec>,
    pub messages: Vec<Message>,
    pub tool_use: ToolUse,
    pub output: Option<Value>,
    pub stable_from: usize,
    media: HashMap<String, Bytes>,
}

pub fn config(table: &str) -> ModelConfig {
    serde_json::from_value(toml::from_str(table).unwrap()).unwrap()
}

pub fn connect(table: &str) -> Arc<dyn Model> {
    config(table)
        .connect(&TestEnvironment::new().environment)
        .unwrap()
}

pub fn streamed(events: &[Value]) -> Answer {
    Answer::status(200, stream(events)).header("content-type", "text/event-stream; charset=utf-8")
}

pub fn lookup(key: &str) -> Answer {
    Answer::call("lookup", json!({"key": key}))
}

/// The outcome of one call that gets this answer.
pub async fn outcome(protocol: Protocol, answer: Answer) -> Result<Reply, ModelError> {
    Talk::scripted(protocol, "", vec![answer])
        .await
        .0
        .ask()
        .await
}

impl Talk {
    pub fn new(table: &str) -> Self {
        Self {
            model: connect(table),
            instructions: "You answer questions about orders.".to_owned(),
            tools: vec![ToolSpec {
                name: "lookup".to_owned(),
                description: "Look an order up by its key.".to_owned(),
                parameters: json!({"type": "object", "properties": {"key": {"type": "string"}}, "required": ["key"]}),
            }],
            messages: vec![Message::user("Where is order A7?")],
            tool_use: ToolUse::Allowed,
            output: None,
            stable_from: 0,
            media: HashMap::new(),
        }
    }

    /// `keys` is added to the model's table.
    pub async fn scripted(
        protocol: Protocol,
        keys: &str,
        answers: Vec<Answer>,
    ) -> (Self, FakeModel) {
        let fake = FakeModel::script_on(protocol, answers).await;
        (Self::new(&(fake.config() + keys)), fake)
    }

    pub async fn ask(&self) -> Result<Reply, ModelError> {
        let request = Request {
            instructions: &self.instructions,
            tools: &self.tools,
            messages: &self.messages,
            tool_use: self.tool_use,
            output: self.output.as_ref(),
            max_output: 200,
            stable_from: self.stable_from,
            media: &self.media,
        };
        self.model.reply(&request).await
    }

    /// Asks, keeps the turn as a journal would, and answers each of its calls.
    pub async fn step(&mut self) -> Reply {
        let reply = self.ask().await.unwrap();
        let stored = serde_json::to_string(&reply.turn).unwrap();
        self.messages
            .push(Message::Assistant(serde_json::from_str(&stored).unwrap()));
        let results = reply.turn.calls.iter().map(|call| ToolResult {
            call_id: call.id.clone(),
            content: Content::text(format!(
                "{} is in Oslo",
                call.arguments["key"].as_str().unwrap_or("It")
            )),
            is_error: call.fault.is_some(),
        });
        if !reply.turn.calls.is_empty() {
            self.messages.push(Message::Results(results.collect()));
        }
        reply
    }

    /// Adds a file to the last message.
    pub fn attach(&mut self, name: &str, media_type: &str, content: impl Into<Bytes>) {
        self.media.insert(name.to_owned(), content.into());
        let holder = match self.messages.last_mut().unwrap() {
            Message::User(content) => content,
            Message::Results(results) => &mut results[0].content,
            Message::Assistant(_) => panic!("a turn has no files"),
        };
        holder.media.push(Media {
            owner: None,
            name: name.to_owned(),
            media_type: media_type.to_owned(),
            blob: name.to_owned(),
        });
    }
}
