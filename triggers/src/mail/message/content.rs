//! A mail's text and files, out of its MIME parts.

use std::collections::HashSet;
use std::fmt::Write;

use bytes::Bytes;
use mail_parser::decoders::base64::base64_decode;
use mail_parser::decoders::quoted_printable::quoted_printable_decode;
use mail_parser::{Encoding, Message, MessageParser, MessagePart, MimeHeaders, PartType};
use nightdesk_core::event::Attachment;
use nightdesk_core::text;
use nightdesk_host::html;

use super::budget::{Budget, SEALED};
use super::file_name;

/// A mail that is enclosed deeper than this stays a file.
const MAX_FORWARD_DEPTH: usize = 5;

#[derive(Debug, Default)]
pub struct Content {
    pub text: String,
    /// The mails that it encloses, as text that can follow `text`.
    pub forwarded: String,
    pub attachments: Vec<Attachment>,
    names: HashSet<String>,
}

impl Content {
    pub(super) fn parse(raw: &[u8]) -> Result<Self, String> {
        let mut budget = Budget::default();
        let raw = budget.tame(raw)?;
        let message = MessageParser::new()
            .parse(&*raw)
            .ok_or("it is unreadable")?;
        let mut content = Self {
            text: text_of(&message)?,
            ..Self::default()
        };
        content.gather(&message, 0, &mut budget)?;
        Ok(content)
    }

    /// Adds a file under a safe name that no other has.
    fn attach(&mut self, name: &str, media_type: &str, content: Bytes) {
        let name = file_name::safe(name, |name| self.names.contains(&name.to_lowercase()));
        self.names.insert(name.to_lowercase());
        self.attachments.push(Attachment {
            name,
            media_type: media_type.to_owned(),
            content,
        });
    }

    fn gather(
        &mut self,
        message: &Message,
        depth: usize,
        budget: &mut Budget,
    ) -> Result<(), String> {
        for part in message.attachments() {
            let media_type = media_type(part);
            let may_open = depth < MAX_FORWARD_DEPTH;
            let is_sealed = media_type == SEALED;
            let unsealed = (is_sealed && may_open)
                .then(|| budget.tame(part.contents()))
                .transpose()?;
            let unsealed = unsealed
                .as_deref()
                .and_then(|raw| MessageParser::new().parse(raw));
            match unsealed.as_ref().or(part.message()) {
                Some(enclosed) if may_open && !enclosed.parts.is_empty() => {
                    self.forward(enclosed)?;
                    self.gather(enclosed, depth + 1, budget)?;
                }
                _ => {
                    let media_type = if is_sealed {
                        "message/rfc822"
                    } else {
                        &media_type
                    };
                    let made_up = format!("attachment.{}", extension(media_type));
                    let name = part.attachment_name().unwrap_or(&made_up);
                    self.attach(name, media_type, bytes_of(message, part).into());
                }
            }
        }
        Ok(())
    }

    fn forward(&mut self, mail: &Message) -> Result<(), String> {
        let from = mail.from().and_then(|from| from.first()?.address());
        let date = mail.date().map(mail_parser::DateTime::to_rfc3339);
        self.forwarded += "\n\n---------- Forwarded message ----------\n";
        let headers = [
            ("From", from),
            ("Date", date.as_deref()),
            ("Subject", mail.subject()),
        ];
        for (name, value) in headers {
            if let Some(value) = value {
                let _ = writeln!(self.forwarded, "{name}: {value}");
            }
        }
        let _ = write!(self.forwarded, "\n{}", text_of(mail)?);
        Ok(())
    }
}

/// The plain text, or the HTML where that is all there is.
fn text_of(message: &Message) -> Result<String, String> {
    match joined(message, &message.text_body)? {
        text if text.is_empty() => joined(message, &message.html_body),
        text => Ok(text),
    }
}

fn joined(message: &Message, parts: &[u32]) -> Result<String, String> {
    let mut texts = Vec::new();
    for part in parts.iter().filter_map(|id| message.part(*id)) {
        match &part.body {
            PartType::Text(plain) => {
                texts.extend(text::decode(plain.as_bytes()).map(|text| text.replace("\r\n", "\n")));
            }
            PartType::Html(page) => {
                let text = html::to_markdown(page);
                texts.push(text.map_err(|why| format!("it is unreadable: {why}"))?);
            }
            _ => {}
        }
    }
    let text = texts.join("\n").replace('\0', "");
    Ok(text.trim_start_matches('\n').trim_end().to_owned())
}

/// The file as it was sent. The parser has turned text into UTF-8, which can lose bytes.
fn bytes_of(message: &Message, part: &MessagePart) -> Vec<u8> {
    let span = part.offset_body as usize..part.offset_end as usize;
    let sent = message.raw_message.get(span).filter(|_| part.is_text());
    let original = sent.and_then(|sent| match part.encoding {
        Encoding::None => Some(sent.to_vec()),
        Encoding::Base64 => base64_decode(sent),
        Encoding::QuotedPrintable => quoted_printable_decode(sent),
    });
    original.unwrap_or_else(|| part.contents().to_vec())
}

fn media_type(part: &MessagePart) -> String {
    let declared = part.content_type();
    match declared.and_then(|declared| Some((declared.ctype(), declared.subtype()?))) {
        Some((kind, subtype)) => format!("{kind}/{subtype}").to_ascii_lowercase(),
        None => "application/octet-stream".to_owned(),
    }
}

fn extension(media_type: &str) -> &str {
    match media_type.split_once('/') {
        Some(("message", "rfc822")) => "eml",
        Some(("text", "calendar")) => "ics",
        Some(("image", subtype) | (_, subtype @ ("pdf" | "html" | "csv" | "json"))) => subtype,
        Some(("text" | "message", _)) => "txt",
        _ => "bin",
    }
}
