//! Tells sentences from code, quotes and markup.

pub const FENCE: &str = "```";

/// Whether what follows `before` goes on with a sentence.
pub fn is_in_sentence(before: &str) -> bool {
    let words = before.trim_end_matches(' ');
    let is_quoted = before.ends_with(['"', '\'', '(', '“', '‘', '*']);
    let has_ended = words.is_empty() || words.ends_with(['\n', '.', '!', '?', '>']);
    is_quoted || (words.len() < before.len() && !has_ended)
}

/// The text with each byte of its Markdown code and quotes overwritten, so that offsets hold in both.
pub fn without_code(text: &str) -> String {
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
pub fn last_block(text: &str) -> Option<(&str, &str)> {
    let (before, block) = text.strip_suffix(FENCE)?.rsplit_once(FENCE)?;
    let (_language, content) = block.split_once('\n')?;
    Some((before, content.trim()))
}

pub fn is_json(text: &str) -> bool {
    text.trim_start().starts_with(['{', '['])
        && serde_json::from_str::<serde::de::IgnoredAny>(text).is_ok()
}
