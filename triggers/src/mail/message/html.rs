//! An HTML body as the plain text that its sender's program would have written, with `>` before
//! quoted lines. It builds no tree, so no nesting can make it slow or deep.

use std::sync::LazyLock;

use mail_parser::decoders::html::html_to_text;
use regex::{Captures, Regex};

use super::pattern;

const MAX_QUOTE_DEPTH: usize = 8;

static TAG: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?s)<!--.*?(?:-->|\z)|<(/?)([A-Za-z!?][^\s/>]*)([^>]*)>?"));
static LINK: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#"(?i)\bhref\s*=\s*["']?(https?://[^\s"']+)"#));
static ENTITY: LazyLock<Regex> = LazyLock::new(|| pattern("&#?[A-Za-z0-9]{1,31};"));

#[derive(Default)]
struct Page {
    text: String,
    line: String,
    quote_depth: usize,
    preformatted: bool,
    hidden: bool,
    link: Option<String>,
}

pub fn to_text(html: &str) -> String {
    let mut page = Page::default();
    let mut position = 0;
    for tag in TAG.captures_iter(html) {
        let whole = tag.get_match();
        page.write(&html[position..whole.start()]);
        position = whole.end();
        if let Some(name) = tag.get(2) {
            let name = name.as_str().to_ascii_lowercase();
            page.obey(&name, tag[1].is_empty(), &tag[3]);
        }
    }
    page.write(&html[position..]);
    page.end_line();
    page.text
}

fn decode(text: &str) -> String {
    let decoded = ENTITY.replace_all(text, |entity: &Captures| html_to_text(&entity[0]));
    decoded.replace('\u{a0}', " ")
}

impl Page {
    fn obey(&mut self, tag: &str, opens: bool, attributes: &str) {
        match tag {
            "style" | "script" | "title" => self.hidden = opens && !attributes.ends_with('/'),
            "br" => self.break_line(),
            "div" | "tr" | "ul" | "ol" | "dt" | "dd" => self.end_line(),
            "p" | "table" | "hr" | "h1" | "h2" | "h3" | "h4" | "h5" | "h6" => self.end_paragraph(),
            "td" | "th" if opens && !self.line.trim().is_empty() => self.write(" | "),
            "li" => {
                self.end_line();
                self.write(if opens { "- " } else { "" });
            }
            "pre" => {
                self.end_line();
                self.preformatted = opens;
            }
            "blockquote" => {
                self.end_line();
                let step = if opens { 1 } else { -1 };
                self.quote_depth = self.quote_depth.saturating_add_signed(step);
            }
            "a" if opens => self.link = LINK.captures(attributes).map(|link| decode(&link[1])),
            "a" => {
                let link = self.link.take();
                if let Some(link) = link.filter(|link| !self.line.ends_with(link)) {
                    self.line.push_str(&format!(" <{link}>"));
                }
            }
            _ => {}
        }
    }

    fn write(&mut self, text: &str) {
        if self.hidden {
            return;
        }
        for character in decode(text).chars() {
            match character {
                '\n' if self.preformatted => self.break_line(),
                _ if self.preformatted || !character.is_ascii_whitespace() => {
                    self.line.push(character);
                }
                _ if self.line.is_empty() || self.line.ends_with(' ') => {}
                _ => self.line.push(' '),
            }
        }
    }

    fn break_line(&mut self) {
        let marks = "> ".repeat(self.quote_depth.min(MAX_QUOTE_DEPTH));
        let line = marks + &std::mem::take(&mut self.line);
        if !(line.is_empty() && self.text.ends_with("\n\n")) {
            self.text.push_str(line.trim_end());
            self.text.push('\n');
        }
    }

    fn end_line(&mut self) {
        if !self.line.is_empty() {
            self.break_line();
        }
    }

    fn end_paragraph(&mut self) {
        self.end_line();
        if self.quote_depth == 0 {
            self.break_line();
        }
    }
}
