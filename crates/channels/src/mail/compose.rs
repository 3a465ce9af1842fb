//! A delivery as a mail. The same parcel always gives the same bytes.

use std::time::UNIX_EPOCH;

use lettre::Address;
use lettre::message::header::{ContentTransferEncoding, ContentType, HeaderName, HeaderValue};
use lettre::message::{Attachment, Body, Mailbox, MessageBuilder, MultiPart, SinglePart};
use nightdesk_core::event::{MailOrigin, Origin};
use nightdesk_core::message::Kind;
use nightdesk_core::text::excerpt;
use nightdesk_host::channel::{Outgoing, SendError};
use nightdesk_triggers::mail::{OwnId, fingerprint};

use crate::markdown;

const MAX_SUBJECT: usize = 300;

pub struct Composer {
    pub from: Mailbox,
    /// Empty for a channel that replies.
    pub to: Vec<Mailbox>,
    pub has_own_subject: bool,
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
        let addressed = match self.to.is_empty() || is_to_approver {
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
        addressed
            .from(self.from.clone())
            .date(UNIX_EPOCH + outgoing.created.as_duration().unsigned_abs())
            .message_id(Some(format!("<{}>", id.at(&self.id_domain()))))
            .raw_header(header("X-Auto-Response-Suppress", "All"))
            .multipart(body(outgoing))
            .map_err(|error| SendError::Permanent(format!("cannot build the mail: {error}")))
    }

    fn report(&self, outgoing: &Outgoing) -> MessageBuilder {
        (self.to.iter().cloned())
            .fold(MessageBuilder::new(), MessageBuilder::to)
            .subject(excerpt(&outgoing.message.subject, MAX_SUBJECT))
            .raw_header(header("Auto-Submitted", "auto-generated"))
    }

    /// To the From address that was checked, and never to a Reply-To that was not.
    fn reply(
        &self,
        outgoing: &Outgoing,
        origin: Option<&MailOrigin>,
    ) -> Result<MessageBuilder, SendError> {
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
            .subject(excerpt(&subject, MAX_SUBJECT))
            .raw_header(header("Auto-Submitted", "auto-replied"));
        if let Some(parent) = &mail.message_id {
            reply = reply.in_reply_to(format!("<{parent}>"));
        }
        let thread = mail.references.iter().chain(&mail.message_id);
        let references: Vec<String> = thread.map(|id| format!("<{id}>")).collect();
        if !references.is_empty() {
            reply = reply.references(references.join(" "));
        }
        Ok(reply)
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

fn body(outgoing: &Outgoing) -> MultiPart {
    let text = &outgoing.message.text;
    // The text cannot hold a digest of itself, so it cannot end its own part.
    let boundary = fingerprint(&[outgoing.id.as_bytes(), text.as_bytes()]);
    let readable = MultiPart::alternative()
        .boundary(format!("text-{boundary}"))
        .singlepart(SinglePart::plain(text.clone()))
        .singlepart(SinglePart::html(markdown::to_html(text)));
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
