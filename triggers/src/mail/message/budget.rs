//! Keeps a mail's structure from costing more than its size.
//!
//! mail-parser's stack grows with the nesting, and it copies an enclosed mail that is in base64 once
//! for every mail inside that one. So the parts are counted first, and such enclosures are sealed:
//! given a type that the parser does not open.

use std::borrow::Cow;

use mail_parser::parsers::MessageStream;
use mail_parser::{
    ContentType, GetHeader, HeaderName, Message, MessageParser, MessagePart, MimeHeaders, PartType,
};

pub const SEALED: &str = "message/x-sealed";
const MAX_PARTS: usize = 1000;
/// Sealing an enclosed mail can bring others to light, so the parts are counted again.
const MAX_PASSES: usize = 10;

/// The parts met so far, in a mail and in all that it encloses.
#[derive(Default)]
pub struct Budget {
    parts: usize,
}

impl Budget {
    /// Counts parts that were found in another way than by parsing MIME.
    pub fn spend(&mut self, parts: usize) -> Result<(), String> {
        self.parts += parts;
        (self.parts <= MAX_PARTS).then_some(()).ok_or_else(too_many)
    }

    /// Counts the mail's parts, and gives it in a form that is safe to parse.
    pub fn admit<'a>(&mut self, raw: &'a [u8]) -> Result<Cow<'a, [u8]>, String> {
        // This parser reads Content-Transfer-Encoding as if it were a type, so it decodes no part.
        let parser = MessageParser::new()
            .header_content_type(HeaderName::ContentType)
            .header_content_type(HeaderName::ContentTransferEncoding);
        let mut raw = Cow::Borrowed(raw);
        for _ in 0..MAX_PASSES {
            if has_too_many_parts(&parser, &raw) {
                return Err(too_many());
            }
            let (parts, mut places) = count_parts(parser.parse(&*raw).unwrap_or_default());
            if self.parts + parts > MAX_PARTS {
                return Err(too_many());
            }
            if places.is_empty() {
                self.parts += parts;
                return Ok(raw);
            }
            places.sort_unstable();
            raw = Cow::Owned(sealed(&raw, &places));
        }
        Err("it is unreadable: its enclosed mails are malformed".to_owned())
    }
}

fn too_many() -> String {
    format!("it is unreadable: it has more than {MAX_PARTS} parts")
}

/// Goes from part to part as the parser does, but keeps none, and stops at the limit.
fn has_too_many_parts(parser: &MessageParser, raw: &[u8]) -> bool {
    let mut stream = MessageStream::new(raw);
    // The boundary of each open multipart, and whether a part of it is a mail by default.
    let (mut open, mut is_mail_by_default) = (Vec::<(String, bool)>::new(), false);
    for _ in 0..=MAX_PARTS {
        let mut headers = Vec::new();
        if !stream.parse_headers(parser, &mut headers) {
            return false;
        }
        let kind = headers.header_value(&HeaderName::ContentType);
        let kind = kind.and_then(|value| value.as_content_type());
        if kind.map_or(is_mail_by_default, is_mail) {
            is_mail_by_default = false;
            continue;
        }
        if let Some(kind) = kind.filter(|kind| kind.ctype() == "multipart")
            && let Some(boundary) = kind.attribute("boundary")
        {
            open.push((boundary.to_owned(), kind.subtype() == Some("digest")));
        }
        is_mail_by_default = loop {
            let Some((boundary, is_digest)) = open.last() else {
                return false;
            };
            if stream.seek_next_part(boundary.as_bytes()) && !stream.is_multipart_end() {
                break *is_digest;
            }
            open.pop();
        };
    }
    true
}

/// Counts the parts, and finds the places for seals. It takes the mail apart level by level, as
/// dropping it whole would recurse.
fn count_parts(message: Message) -> (usize, Vec<usize>) {
    let (mut waiting, mut count, mut places) = (message.parts, 0, Vec::new());
    while let Some(part) = waiting.pop() {
        count += 1;
        places.extend(place_for_seal(&part));
        if let PartType::Message(enclosed) = part.body {
            waiting.extend(enclosed.parts);
        }
    }
    (count, places)
}

fn is_mail(kind: &ContentType) -> bool {
    kind.ctype() == "message" && matches!(kind.subtype(), Some("rfc822" | "global"))
}

/// The end of the part's headers, if it is an enclosed mail with an encoding.
fn place_for_seal(part: &MessagePart) -> Option<usize> {
    let is_mail = match part.content_type() {
        Some(kind) => is_mail(kind),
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
