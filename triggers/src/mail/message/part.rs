//! One MIME part as it was sent. The parser's own text of it may have lost bytes.

use std::borrow::Cow;

use mail_parser::decoders::base64::base64_decode;
use mail_parser::decoders::quoted_printable::quoted_printable_decode;
use mail_parser::{Encoding, HeaderName, Message, MessageParser, MessagePart, MimeHeaders};
use nightdesk_core::text::excerpt;

use super::charset;

pub struct Part<'a> {
    /// In lower case.
    pub media_type: String,
    pub name: Option<String>,
    pub bytes: Cow<'a, [u8]>,
    /// Why `bytes` may not be what the sender meant, to follow "The text" or "The file".
    pub damage: Option<String>,
    parsed: &'a MessagePart<'a>,
}

impl<'a> Part<'a> {
    pub fn of(message: &'a Message<'a>, parsed: &'a MessagePart<'a>) -> Self {
        let declared = parsed.content_type();
        let media_type = match declared.and_then(|it| Some((it.ctype(), it.subtype()?))) {
            Some((kind, subtype)) => format!("{kind}/{subtype}").to_ascii_lowercase(),
            None => "application/octet-stream".to_owned(),
        };
        let (bytes, damage) = content(message, parsed);
        Self {
            media_type,
            name: name(message, parsed),
            bytes,
            damage,
            parsed,
        }
    }

    /// A parameter of its Content-Type.
    pub fn parameter(&self, name: &str) -> Option<&'a str> {
        self.parsed.content_type()?.attribute(name)
    }

    pub fn has_extension(&self, extension: &str) -> bool {
        let own = (self.name.as_deref()).and_then(|name| name.rsplit_once('.'));
        own.is_some_and(|(_, own)| own.eq_ignore_ascii_case(extension))
    }
}

fn content<'a>(message: &'a Message, part: &'a MessagePart) -> (Cow<'a, [u8]>, Option<String>) {
    let declared = part.content_transfer_encoding().unwrap_or_default();
    let mut words = declared.split(|c: char| !c.is_ascii_alphanumeric() && c != '-');
    let encoding = words.find(|word| !word.is_empty()).unwrap_or_default();
    let span = part.offset_body as usize..part.offset_end as usize;
    let is_decoded = part.encoding != Encoding::None && !part.is_text();
    let sent = match message.raw_message.get(span) {
        Some(sent) if !is_decoded && !part.is_message() => sent,
        _ => return (part.contents().into(), None),
    };
    let decoded = match &*encoding.to_ascii_lowercase() {
        "base64" => base64_decode(sent).or_else(|| leading_base64(sent)),
        "quoted-printable" => quoted_printable_decode(sent),
        "x-uuencode" | "uuencode" | "x-uue" => {
            let damage = format!("is in {}, which was not decoded", excerpt(encoding, 40));
            return (sent.into(), Some(damage));
        }
        _ => None,
    };
    let damage = (part.is_encoding_problem).then(|| "is damaged, and may be incomplete".to_owned());
    (decoded.map_or(sent.into(), Cow::Owned), damage)
}

/// A mailing list may add its footer, as plain text, to a part that is in base64.
fn leading_base64(sent: &[u8]) -> Option<Vec<u8>> {
    let is_base64 = |byte: &u8| byte.is_ascii_alphanumeric() || b"+/=".contains(byte);
    let lines = sent.split(|byte| *byte == b'\n').map(<[u8]>::trim_ascii);
    let lines: Vec<_> = lines
        .take_while(|line| line.iter().all(is_base64))
        .collect();
    let encoded = lines.concat();
    // A short word is more likely plain text under a wrong label.
    base64_decode(&encoded).filter(|_| encoded.len() >= 24 && encoded.len().is_multiple_of(4))
}

fn name(message: &Message, part: &MessagePart) -> Option<String> {
    let name = part.attachment_name()?;
    if !name.contains('\u{fffd}') {
        return Some(name.to_owned());
    }
    let mut headers = String::new();
    for header in &part.headers {
        if matches!(
            header.name,
            HeaderName::ContentType | HeaderName::ContentDisposition
        ) {
            let span = header.offset_field as usize..header.offset_end as usize;
            headers += &charset::header_in_utf8(message.raw_message.get(span)?, None);
        }
    }
    headers += "\r\n";
    let reparsed = MessageParser::new().parse_headers(&headers);
    let better = reparsed.as_ref().and_then(MimeHeaders::attachment_name);
    Some(better.unwrap_or(name).to_owned())
}
