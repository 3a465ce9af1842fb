//! Cutting Markdown for a service that reads Markdown.

use std::ops::Range;

use nightdesk_core::markdown::source::events;
use nightdesk_core::markdown::without_images;
use pulldown_cmark::{CodeBlockKind, Event, Tag, TagEnd};

use super::definitions::with_inline_links;
use super::layout::{Layout, Limit, MAX_UNCUT_BYTES, Span};
use super::{Mentions, with_definitions_shown, with_whole_tables, without_mentions};

/// Parts within `limit`, in order, with no images. Emphasis and code that cross a cut are closed
/// and opened again. Blank text gives no parts.
pub fn split(markdown: &str, limit: Limit, mentions: Mentions) -> Vec<String> {
    let mut parts = Vec::new();
    let mut waiting = vec![with_whole_tables(markdown)];
    while let Some(text) = waiting.pop() {
        // Parts are made safe again, because a cut can change what counts as code, or part a link
        // from its definition.
        let mut text = without_images(&with_definitions_shown(&text));
        if mentions == Mentions::Neutralised {
            text = without_mentions(&text);
        }
        if !limit.fits(&text) {
            let layout = lay_out(&with_inline_links(&text));
            waiting.extend(layout.parts(limit).into_iter().rev());
        } else if !text.trim().is_empty() {
            parts.push(text);
        }
    }
    parts
}

fn lay_out(markdown: &str) -> Layout {
    let mut copier = Copier {
        source: markdown,
        done: 0,
        layout: Layout::default(),
    };
    // For each open emphasis, its closing marker, if it became a span.
    let mut closers = Vec::new();
    for (event, range) in events(markdown) {
        let source = &markdown[range.clone()];
        match event {
            Event::Start(Tag::Emphasis) => closers.push(copier.open_inline(range, 1)),
            Event::Start(Tag::Strong) => closers.push(copier.open_inline(range, 2)),
            Event::Start(Tag::Strikethrough) => {
                closers.push(copier.open_inline(range, run_of('~', source).min(2)));
            }
            Event::End(TagEnd::Emphasis | TagEnd::Strong | TagEnd::Strikethrough) => {
                copier.close(closers.pop().flatten());
            }
            Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(_))) => copier.fenced(range),
            Event::Code(_) | Event::Start(Tag::Link { .. }) if source.len() <= MAX_UNCUT_BYTES => {
                copier.whole(range);
            }
            Event::Code(_) => {
                let closer = copier.open_inline(range, run_of('`', source));
                copier.close(closer);
            }
            _ => {}
        }
    }
    copier.copy_to(markdown.len());
    copier.layout
}

fn run_of(marker: char, text: &str) -> usize {
    text.len() - text.trim_start_matches(marker).len()
}

/// Moves the source into a layout unchanged, telling it which stretches are markers.
struct Copier<'a> {
    source: &'a str,
    done: usize,
    layout: Layout,
}

impl<'a> Copier<'a> {
    fn copy_to(&mut self, end: usize) {
        self.layout.text(&self.source[self.done..end]);
        self.done = end;
    }

    /// Copies what comes before `range`, and gives its text, unless it is copied already.
    fn reach(&mut self, range: Range<usize>) -> Option<&'a str> {
        let text = self.source.get(range.clone())?;
        (range.start >= self.done).then(|| {
            self.copy_to(range.start);
            self.done = range.end;
            text
        })
    }

    fn whole(&mut self, range: Range<usize>) {
        if let Some(text) = self.reach(range) {
            self.layout.whole(text);
        }
    }

    fn open(&mut self, marker: Range<usize>, span: Span) -> Option<()> {
        if !self.layout.has_room_for(&span) {
            return None;
        }
        let marker = self.reach(marker)?;
        self.layout.open(marker, span);
        Some(())
    }

    /// Gives the place of the closing marker.
    fn open_inline(&mut self, range: Range<usize>, width: usize) -> Option<Range<usize>> {
        let opener = range.start..range.start + width;
        let marker = self.source.get(opener.clone())?;
        self.open(opener, Span::inline(marker, marker))?;
        Some(range.end - width..range.end)
    }

    fn close(&mut self, marker: Option<Range<usize>>) {
        if let Some(marker) = marker {
            let marker = self.reach(marker).unwrap_or_default();
            self.layout.close(marker);
        }
    }

    fn fenced(&mut self, range: Range<usize>) {
        let block = &self.source[range.clone()];
        let Some((first_line, rest)) = block.split_once('\n') else {
            return;
        };
        let fence = &block[..run_of('`', block).max(run_of('~', block))];
        // Inside a quote or a list, every line of the block needs the same margin.
        let before = self.source[..range.start].rsplit('\n').next();
        let margin: String = (before.unwrap_or_default().chars())
            .map(|c| if matches!(c, '>' | '\t') { c } else { ' ' })
            .collect();
        let span = Span {
            reopen: format!("{margin}{first_line}\n"),
            close: format!("\n{margin}{fence}"),
            keeps_indent: true,
        };
        if self
            .open(range.start..range.end - rest.len(), span)
            .is_some()
        {
            let is_fence = |line: &&str| {
                line.len() <= margin.len() + fence.len() + 4 && line.trim_end().ends_with(fence)
            };
            let last_line = rest.rfind('\n').map(|start| &rest[start..]);
            let closer = last_line.filter(is_fence).unwrap_or_default();
            self.close(Some(range.end - closer.len()..range.end));
        }
    }
}
