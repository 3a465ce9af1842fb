//! Decodes text in the charset that its source declares. Nothing is guessed.

use std::sync::LazyLock;

use encoding_rs::{Encoding, UTF_8};
use regex::bytes::Regex;

use super::source::Source;
use super::text::Text;

static DECLARATION: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(?i-u)(?:^<\?xml[^>]+encoding|<meta\s[^>]*charset)\s*=\s*["']?([\w-]+)"#)
        .expect("a valid pattern")
});

/// A byte order mark counts first, then the `Content-Type`, then what HTML or XML says of itself.
/// Without any of them it is UTF-8.
pub fn plain_text(source: &Source) -> Text {
    let label = source.declared_charset();
    let declared = label.and_then(|label| Encoding::for_label_no_replacement(label.as_bytes()));
    let charset = declared
        .or_else(|| own_declaration(source))
        .unwrap_or(UTF_8);
    let (body, charset, is_malformed) = charset.decode(&source.content);
    // Excel on the Mac ends lines with a carriage return alone.
    let mut text = Text::from(match body.contains('\n') {
        true => body.into_owned(),
        false => body.replace('\r', "\n"),
    });
    if is_malformed {
        text.lacks(format!(
            "the file is not {}, and some of its bytes show as \u{fffd}",
            charset.name()
        ));
    }
    if let (Some(label), None) = (label, declared) {
        text.lacks(format!(
            "its charset `{label}` is not known, so it was read as {}",
            charset.name()
        ));
    }
    text
}

fn own_declaration(source: &Source) -> Option<&'static Encoding> {
    let is_markup = source.head().trim_ascii_start().starts_with(b"<");
    let found = is_markup.then(|| DECLARATION.captures(source.head()))??;
    // What could be read as ASCII is not UTF-16, whatever it says.
    Encoding::for_label_no_replacement(&found[1]).map(Encoding::output_encoding)
}
