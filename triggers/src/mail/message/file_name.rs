//! Names that are safe in a folder and still the sender's own.

use std::collections::HashSet;

/// Leaves room for a number within the 255 bytes that file systems allow.
const MAX_STEM: usize = 180;
const MAX_EXTENSION: usize = 16;
/// Further files of one name get their place in the mail as their number, which needs no search.
const COUNTED_COPIES: usize = 20;

/// A visible file's name with no folder in it, which is not among the lower-case names `taken`.
pub fn safe(wanted: &str, taken: &HashSet<String>) -> String {
    let cleaned = without_folders(wanted).replace(is_invisible, "").replace(
        ['/', '\\', '<', '>', ':', '"', '|', '?', '*', '`', '$'],
        "_",
    );
    let name = match cleaned.trim_start_matches(['.', '-', ' ']) {
        "" => "attachment",
        name => name.trim_end_matches(['.', ' ']),
    };
    let dot = name
        .rfind('.')
        .filter(|at| name.len() - at <= MAX_EXTENSION);
    let (stem, extension) = name.split_at(dot.unwrap_or(name.len()));
    let stem = &stem[..stem.floor_char_boundary(MAX_STEM)];
    let mut name = format!("{stem}{extension}");
    let mut copy = 1;
    while taken.contains(&name.to_lowercase()) {
        copy = match copy {
            COUNTED_COPIES => taken.len().max(copy) + 1,
            _ => copy + 1,
        };
        name = format!("{stem}-{copy}{extension}");
    }
    name
}

/// Some programs send a file's whole path. Any other slash is part of a name, as in "Invoice 1/2".
fn without_folders(wanted: &str) -> &str {
    let first = wanted.split(['/', '\\']).next().unwrap_or_default();
    match first.as_bytes() {
        b"" | b"." | b".." | b"~" | [_, b':'] => {
            let mut parts = wanted.rsplit(['/', '\\']);
            parts.find(|part| !part.is_empty()).unwrap_or_default()
        }
        _ => wanted,
    }
}

/// With the marks that turn text around, by which "fdp.exe" passes for a PDF.
fn is_invisible(character: char) -> bool {
    character.is_control()
        || matches!(character, '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{feff}')
}
