//! Cutting text so that the reader can see that it was cut.

use std::borrow::Cow;

/// Keeps the start and the end, `max_bytes` in all, with a marker in place of the rest.
pub fn cut_middle(text: &str, max_bytes: usize) -> Cow<'_, str> {
    if text.len() <= max_bytes {
        return Cow::Borrowed(text);
    }
    let head = text.floor_char_boundary(max_bytes - max_bytes / 4);
    let tail = text.ceil_char_boundary(text.len() - max_bytes / 4);
    let (start, end) = (&text[..head], &text[tail..]);
    Cow::Owned(format!(
        "{start}\n[... truncated: {} bytes cut ...]\n{end}",
        tail - head
    ))
}

/// The start of `text` on one line, for a table cell or an error message.
pub fn excerpt(text: &str, max_chars: usize) -> String {
    let mut characters = text
        .split(|c: char| c.is_whitespace() || c.is_control())
        .filter(|word| !word.is_empty())
        .flat_map(|word| std::iter::once(' ').chain(word.chars()))
        .skip(1);
    let mut line: String = characters.by_ref().take(max_chars).collect();
    if characters.next().is_some() {
        line.push('…');
    }
    line
}

/// Text in UTF-8, or in UTF-16 with a byte-order mark. `None` if the bytes are anything else.
pub fn decode(bytes: &[u8]) -> Option<Cow<'_, str>> {
    let (encoding, mark) = encoding_rs::Encoding::for_bom(bytes).unwrap_or((encoding_rs::UTF_8, 0));
    // It stops at the first bad byte. Replacing each of them takes long, and three times the memory.
    encoding.decode_without_bom_handling_and_without_replacement(&bytes[mark..])
}
