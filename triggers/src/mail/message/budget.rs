//! Keeps a mail's structure from costing more than its size.
//!
//! mail-parser's stack grows with the nesting, and it copies an enclosed mail that is in base64 once
//! for every mail inside that one. So the parts are counted first, and such enclosures are sealed:
//! given a type that the parser does not open.

use std::borrow::Cow;
use std::sync::LazyLock;

use mail_parser::{HeaderName, Message, MessageParser, MessagePart, MimeHeaders};
use regex::bytes::Regex;

pub const SEALED: &str = "message/x-sealed";
const MAX_PARTS: usize = 1000;
/// One enclosure can hide the next from a survey.
const MAX_SURVEYS: usize = 10;

/// The parser overlooks white space within a header's name.
static CONTENT_TYPE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?i-u)c\s*o\s*n\s*t\s*e\s*n\s*t\s*-\s*t\s*y\s*p\s*e\s*:").expect("a valid pattern")
});

/// The parts met so far, in a mail and in all that it encloses.
#[derive(Default)]
pub struct Budget {
    parts: usize,
}

impl Budget {
    /// The mail in a form that is safe to parse.
    pub fn tame<'a>(&mut self, raw: &'a [u8]) -> Result<Cow<'a, [u8]>, String> {
        let too_many = || format!("it is unreadable: it has more than {MAX_PARTS} parts");
        if CONTENT_TYPE.find_iter(raw).nth(MAX_PARTS).is_some() {
            return Err(too_many());
        }
        // It takes the transfer encoding for a type, and so decodes nothing.
        let surveyor = MessageParser::new()
            .header_content_type(HeaderName::ContentType)
            .header_content_type(HeaderName::ContentTransferEncoding);
        let mut raw = Cow::Borrowed(raw);
        for _ in 0..MAX_SURVEYS {
            let survey = surveyor.parse(&*raw).unwrap_or_default();
            let parts = all_parts(&survey);
            if self.parts + parts.len() > MAX_PARTS {
                return Err(too_many());
            }
            let mut places: Vec<usize> = parts.iter().copied().filter_map(place_for_seal).collect();
            if places.is_empty() {
                self.parts += parts.len();
                return Ok(raw);
            }
            places.sort_unstable();
            raw = Cow::Owned(sealed(&raw, &places));
        }
        Err("it is unreadable: its enclosed mails are malformed".to_owned())
    }
}

fn all_parts<'a>(message: &'a Message<'a>) -> Vec<&'a MessagePart<'a>> {
    let mut parts: Vec<_> = message.parts.iter().collect();
    let mut next = 0;
    while let Some(part) = parts.get(next) {
        parts.extend(part.message().into_iter().flat_map(|inner| &inner.parts));
        next += 1;
    }
    parts
}

/// The end of the part's headers, if it is an enclosed mail with an encoding.
fn place_for_seal(part: &MessagePart) -> Option<usize> {
    let is_mail = match part.content_type() {
        Some(kind) => {
            kind.ctype() == "message" && matches!(kind.subtype(), Some("rfc822" | "global"))
        }
        // In a digest, that is the default.
        None => part.is_message() || part.is_encoding_problem,
    };
    let mut headers = part.headers.iter();
    let encoding = headers.rfind(|header| header.name == HeaderName::ContentTransferEncoding)?;
    let encoding = encoding.value.as_content_type().map(|name| name.ctype());
    let is_encoded = !matches!(encoding, Some("7bit" | "8bit" | "binary"));
    let end = part.headers.last()?.offset_end as usize;
    (is_mail && is_encoded).then_some(end)
}

/// Of two Content-Type headers, the parser believes the last.
fn sealed(raw: &[u8], places: &[usize]) -> Vec<u8> {
    let (mut sealed, mut copied) = (Vec::new(), 0);
    for &place in places {
        sealed.extend_from_slice(&raw[copied..place]);
        sealed.extend_from_slice(format!("Content-Type: {SEALED}\r\n").as_bytes());
        copied = place;
    }
    sealed.extend_from_slice(&raw[copied..]);
    sealed
}
