//! Markdown rewritten for services that have a markup of their own.

use std::sync::LazyLock;

use nightdesk_core::markdown::source::{OPTIONS, is_safe_link};
use pulldown_cmark::{Event, LinkType, Options, Parser, Tag, TagEnd, TextMergeStream};
use regex::Regex;

use super::attributes::spelled_out;
use super::layout::{Layout, Limit, Span};
use super::mentions::{BREAK, Mentions, SLACK_MENTION, without_plain_mentions};
use super::{numbers, tables_as_code, with_definitions_shown};

/// Deeper lists are not indented further.
const MAX_INDENT: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    /// Slack's own markup, which it calls mrkdwn.
    Slack,
    /// The Bot API's subset of HTML.
    Telegram,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Style {
    Bold,
    Italic,
    Struck,
    Code,
    Block,
    Quote,
    Link,
}

impl Dialect {
    /// The Markdown in this dialect, in well-formed parts within `limit`.
    pub fn parts(self, markdown: &str, limit: Limit, mentions: Mentions) -> Vec<String> {
        let mut writer = Writer {
            dialect: self,
            mentions,
            layout: Layout::default(),
            open: Vec::new(),
            styles: Vec::new(),
            lists: Vec::new(),
            line_breaks: 0,
            is_at_block_start: true,
        };
        let markdown = with_definitions_shown(&tables_as_code(markdown));
        let parser = || Parser::new_ext(&markdown, OPTIONS - Options::ENABLE_TABLES);
        let mut numbers = numbers::out_of_turn(&markdown, parser().into_offset_iter());
        for event in TextMergeStream::new(spelled_out(parser()).into_iter()) {
            if event == Event::Start(Tag::Item)
                && let (Some(Some(own)), Some(next)) = (numbers.next(), writer.lists.last_mut())
            {
                *next = Some(own);
            }
            writer.write(event);
        }
        writer.layout.parts(limit)
    }

    fn span(self, style: Style, url: &str) -> Span {
        let url = escape(url).replace('|', "%7C").replace('"', "%22");
        let mut span = match (self, style) {
            (Self::Slack, Style::Bold) => Span::inline("*", "*"),
            (Self::Slack, Style::Italic) => Span::inline("_", "_"),
            (Self::Slack, Style::Struck) => Span::inline("~", "~"),
            (Self::Slack, Style::Code) => Span::inline("`", "`"),
            (Self::Slack, Style::Block) => Span::inline("```\n", "\n```"),
            (Self::Slack, Style::Quote) => Span::inline("", ""),
            (Self::Slack, Style::Link) => Span::inline(format!("<{url}|"), ">"),
            (Self::Telegram, Style::Bold) => Span::inline("<b>", "</b>"),
            (Self::Telegram, Style::Italic) => Span::inline("<i>", "</i>"),
            (Self::Telegram, Style::Struck) => Span::inline("<s>", "</s>"),
            (Self::Telegram, Style::Code) => Span::inline("<code>", "</code>"),
            (Self::Telegram, Style::Block) => Span::inline("<pre>", "</pre>"),
            (Self::Telegram, Style::Quote) => Span::inline("<blockquote>", "</blockquote>"),
            (Self::Telegram, Style::Link) => Span::inline(format!("<a href=\"{url}\">"), "</a>"),
        };
        span.keeps_indent = matches!(style, Style::Block | Style::Quote);
        span
    }
}

/// A part in Telegram's dialect without its markup, and no longer than it was.
pub fn telegram_as_plain(html: &str) -> String {
    static MARKUP: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"<a href="([^"]*)">([^<]*)</a>|<[^>]*>"#).expect("the pattern is valid")
    });
    let text = MARKUP.replace_all(html, |found: &regex::Captures| {
        match (found.get(1), found.get(2)) {
            (Some(url), Some(label)) if url.as_str() == label.as_str() => url.as_str().to_owned(),
            (Some(url), Some(label)) => format!("{} ({})", label.as_str(), url.as_str()),
            _ => String::new(),
        }
    });
    (text.replace("&lt;", "<").replace("&gt;", ">")).replace("&amp;", "&")
}

fn escape(text: &str) -> String {
    (text.replace('&', "&amp;").replace('<', "&lt;")).replace('>', "&gt;")
}

/// How an element that has begun will be ended.
enum Ending {
    Marker(String),
    /// The address of a link that could not be written as one.
    Address(String),
    Nothing,
}

struct Writer {
    dialect: Dialect,
    mentions: Mentions,
    layout: Layout,
    open: Vec<Ending>,
    /// Of the open elements that have markers. There are few, however deep the nesting is.
    styles: Vec<Style>,
    /// The next number of each open list.
    lists: Vec<Option<u64>>,
    /// The line breaks to put before the next thing that is written.
    line_breaks: usize,
    /// Right after a bullet or an opening marker, where a block needs no break before it.
    is_at_block_start: bool,
}

impl Writer {
    fn write(&mut self, event: Event) {
        match event {
            Event::Start(tag) => self.start(tag),
            Event::End(tag) => self.end(tag),
            Event::Text(text) | Event::InlineHtml(text) | Event::Html(text) => self.text(&text),
            Event::Code(code) => {
                self.begin(Style::Code, "");
                self.text(&code);
                self.finish();
            }
            Event::SoftBreak | Event::HardBreak => self.text("\n"),
            Event::TaskListMarker(done) => self.text(if done { "☑ " } else { "☐ " }),
            Event::Rule => {
                self.separate(2);
                self.text("———");
                self.separate(2);
            }
            _ => {}
        }
    }

    fn start(&mut self, tag: Tag) {
        match tag {
            Tag::Paragraph | Tag::HtmlBlock => self.separate(2),
            Tag::Heading { .. } => self.begin_block(Style::Bold),
            Tag::BlockQuote(_) => self.begin_block(Style::Quote),
            Tag::CodeBlock(_) => self.begin_block(Style::Block),
            Tag::List(first) => {
                self.separate(if self.lists.is_empty() { 2 } else { 1 });
                self.lists.push(first);
            }
            Tag::Item => self.bullet(),
            Tag::Strong => self.begin(Style::Bold, ""),
            Tag::Emphasis => self.begin(Style::Italic, ""),
            Tag::Strikethrough => self.begin(Style::Struck, ""),
            Tag::Link {
                link_type: LinkType::Email,
                ..
            } => self.open.push(Ending::Nothing),
            Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. } => {
                self.begin(Style::Link, &dest_url);
            }
            _ => {}
        }
    }

    fn end(&mut self, tag: TagEnd) {
        match tag {
            TagEnd::Heading(_) | TagEnd::BlockQuote(_) | TagEnd::CodeBlock => {
                self.finish();
                self.line_breaks = 1;
            }
            TagEnd::Item => self.is_at_block_start = false,
            TagEnd::List(_) => _ = self.lists.pop(),
            TagEnd::Strong
            | TagEnd::Emphasis
            | TagEnd::Strikethrough
            | TagEnd::Link
            | TagEnd::Image => self.finish(),
            _ => {}
        }
    }

    fn bullet(&mut self) {
        self.separate(1);
        let depth = if self.is_at_block_start {
            0
        } else {
            self.lists.len().saturating_sub(1)
        };
        let indent = "    ".repeat(depth.min(MAX_INDENT));
        let bullet = match self.lists.last_mut() {
            Some(Some(next)) => format!("{}.", std::mem::replace(next, *next + 1)),
            _ => "•".to_owned(),
        };
        self.text(&format!("{indent}{bullet} "));
        self.is_at_block_start = true;
    }

    fn begin_block(&mut self, style: Style) {
        self.separate(2);
        let is_new = !self.is_in(style);
        self.begin(style, "");
        if is_new && style == Style::Quote && self.dialect == Dialect::Slack {
            self.layout.text("> ");
        }
        self.is_at_block_start = true;
    }

    /// Neither service nests a style in itself, or anything in a link's label.
    fn begin(&mut self, style: Style, url: &str) {
        self.break_lines();
        let span = self.dialect.span(style, url);
        let breaks_out = style == Style::Block && self.is_in_slack_quote();
        let is_possible = !self.is_in(style)
            && !self.is_in(Style::Link)
            && !breaks_out
            && (style != Style::Link || (is_safe_link(url) && !url.contains(char::is_whitespace)))
            && self.layout.has_room_for(&span);
        self.open.push(if is_possible {
            let ending = Ending::Marker(span.close.clone());
            self.styles.push(style);
            self.layout.open(&span.reopen.clone(), span);
            ending
        } else if url.is_empty() {
            Ending::Nothing
        } else {
            Ending::Address(url.to_owned())
        });
    }

    fn finish(&mut self) {
        match self.open.pop() {
            Some(Ending::Marker(marker)) => {
                self.styles.pop();
                self.layout.close(&marker);
            }
            Some(Ending::Address(url)) => self.text(&format!(" ({url})")),
            Some(Ending::Nothing) | None => {}
        }
        self.is_at_block_start = false;
    }

    fn is_in(&self, style: Style) -> bool {
        self.styles.contains(&style)
    }

    /// Such a quote is a mark before each line, so a block of code would break out of it.
    fn is_in_slack_quote(&self) -> bool {
        self.dialect == Dialect::Slack && self.is_in(Style::Quote)
    }

    fn separate(&mut self, line_breaks: usize) {
        if !self.is_at_block_start {
            self.line_breaks = self.line_breaks.max(line_breaks);
        }
    }

    fn break_lines(&mut self) {
        let is_quoted = self.is_in_slack_quote();
        for _ in 0..std::mem::take(&mut self.line_breaks) {
            self.layout.text(if is_quoted { "\n> " } else { "\n" });
        }
    }

    fn text(&mut self, text: &str) {
        for (index, line) in text.split('\n').enumerate() {
            self.line_breaks += usize::from(index > 0);
            if !line.is_empty() {
                self.break_lines();
                self.line(line);
                self.is_at_block_start = false;
            }
        }
    }

    fn line(&mut self, line: &str) {
        let is_code = self.is_in(Style::Code) || self.is_in(Style::Block);
        match (self.dialect, self.mentions) {
            // Slack has no way to escape a fence.
            (Dialect::Slack, _) if is_code || self.is_in(Style::Quote) && line.contains("```") => {
                self.escaped(&line.replace("```", &["`"; 3].join(BREAK)));
            }
            (Dialect::Slack, Mentions::Allowed) if !self.is_in(Style::Link) => {
                let mut done = 0;
                for mention in SLACK_MENTION.find_iter(line) {
                    self.escaped(&line[done..mention.start()]);
                    self.layout.whole(mention.as_str());
                    done = mention.end();
                }
                self.escaped(&line[done..]);
            }
            (Dialect::Telegram, Mentions::Neutralised) if !is_code => {
                self.escaped(&without_plain_mentions(line));
            }
            _ => self.escaped(line),
        }
    }

    fn escaped(&mut self, text: &str) {
        for stretch in text.split_inclusive(['&', '<', '>']) {
            let plain = stretch.trim_end_matches(['&', '<', '>']);
            self.layout.text(plain);
            if plain.len() < stretch.len() {
                self.layout.whole(&escape(&stretch[plain.len()..]));
            }
        }
    }
}
