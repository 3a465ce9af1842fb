//! A renderer drops the cells of a row that its table's header has no column for.

use std::ops::Range;

use nightdesk_core::markdown::source::{edit, events, with_bounded_nesting};
use pulldown_cmark::{Event, Parser, Tag, TagEnd};

/// Escapes the bars in a row's code, and widens the header to the longest row.
pub fn with_whole_tables(markdown: &str) -> String {
    let markdown = &*with_bounded_nesting(markdown);
    let (mut edits, mut head) = (Vec::new(), 0..0);
    let (mut columns, mut widest) = (0, 0);
    for (event, range) in events(markdown) {
        match event {
            Event::Start(Tag::Table(alignments)) => (columns, widest) = (alignments.len(), 0),
            Event::Start(Tag::TableHead) => head = line_at(markdown, range.start),
            Event::Start(Tag::TableRow) => {
                let line = line_at(markdown, range.start);
                let mut row = markdown[line.clone()].to_owned();
                // Where the count is right, stray backticks in two cells are not one span of code.
                if cells(&row) != columns {
                    row = with_code_escaped(&row);
                }
                widest = widest.max(cells(&row));
                edits.push((line, row));
            }
            Event::End(TagEnd::Table) if widest > columns => {
                let below = markdown[head.end..].find('\n').map_or(0, |at| at + 1);
                let delimiters = line_at(markdown, head.end + below);
                for (line, cell) in [(head.clone(), " |"), (delimiters, "-|")] {
                    let bar = if is_closed(&markdown[line.clone()]) {
                        ""
                    } else {
                        " |"
                    };
                    let added = bar.to_owned() + &cell.repeat(widest - columns);
                    edits.push((line.end..line.end, added));
                }
            }
            _ => {}
        }
    }
    edit(markdown, edits)
}

/// From `start` to the last visible character of its line.
fn line_at(text: &str, start: usize) -> Range<usize> {
    let line = text[start..].split(['\n', '\r']).next().unwrap_or_default();
    start..start + line.trim_end().len()
}

fn bars(text: &str) -> impl Iterator<Item = usize> {
    let all = text.match_indices('|').map(|(at, _)| at);
    all.filter(|at| !text[..*at].ends_with('\\'))
}

fn is_closed(row: &str) -> bool {
    row.ends_with('|') && !row.ends_with("\\|")
}

fn cells(row: &str) -> usize {
    let outer = usize::from(row.trim_start().starts_with('|')) + usize::from(is_closed(row));
    (bars(row).count() + 1).saturating_sub(outer)
}

fn with_code_escaped(row: &str) -> String {
    let mut edits = Vec::new();
    for (event, code) in Parser::new(row).into_offset_iter() {
        if matches!(event, Event::Code(_)) {
            let places = bars(&row[code.clone()]).map(|at| code.start + at);
            edits.extend(places.map(|at| (at..at, "\\")));
        }
    }
    edit(row, edits)
}
