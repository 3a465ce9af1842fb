//! Tables for people, JSON for scripts.

use std::io::{self, Write};

use comfy_table::{Table, presets};
use jiff::Timestamp;
use nightdesk_core::usage::Usage;
use serde::Serialize;

#[derive(Clone, Copy)]
pub struct Printer {
    json: bool,
}

impl Printer {
    pub fn new(json: bool) -> Self {
        Self { json }
    }

    pub fn is_json(self) -> bool {
        self.json
    }

    /// The command's result.
    pub fn either(self, value: &impl Serialize, for_people: impl FnOnce() -> String) {
        let text = match self.json {
            true => harmless_json(&serde_json::to_string_pretty(value).unwrap_or_default()),
            false => harmless(for_people().trim_end()),
        };
        // A reader such as `head` may have left.
        let _ = writeln!(io::stdout(), "{text}");
    }

    /// A line on the way. Beside JSON it goes to stderr.
    pub fn progress(self, line: &str) {
        match self.json {
            true => complain(line),
            false => drop(writeln!(io::stdout(), "{}", harmless(line))),
        }
    }
}

pub fn complain(text: &str) {
    let _ = writeln!(io::stderr(), "{}", harmless(text));
}

/// Whether a terminal would obey it: by moving the cursor, breaking the line or reordering the text.
fn drives_terminal(c: char) -> bool {
    let is_layout = matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    is_layout || (c.is_control() && c != '\n' && c != '\t')
}

pub fn harmless(text: &str) -> String {
    text.replace("\r\n", "\n")
        .replace(drives_terminal, "\u{fffd}")
}

/// The same values. JSON itself escapes only the controls below the space.
pub fn harmless_json(json: &str) -> String {
    let mut escaped = String::with_capacity(json.len());
    for c in json.chars() {
        match drives_terminal(c) {
            true => escaped += &format!("\\u{:04x}", u32::from(c)),
            false => escaped.push(c),
        }
    }
    escaped
}

/// A model's or a stranger's text, marked so that none of its lines passes for one of ours.
pub fn quoted(text: &str) -> String {
    let lines = text.lines().map(|line| format!("> {line}"));
    lines.collect::<Vec<_>>().join("\n")
}

/// For such text within a line of ours.
pub fn inline(text: &str) -> String {
    text.lines().collect::<Vec<_>>().join(" ")
}

pub fn table<const N: usize>(
    header: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
    if_empty: &str,
) -> String {
    let mut table = Table::new();
    table
        .load_style(presets::NOTHING)
        .set_header(header)
        .add_rows(rows);
    for column in table.column_iter_mut() {
        column.set_padding((0, 2));
    }
    if table.is_empty() {
        if_empty.to_owned()
    } else {
        table.trim_fmt()
    }
}

/// In the reader's own time zone.
pub fn time(time: impl Into<Option<Timestamp>>) -> String {
    let local = |time: Timestamp| {
        jiff::tz::TimeZone::system()
            .to_datetime(time)
            .strftime("%Y-%m-%d %H:%M:%S")
            .to_string()
    };
    time.into().map_or_else(|| "-".to_owned(), local)
}

pub fn usage(usage: Usage) -> String {
    let Usage {
        input_tokens,
        cached_tokens,
        output_tokens,
        usd,
        is_estimate,
    } = usage;
    let note = if is_estimate { " (estimated)" } else { "" };
    format!("{input_tokens} tokens in ({cached_tokens} cached), {output_tokens} out, {usd}{note}")
}
