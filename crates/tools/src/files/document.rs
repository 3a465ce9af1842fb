//! What a file's bytes are, and the text that can be had from them.

use std::path::Path;

use nightdesk_core::tool::Extent;

use super::convert::Format;

pub const PDF: &str = "application/pdf";
/// Those that model providers take.
const IMAGES: [&str; 4] = ["image/png", "image/jpeg", "image/gif", "image/webp"];
const SPREADSHEETS: [&str; 5] = ["xlsx", "xlsm", "xlsb", "xls", "ods"];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Text,
    Document(Format),
    Image(&'static str),
    Binary,
}

impl Kind {
    /// By content, because a provider refuses an image that is not what it is said to be.
    pub fn of(path: &Path, content: &[u8]) -> Self {
        let extension = path.extension().unwrap_or_default();
        match infer::get(content).map(|found| found.mime_type()) {
            Some(PDF) => Self::Document(Format::Pdf),
            Some(image) if IMAGES.contains(&image) => Self::Image(image),
            _ if content_inspector::inspect(content).is_text() => Self::Text,
            _ if SPREADSHEETS
                .iter()
                .any(|known| extension.eq_ignore_ascii_case(known)) =>
            {
                Self::Document(Format::Spreadsheet)
            }
            _ => Self::Binary,
        }
    }
}

pub fn plain_text(content: &[u8]) -> (String, Extent) {
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(content);
    let extent = match is_malformed {
        true => Extent::Partial(
            "the file is not UTF-8, and some of its bytes show as \u{fffd}".to_owned(),
        ),
        false => Extent::Whole,
    };
    (text.into_owned(), extent)
}
