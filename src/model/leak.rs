//! Reasoning and calls that a server has left in the text, for want of a parser for its model.
//!
//! A tag counts where a chat template would put it. In code, or inside a sentence, it is prose.

use serde_json::Value;

use super::ToolSpec;

/// What opens and closes reasoning.
const THOUGHTS: &[(&str, &str)] = &[
    ("<think>", "</think>"),
    ("<THINK>", "</THINK>"),
    ("<thinking>", "</thinking>"),
    ("<seed:think>", "</seed:think>"),
    ("<mm:think>", "</mm:think>"),
    ("[THINK]", "[/THINK]"),
    ("◁think▷", "◁/think▷"),
    ("<|begin_of_thought|>", "<|end_of_thought|>"),
    ("<|START_THINKING|>", "<|END_THINKING|>"),
    ("<|channel>thought", "<channel|>"),
];
/// Further on, these may be elements of an answer in XML.
const LEADING_THOUGHTS: &[(&str, &str)] =
    &[("<thought>", "</thought>"), ("<reasoning>", "</reasoning>")];
/// What a chat template puts before and after an answer.
const ANSWER_STARTS: &[&str] = &[
    "<|START_RESPONSE|>",
    "<|begin_of_solution|>",
    "<|begin_of_box|>",
];
const ANSWER_ENDS: &[&str] = &[
    "<|END_OF_TURN_TOKEN|>",
    "<|END_RESPONSE|>",
    "<|end_of_solution|>",
    "<|end_of_box|>",
    "<|endoftext|>",
    "<|im_end|>",
    "<|eot_id|>",
    "<|end|>",
    "<end_of_turn>",
    "<｜end▁of▁sentence｜>",
];
const CALL_TAGS: &[&str] = &[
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
const FENCE: &str = "```";

/// The text without its reasoning. Reasoning that never ends leaves nothing.
pub fn without_reasoning(text: &str) -> String {
    let mut rest = text;
    while let Some(after) = after_leading_thought(rest) {
        rest = after.trim_start();
    }
    if is_json(rest) {
        return rest.to_owned();
    }
    let answer = final_channel(rest).unwrap_or(rest).to_owned();
    without_markers(&THOUGHTS.iter().fold(answer, without_thoughts)).to_owned()
}

fn without_markers(text: &str) -> &str {
    let text = ANSWER_STARTS.iter().fold(text, |text, start| {
        let rest = text.trim_start().strip_prefix(start);
        rest.filter(|rest| !is_subject(rest))
            .map_or(text, str::trim_start)
    });
    ANSWER_ENDS.iter().fold(text, |text, end| {
        let rest = text.trim_end().strip_suffix(end);
        rest.filter(|rest| !is_in_sentence(rest))
            .map_or(text, str::trim_end)
    })
}

/// Whether a tag that these words follow is what the sentence is about.
fn is_subject(after: &str) -> bool {
    let words = [" is a", " is the", " tag", " and "];
    words.iter().any(|word| after.starts_with(word))
}

fn after_leading_thought(text: &str) -> Option<&str> {
    let mut tags = THOUGHTS.iter().chain(LEADING_THOUGHTS);
    tags.find_map(|(open, close)| {
        let inside = text.trim_start().strip_prefix(open)?;
        let after = inside.split_once(close).map_or("", |(_, after)| after);
        let is_answers_element = LEADING_THOUGHTS.contains(&(open, close))
            && after.trim_start().starts_with('<')
            && !CALL_TAGS
                .iter()
                .any(|tag| after.trim_start().starts_with(tag));
        (!is_subject(inside) && !is_answers_element).then_some(after)
    })
}

/// Removes blocks of reasoning, and all that precedes a closing tag which the template had opened.
fn without_thoughts(text: String, (open, close): &(&str, &str)) -> String {
    if !text.contains(open) && !text.contains(close) {
        return text;
    }
    let prose = without_code(&text);
    let (mut kept, mut from) = (String::new(), 0);
    let is_lone = |at: usize| {
        let (before, after) = (&prose[..at], &prose[at + close.len()..]);
        let line = before.rsplit('\n').next().unwrap_or_default();
        let ends_quotation = after.starts_with(['”', '’', ')'])
            || (after.starts_with('"') && line.matches('"').count() % 2 == 1);
        let is_prose = ends_quotation || (is_in_sentence(before) && !after.starts_with('\n'));
        !before.contains(open) && !is_prose
    };
    if let Some(at) = prose.find(close).filter(|at| is_lone(*at)) {
        from = at + close.len();
    }
    for (at, _) in prose.match_indices(open) {
        if at < from || is_in_sentence(&prose[..at]) || is_subject(&text[at + open.len()..]) {
            continue;
        }
        let end = match text[at..].find(close) {
            Some(length) => at + length + close.len(),
            None if text[at + open.len()..].starts_with('\n') => text.len(),
            None => break,
        };
        kept += &text[from..at];
        from = end;
    }
    match from {
        0 => text,
        _ => (kept + &text[from..]).trim().to_owned(),
    }
}

/// The answer in OpenAI's harmony format, with or without its special tokens. A call stays in it.
fn final_channel(text: &str) -> Option<&str> {
    const MESSAGE: &str = "<|message|>";
    if text.starts_with("analysis") {
        let call = || Some(&text[text.find("assistantcommentary to=")?..]);
        let answer = text.split_once("assistantfinal").map(|(_, answer)| answer);
        if let Some(found) = answer.or_else(call) {
            return Some(found);
        }
    }
    let at = without_code(text).find("<|channel|>")?;
    if is_in_sentence(&text[..at]) || !text[at..].contains(MESSAGE) {
        return None;
    }
    let Some((_, last)) = text.split_once("<|channel|>final") else {
        return Some(text.find("to=functions.").map_or("", |at| &text[at..]));
    };
    let (_, answer) = last.split_once(MESSAGE).unwrap_or_default();
    let ends = ["<|return|>", "<|end|>"].map(|end| answer.find(end));
    Some(&answer[..ends.into_iter().flatten().min().unwrap_or(answer.len())])
}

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

/// Whether what follows `before` goes on with a sentence.
fn is_in_sentence(before: &str) -> bool {
    let words = before.trim_end_matches(' ');
    let is_quoted = before.ends_with(['"', '\'', '(', '“', '‘', '*']);
    let has_ended = words.is_empty() || words.ends_with(['\n', '.', '!', '?', '>']);
    is_quoted || (words.len() < before.len() && !has_ended)
}

/// The text with each byte of its Markdown code and quotes overwritten, so that offsets hold in both.
fn without_code(text: &str) -> String {
    let (mut prose, mut fence) = (String::with_capacity(text.len()), None);
    let (mut rest, mut may_be_indented) = (text, false);
    for line in text.split_inclusive('\n') {
        rest = &rest[line.len()..];
        let mark = [FENCE, "~~~"]
            .into_iter()
            .find(|mark| line.trim_start().starts_with(mark));
        fence = match (fence, mark) {
            // Reasoning may leave a fence open, which must not hide the tag that ends it.
            (None, Some(mark)) => Some(mark).filter(|mark| rest.contains(mark)),
            (Some(open), Some(mark)) if open == mark => None,
            _ => fence,
        };
        let is_indented = may_be_indented && (line.starts_with("    ") || line.starts_with('\t'));
        may_be_indented = is_indented || line.trim().is_empty();
        let is_shown = fence.is_some() || is_indented || line.starts_with("> ");
        for (index, piece) in line.split_inclusive('`').enumerate() {
            if is_shown || (index % 2 == 1 && piece.ends_with('`')) {
                let words = piece.trim_end_matches('\n');
                prose += &"_".repeat(words.len());
                prose += &piece[words.len()..];
            } else {
                prose += piece;
            }
        }
    }
    prose
}

/// If the text ends with a fenced block: what precedes it, and what is in it.
fn last_block(text: &str) -> Option<(&str, &str)> {
    let (before, block) = text.strip_suffix(FENCE)?.rsplit_once(FENCE)?;
    let (_language, content) = block.split_once('\n')?;
    Some((before, content.trim()))
}

fn is_json(text: &str) -> bool {
    text.trim_start().starts_with(['{', '['])
        && serde_json::from_str::<serde::de::IgnoredAny>(text).is_ok()
}
