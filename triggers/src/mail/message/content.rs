//! A mail's text and files, out of its MIME parts and whatever they are wrapped in.

use std::collections::HashSet;
use std::fmt::Write;

use mail_parser::{Message, MessageParser, MessagePart};
use nightdesk_core::event::Attachment;
use nightdesk_core::text::excerpt;

use super::body::Body;
use super::budget::{Budget, SEALED};
use super::part::Part;
use super::smime::{self, Envelope};
use super::{Head, charset, file_name, tnef};

/// A mail that is enclosed deeper than this stays a file.
const MAX_DEPTH: usize = 5;
const MAX_NOTES: usize = 20;

#[derive(Debug, Default)]
pub struct Content {
    pub text: String,
    /// To follow `text`: the mails that it encloses, and notes on what could not be read.
    pub appendix: String,
    pub attachments: Vec<Attachment>,
}

impl Content {
    pub fn of(head: &Head) -> Result<Self, String> {
        let mut reader = Reader::default();
        if [&head.subject, &head.from_name]
            .iter()
            .any(|it| it.contains('\u{fffd}'))
        {
            reader.note("Some characters of the subject or the sender's name are lost, as they are not in the charset that the mail declares.");
        }
        let text = reader.read_raw(head.raw, 0)?.ok_or("it is unreadable")?;
        if text.own.text.is_empty() && text.forwarded.is_empty() && reader.notes.is_empty() {
            reader.note(match reader.attachments.is_empty() {
                true => "The mail has no text beside its subject.",
                false => "The mail has no text beside its subject and its attachments.",
            });
        }
        let mut appendix = text.forwarded;
        for note in reader.notes {
            let _ = write!(appendix, "\n\n[Note: {note}]");
        }
        Ok(Self {
            text: text.own.text,
            appendix,
            attachments: reader.attachments,
        })
    }
}

#[derive(Default)]
struct Text {
    own: Body,
    forwarded: String,
}

/// What is collected across a mail and all that it encloses.
#[derive(Default)]
struct Reader {
    budget: Budget,
    attachments: Vec<Attachment>,
    /// Of the attachments, in lower case.
    names: HashSet<String>,
    notes: Vec<String>,
}

impl Reader {
    /// `None` if it is not a mail.
    fn read_raw(&mut self, raw: &[u8], depth: usize) -> Result<Option<Text>, String> {
        let raw = self.budget.admit(raw)?;
        let message = MessageParser::new().parse(&*raw);
        message
            .map(|message| self.read(&message, depth))
            .transpose()
    }

    fn read(&mut self, message: &Message, depth: usize) -> Result<Text, String> {
        let mut text = Text {
            own: Body::of(message)?,
            forwarded: String::new(),
        };
        for parsed in message.attachments() {
            let part = Part::of(message, parsed);
            if !(depth < MAX_DEPTH && self.unwrap(&part, parsed, &mut text, depth)?) {
                self.attach_part(part);
            }
        }
        if text.own.text.contains("-----BEGIN PGP MESSAGE-----") {
            self.note_encrypted("PGP");
        }
        for fault in std::mem::take(&mut text.own.faults) {
            self.note(format!("The text {fault}."));
        }
        Ok(text)
    }

    /// Takes what a part holds into `text` and the attachments. False if the part is just a file.
    fn unwrap(
        &mut self,
        part: &Part,
        parsed: &MessagePart,
        text: &mut Text,
        depth: usize,
    ) -> Result<bool, String> {
        let name = part.name.as_deref().map(str::to_ascii_lowercase);
        match (
            &*part.media_type.replace("/x-pkcs7", "/pkcs7"),
            name.as_deref(),
        ) {
            _ if let Some(mail) = parsed.message() => return self.forward(mail, text, depth),
            (kind, _) if kind == SEALED || part.has_extension("eml") => {
                let raw = self.budget.admit(&part.bytes)?;
                return match MessageParser::new().parse(&*raw) {
                    Some(mail) if kind == SEALED || mail.from().is_some() => {
                        self.forward(&mail, text, depth)
                    }
                    _ => Ok(false),
                };
            }
            ("application/pkcs7-signature", None | Some("smime.p7s"))
            | (
                "application/pgp-signature",
                None | Some("signature.asc" | "openpgp_signature.asc"),
            ) => {}
            ("application/pgp-encrypted", None) => self.note_encrypted("PGP"),
            ("application/pkcs7-mime", None) | (_, Some("smime.p7m")) => {
                return self.unwrap_smime(part, text, depth);
            }
            ("application/x-microsoft-rpmsg-message", _) | (_, Some("message.rpmsg")) => {
                self.note_encrypted("Microsoft Purview");
                return Ok(false);
            }
            _ if tnef::is_winmail(&part.bytes) => return self.unwrap_winmail(part, text),
            (_, None) if text.own.text.is_empty() && is_mislabelled_text(part) => {
                text.own = Body::of_part(part)?;
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    fn forward(&mut self, mail: &Message, into: &mut Text, depth: usize) -> Result<bool, String> {
        if mail.parts.is_empty() {
            return Ok(false);
        }
        let from = mail.from().and_then(|from| from.first()?.address());
        let date = mail.date().map(mail_parser::DateTime::to_rfc3339);
        into.forwarded += "\n\n---------- Forwarded message ----------\n";
        for (name, value) in [
            ("From", from),
            ("Date", date.as_deref()),
            ("Subject", mail.subject()),
        ] {
            if let Some(value) = value {
                let _ = writeln!(into.forwarded, "{name}: {value}");
            }
        }
        let text = self.read(mail, depth + 1)?;
        let _ = write!(into.forwarded, "\n{}{}", text.own.text, text.forwarded);
        Ok(true)
    }

    fn unwrap_smime(&mut self, part: &Part, into: &mut Text, depth: usize) -> Result<bool, String> {
        let signed = match smime::open(&part.bytes) {
            Some(Envelope::Signed(signed)) => self.read_raw(&signed, depth + 1)?,
            Some(Envelope::Encrypted) => {
                self.note_encrypted("S/MIME");
                return Ok(false);
            }
            None => None,
        };
        let Some(signed) = signed else {
            self.note("The mail is in an S/MIME envelope that is damaged or compressed, so its content cannot be read.");
            return Ok(false);
        };
        into.own = std::mem::take(&mut into.own).followed_by(signed.own);
        into.forwarded += &signed.forwarded;
        Ok(true)
    }

    fn unwrap_winmail(&mut self, part: &Part, into: &mut Text) -> Result<bool, String> {
        let Some(mail) = tnef::open(&part.bytes) else {
            self.note("Outlook wrapped a part of the mail in winmail.dat, which is damaged and cannot be read.");
            return Ok(false);
        };
        self.budget.spend(mail.files.len())?;
        // The text outside, if there is any, is the same.
        if into.own.text.is_empty() {
            let rich = mail.html.map(Body::html).transpose()?.unwrap_or_default();
            into.own = Body::choose(mail.plain.map(Body::plain).unwrap_or_default(), rich);
        }
        if into.own.text.is_empty() && mail.has_rtf {
            self.note("The text is only in Outlook's Rich Text format, which cannot be read. The sender can send it again as HTML or plain text.");
        }
        for tnef::File { name, content } in mail.files {
            match content {
                Some(content) => {
                    let media_type = mime_guess::from_path(&name).first_or_octet_stream();
                    self.attach(&name, media_type.as_ref(), content.to_vec());
                }
                None => self.note(format!(
                    "The attachment \"{}\" is an Outlook item, which cannot be read.",
                    excerpt(&name, 100)
                )),
            }
        }
        Ok(true)
    }

    fn attach_part(&mut self, part: Part) {
        let media_type = match &*part.media_type {
            SEALED => "message/rfc822",
            other => other,
        };
        let made_up = format!("attachment.{}", extension(media_type));
        let content = in_utf8(&part).unwrap_or_else(|| part.bytes.to_vec());
        let name = self.attach(part.name.as_ref().unwrap_or(&made_up), media_type, content);
        if let Some(damage) = &part.damage {
            self.note(format!("The file {name} {damage}."));
        }
    }

    /// Adds a file under a safe name that no other has, and gives that name.
    fn attach(&mut self, name: &str, media_type: &str, content: Vec<u8>) -> String {
        let name = file_name::safe(name, &self.names);
        self.names.insert(name.to_lowercase());
        self.attachments.push(Attachment {
            name: name.clone(),
            media_type: media_type.to_owned(),
            content: content.into(),
        });
        name
    }

    fn note_encrypted(&mut self, method: &str) {
        self.note(format!(
            "The mail is encrypted with {method}, so its content cannot be read. The sender can send it again without encryption."
        ));
    }

    fn note(&mut self, note: impl Into<String>) {
        let note = match self.notes.len() {
            ..MAX_NOTES => note.into(),
            _ => "There are further faults like these.".to_owned(),
        };
        if !self.notes.contains(&note) {
            self.notes.push(note);
        }
    }
}

/// Whether a part without a name is the mail's text, though its type does not say so.
fn is_mislabelled_text(part: &Part) -> bool {
    match part.media_type.split_once('/') {
        Some(("text", subtype)) => !matches!(subtype, "calendar" | "csv" | "vcard" | "x-vcard"),
        Some(("multipart", _)) => true,
        Some(("application", "octet-stream")) => str::from_utf8(&part.bytes)
            .is_ok_and(|text| !text.contains('\0') && !text.starts_with("%PDF")),
        _ => false,
    }
}

/// A file in a workspace has no label, so text whose charset only the mail declares is converted.
/// Its bytes say whether it is text: Windows labels a CSV file as a workbook.
fn in_utf8(part: &Part) -> Option<Vec<u8>> {
    let label = part.parameter("charset")?;
    let names_own_charset = part.media_type.ends_with("/xml")
        || part.media_type.ends_with("+xml")
        || part.media_type.starts_with("message/")
        || part.media_type == SEALED
        || encoding_rs::Encoding::for_bom(&part.bytes).is_some();
    if names_own_charset {
        return None;
    }
    let decoded = charset::decode(&part.bytes, Some(label));
    let (text, start) = (&decoded.text, decoded.text.trim_start());
    let is_binary = |c: char| c.is_ascii_control() && !c.is_ascii_whitespace() && c != '\x1a';
    let is_text = part.media_type.starts_with("text/") || !text.contains(is_binary);
    let is_document = ["%PDF", "%!PS", "{\\rtf", "<?xml"]
        .iter()
        .any(|mark| start.starts_with(mark));
    // A byte-order mark overrules the charset that a page names inside.
    let is_page = part.media_type == "text/html" || start.starts_with('<');
    let mark = if is_page { "\u{feff}" } else { "" };
    (is_text
        && (!is_document || part.media_type == "text/html")
        && decoded.loss.is_none()
        && text.as_bytes() != &*part.bytes)
        .then(|| format!("{mark}{text}").into_bytes())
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
