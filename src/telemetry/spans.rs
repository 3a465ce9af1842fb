//! A journal as OTLP spans, named as OpenTelemetry's conventions for generative AI name them.

use aws_lc_rs::digest::{SHA256, digest};
use jiff::{SignedDuration, Timestamp};
use nightdesk_config::Config;
use nightdesk_control::meters::{failure_name, outcome_name};
use nightdesk_core::event::Outcome;
use nightdesk_core::id::RunId;
use nightdesk_core::model::{Message, Stop, Turn};
use nightdesk_core::run::{CallOutcome, Ending, Entry, Finished, Purpose, Record, State};
use nightdesk_core::store::{RunRow, Status};
use nightdesk_core::text::cut_middle;
use nightdesk_core::usage::Usage;
use serde_json::{Value, json};

const TEXT_BYTES: usize = 8_000;
const KIND_INTERNAL: u8 = 1;
const KIND_CLIENT: u8 = 3;
const STATUS_ERROR: u8 = 2;

struct Span {
    operation: &'static str,
    subject: String,
    start: Timestamp,
    /// JSON objects of attributes.
    facts: Vec<Value>,
    /// The attributes that are sent only with `content = true`.
    content: Value,
    /// Its kind and its text.
    error: Option<(&'static str, String)>,
}

struct Tracer<'a> {
    row: &'a RunRow,
    config: &'a Config,
    with_content: bool,
    state: State,
    /// The index and time of the record that began this attempt.
    attempt: (u32, Timestamp),
    asked: Option<(String, Purpose)>,
}

/// Of the latest attempt that has ended. Sub-agents and continuations share their first run's trace.
pub fn spans_of(row: &RunRow, journal: Vec<Entry>, config: &Config, content: bool) -> Vec<Value> {
    let mut entries = journal.into_iter();
    let Some(state) = entries.next().and_then(|first| State::new(row.id, first)) else {
        return Vec::new();
    };
    let mut tracer = Tracer {
        row,
        config,
        with_content: content,
        state,
        attempt: (0, row.created),
        asked: None,
    };
    let (mut open, mut whole) = (Vec::new(), Vec::new());
    for entry in entries {
        let span = tracer.span_ending_at(&entry);
        open.extend(span.map(|span| tracer.encode(span, &entry)));
        if matches!(entry.record, Record::Ended(_)) {
            whole = std::mem::take(&mut open);
        }
        tracer.state.apply(entry);
    }
    whole
}

impl Tracer<'_> {
    fn span_ending_at(&mut self, entry: &Entry) -> Option<Span> {
        match &entry.record {
            Record::Retried { .. } => self.attempt = (self.state.records, entry.at),
            Record::Asking { model, purpose, .. } => self.asked = Some((model.clone(), *purpose)),
            Record::Replied {
                turn, stop, usage, ..
            } => {
                let (mut span, reason) = (self.chat(*usage)?, finish_reason(turn, *stop));
                let output =
                    json!({ "role": "assistant", "parts": wiring(turn), "finish_reason": reason });
                span.content["gen_ai.output.messages"] = json!([output]).to_string().into();
                span.facts
                    .push(json!({ "gen_ai.response.finish_reasons": [reason] }));
                return Some(span);
            }
            Record::ModelFailed {
                failure,
                error,
                usage,
                ..
            } => {
                return Some(Span {
                    error: Some((failure_name(*failure), error.clone())),
                    ..self.chat(*usage)?
                });
            }
            Record::CallFinished(finished) => return self.tool(finished, entry.at),
            Record::Ended(ending) => return Some(self.run(ending)),
            _ => {}
        }
        None
    }

    fn chat(&mut self, usage: Usage) -> Option<Span> {
        let (name, purpose) = self.asked.take()?;
        let model = self.config.models.get(&name);
        let label = model.map_or(name, |model| model.label());
        // Only what is new since the model last spoke, or a trace would grow with its square.
        let prompt = self.state.prompt(purpose).messages;
        let mut tails = prompt.rsplit(|message| matches!(message, Message::Assistant(_)));
        let news: Vec<Value> = tails.next()?.iter().map(message).collect();
        let instructions = [text_part(&self.state.setup.as_ref()?.instructions)];
        Some(Span {
            operation: "chat",
            start: self.state.asking.as_ref()?.at,
            facts: vec![
                json!({
                    "gen_ai.provider.name": model.map(|model| model.provider_name()),
                    "gen_ai.request.model": label,
                }),
                usage_facts(usage),
            ],
            content: json!({
                "gen_ai.system_instructions": json!(instructions).to_string(),
                "gen_ai.input.messages": json!(news).to_string(),
            }),
            subject: label,
            error: None,
        })
    }

    fn tool(&self, finished: &Finished, end: Timestamp) -> Option<Span> {
        let slot = self.state.batch.as_ref()?.slots.get(finished.call)?;
        let took = SignedDuration::from_millis(finished.millis.cast_signed());
        let result = cut_middle(&finished.content.text, TEXT_BYTES);
        Some(Span {
            operation: "execute_tool",
            subject: finished.tool.clone(),
            start: end.checked_sub(took).unwrap_or(end),
            facts: vec![json!({
                "gen_ai.tool.name": finished.tool,
                "gen_ai.tool.call.id": slot.call.id,
                "gen_ai.tool.type": "function",
            })],
            content: json!({
                "gen_ai.tool.call.arguments": cut_middle(&slot.target().1.to_string(), TEXT_BYTES),
                "gen_ai.tool.call.result": result,
            }),
            error: (finished.outcome != CallOutcome::Worked)
                .then(|| (outcome_name(finished.outcome), result.into_owned())),
        })
    }

    fn run(&self, ending: &Ending) -> Span {
        let (row, agent) = (self.row, self.config.agents.get(&self.row.agent));
        let model = agent.and_then(|agent| self.config.models.get(agent.model()?));
        Span {
            operation: match self.state.is_workflow() {
                true => "invoke_workflow",
                false => "invoke_agent",
            },
            subject: row.agent.clone(),
            start: self.attempt.1,
            facts: vec![
                json!({
                    "gen_ai.agent.name": row.agent,
                    "gen_ai.provider.name": model.map(|model| model.provider_name()),
                    "nightdesk.trigger": row.trigger,
                    "nightdesk.run.status": Status::from(ending.outcome),
                }),
                usage_facts(self.state.attempt.usage),
            ],
            content: json!({ "nightdesk.run.title": row.title }),
            error: (ending.outcome == Outcome::Failed).then(|| ("failed", ending.reason.clone())),
        }
    }

    fn encode(&self, mut span: Span, last: &Entry) -> Value {
        let (id, nanos) = (self.row.id, |at: Timestamp| at.as_nanosecond().to_string());
        let of_run = span_id(id, self.attempt.0);
        let (own, parent) = match last.record {
            Record::Ended(_) => (of_run, self.row.parent.map(|parent| span_id(parent, 0))),
            _ => (span_id(id, self.state.records), Some(of_run)),
        };
        span.facts.push(json!({
            "gen_ai.operation.name": span.operation,
            "gen_ai.conversation.id": id,
            "error.type": span.error.as_ref().map(|(kind, _)| kind),
        }));
        span.facts.extend(self.with_content.then_some(span.content));
        let status = span.error.map_or(json!({}), |(kind, text)| {
            json!({ "code": STATUS_ERROR, "message": if self.with_content { &text } else { kind } })
        });
        json!({
            "traceId": format!("{:032x}", self.state.lineage.root.0),
            "spanId": own,
            "parentSpanId": parent.unwrap_or_default(),
            "name": format!("{} {}", span.operation, span.subject),
            "kind": if span.operation == "chat" { KIND_CLIENT } else { KIND_INTERNAL },
            "startTimeUnixNano": nanos(span.start.min(last.at)),
            "endTimeUnixNano": nanos(last.at),
            "attributes": span.facts.into_iter().flat_map(attributes).collect::<Vec<_>>(),
            "status": status,
        })
    }
}

/// The same on every node, so that a child can name its parent's span before that is sent.
fn span_id(run: RunId, record: u32) -> String {
    hex::encode(&digest(&SHA256, format!("{run}/{record}").as_bytes()).as_ref()[..8])
}

fn usage_facts(usage: Usage) -> Value {
    json!({
        "gen_ai.usage.input_tokens": usage.input_tokens,
        "gen_ai.usage.cache_read.input_tokens": usage.cached_tokens,
        "gen_ai.usage.output_tokens": usage.output_tokens,
        "nightdesk.usage.usd": usage.usd,
    })
}

fn finish_reason(turn: &Turn, stop: Stop) -> &'static str {
    match stop {
        Stop::Length => "length",
        Stop::Refusal => "content_filter",
        _ if turn.calls.is_empty() => "stop",
        _ => "tool_call",
    }
}

fn message(message: &Message) -> Value {
    match message {
        Message::User(content) => json!({ "role": "user", "parts": [text_part(&content.text)] }),
        Message::Assistant(turn) => json!({ "role": "assistant", "parts": wiring(turn) }),
        Message::Results(results) => {
            let wiring = results.iter().map(|result| {
                let response = cut_middle(&result.content.text, TEXT_BYTES);
                json!({ "type": "tool_call_response", "id": result.call_id, "response": response })
            });
            json!({ "role": "tool", "parts": wiring.collect::<Vec<_>>() })
        }
    }
}

fn wiring(turn: &Turn) -> Vec<Value> {
    let calls = turn.calls.iter().map(|call| {
        json!({ "type": "tool_call", "id": call.id, "name": call.name, "arguments": call.arguments })
    });
    let said = (!turn.text.is_empty()).then(|| text_part(&turn.text));
    said.into_iter().chain(calls).collect()
}

fn text_part(text: &str) -> Value {
    json!({ "type": "text", "content": cut_middle(text, TEXT_BYTES) })
}

/// A JSON object as OTLP's list of keys and typed values. Nulls are left out.
pub fn attributes(object: Value) -> Vec<Value> {
    let fields = object.as_object().into_iter().flatten();
    fields
        .filter(|(_, value)| !value.is_null())
        .map(|(key, value)| json!({ "key": key, "value": typed(value) }))
        .collect()
}

fn typed(value: &Value) -> Value {
    match value {
        Value::Number(number) if number.is_i64() => json!({ "intValue": number.to_string() }),
        Value::Number(number) => json!({ "doubleValue": number }),
        Value::Array(items) => {
            json!({ "arrayValue": { "values": items.iter().map(typed).collect::<Vec<_>>() } })
        }
        text => json!({ "stringValue": text }),
    }
}
