//! Keeps text from notifying people. A zero-width space breaks a mention and leaves it readable.

use std::ops::Range;
use std::sync::LazyLock;

use nightdesk_core::markdown::source::{edit, events};
use pulldown_cmark::{Event, Tag};
use regex::Regex;

pub(super) const BREAK: &str = "\u{200b}";

/// Web and mail addresses come first, so that an at sign inside one is passed over.
static AT_SIGN: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(
        r"(?i-u)\bhttps?://[a-z0-9][a-z0-9.:-]*/[\w./@%+=?#-]*|[a-z0-9]@\b|(@|&#0*64;|&#x0*40;|&commat;)",
    )
    .expect("the pattern is valid")
});

/// Slack's own way to write a mention.
pub(super) static SLACK_MENTION: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"<(?:[@#][\w.-]{1,64}|!(?:here|channel|everyone|all|subteam\^\w{1,64}))(?:\|[^<>\n]{0,64})?>")
        .expect("the pattern is valid")
});

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mentions {
    Neutralised,
    Allowed,
}

impl Mentions {
    pub fn allowed_if(is_allowed: bool) -> Self {
        if is_allowed {
            Self::Allowed
        } else {
            Self::Neutralised
        }
    }
}

/// Breaks every `@name` outside code. Code notifies nobody, and must survive being copied.
pub fn without_mentions(markdown: &str) -> String {
    let (mut edits, mut done) = (Vec::new(), 0);
    for (event, code) in events(markdown) {
        if matches!(event, Event::Code(_) | Event::Start(Tag::CodeBlock(_))) && code.start >= done {
            edits.extend(breaks(markdown, done..code.start));
            done = code.end;
        }
    }
    edits.extend(breaks(markdown, done..markdown.len()));
    edit(markdown, edits)
}

pub fn without_slack_mentions(text: &str) -> String {
    let after_bracket = |found: regex::Match| (found.start() + 1..found.start() + 1, BREAK);
    edit(
        text,
        SLACK_MENTION.find_iter(text).map(after_bracket).collect(),
    )
}

/// For text that is not Markdown.
pub(super) fn without_plain_mentions(text: &str) -> String {
    edit(text, breaks(text, 0..text.len()).collect())
}

fn breaks(text: &str, within: Range<usize>) -> impl Iterator<Item = (Range<usize>, &'static str)> {
    AT_SIGN
        .captures_iter(&text[within.clone()])
        .filter_map(move |found| Some(within.start + found.get(1)?.end()))
        .filter(|&end| {
            let rest = &text[end..];
            !rest.starts_with(BREAK) && !rest.starts_with(|c: char| c == '@' || c.is_whitespace())
        })
        .map(|end| (end..end, BREAK))
}
