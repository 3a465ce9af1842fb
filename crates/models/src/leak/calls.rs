//! Recognises a call that is written as text.

use nightdesk_core::model::ToolSpec;
use serde_json::Value;

use super::prose::{FENCE, is_in_sentence, is_json, last_block, without_code};

pub const CALL_TAGS: &[&str] = &[
    "<tool_call>",
    "<tool_calls>",
    "<tool_use>",
    "<function_call>",
    "<function_calls>",
    "<function=",
    "<invoke name=",
    "<minimax:tool_call>",
    "<seed:tool_call>",
    "<start_function_call>",
    "<TOOLCALL>",
    "[TOOL_CALL]",
    "[TOOL_CALLS]",
    "[TOOL_REQUEST]",
    "<|python_tag|>",
    "<|python_start|>",
    "<|tool_call>",
    "<|tool_call|>",
    "<|tool_call_begin|>",
    "<|tool_call_start|>",
    "<|tool_calls_section_begin|>",
    "<|START_ACTION|>",
    "<｜tool▁call▁begin｜>",
    "<｜tool▁calls▁begin｜>",
    "<｜DSML｜",
    "commentary to=",
    "to=functions.",
];
const NAME_KEYS: &[&str] = &["name", "tool", "tool_name", "function", "action"];
const ARGUMENT_KEYS: &[&str] = &[
    "arguments",
    "parameters",
    "args",
    "input",
    "tool_input",
    "action_input",
];

/// Whether the text is a call, or holds one, in place of an answer that fits `output`.
pub fn is_call(text: &str, tools: &[ToolSpec], output: Option<&Value>) -> bool {
    let text = text.trim();
    let whole = last_block(text).filter(|(before, _)| before.is_empty());
    let text = whole.map_or(text, |(_, block)| block);
    let is_json_call = |text: &str| {
        serde_json::from_str(text).is_ok_and(|json| names_a_tool(&json, tools, output))
    };
    if is_json(text) {
        let is_arguments = |json| tools.iter().any(|tool| is_bare_arguments(&json, tool));
        return is_json_call(text)
            || (output.is_none() && leading_json(text).is_some_and(is_arguments));
    }
    let last_object = text.rfind("\n{").map(|at| &text[at..]);
    let mut endings = last_block(text)
        .map(|(_, block)| block)
        .into_iter()
        .chain(last_object);
    has_call_tag(text, tools)
        || endings.any(is_json_call)
        || leading_json(text).is_some_and(|json| names_a_tool(&json, tools, output))
        || tools
            .iter()
            .any(|tool| is_invocation(text, &tool.name) || is_action(text, &tool.name))
}

/// The JSON with which the text begins, fenced or not.
fn leading_json(text: &str) -> Option<Value> {
    let start = match text.strip_prefix(FENCE) {
        Some(block) => block.split_once('\n')?.1,
        None => text,
    };
    let mut values = serde_json::Deserializer::from_str(start).into_iter();
    values.next()?.ok()
}

/// Such as `{"status": "skipped", "reason": "…"}`. Only a match in an `enum` tells it from an answer.
fn is_bare_arguments(json: &Value, tool: &ToolSpec) -> bool {
    let (Some(fields), schema) = (json.as_object(), &tool.parameters) else {
        return false;
    };
    let is_choice = |(key, value): (&String, &Value)| {
        let choices = schema["properties"][key]["enum"].as_array();
        choices.is_some_and(|choices| choices.contains(value))
    };
    let mut required = schema["required"].as_array().into_iter().flatten();
    fields.len() > 1
        && fields
            .keys()
            .all(|key| !schema["properties"][key].is_null())
        && required.all(|key| key.as_str().is_some_and(|key| fields.contains_key(key)))
        && fields.iter().any(is_choice)
}

/// A call in the style of a ReAct prompt.
fn is_action(text: &str, tool: &str) -> bool {
    format!("\n{}", without_code(text)).contains(&format!("\nAction: {tool}\nAction Input:"))
}

fn has_call_tag(text: &str, tools: &[ToolSpec]) -> bool {
    let prose = without_code(text);
    let ends_in_markup = text.ends_with(['>', '}', ']']);
    let is_markup = |(at, tag): (usize, &str)| {
        let (before, after) = (&prose[..at], text[at + tag.len()..].trim_start());
        let is_glued = text[at + tag.len()..].starts_with(|c: char| c.is_alphabetic() || c == '"');
        let has_content = is_glued
            || (after.starts_with(['{', '[', '<', '`']) && !after.starts_with("</"))
            || tools.iter().any(|tool| after.starts_with(&tool.name));
        match is_in_sentence(before) {
            true => has_content && ends_in_markup,
            false => has_content || after.is_empty(),
        }
    };
    let mut found = CALL_TAGS.iter().flat_map(|tag| prose.match_indices(tag));
    found.any(is_markup)
}

fn names_a_tool(json: &Value, tools: &[ToolSpec], output: Option<&Value>) -> bool {
    let is_answers = |key: &str| {
        let mut schemas = output
            .into_iter()
            .flat_map(|schema| [schema, &schema["items"]]);
        schemas.any(|schema| schema["properties"].get(key).is_some())
    };
    let field = |key: &&str| json.get(key).filter(|_| !is_answers(key));
    let is_offered = |name: &Value| {
        let name = name.as_str().unwrap_or_default();
        let name = name.strip_prefix("functions.").unwrap_or(name);
        tools.iter().any(|tool| tool.name == name)
    };
    let wrappers = ["tool_calls", "tool_call", "function_call", "function"];
    let mut inner = wrappers.iter().filter_map(field).chain(json.get(0));
    (NAME_KEYS.iter().filter_map(field).any(is_offered)
        && ARGUMENT_KEYS.iter().any(|key| json.get(key).is_some()))
        || inner.any(|inner| names_a_tool(inner, tools, output))
}

/// Such as `[act(key="k7")]`, `act{"key": "k7"}` or `<act>…</act>`, with nothing around it.
fn is_invocation(text: &str, tool: &str) -> bool {
    let bare = text.trim_start_matches('[').trim_end_matches(']');
    let bare = bare.strip_prefix("print(").unwrap_or(bare);
    let bare = bare.strip_prefix("default_api.").unwrap_or(bare);
    let is_function = bare.strip_prefix(tool).is_some_and(|rest| {
        (rest.starts_with('(') && rest.ends_with(')')) || is_json(rest.trim_start_matches("[ARGS]"))
    });
    is_function || (text.starts_with(&format!("<{tool}>")) && text.ends_with(&format!("</{tool}>")))
}
