//! Replacements for the Markdown that chat services lack.

use std::fmt::Write;
use std::ops::Range;

use nightdesk_core::markdown::source::{edit, events, with_bounded_nesting};
use pulldown_cmark::{Event, Tag, TagEnd};

use super::with_whole_tables;

/// A longer cell makes only its own row wider, not its whole column.
const MAX_COLUMN_WIDTH: usize = 40;
/// A table is not lined up if that would make it so many times as long.
const MAX_GROWTH: usize = 8;
/// A quote that begins further into its line is moved out of its list.
const MAX_MARGIN: usize = 40;

/// Lines a table's columns up in a code block. One inside a list or quote stays as it is.
pub fn tables_as_code(markdown: &str) -> String {
    let markdown = &with_whole_tables(markdown);
    let (mut edits, mut rows) = (Vec::new(), Vec::<Vec<String>>::new());
    for (event, range) in events(markdown) {
        match event {
            Event::Start(Tag::TableHead | Tag::TableRow) => rows.push(Vec::new()),
            Event::Start(Tag::TableCell) => {
                if let Some(row) = rows.last_mut() {
                    row.push(markdown[range].trim().replace("\\|", "|"));
                }
            }
            Event::End(TagEnd::Table) => {
                if range.start == 0 || markdown[..range.start].ends_with('\n') {
                    let bytes = range.len();
                    edits.push((range, aligned(&rows, bytes)));
                }
                rows.clear();
            }
            _ => {}
        }
    }
    edit(markdown, edits)
}

fn aligned(rows: &[Vec<String>], source_bytes: usize) -> String {
    let width = |column: usize| {
        let cells = rows.iter().filter_map(|row| row.get(column));
        let widest = cells.map(|cell| cell.chars().count()).max();
        widest.unwrap_or_default().min(MAX_COLUMN_WIDTH)
    };
    let widths: Vec<_> = (0..rows.first().map_or(0, Vec::len)).map(width).collect();
    let mut block = "```\n".to_owned();
    let row_bytes: usize = widths.iter().map(|width| width + "|  ".len()).sum();
    let is_lined_up = rows.len() * row_bytes <= MAX_GROWTH * source_bytes;
    for row in rows {
        let filled = row.iter().rposition(|cell| !cell.is_empty());
        let shown = if is_lined_up {
            row.len()
        } else {
            filled.map_or(0, |last| last + 1)
        };
        // The leading bar also keeps a cell of backticks from ending the block.
        for (cell, width) in row[..shown].iter().zip(&widths) {
            let width = if is_lined_up { *width } else { 0 };
            let _ = write!(block, "| {cell:width$} ");
        }
        block.push_str("|\n");
    }
    block + "```\n"
}

pub fn headings_as_bold(markdown: &str) -> String {
    let markdown = &*with_bounded_nesting(markdown);
    let (mut edits, mut title) = (Vec::new(), None::<Range<usize>>);
    for (event, range) in events(markdown) {
        match event {
            Event::Start(Tag::Heading { .. }) => title = None,
            Event::End(TagEnd::Heading(_)) => {
                if let Some(title) = title.take() {
                    let title = markdown[title].replace("**", "");
                    edits.push((range, format!("**{title}**\n\n")));
                }
            }
            _ => title = Some(title.map_or(range.start, |title| title.start)..range.end),
        }
    }
    edit(markdown, edits)
}

/// Makes the inside of each quote a code block, so that its text is shown as it was written.
pub fn quotes_as_code(markdown: &str) -> String {
    let markdown = &*with_bounded_nesting(markdown);
    let quotes = events(markdown).filter_map(|(event, range)| {
        matches!(event, Event::Start(Tag::BlockQuote(_))).then_some(range)
    });
    let (mut edits, mut done) = (Vec::new(), 0);
    for range in quotes {
        if range.start < done {
            continue;
        }
        done = range.end;
        let quote = &markdown[range.clone()];
        let before = markdown[..range.start].rsplit('\n').next();
        let (gap, margin) = match before.unwrap_or_default().len() {
            width @ ..=MAX_MARGIN => ("", " ".repeat(width)),
            _ => ("\n\n", String::new()),
        };
        let longest = quote.split(|c| c != '~').map(str::len).max();
        let fence = "~".repeat(longest.unwrap_or_default().max(2) + 1);
        let mut block = format!("{gap}> {fence}\n");
        for line in quote.lines() {
            let marked = line.trim_start_matches(' ').strip_prefix('>');
            let text = marked.map_or(line, |text| text.strip_prefix(' ').unwrap_or(text));
            let _ = writeln!(block, "{margin}> {text}");
        }
        let _ = writeln!(block, "{margin}> {fence}");
        edits.push((range, block));
    }
    edit(markdown, edits)
}
