//! What a file is. Its bytes decide, since names and labels are often wrong.

use std::sync::LazyLock;

use regex::bytes::Regex;
use strum::{EnumString, IntoStaticStr};

use super::source::Source;
use super::unreadable::Unreadable;

pub const PDF: &str = "application/pdf";

/// Some programs write a line or two before a PDF's signature.
static LATE_PDF: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?s-u)^.{0,1024}%PDF-\d").expect("a valid pattern"));

#[derive(Clone, Debug)]
pub enum Kind {
    Text,
    Document(Format),
    Picture(Format),
    Other(Unreadable),
}

/// Which parser a file needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumString, IntoStaticStr)]
pub enum Format {
    #[strum(serialize = "application/pdf")]
    Pdf,
    #[strum(serialize = "text/html")]
    Html,
    /// The container of today's Office and OpenDocument files.
    #[strum(serialize = "application/zip")]
    Zip,
    /// The container of old Office files, and of new ones that have a password.
    #[strum(serialize = "application/x-ole-storage")]
    Compound,
    #[strum(serialize = "image/jpeg")]
    Jpeg,
    #[strum(serialize = "image/png")]
    Png,
    #[strum(serialize = "image/gif")]
    Gif,
    #[strum(serialize = "image/webp")]
    Webp,
}

impl Format {
    pub fn media_type(self) -> &'static str {
        self.into()
    }
}

impl Kind {
    pub fn of(source: &Source) -> Self {
        match source.head() {
            [b'%', b'P', b'D', b'F', b'-', ..] => Self::Document(Format::Pdf),
            [b'P', b'K', 3, 4, ..] => Self::Document(Format::Zip),
            [0xd0, 0xcf, 0x11, 0xe0, ..] => Self::Document(Format::Compound),
            [0xff, 0xd8, 0xff, ..] => Self::Picture(Format::Jpeg),
            [0x89, b'P', b'N', b'G', ..] => Self::Picture(Format::Png),
            [b'G', b'I', b'F', b'8', b'7' | b'9', b'a', ..] => Self::Picture(Format::Gif),
            [
                b'R',
                b'I',
                b'F',
                b'F',
                _,
                _,
                _,
                _,
                b'W',
                b'E',
                b'B',
                b'P',
                ..,
            ] => Self::Picture(Format::Webp),
            head if source.has_extension(&["pdf"]) && LATE_PDF.is_match(head) => {
                Self::Document(Format::Pdf)
            }
            _ if !is_text(source) => Self::Other(why_not(source)),
            _ if is_web_page(source) => Self::Document(Format::Html),
            _ => Self::Text,
        }
    }
}

/// UTF-16 without a byte order mark looks binary, so that takes a declaration.
fn is_text(source: &Source) -> bool {
    let is_wide = |charset: &str| charset.to_ascii_lowercase().starts_with("utf-16");
    content_inspector::inspect(&source.content).is_text()
        || source.declared_charset().is_some_and(is_wide)
}

/// HTML that nobody declared is a program's source, which an agent may want to edit. But many
/// systems export a web page under the name of an Office file.
fn is_web_page(source: &Source) -> bool {
    let is_export = || {
        let head = String::from_utf8_lossy(source.head()).to_lowercase();
        source.has_extension(&["xls", "doc"]) && (head.contains("<html") || head.contains("<table"))
    };
    match source
        .declared
        .as_ref()
        .map(|declared| declared.subtype().as_str())
    {
        Some("html" | "xhtml") => true,
        Some("octet-stream") if source.has_extension(&["html", "htm"]) => true,
        _ => is_export(),
    }
}

fn why_not(source: &Source) -> Unreadable {
    let Some(found) = infer::get(source.head()) else {
        return Unreadable::Unsupported(format!("a binary file of {} bytes", source.content.len()));
    };
    let name = match found.extension() {
        "heif" => "HEIC".to_owned(),
        "tif" => "TIFF".to_owned(),
        other => other.to_uppercase(),
    };
    match found.matcher_type() {
        infer::MatcherType::Image => {
            Unreadable::convertible(&format!("a picture in the {name} format"), "JPEG or PNG")
        }
        _ => Unreadable::Unsupported(format!("a binary file ({})", found.mime_type())),
    }
}
