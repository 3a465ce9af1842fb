//! Finds the parts of a text that cannot be read once their lines are wrapped.

use pulldown_cmark::{Event, Tag, TagEnd};
use serde::Serialize;

use super::source::{events, with_bounded_nesting};

/// Each holds its part of the source, with the markup inside it left as it is.
#[derive(Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Block<'a> {
    Prose(&'a str),
    /// Without its fences.
    Code(String),
    /// The cells of each row. The first row is the head.
    Table(Vec<Vec<&'a str>>),
}

pub fn blocks(text: &str) -> Vec<Block<'_>> {
    if with_bounded_nesting(text) != text {
        return vec![Block::Prose(text)];
    }
    let (mut blocks, mut rows, mut cells) = (Vec::new(), Vec::new(), Vec::new());
    let (mut done, mut cell_end, mut code) = (0, 0, None::<String>);
    let prose = |from: usize, to: usize| {
        let prose = text.get(from..to)?.trim_matches('\n');
        (!prose.trim().is_empty()).then_some(Block::Prose(prose))
    };
    for (event, range) in events(text) {
        let source = &text[range.clone()];
        let block = match event {
            Event::Start(Tag::TableCell) => {
                cells.push(source.trim());
                cell_end = range.end;
                continue;
            }
            Event::End(TagEnd::TableHead | TagEnd::TableRow) => {
                // The parser passes over the cells that a row has more than the head.
                let rest = text.get(cell_end..range.end).unwrap_or_default();
                let rest = rest.trim_matches(|c: char| c == '|' || c.is_whitespace());
                cells.extend((!rest.is_empty()).then_some(rest));
                rows.push(std::mem::take(&mut cells));
                continue;
            }
            Event::End(TagEnd::Table) => Block::Table(std::mem::take(&mut rows)),
            Event::Start(Tag::CodeBlock(_)) => {
                code = Some(String::new());
                continue;
            }
            Event::Text(line) => {
                code.iter_mut().for_each(|code| code.push_str(&line));
                continue;
            }
            // One that is empty stays among the prose, or the words beside its fence would be lost.
            Event::End(TagEnd::CodeBlock) => match code.take().filter(|code| !code.is_empty()) {
                Some(code) => Block::Code(code),
                None => continue,
            },
            _ => continue,
        };
        blocks.extend(prose(done, range.start));
        blocks.push(block);
        done = range.end;
    }
    blocks.extend(prose(done, text.len()));
    blocks
}
