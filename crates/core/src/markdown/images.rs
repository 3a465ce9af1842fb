//! An image is fetched without a click, so its address could carry a run's data to a stranger.

use std::ops::Range;
use std::sync::LazyLock;

use pulldown_cmark::{Event, Options, Parser, Tag};
use regex::Regex;

use super::source::{OPTIONS, edit, with_bounded_nesting};

/// Removing one image can reveal another; only text made for that needs more rounds than this.
const ROUNDS: usize = 4;

/// The start of a Markdown image, or of an HTML element with attributes that could load something.
static OPENER: LazyLock<Regex> = LazyLock::new(|| {
    let elements = "img|image|picture|source|video|audio|svg|object|embed|iframe|link|input";
    Regex::new(&format!(r"(?i)!+\[|<(?:{elements})(?:[\s/]|$)|<style\b"))
        .expect("the pattern is valid")
});

/// Turns images into links and HTML that loads something into text. The rest, code included, stays.
pub fn without_images(markdown: &str) -> String {
    if !may_have_images(markdown) {
        return markdown.to_owned();
    }
    let mut text = with_bounded_nesting(markdown);
    for _ in 0..ROUNDS {
        let edits = images(&text);
        if edits.is_empty() {
            return text;
        }
        text = edit(&text, edits);
    }
    edit(&text, openers(&text, 0..text.len()).collect())
}

fn may_have_images(text: &str) -> bool {
    text.contains("![") || text.contains('<')
}

fn images(text: &str) -> Vec<(Range<usize>, &'static str)> {
    let mut edits = Vec::new();
    if !may_have_images(text) {
        return edits;
    }
    // Renderers differ on tables, and so on where code begins and ends.
    for options in [OPTIONS, Options::empty()] {
        for (event, range) in Parser::new_ext(text, options).into_offset_iter() {
            match event {
                Event::Start(Tag::Image { .. }) => edits.extend(openers(text, range).next()),
                // A renderer that knows no HTML sees Markdown here.
                Event::Html(_) | Event::InlineHtml(_) => edits.extend(openers(text, range)),
                _ => {}
            }
        }
    }
    edits
}

fn openers(text: &str, within: Range<usize>) -> impl Iterator<Item = (Range<usize>, &'static str)> {
    OPENER.find_iter(&text[within.clone()]).map(move |found| {
        let (start, end) = (within.start + found.start(), within.start + found.end());
        if found.as_str().starts_with('<') {
            (start..start + 1, "&lt;")
        } else if text[end..].starts_with(']') {
            (start..end, "[image")
        } else {
            (start..end, "[")
        }
    })
}
