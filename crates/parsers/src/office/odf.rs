//! OpenDocument text and slides, as they read once every tracked change is accepted.

use std::collections::BTreeMap;

use anyhow::Result;
use nightdesk_tools::documents::{Text, Unreadable, limits};
use roxmltree::Node;

use super::numbering::Counter;
use super::odf_styles::{OUTLINE, Styles};
use super::xml::{attribute, child, children, name, number, outermost};
use crate::markdown::{self, Looks, aside};

/// Of a space or of a cell, in a table that is no spreadsheet.
const MAX_REPEATS: usize = 64;
pub const CELLS: [&str; 2] = ["table-cell", "covered-table-cell"];

pub struct Reader<'a> {
    pub styles: Styles<'a>,
    /// The styles of the lists that are open, outermost first.
    open_lists: Vec<&'a str>,
    /// By list style.
    counters: BTreeMap<&'a str, Counter>,
    /// A list item's number, which waits for its first paragraph.
    label: Option<String>,
    is_struck: bool,
}

impl<'a> Reader<'a> {
    pub fn new(styles: Styles<'a>) -> Self {
        Self {
            styles,
            open_lists: Vec::new(),
            counters: BTreeMap::new(),
            label: None,
            is_struck: false,
        }
    }

    pub fn document(&mut self, body: Node<'a, 'a>, styles: Node<'a, 'a>) -> Text {
        let mut lines = vec![self.content(body)];
        let pages =
            child(styles, "master-styles").map_or(Vec::new(), |all| children(all, "master-page"));
        for margin in pages.iter().flat_map(Node::children) {
            let label = if name(margin).starts_with("header") {
                "Header"
            } else {
                "Footer"
            };
            let words = self.content(margin);
            let line = aside(label, &words);
            if !words.trim().is_empty() && !lines.contains(&line) {
                lines.push(line);
            }
        }
        markdown::tidy(&lines.join("\n")).into()
    }

    pub fn slides(&mut self, body: Node<'a, 'a>) -> Result<Text> {
        let (slides, mut text) = (children(body, "page"), Text::default());
        Unreadable::past(limits::PAGES, "slides", slides.len())?;
        for (number, slide) in (1..).zip(slides) {
            text.add(
                "Slide",
                &number.to_string(),
                &markdown::tidy(&self.content(slide)),
            );
        }
        Ok(text)
    }

    pub fn content(&mut self, node: Node<'a, 'a>) -> String {
        let mut text = String::new();
        for child in node.children() {
            text += &self.element(child);
        }
        text
    }

    fn element(&mut self, node: Node<'a, 'a>) -> String {
        match name(node) {
            "" if node.is_text() => Looks {
                is_struck: self.is_struck,
                ..Looks::default()
            }
            .apply(words(node)),
            "p" | "h" => self.paragraph(node),
            "span" => self.styled(node),
            "s" => " ".repeat(number(node, "c").unwrap_or(1).min(MAX_REPEATS)),
            "tab" => "\t".to_owned(),
            "line-break" => "\n".to_owned(),
            "a" => markdown::link(self.content(node), attribute(node, "href")),
            "list" => self.list(node),
            "list-item" => self.item(node),
            "table" => self.table(node),
            "text-box" => format!("\n{}", self.content(node)),
            "note-body" => aside("Footnote", &self.apart(node)),
            // A sheet puts it after the cell's value.
            "annotation" if node.parent().is_some_and(|it| CELLS.contains(&name(it))) => {
                String::new()
            }
            "annotation" => aside("Comment", &self.apart(node)),
            "notes" => markdown::speaker_notes(&self.content(node)),
            // An image that is not its frame's first content only stands in for that content.
            "image" if node.prev_sibling_element().is_none() => aside("Picture", ""),
            "object" | "object-ole" => aside("Embedded object", ""),
            "section" if attribute(node, "display") == Some("none") => String::new(),
            "tracked-changes" | "note-citation" | "number" | "forms" | "image" => String::new(),
            "creator" | "creator-initials" | "date"
                if node
                    .parent()
                    .is_some_and(|parent| name(parent) == "annotation") =>
            {
                String::new()
            }
            other if other.ends_with("-source") => String::new(),
            _ => self.content(node),
        }
    }

    fn styled(&mut self, node: Node<'a, 'a>) -> String {
        let is_struck = self
            .styles
            .is_struck(attribute(node, "style-name"))
            .unwrap_or(self.is_struck);
        self.styles
            .looks(node)
            .apply(self.content_as(node, is_struck))
    }

    /// For a note, which does not look like the text around it.
    pub fn apart(&mut self, node: Node<'a, 'a>) -> String {
        self.content_as(node, false)
    }

    fn content_as(&mut self, node: Node<'a, 'a>, is_struck: bool) -> String {
        let outer = std::mem::replace(&mut self.is_struck, is_struck);
        let words = self.content(node);
        self.is_struck = outer;
        words
    }

    fn paragraph(&mut self, node: Node<'a, 'a>) -> String {
        let level = (name(node) == "h").then(|| number(node, "outline-level").unwrap_or(1));
        let label = self
            .label
            .take()
            .or_else(|| self.heading_number(node, level?));
        let words = self.styled(node);
        markdown::paragraph(level, &label.unwrap_or_default(), &words)
    }

    fn heading_number(&mut self, node: Node, level: usize) -> Option<String> {
        let (levels, depth) = (self.styles.levels(OUTLINE), level.checked_sub(1)?);
        let is_counted = depth < levels.len() && attribute(node, "is-list-header") != Some("true");
        is_counted.then(|| {
            self.counters
                .entry(OUTLINE)
                .or_default()
                .next(levels, depth)
        })
    }

    fn list(&mut self, node: Node<'a, 'a>) -> String {
        let style = self
            .open_lists
            .last()
            .copied()
            .or(attribute(node, "style-name"))
            .unwrap_or("unnamed");
        let goes_on = attribute(node, "continue-numbering") == Some("true")
            || attribute(node, "continue-list").is_some();
        if self.open_lists.is_empty() && !goes_on {
            self.counters.remove(style);
        }
        self.open_lists.push(style);
        let text = self.content(node);
        self.open_lists.pop();
        text
    }

    fn item(&mut self, node: Node<'a, 'a>) -> String {
        let holds_only_a_list = node
            .first_element_child()
            .is_some_and(|first| name(first) == "list");
        if let Some(style) = self.open_lists.last().filter(|_| !holds_only_a_list) {
            let (counter, depth) = (
                self.counters.entry(style).or_default(),
                self.open_lists.len() - 1,
            );
            if let Some(number) = number(node, "start-value") {
                counter.restart(depth, number);
            }
            self.label = Some(counter.next(self.styles.levels(style), depth));
        }
        self.content(node)
    }

    fn table(&mut self, node: Node<'a, 'a>) -> String {
        let repeats = |node, of| number(node, of).unwrap_or(1).min(MAX_REPEATS);
        let mut rows = Vec::new();
        for row in outermost(node, &["table-row"]) {
            let mut cells = Vec::new();
            for cell in outermost(row, &CELLS) {
                let words = self.cell(cell, None);
                cells.resize(
                    cells.len() + repeats(cell, "number-columns-repeated"),
                    words,
                );
            }
            rows.resize(rows.len() + repeats(row, "number-rows-repeated"), cells);
        }
        markdown::table(&rows)
    }

    /// A cell that a merged one covers shows nothing. `style` is for one that has none of its own.
    pub fn cell(&mut self, node: Node<'a, 'a>, style: Option<&'a str>) -> String {
        let is_struck = self
            .styles
            .is_struck(attribute(node, "style-name").or(style));
        match name(node) {
            "table-cell" => self.content_as(node, is_struck.unwrap_or(false)),
            _ => String::new(),
        }
    }
}

/// White space between blocks is only the layout of the XML.
fn words(node: Node) -> String {
    let text = node.text().unwrap_or_default();
    let is_inline = || {
        node.parent()
            .is_some_and(|parent| matches!(name(parent), "p" | "h" | "span" | "a"))
    };
    match !text.trim_ascii().is_empty() || is_inline() {
        true => text.replace(['\n', '\t'], " "),
        false => String::new(),
    }
}
