//! Bytes as text, by the charset that their mail declares. Nothing is guessed, and a loss is reported.

use std::borrow::Cow;
use std::sync::LazyLock;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use encoding_rs::{EUC_KR, Encoding, GBK, UTF_8, WINDOWS_1252};
use mail_parser::decoders::base64::base64_decode;
use mail_parser::decoders::charsets::map::charset_decoder;
use mail_parser::decoders::quoted_printable::quoted_printable_decode;
use nightdesk_core::text::excerpt;
use regex::{Captures, Regex};

use super::pattern;

static ENCODED_WORD: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"=\?([^?*\s]+)[^?\s]*\?([BbQq])\?([^?]*)\?="));

pub struct Decoded {
    pub text: String,
    /// Why some characters could not be read, to follow "The text".
    pub loss: Option<String>,
}

pub fn decode(bytes: &[u8], label: Option<&str>) -> Decoded {
    let label = label.map(|label| label.trim().to_ascii_lowercase());
    // Programs write these when they do not know, so they say nothing about 8-bit bytes.
    let label = label.filter(|it| !matches!(&**it, "" | "us-ascii" | "ascii" | "unknown-8bit"));
    let declared = label.as_deref().and_then(|label| as_declared(bytes, label));
    let is_whole = declared.as_ref().is_some_and(|(_, is_whole)| *is_whole);
    // Many programs declare Latin-1 whatever they send, and no real Latin-1 text is valid UTF-8.
    let is_latin = label.as_deref().and_then(encoding) == Some(WINDOWS_1252);
    let (unicode, _, is_malformed) = UTF_8.decode(bytes);
    let is_unicode = !is_malformed && !bytes.is_ascii();
    let (text, loss) = match (declared, label.map(|label| excerpt(&label, 40))) {
        _ if is_unicode && (is_latin || !is_whole) => (unicode.into_owned(), None),
        (Some((text, true)), _) => (text, None),
        (Some((text, false)), label) => {
            let label = label.unwrap_or_default();
            (
                text,
                Some(format!(
                    "is not valid {label}, the charset that it declares"
                )),
            )
        }
        // An escape or a shift means that a 7-bit charset is in use.
        (None, _) if !is_malformed && !unicode.contains(['\x1b', '\x0e']) => (unicode.into(), None),
        (None, Some(label)) => (
            unicode.into(),
            Some(format!("is in the unknown charset {label}")),
        ),
        (None, None) => (
            unicode.into(),
            Some("declares no charset and is not UTF-8".to_owned()),
        ),
    };
    Decoded { text, loss }
}

/// A header's value with all of its text in UTF-8. Raw 8-bit bytes are in the charset of the body.
pub fn header_in_utf8(value: &[u8], body_charset: Option<&str>) -> String {
    let value = match str::from_utf8(value) {
        Ok(value) if !value.contains('\x1b') => Cow::Borrowed(value),
        _ => decode(value, body_charset).text.into(),
    };
    // A character may be split between two words in a row, so they are decoded together.
    let (mut result, mut copied) = (String::new(), 0);
    let mut words = ENCODED_WORD.captures_iter(&value).peekable();
    while let Some(first) = words.next() {
        let (mut span, mut bytes) = (first.get_match().range(), word_bytes(&first));
        while let Some(next) = words.next_if(|next| {
            next[1] == first[1] && value[span.end..next.get_match().start()].trim().is_empty()
        }) {
            bytes.extend(word_bytes(&next));
            span.end = next.get_match().end();
        }
        let word = BASE64_STANDARD.encode(decode(&bytes, Some(&first[1])).text);
        result.extend([&value[copied..span.start], "=?utf-8?b?", &word, "?="]);
        copied = span.end;
    }
    result + &value[copied..]
}

fn word_bytes(word: &Captures) -> Vec<u8> {
    let bytes = match &word[2] {
        "B" | "b" => base64_decode(word[3].as_bytes()),
        _ => quoted_printable_decode(word[3].replace('_', "=20").as_bytes()),
    };
    bytes.unwrap_or_else(|| "\u{fffd}".into())
}

/// The text, and whether every byte was read. `None` if the charset is unknown.
fn as_declared(bytes: &[u8], label: &str) -> Option<(String, bool)> {
    let (encoding, bytes) = match label {
        "iso-2022-kr" | "csiso2022kr" => (EUC_KR, Cow::Owned(iso_2022_kr_as_euc(bytes))),
        "hz-gb-2312" | "hz" => (GBK, Cow::Owned(hz_as_gbk(bytes))),
        _ => match encoding(label) {
            Some(encoding) => (encoding, Cow::Borrowed(bytes)),
            // The mail parser knows a few that the web does not, such as UTF-7.
            None => {
                let text = charset_decoder(label.as_bytes())?(bytes);
                let is_whole = !text.contains('\u{fffd}');
                return Some((text, is_whole));
            }
        },
    };
    let (text, _, is_malformed) = encoding.decode(&bytes);
    Some((text.into_owned(), !is_malformed))
}

/// The web's names for charsets, and Windows' numbers for them.
fn encoding(label: &str) -> Option<&'static Encoding> {
    let mut prefixes = ["cp", "windows-", "ms"].into_iter();
    let number = prefixes.find_map(|prefix| label.strip_prefix(prefix)?.parse::<u32>().ok());
    let name = match number {
        Some(874) => "windows-874".into(),
        Some(932) => "shift_jis".into(),
        Some(936 | 54936) => "gbk".into(),
        Some(949 | 51949) => "euc-kr".into(),
        Some(950) => "big5".into(),
        Some(20127 | 65001) => "utf-8".into(),
        Some(20866) => "koi8-r".into(),
        Some(number @ 28591..=28606) => format!("iso-8859-{}", number - 28590).into(),
        Some(50220..=50222) => "iso-2022-jp".into(),
        _ => Cow::Borrowed(label),
    };
    Encoding::for_label_no_replacement(name.as_bytes())
}

/// RFC 1557: between shift-out and shift-in, the bytes are those of EUC-KR without their top bit.
fn iso_2022_kr_as_euc(mut bytes: &[u8]) -> Vec<u8> {
    let (mut euc, mut is_shifted) = (Vec::new(), false);
    loop {
        bytes = bytes.strip_prefix(b"\x1b$)C").unwrap_or(bytes);
        match bytes.split_off_first() {
            None => return euc,
            Some(0x0e) => is_shifted = true,
            Some(0x0f) => is_shifted = false,
            Some(&byte) if is_shifted && byte.is_ascii_graphic() => euc.push(byte | 0x80),
            Some(&byte) => euc.push(byte),
        }
    }
}

/// RFC 1843: between `~{` and `~}`, the bytes are those of GB 2312 without their top bit.
fn hz_as_gbk(mut bytes: &[u8]) -> Vec<u8> {
    let (mut gbk, mut is_shifted) = (Vec::new(), false);
    loop {
        let (length, output): (usize, &[u8]) = match *bytes {
            [] => return gbk,
            [b'~', mode @ (b'{' | b'}'), ..] => {
                is_shifted = mode == b'{';
                (2, &[])
            }
            [b'~', b'\r', b'\n', ..] => (3, &[]),
            [b'~', b'\n', ..] => (2, &[]),
            [b'~', b'~', ..] => (2, b"~"),
            [high @ b'!'..=b'}', low, ..] if is_shifted => (2, &[high | 0x80, low | 0x80]),
            _ => (1, &bytes[..1]),
        };
        gbk.extend_from_slice(output);
        bytes = &bytes[length..];
    }
}
