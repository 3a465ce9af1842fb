//! Responses without stored state, from a model that reasons before every reply.

use serde_json::{Value, json};

use super::seen::check_strict;
use super::{Dialect, Said, Seen, Transcript, demand, has_bearer_key, items, string};

pub const DIALECT: Dialect = Dialect {
    api: "openai-responses",
    path: "/v1/responses",
    has_key: has_bearer_key,
    read,
    whole,
    events,
    too_long: r#"{"error":{"message":"Your input exceeds the context window of this model.","type":"invalid_request_error","code":null}}"#,
};

fn read(body: &Value) -> Result<Transcript, String> {
    let mut transcript = Transcript::default();
    demand(
        body["store"] == false,
        "this account may not store responses",
    )?;
    demand(
        body["messages"].is_null() && body["max_tokens"].is_null(),
        "unknown parameter",
    )?;
    transcript.seen.instructions = string(&body["instructions"]).to_owned();
    for tool in items(&body["tools"])
        .iter()
        .filter(|tool| tool["type"] == "function")
    {
        transcript.tool(&tool["name"], &tool["parameters"], &tool["strict"])?;
    }
    let format = &body["text"]["format"];
    if format["strict"] == true {
        check_strict(&format["schema"])?;
    }
    let input = items(&body["input"]);
    for (index, item) in input.iter().enumerate() {
        let id = string(&item["id"]);
        if let Some(number) = id.strip_suffix("_0") {
            let reasoning = format!("rs_{}", number.rsplit('_').next().unwrap_or_default());
            let has_reasoning = input[..index]
                .last()
                .is_some_and(|before| before["id"] == reasoning);
            demand(
                has_reasoning,
                &format!("{id} was provided without its reasoning item"),
            )?;
        }
        match (string(&item["type"]), string(&item["role"])) {
            ("" | "message", "user") => {
                let text = content(&mut transcript, &item["content"], "input_text")?;
                transcript.user(&text)?;
            }
            ("" | "message", "assistant") => {
                let text = content(&mut transcript, &item["content"], "output_text")?;
                transcript.assistant(&text)?;
            }
            ("reasoning", _) => {
                demand(
                    item["encrypted_content"] == sealed(id),
                    &format!("item {id} not found"),
                )?;
                let is_followed = input
                    .get(index + 1)
                    .is_some_and(|next| next["id"].is_string());
                demand(
                    is_followed,
                    &format!("{id} was provided without its following item"),
                )?;
            }
            ("function_call", _) => {
                transcript.call(&item["call_id"], &item["name"], string(&item["arguments"]))?;
            }
            ("function_call_output", _) => {
                let text = content(&mut transcript, &item["output"], "input_text")?;
                transcript.result(&item["call_id"], &text)?;
            }
            ("web_search_call", _) => {}
            other => return Err(format!("{other:?} is no kind of item")),
        }
    }
    Ok(transcript)
}

fn content(
    transcript: &mut Transcript,
    content: &Value,
    text_type: &str,
) -> Result<String, String> {
    let mut text = string(content).to_owned();
    for part in items(content) {
        match string(&part["type"]) {
            "input_image" => transcript.media(&part["image_url"])?,
            "input_file" => transcript.media(&part["file_data"])?,
            kind if kind == text_type => text += string(&part["text"]),
            other => return Err(format!("`{other}` is no kind of part here")),
        }
    }
    Ok(text)
}

fn sealed(id: &str) -> String {
    format!("sealed:{id}")
}

fn whole(seen: &Seen, said: &Said) -> Value {
    let mut output = Vec::new();
    if !said.text.is_empty() {
        output.push(json!({
            "type": "message",
            "id": format!("msg_{}_0", seen.index + 1),
            "role": "assistant",
            "status": "completed",
            "content": [{"type": "output_text", "text": said.text, "annotations": []}],
        }));
    }
    for (name, arguments) in &said.calls {
        let number = format!("{}_{}", seen.index + 1, output.len());
        output.push(json!({
            "type": "function_call",
            "id": format!("fc_{number}"),
            "call_id": format!("call_resp_{number}"),
            "name": name,
            "arguments": arguments,
        }));
    }
    let id = format!("rs_{}", seen.index + 1);
    output.insert(
        0,
        json!({"type": "reasoning", "id": id, "summary": [], "encrypted_content": sealed(&id)}),
    );
    let (input_tokens, output_tokens) = said.usage(seen);
    json!({
        "status": if said.hit_limit { "incomplete" } else { "completed" },
        "incomplete_details": said.hit_limit.then(|| json!({"reason": "max_output_tokens"})),
        "error": null,
        "output": output,
        "usage": {
            "input_tokens": input_tokens,
            "input_tokens_details": {"cached_tokens": said.cached},
            "output_tokens": output_tokens,
        },
    })
}

fn events(whole: Value) -> Vec<Value> {
    let opening = json!({"status": "in_progress", "output": [], "error": null});
    let mut events = vec![json!({"type": "response.created", "response": opening})];
    for item in items(&whole["output"]) {
        let begun = json!({"type": item["type"], "id": item["id"]});
        events.push(json!({"type": "response.output_item.added", "item": begun}));
        events.push(json!({"type": "response.output_item.done", "item": item}));
    }
    events
        .push(json!({"type": format!("response.{}", string(&whole["status"])), "response": whole}));
    events
}
