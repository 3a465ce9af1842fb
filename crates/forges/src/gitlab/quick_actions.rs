//! GitLab carries out a line such as `/merge` in a note or a description, with its author's rights.

use std::sync::LazyLock;

use regex::Regex;

/// A first word that starts with a slash and has no other, unlike a path or a comment in code.
static COMMAND: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?m)^([ \t]*)(/\w[^/\s]*(?:[^\S\n]|$))").expect("it is valid"));

/// Puts a zero-width space before each command. It does so in code blocks too, since GitLab's
/// versions disagree on where one ends.
pub fn defused(text: &str) -> String {
    // GitLab drops carriage returns before it looks, which could join a command together.
    let text = text.replace('\r', "");
    COMMAND.replace_all(&text, "$1\u{200b}$2").into_owned()
}
