//! Cuts a file into passages that can be read alone.

use std::fmt;
use std::sync::{Arc, OnceLock};

use nightdesk_core::text::excerpt;

/// A paragraph's end is a good place to cut from here on.
const ENOUGH_BYTES: usize = 500;
const MAX_BYTES: usize = 1200;

/// Of a table's first row, which is repeated above each later passage of that table.
const MAX_HEADER_BYTES: usize = 400;

/// How a person finds a passage in its file.
#[derive(Clone)]
pub enum Place {
    Lines,
    /// Such as "page 2".
    Part(Arc<str>),
    /// The file has neither lines nor fixed pages.
    Heading,
}

#[derive(Clone)]
pub struct Passage {
    file: Arc<str>,
    place: Place,
    /// The first row of the table that it begins in the middle of.
    table_header: Option<Arc<str>>,
    /// The Markdown heading above it, if there is one.
    heading: String,
    first_line: usize,
    last_line: usize,
    text: String,
    pub vector: OnceLock<Arc<[f32]>>,
}

impl Passage {
    pub fn bytes(&self) -> usize {
        self.text.len()
    }

    /// A passage often leaves its subject to the file's name and the heading.
    pub fn searched(&self) -> String {
        format!("{} {}\n{}", self.file, self.heading, self.text)
    }
}

impl fmt::Display for Passage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            file,
            heading,
            first_line,
            last_line,
            ..
        } = self;
        match &self.place {
            Place::Lines => writeln!(f, "{file}:{first_line}-{last_line}"),
            Place::Part(part) => writeln!(f, "{file}, {part}"),
            Place::Heading if heading.is_empty() => writeln!(f, "{file}"),
            Place::Heading => writeln!(f, "{file}, under \"{heading}\""),
        }?;
        if let Some(header) = &self.table_header {
            writeln!(f, "{header}\n…")?;
        }
        f.write_str(self.text.trim_end())
    }
}

pub fn split(file: &str, place: &Place, text: &str) -> Vec<Passage> {
    let sheet = match place {
        Place::Part(part) => part.strip_prefix("sheet "),
        _ => None,
    };
    let separators: &[char] = match file.to_lowercase().rsplit('.').next() {
        _ if sheet.is_some() => &['\t'],
        Some("csv" | "tsv") => &['\t', ',', ';'],
        _ => &[],
    };
    let mut table_header = None;
    let file = Arc::<str>::from(file);
    let mut passages: Vec<Passage> = Vec::new();
    let (mut heading, mut after_blank, mut in_code) =
        (sheet.unwrap_or_default().to_owned(), false, false);
    // Whether the last passage has more than headings.
    let mut has_body = false;
    for (line, number) in text.lines().zip(1..) {
        if line.trim().is_empty() {
            (after_blank, table_header) = (true, None);
            continue;
        }
        in_code ^= line.starts_with("```");
        let is_heading =
            !in_code && line.starts_with('#') && line.trim_start_matches('#').starts_with(' ');
        if is_heading {
            heading = excerpt(line.trim_start_matches('#'), 100);
        }
        for piece in pieces(line) {
            let has_room = |open: &&mut Passage| {
                let is_break =
                    (is_heading && has_body) || (after_blank && open.text.len() >= ENOUGH_BYTES);
                !is_break && open.text.len() + piece.len() < MAX_BYTES
            };
            match passages.last_mut().filter(has_room) {
                Some(open) => {
                    open.text += if after_blank { "\n\n" } else { "\n" };
                    open.text += piece;
                    open.last_line = number;
                }
                None => passages.push(Passage {
                    file: file.clone(),
                    place: place.clone(),
                    table_header: table_header.clone(),
                    heading: heading.clone(),
                    first_line: number,
                    last_line: number,
                    text: piece.to_owned(),
                    vector: OnceLock::new(),
                }),
            }
            (after_blank, has_body) = (false, !is_heading);
        }
        if table_header.is_none() && line.len() <= MAX_HEADER_BYTES && is_row(line, separators) {
            table_header = Some(Arc::<str>::from(line));
        }
    }
    passages
}

/// A title above a table fills only one cell.
fn is_row(line: &str, separators: &[char]) -> bool {
    line.starts_with('|')
        || (!separators.is_empty()
            && line
                .split(separators)
                .filter(|cell| !cell.is_empty())
                .count()
                > 1)
}

/// A long line in pieces, cut after a space where there is one.
fn pieces(mut line: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let most = line.floor_char_boundary(MAX_BYTES);
        let space = line[..most].rfind(' ').filter(|_| most < line.len());
        let piece;
        (piece, line) = line.split_at(space.map_or(most, |space| space + 1));
        Some(piece).filter(|piece| !piece.is_empty())
    })
}
