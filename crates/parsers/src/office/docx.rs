//! Word files, as they read once every tracked change is accepted.

use std::collections::BTreeMap;

use anyhow::Result;
use nightdesk_tools::documents::Text;
use roxmltree::Node;

use super::docx_styles::{Lists, Styles, by_id};
use super::package::{Package, Relationships};
use super::xml::{self, attribute, child, children, descendant, name, outermost, value};
use crate::markdown::{self, aside};

/// Word allows 63.
const MAX_COLUMNS: usize = 64;

pub fn read(package: &mut Package, main: &str) -> Result<Text> {
    let relationships = package.relationships(main)?;
    let mut related = |kind| package.optional(relationships.of_kind(kind).first().unwrap_or(&""));
    let (styles, lists) = (related("styles")?, related("numbering")?);
    let notes = [
        related("footnotes")?,
        related("endnotes")?,
        related("comments")?,
    ];
    let (styles, lists) = (xml::parse(&styles)?, xml::parse(&lists)?);
    let notes = [
        xml::parse(&notes[0])?,
        xml::parse(&notes[1])?,
        xml::parse(&notes[2])?,
    ];

    let mut parts = Vec::new();
    for (kind, label) in [("header", "Header"), ("footer", "Footer")] {
        for part in relationships.of_kind(kind) {
            parts.push((label, package.optional(part)?));
        }
    }
    let mut margins = Vec::new();
    for (label, part) in &parts {
        margins.push((label, xml::parse(part)?));
    }
    let body = package.part(main)?;
    let body = xml::parse(&body)?;

    let mut reader = Reader {
        styles: Styles::of(styles.root_element()),
        lists: Lists::of(lists.root_element()),
        links: &relationships,
        footnotes: by_id(notes[0].root_element(), "footnote", "id"),
        endnotes: by_id(notes[1].root_element(), "endnote", "id"),
        comments: by_id(notes[2].root_element(), "comment", "id"),
        paragraph_style: None,
    };
    let mut lines = vec![reader.content(body.root_element())];
    for (label, part) in &margins {
        let words = reader.content(part.root_element());
        let line = aside(label, &words);
        if !words.trim().is_empty() && !lines.contains(&line) {
            lines.push(line);
        }
    }
    let mut text = Text::from(markdown::tidy(&lines.join("\n")));
    if !relationships.of_kind("aFChunk").is_empty() {
        text.lacks("another document that is embedded in it was not read".to_owned());
    }
    Ok(text)
}

struct Reader<'a> {
    styles: Styles<'a>,
    lists: Lists<'a>,
    links: &'a Relationships,
    /// Each note is taken out when it is read, so none can refer to itself.
    footnotes: BTreeMap<&'a str, Node<'a, 'a>>,
    endnotes: BTreeMap<&'a str, Node<'a, 'a>>,
    comments: BTreeMap<&'a str, Node<'a, 'a>>,
    paragraph_style: Option<&'a str>,
}

impl<'a> Reader<'a> {
    fn content(&mut self, node: Node<'a, 'a>) -> String {
        let mut text = String::new();
        for child in node.children() {
            text += &self.element(child);
        }
        text
    }

    fn element(&mut self, node: Node<'a, 'a>) -> String {
        match name(node) {
            "t" => node.text().unwrap_or_default().to_owned(),
            "r" => self
                .styles
                .looks(node, self.paragraph_style)
                .apply(self.content(node)),
            "p" => self.paragraph(node),
            "pPr" | "rPr" | "sdtPr" | "tcPr" | "del" | "moveFrom" | "rt" => String::new(),
            "tab" | "ptab" => "\t".to_owned(),
            "br" | "cr" => "\n".to_owned(),
            "noBreakHyphen" => "-".to_owned(),
            "tbl" => self.table(node),
            "hyperlink" => markdown::link(self.content(node), self.links.target(node)),
            // The same content follows again, for older programs.
            "AlternateContent" => node
                .first_element_child()
                .map_or(String::new(), |first| self.content(first)),
            "txbxContent" => format!("\n{}", self.content(node)),
            "footnoteReference" => self.note("Footnote", node),
            "endnoteReference" => self.note("Endnote", node),
            "commentReference" => self.note("Comment", node),
            "pic" | "imagedata" => {
                let description =
                    descendant(node, "cNvPr").and_then(|about| attribute(about, "descr"));
                aside("Picture", description.unwrap_or_default())
            }
            "chart" => aside("Chart", ""),
            "relIds" => aside("Diagram", ""),
            "checkBox" => check_box(node),
            "ddList" => chosen_entry(node).unwrap_or_default().to_owned(),
            "sym" => symbol(node).to_owned(),
            // Parts of a formula, whose digits must not run together.
            "num" => format!("({})", self.content(node)),
            "den" => format!("/({})", self.content(node)),
            "sup" => format!("^({})", self.content(node)),
            _ => self.content(node),
        }
    }

    fn paragraph(&mut self, node: Node<'a, 'a>) -> String {
        let is_deleted = child(node, "pPr/rPr/del").is_some();
        let item = self.styles.list_item(node).filter(|_| !is_deleted);
        let label = item.and_then(|(list, depth)| self.lists.next_label(list, depth));
        let outer = std::mem::replace(&mut self.paragraph_style, value(node, "pPr/pStyle"));
        let words = self.content(node);
        self.paragraph_style = outer;
        markdown::paragraph(
            self.styles.heading_level(node),
            &label.unwrap_or_default(),
            &words,
        )
    }

    fn table(&mut self, node: Node<'a, 'a>) -> String {
        let count = |node, path| value(node, path).and_then(|count| count.parse::<usize>().ok());
        let mut rows = Vec::new();
        for row in outermost(node, &["tr"]) {
            let skipped = count(row, "trPr/gridBefore").unwrap_or(0);
            let mut cells = vec![String::new(); skipped.min(MAX_COLUMNS)];
            for cell in outermost(row, &["tc"]) {
                let span = count(cell, "tcPr/gridSpan")
                    .unwrap_or(1)
                    .clamp(1, MAX_COLUMNS);
                cells.push(self.content(cell));
                cells.resize(cells.len() + span - 1, String::new());
            }
            rows.push(cells);
        }
        markdown::table(&rows)
    }

    fn note(&mut self, what: &str, reference: Node) -> String {
        let notes = match name(reference) {
            "footnoteReference" => &mut self.footnotes,
            "endnoteReference" => &mut self.endnotes,
            _ => &mut self.comments,
        };
        let note = notes.remove(attribute(reference, "id").unwrap_or_default());
        note.map_or(String::new(), |note| aside(what, &self.content(note)))
    }
}

fn check_box(field: Node) -> String {
    let is_checked = match child(field, "checked") {
        Some(checked) => !matches!(attribute(checked, "val"), Some("0" | "false")),
        None => matches!(value(field, "default"), Some("1" | "true")),
    };
    if is_checked { "[x] " } else { "[ ] " }.to_owned()
}

fn chosen_entry<'a>(field: Node<'a, 'a>) -> Option<&'a str> {
    let chosen: usize = value(field, "result").unwrap_or("0").parse().ok()?;
    attribute(*children(field, "listEntry").get(chosen)?, "val")
}

/// A character of a symbol font. Forms use those of Wingdings as boxes to tick.
fn symbol(node: Node) -> &'static str {
    let code = attribute(node, "char").unwrap_or_default().to_uppercase();
    match (
        attribute(node, "font"),
        code.trim_start_matches("F0").trim_start_matches("00"),
    ) {
        (Some("Wingdings"), "FE" | "FD" | "78") => "[x]",
        (Some("Wingdings"), "A8" | "6F" | "71") => "[ ]",
        (Some("Wingdings"), "FC") => "✓",
        _ => "[Symbol]",
    }
}
