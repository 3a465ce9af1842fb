//! Takes reasoning, and the markers of a chat template, out of an answer.

use super::calls::CALL_TAGS;
use super::prose::{is_in_sentence, is_json, without_code};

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
/// These count only at the start of the text. Later they may be elements of an answer in XML.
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
