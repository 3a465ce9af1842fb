//! Takes a model through the shape of a run, a call and then an answer, with no tool behind it.

use std::collections::HashMap;

use anyhow::{Result, bail};
use nightdesk_core::model::{
    Content, Message, Stop, ToolCall, ToolResult, ToolSpec, ToolUse, Turn,
};
use nightdesk_host::model::{Model, Request};
use serde_json::{Value, json};

const INSTRUCTIONS: &str = "This is a test of your tools. None of them really runs.";
const RESULT: &str = "The test has passed. Give your final answer now, with made-up values.";
/// A run also gives a model this many tries at a readable call.
const TRIES: usize = 3;

pub struct Rehearsal<'a> {
    pub tools: &'a [ToolSpec],
    /// The tool to ask for.
    pub tool: Option<&'a ToolSpec>,
    pub output: Option<&'a Value>,
    pub max_output: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rehearsed {
    Well,
    /// The server takes the tools, but the model answered without the call that it was asked for.
    WithoutCall,
}

impl Rehearsal<'_> {
    pub async fn with(&self, model: &dyn Model) -> Result<Rehearsed> {
        let Some(tool) = self.tool else {
            self.turn(model, &mut vec![Message::user(RESULT)]).await?;
            return Ok(Rehearsed::Well);
        };
        let task = format!("Call `{}` once, with made-up arguments.", tool.name);
        let mut messages = vec![Message::user(task)];
        let (mut turn, mut rehearsed) = (self.turn(model, &mut messages).await?, Rehearsed::Well);
        if turn.calls.is_empty() {
            // The server must still show that it takes a call and its result as history.
            (turn, rehearsed) = (calling(tool), Rehearsed::WithoutCall);
        }
        messages.extend(answered(turn));
        self.turn(model, &mut messages).await?;
        Ok(rehearsed)
    }

    /// The next turn whose calls can be read.
    async fn turn(&self, model: &dyn Model, messages: &mut Vec<Message>) -> Result<Turn> {
        let instructions = match self.output {
            Some(schema) => format!("{INSTRUCTIONS} Your final answer is JSON that fits {schema}"),
            None => INSTRUCTIONS.to_owned(),
        };
        let (media, mut flaw) = (HashMap::new(), String::new());
        for _ in 0..TRIES {
            let request = Request {
                instructions: &instructions,
                tools: self.tools,
                messages,
                tool_use: ToolUse::Allowed,
                output: self.output,
                max_output: self.max_output,
                stable_from: 0,
                media: &media,
            };
            let reply = model.reply(&request).await?;
            let turn = reply.turn;
            let is_blank = turn.calls.is_empty() && turn.text.trim().is_empty();
            match turn.calls.iter().find_map(|call| call.fault.as_ref()) {
                Some(fault) => {
                    flaw = format!("its calls cannot be read: {fault}");
                    messages.extend(answered(turn));
                }
                None if is_blank && reply.stop == Stop::Length => {
                    bail!("its output limit ended the reply before any text; raise `max_output`")
                }
                None if is_blank => "its replies are blank".clone_into(&mut flaw),
                None => return Ok(turn),
            }
        }
        bail!(flaw)
    }
}

fn calling(tool: &ToolSpec) -> Turn {
    let call = ToolCall {
        id: "call_1".to_owned(),
        name: tool.name.clone(),
        arguments: json!({}),
        fault: None,
    };
    Turn {
        calls: vec![call],
        ..Turn::default()
    }
}

fn answered(turn: Turn) -> [Message; 2] {
    let results = turn.calls.iter().map(|call| ToolResult {
        call_id: call.id.clone(),
        content: Content::text(call.fault.as_deref().unwrap_or(RESULT)),
        is_error: call.fault.is_some(),
    });
    let results = Message::Results(results.collect());
    [Message::Assistant(turn), results]
}
