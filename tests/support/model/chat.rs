//! Chat Completions, from a model that wants its reasoning back, as DeepSeek does.

use serde_json::{Value, json};

use super::seen::check_strict;
use super::{Dialect, Said, Seen, Transcript, demand, halves, has_bearer_key, items, string};

pub const DIALECT: Dialect = Dialect {
    api: "openai-chat",
    path: "/v1/chat/completions",
    has_key: has_bearer_key,
    read,
    whole,
    events,
    too_long: r#"{"error":{"message":"Too many tokens.","type":"invalid_request_error","code":"context_length_exceeded"}}"#,
};
const OWN_ID: &str = "call_chat_";

fn read(body: &Value) -> Result<Transcript, String> {
    let mut transcript = Transcript::default();
    demand(
        body["stream"] == true || body["stream_options"].is_null(),
        "stream_options needs stream",
    )?;
    for function in items(&body["tools"]).iter().map(|tool| &tool["function"]) {
        transcript.tool(
            &function["name"],
            &function["parameters"],
            &function["strict"],
        )?;
    }
    let format = &body["response_format"]["json_schema"];
    if format["strict"] == true {
        check_strict(&format["schema"])?;
    }
    for (index, message) in items(&body["messages"]).iter().enumerate() {
        let content = &message["content"];
        match string(&message["role"]) {
            "system" if index == 0 => transcript.seen.instructions = string(content).to_owned(),
            "user" => read_user(&mut transcript, content)?,
            "assistant" => read_assistant(&mut transcript, message)?,
            "tool" => {
                let text = content.as_str().ok_or("a tool message holds text only")?;
                transcript.result(&message["tool_call_id"], text)?;
            }
            role => return Err(format!("message {index} cannot have the role `{role}`")),
        }
    }
    Ok(transcript)
}

fn read_user(transcript: &mut Transcript, content: &Value) -> Result<(), String> {
    let mut text = string(content).to_owned();
    for part in items(content) {
        match string(&part["type"]) {
            "text" => text += string(&part["text"]),
            "image_url" => transcript.media(&part["image_url"]["url"])?,
            "file" => transcript.media(&part["file"]["file_data"])?,
            other => return Err(format!("`{other}` is no kind of part")),
        }
    }
    transcript.user(&text)
}

fn read_assistant(transcript: &mut Transcript, message: &Value) -> Result<(), String> {
    let (text, calls) = (string(&message["content"]), &message["tool_calls"]);
    demand(*calls != json!([]), "tool_calls is an empty list")?;
    demand(
        !text.is_empty() || calls.is_array(),
        "an assistant message is empty",
    )?;
    let first = string(&calls[0]["id"]);
    let has_reasoning =
        !first.starts_with(OWN_ID) || message["reasoning_content"] == reasoning(first);
    demand(has_reasoning, "reasoning_content must be passed back")?;
    transcript.assistant(text)?;
    for call in items(calls) {
        let function = &call["function"];
        demand(call["type"] == "function", "a call has no type")?;
        demand(string(&call["id"]).len() <= 40, "a call id is too long")?;
        transcript.call(
            &call["id"],
            &function["name"],
            string(&function["arguments"]),
        )?;
    }
    Ok(())
}

fn reasoning(first_call: &str) -> String {
    format!("Private thoughts before {first_call}.")
}

fn whole(seen: &Seen, said: &Said) -> Value {
    // OpenAI, Groq and Mistral have no `reasoning_content`, and Mistral's ids are short.
    let is_terse = ["mistral-", "gpt-", "deployment"]
        .iter()
        .any(|name| string(&seen.body["model"]).contains(name));
    let id = |number: usize| match is_terse {
        true => format!("c{:04}{number:04}", seen.index),
        false => format!("{OWN_ID}{}_{number}", seen.index),
    };
    let mut message = json!({"role": "assistant", "content": said.text, "refusal": null});
    if !said.calls.is_empty() {
        let call = |(number, (name, arguments)): (usize, &(String, String))| json!({"id": id(number), "type": "function", "function": {"name": name, "arguments": arguments}});
        if !is_terse {
            message["reasoning_content"] = reasoning(&id(0)).into();
        }
        message["tool_calls"] = said.calls.iter().enumerate().map(call).collect();
    }
    let finish_reason = match (said.hit_limit, said.calls.is_empty()) {
        (true, _) => "length",
        (_, true) => "stop",
        _ => "tool_calls",
    };
    let (input, output) = said.usage(seen);
    let is_counted = is_terse
        || seen.body["stream"] != true
        || seen.body["stream_options"]["include_usage"] == true;
    let usage = is_counted.then(|| {
        json!({"prompt_tokens": input, "completion_tokens": output, "prompt_tokens_details": {"cached_tokens": said.cached}})
    });
    json!({"choices": [{"index": 0, "message": message, "finish_reason": finish_reason}], "usage": usage})
}

fn events(whole: Value) -> Vec<Value> {
    let choice = &whole["choices"][0];
    let message = &choice["message"];
    let mut deltas = vec![json!({"role": "assistant"})];
    for field in ["reasoning_content", "content"] {
        if message[field].is_string() {
            deltas.extend(halves(&message[field]).map(|half| json!({field: half})));
        }
    }
    for (index, call) in items(&message["tool_calls"]).iter().enumerate() {
        let function = &call["function"];
        let [start, end] = halves(&function["arguments"]);
        let opening = json!({"name": function["name"], "arguments": start});
        deltas.push(json!({"tool_calls": [{"index": index, "id": call["id"], "type": "function", "function": opening}]}));
        deltas.push(json!({"tool_calls": [{"index": index, "function": {"arguments": end}}]}));
    }
    let chunk = |delta| json!({"choices": [{"index": 0, "delta": delta, "finish_reason": null}]});
    let last = json!({
        "choices": [{"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]}],
        "usage": whole["usage"],
    });
    deltas
        .into_iter()
        .map(chunk)
        .chain([last, "[DONE]".into()])
        .collect()
}
