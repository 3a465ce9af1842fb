//! The little Markdown that documents are written in.

/// Each row on one line, with every cell in its column. A single column is only a frame around text.
pub fn table(rows: &[Vec<String>]) -> String {
    let columns = rows.iter().map(Vec::len).max().unwrap_or(0);
    let mut text = String::from("\n");
    for row in rows
        .iter()
        .filter(|row| row.iter().any(|cell| !cell.trim().is_empty()))
    {
        if columns == 1 {
            text += row[0].trim();
        } else {
            for column in 0..columns {
                text += &format!(
                    "| {} ",
                    row.get(column)
                        .map_or(String::new(), |cell| on_one_line(cell))
                );
            }
            text.push('|');
        }
        text.push('\n');
    }
    text + "\n"
}

fn on_one_line(cell: &str) -> String {
    let lines = cell.lines().map(str::trim).filter(|line| !line.is_empty());
    Vec::from_iter(lines).join("<br>").replace('|', "\\|")
}

/// A paragraph is one line. `level` is that of a heading, from 1.
pub fn paragraph(level: Option<usize>, label: &str, words: &str) -> String {
    // Neighbouring stretches of struck text are one.
    let words = words.trim_end().replace("~~~~", "");
    match level {
        _ if words.is_empty() => words,
        Some(level) => format!(
            "\n{} {}{words}\n",
            "#".repeat(level.clamp(1, 6)),
            label.trim_start()
        ),
        None => format!("{label}{words}\n"),
    }
}

/// The looks of text that change what it says: a struck price does not hold, and 10³ is not 103.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Looks {
    pub is_hidden: bool,
    pub is_struck: bool,
    pub is_raised: bool,
}

impl Looks {
    pub fn apply(self, words: String) -> String {
        match self {
            Self {
                is_hidden: true, ..
            } => String::new(),
            _ if words.trim().is_empty() => words,
            Self {
                is_struck: true, ..
            } => format!("~~{words}~~"),
            Self {
                is_raised: true, ..
            } if !words.starts_with('[') => format!("^{words}"),
            _ => words,
        }
    }
}

pub fn link(words: String, address: Option<&str>) -> String {
    let is_news = |address: &&str| {
        address.contains(':') && !words.contains(address.trim_start_matches("mailto:"))
    };
    match address.filter(is_news) {
        Some(address) => format!("{words} <{address}>"),
        None => words,
    }
}

/// What stands beside the text or cannot be put into words, such as a footnote or a picture.
pub fn aside(what: &str, content: &str) -> String {
    match Vec::from_iter(content.split_whitespace()).join(" ") {
        words if words.is_empty() => format!("[{what}]"),
        words => format!("[{what}: {words}]"),
    }
}

/// Without blank lines at its ends or in a row.
pub fn tidy(text: &str) -> String {
    let mut tidied = String::new();
    for line in text.lines().map(str::trim_end) {
        if !line.is_empty() || !(tidied.is_empty() || tidied.ends_with("\n\n")) {
            tidied.extend([line, "\n"]);
        }
    }
    tidied.truncate(tidied.trim_end().len());
    tidied
}

pub fn speaker_notes(words: &str) -> String {
    match words.trim() {
        "" => String::new(),
        words => aside("Notes", words) + "\n",
    }
}
