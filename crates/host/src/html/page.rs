//! What each tag does to the text.

use super::TooComplex;
use super::elements::{Elements, is_table_part};
use super::flow::Flow;
use super::list::Lists;
use super::style::Gap;
use super::table::{MAX_CELLS, Span, Table};
use super::tag::{Tag, TagKind, attribute};

/// The cells of deeper tables are read as lines.
const MAX_TABLE_DEPTH: usize = 32;
/// The most that HTML lets `colspan` be.
const MAX_COLSPAN: usize = 1000;
const BLOCKS: &str = "address article aside caption center dd details dialog div dl dt fieldset \
    figcaption figure footer form header hgroup legend main menu nav pre section select summary \
    textarea xmp";
const INLINE: &str = "a b code del em font i s small span strike strong sub sup u";

#[derive(Default)]
pub struct Page {
    body: Flow,
    /// The open ones, outermost first.
    tables: Vec<Table>,
    tables_too_deep: usize,
    cells: usize,
    pub lists: Lists,
    /// A bullet or a heading's mark, which waits for its words.
    marker: String,
    link: Option<String>,
    elements: Elements,
    /// Whether the line has a `~~` that is still to be closed.
    is_striking: bool,
}

impl Page {
    pub fn write(&mut self, text: &str) {
        let (style, has_words) = (self.elements.style(), !text.trim().is_empty());
        if style.is_hidden {
            return;
        }
        if has_words && !self.marker.is_empty() {
            let marker = std::mem::take(&mut self.marker);
            self.flow().verbatim(&marker);
        }
        let add = match style.is_preformatted {
            true => Flow::verbatim,
            false => Flow::words,
        };
        // A price that is struck out must not read as one that holds.
        let begins_strike = has_words && style.is_struck && !self.is_striking;
        self.is_striking |= begins_strike;
        let (space, words) = text.split_at(text.len() - text.trim_start().len());
        for part in [space, if begins_strike { "~~" } else { "" }, words] {
            add(self.flow(), part);
        }
    }

    pub fn obey(&mut self, tag: &Tag) -> Result<(), TooComplex> {
        let (name, opens) = (&*tag.name, tag.kind == TagKind::Start);
        let effect = self.elements.take(tag);
        let stays_in_line = effect.gap != Gap::Line && INLINE.split(' ').any(|it| it == name);
        if !self.elements.style().is_struck || !(stays_in_line || effect.is_hidden) {
            self.end_strike();
        }
        if name == "a" && !effect.is_hidden {
            self.end_link();
        }
        match effect.gap {
            Gap::Line => self.flow().end_line(),
            Gap::Space => self.flow().words(" "),
            Gap::None => {}
        }
        if effect.is_hidden {
            return Ok(());
        }
        match name {
            "div" | "p" if effect.is_inline => {}
            "table" if opens => self.open_table(),
            "table" => self.close_table(),
            _ if is_table_part(name) => self.divide_table(tag)?,
            "br" => self.flow().break_line(),
            "p" | "hr" => self.flow().end_paragraph(),
            "h1" | "h2" | "h3" | "h4" | "h5" | "h6" => {
                self.flow().end_paragraph();
                self.mark(opens, "#".repeat(name[1..].parse().unwrap_or(1)) + " ");
            }
            "ul" | "ol" => self.list(tag),
            "li" => self.item(tag),
            "input" if opens => self.input(tag),
            "option" => {
                self.flow().end_line();
                self.mark(attribute(tag, "selected").is_some(), "[x] ".to_owned());
            }
            "blockquote" => self.flow().quote(opens),
            "a" if opens => {
                self.link = attribute(tag, "href")
                    .filter(is_followable)
                    .map(str::to_owned)
            }
            "img" => self.write(attribute(tag, "alt").unwrap_or_default()),
            "sup" if opens => self.write("^"),
            _ if BLOCKS.split_whitespace().any(|it| it == name) => self.flow().end_line(),
            _ => {}
        }
        Ok(())
    }

    fn end_strike(&mut self) {
        if std::mem::take(&mut self.is_striking) {
            self.flow().attach("~~");
        }
    }

    /// A filled-in form keeps its answers in attributes.
    fn input(&mut self, tag: &Tag) {
        let kind = attribute(tag, "type").unwrap_or_default().to_lowercase();
        match (&*kind, attribute(tag, "checked"), attribute(tag, "value")) {
            ("checkbox" | "radio", Some(_), _) => self.write(" [x] "),
            ("checkbox" | "radio", None, _) => self.write(" [ ] "),
            ("hidden" | "password", ..) | (.., None) => {}
            (.., Some(value)) => self.write(&format!(" {value} ")),
        }
    }

    pub fn finish(mut self) -> String {
        self.end_strike();
        self.tables_too_deep = 0;
        while !self.tables.is_empty() {
            self.close_table();
        }
        self.body.finish()
    }

    /// As in a browser, what stands in a table but in none of its cells comes before the table.
    fn flow(&mut self) -> &mut Flow {
        let mut tables = self.tables.iter_mut().rev();
        match tables.find_map(|table| table.open_cell.as_mut()) {
            Some((flow, _)) => flow,
            None => &mut self.body,
        }
    }

    fn mark(&mut self, opens: bool, marker: String) {
        self.marker = if opens { marker } else { String::new() };
    }

    fn list(&mut self, tag: &Tag) {
        // An item that begins with a list keeps its number, on a line of its own.
        if tag.kind == TagKind::Start && self.marker.ends_with(". ") {
            let marker = std::mem::take(&mut self.marker);
            self.flow().verbatim(&marker);
        }
        self.flow().end_line();
        match tag.kind {
            TagKind::Start => self.lists.open(tag),
            TagKind::End => self.lists.close(),
        }
    }

    fn item(&mut self, tag: &Tag) {
        self.flow().end_line();
        self.marker = match tag.kind {
            TagKind::Start => self.lists.marker(tag),
            TagKind::End => String::new(),
        };
    }

    fn end_link(&mut self) {
        if let Some(link) = self.link.take() {
            let flow = self.flow();
            if !flow.line().ends_with(link.trim_start_matches("mailto:")) {
                // In angle brackets, a relative address such as `/a` would read as a tag.
                flow.words(&match link.contains(':') {
                    true => format!(" <{link}>"),
                    false => format!(" ({link})"),
                });
            }
        }
    }

    fn open_table(&mut self) {
        match self.tables.len() {
            MAX_TABLE_DEPTH => self.tables_too_deep += 1,
            _ => self.tables.push(Table::default()),
        }
    }

    fn close_table(&mut self) {
        if self.tables_too_deep > 0 {
            self.tables_too_deep -= 1;
        } else if let Some(table) = self.tables.pop() {
            table.write_to(self.flow());
        }
    }

    fn divide_table(&mut self, tag: &Tag) -> Result<(), TooComplex> {
        let Some(mut table) = self.tables.pop_if(|_| self.tables_too_deep == 0) else {
            self.flow().end_line();
            return Ok(());
        };
        match (&*tag.name, tag.kind) {
            (name @ ("td" | "th"), TagKind::Start) => {
                self.cells += table.start_cell(self.flow().inner(), span(tag), name == "th");
            }
            ("td" | "th", TagKind::End) => table.end_cell(),
            ("tr", TagKind::Start) => table.end_row(),
            ("tr", TagKind::End) => table.close_row(),
            _ => table.end_section(),
        }
        self.tables.push(table);
        match self.cells {
            ..=MAX_CELLS => Ok(()),
            _ => Err(TooComplex::Cells),
        }
    }
}

fn is_followable(address: &&str) -> bool {
    match address.split_once(':') {
        Some((scheme, _)) => {
            (["http", "https", "mailto"].iter()).any(|known| scheme.eq_ignore_ascii_case(known))
        }
        None => !address.is_empty() && !address.starts_with('#'),
    }
}

fn span(cell: &Tag) -> Span {
    let number = |name| attribute(cell, name).and_then(|value| value.parse::<usize>().ok());
    Span {
        columns: number("colspan").unwrap_or(1).clamp(1, MAX_COLSPAN),
        rows: match number("rowspan").unwrap_or(1) {
            0 => usize::MAX,
            rows => rows,
        },
    }
}
