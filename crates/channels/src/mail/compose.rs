//! A delivery as a mail. The same delivery always gives the same bytes.

use std::time::UNIX_EPOCH;

use lettre::Address;
use lettre::message::header::{ContentTransferEncoding, ContentType, HeaderName, HeaderValue};
use lettre::message::{Attachment, Body, Mailbox, MessageBuilder, MultiPart, SinglePart};
use nightdesk_core::event::{MailOrigin, Origin};
use nightdesk_core::message::{Kind, SendError};
use nightdesk_core::text::excerpt;
use nightdesk_host::channel::Outgoing;
use nightdesk_triggers::mail::{OwnId, fingerprint};

use crate::markdown;

const MAX_SUBJECT: usize = 300;

pub struct Composer {
    pub from: Mailbox,
    /// Empty for a channel that replies.
    pub to: Vec<Mailbox>,
    pub has_own_subject: bool,
    /// Markdown.
    pub signature: Option<String>,
}

/// The headers in which a reply differs from a report.
struct Heading {
    addressed: MessageBuilder,
    subject: String,
    references: Vec<String>,
}

impl Composer {
    pub fn compose(&self, outgoing: &Outgoing) -> Result<lettre::Message, SendError> {
        let origin = match &outgoing.message.origin {
            Some(Origin::Mail(mail)) => Some(mail),
            _ => None,
        };
        // One of the approvers may need to be told how to decide.
        let is_to_approver = outgoing.message.request.is_some()
            && origin.is_some_and(|mail| {
                (self.to.iter()).any(|to| mail.from.eq_ignore_ascii_case(to.email.as_ref()))
            });
        let heading = match self.to.is_empty() || is_to_approver {
            true => self.reply(outgoing, origin)?,
            false => self.report(outgoing),
        };
        // A question to the sender is answered by the thread's next mail, and needs no id.
        let request = (outgoing.message.request.as_ref()).filter(|_| !self.to.is_empty());
        let id = OwnId::new(
            outgoing.id,
            origin.map(|mail| mail.thread_token.as_str()),
            request.map(|request| request.id.as_str()),
        );
        let domain = self.id_domain();
        let mut subject = excerpt(&heading.subject, MAX_SUBJECT);
        if let Some(tag) = id.subject_tag().filter(|tag| !subject.ends_with(tag)) {
            subject = format!("{subject} {tag}");
        }
        let references = heading
            .references
            .into_iter()
            .chain([id.reference_at(&domain)]);
        let references: Vec<String> = references.map(|id| format!("<{id}>")).collect();
        (heading.addressed)
            .from(self.from.clone())
            .subject(subject)
            .references(references.join(" "))
            .date(UNIX_EPOCH + outgoing.created.as_duration().unsigned_abs())
            .message_id(Some(format!("<{}>", id.at(&domain))))
            .raw_header(header("X-Auto-Response-Suppress", "All"))
            .multipart(body(outgoing, self.signature.as_deref()))
            .map_err(|error| SendError::Permanent(format!("cannot build the mail: {error}")))
    }

    fn report(&self, outgoing: &Outgoing) -> Heading {
        Heading {
            addressed: (self.to.iter().cloned())
                .fold(MessageBuilder::new(), MessageBuilder::to)
                .raw_header(header("Auto-Submitted", "auto-generated")),
            subject: outgoing.message.subject.clone(),
            references: Vec::new(),
        }
    }

    /// To the writer whom the trigger admitted, and never to another address in the mail.
    fn reply(
        &self,
        outgoing: &Outgoing,
        origin: Option<&MailOrigin>,
    ) -> Result<Heading, SendError> {
        let mail = origin.filter(|mail| !mail.automatic).ok_or_else(|| {
            SendError::Permanent(
                "no person's mail started this run, and the channel has no `to`".to_owned(),
            )
        })?;
        let to: Address = mail.from.parse().map_err(|error| {
            SendError::Permanent(format!("cannot reply to `{}`: {error}", mail.from))
        })?;
        let subject = match outgoing.message.kind {
            Kind::Result if self.has_own_subject => outgoing.message.subject.clone(),
            _ => format!("Re: {}", without_re(&mail.subject)),
        };
        let mut reply = MessageBuilder::new()
            .to(to.into())
            .raw_header(header("Auto-Submitted", "auto-replied"));
        if let Some(parent) = &mail.message_id {
            reply = reply.in_reply_to(format!("<{parent}>"));
        }
        Ok(Heading {
            addressed: reply,
            subject,
            references: mail
                .references
                .iter()
                .chain(&mail.message_id)
                .cloned()
                .collect(),
        })
    }

    /// A Message-ID is ASCII.
    fn id_domain(&self) -> String {
        let domain = self.from.email.domain();
        url::Host::parse(domain).map_or_else(|_| domain.to_owned(), |host| host.to_string())
    }
}

fn without_re(mut subject: &str) -> &str {
    while let Some((prefix, rest)) = subject.split_once(':')
        && prefix.trim().eq_ignore_ascii_case("re")
    {
        subject = rest;
    }
    subject.trim()
}

fn header(name: &'static str, value: &str) -> HeaderValue {
    HeaderValue::new(HeaderName::new_from_ascii_str(name), value.to_owned())
}

fn body(outgoing: &Outgoing, signature: Option<&str>) -> MultiPart {
    let mut text = outgoing.message.text.clone();
    let mut html = markdown::to_html(&text);
    // Rendered apart, so that an unclosed code block in the text cannot swallow it.
    if let Some(signature) = signature {
        text = format!("{}\n\n-- \n{signature}", text.trim_end());
        html = format!("{html}<p>-- </p>\n{}", markdown::to_html(signature));
    }
    // The text cannot hold a digest of itself, so it cannot end its own part.
    let boundary = fingerprint(&[outgoing.id.as_bytes(), text.as_bytes()]);
    let readable = MultiPart::alternative()
        .boundary(format!("text-{boundary}"))
        .singlepart(SinglePart::plain(text))
        .singlepart(SinglePart::html(html));
    if outgoing.files.is_empty() {
        return readable;
    }
    let mixed = MultiPart::mixed().boundary(format!("files-{boundary}"));
    (outgoing.files.iter().map(file_part)).fold(mixed.multipart(readable), MultiPart::singlepart)
}

/// Always in base64, which leaves line ends as they are.
fn file_part(file: &nightdesk_core::event::Attachment) -> SinglePart {
    let media_type = ContentType::parse(&file.media_type)
        .or_else(|_| ContentType::parse("application/octet-stream"))
        .expect("a valid media type");
    let content = Body::new_with_encoding(file.content.to_vec(), ContentTransferEncoding::Base64)
        .expect("base64 encodes any bytes");
    Attachment::new(excerpt(&file.name, 255)).body(content, media_type)
}
