//! Joins streamed events into one message.

use std::collections::BTreeMap;
use std::ops::ControlFlow;

use nightdesk_core::json;
use serde_json::{Map, Value};

use crate::wire::{Assembler, count, extend, fields, take, text};

#[derive(Default)]
pub struct Blocks {
    /// Each with the JSON text of its `input` so far.
    blocks: BTreeMap<u64, (Map<String, Value>, String)>,
    message: Map<String, Value>,
    usage: Map<String, Value>,
}

impl Assembler for Blocks {
    fn add(&mut self, mut event: Value) -> ControlFlow<()> {
        let index = count(&event["index"]);
        match text(&event["type"]) {
            "message_start" => self.add_usage(&mut take(&mut event, "message")),
            "content_block_start" => {
                let block = fields(take(&mut event, "content_block"));
                self.blocks.insert(index, (block, String::new()));
            }
            "content_block_delta" => {
                let (block, input) = self.blocks.entry(index).or_default();
                for (field, piece) in fields(take(&mut event, "delta")) {
                    match field.as_str() {
                        "type" => {}
                        "partial_json" => *input += text(&piece),
                        "citation" => extend(block, "citations".to_owned(), vec![piece].into()),
                        _ => extend(block, field, piece),
                    }
                }
            }
            "message_delta" => {
                self.message.extend(fields(take(&mut event, "delta")));
                self.add_usage(&mut event);
            }
            "message_stop" => return ControlFlow::Break(()),
            _ => {}
        }
        ControlFlow::Continue(())
    }

    fn finish(mut self) -> Option<Value> {
        self.message.get("stop_reason")?.as_str()?;
        let blocks = self.blocks.into_values().map(|(mut block, input)| {
            if !input.is_empty() {
                // Input that does not parse stays text, so that its call is known to be broken.
                let input = json::parse(&input).unwrap_or(Value::String(input));
                block.insert("input".to_owned(), input);
            }
            block
        });
        self.message.insert("content".to_owned(), blocks.collect());
        self.message.insert("usage".to_owned(), self.usage.into());
        Some(self.message.into())
    }
}

impl Blocks {
    /// Counts are running totals, and a later event may leave some null.
    fn add_usage(&mut self, holder: &mut Value) {
        let counts = fields(take(holder, "usage")).into_iter();
        self.usage
            .extend(counts.filter(|(_, count)| count.is_u64()));
    }
}
