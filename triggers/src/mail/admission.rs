//! Decides what a mail is: the start of a run, the answer to a request, or unwanted.

use std::sync::Arc;

use jiff::Timestamp;
use nightdesk_core::event::{Event, MailOrigin, Origin};
use nightdesk_core::problems::Problems;
use nightdesk_core::submission::{Dedupe, Quote, Response, Submission};
use nightdesk_core::text::excerpt;
use nightdesk_core::units::Size;
use serde_json::json;

use super::message::{Content, Head, automatic, quotes};
use super::{OwnId, fingerprint};

pub struct Admission {
    pub trigger: String,
    pub allow: Vec<String>,
    pub takes_automatic: bool,
    pub max_size: Size,
    /// In lower case.
    pub own_address: String,
    pub proof: Proof,
}

/// What shows that a mail is from its From address.
pub enum Proof {
    /// The Authentication-Results of the server with this id.
    From(String),
    Waived,
}

pub enum Verdict {
    Run(Box<Submission>),
    Respond(Response),
    /// Nobody will miss it.
    Reject(String),
    /// It starts no run, though it may be wanted.
    TurnAway(String),
}

impl Admission {
    /// `uid` is the mail's UIDVALIDITY and UID, and `received` its arrival at the server.
    pub async fn judge(
        self: Arc<Self>,
        raw: Vec<u8>,
        uid: Option<(u32, u32)>,
        received: Timestamp,
    ) -> Verdict {
        let judged = tokio::task::spawn_blocking(move || {
            if Size(raw.len()) > self.max_size {
                return self.too_large(Size(raw.len()), &raw);
            }
            let Some(head) = Head::parse(&raw) else {
                return Verdict::Reject("unreadable: it is not a mail".to_owned());
            };
            (self.admit(&head, uid, received)).unwrap_or_else(|reason| self.refuse(&head, &reason))
        });
        let unreadable = |_| Verdict::TurnAway("unreadable: the log says why".to_owned());
        judged.await.unwrap_or_else(unreadable)
    }

    /// `start` is as much of the mail as has been fetched.
    pub fn too_large(&self, size: Size, start: &[u8]) -> Verdict {
        let limit = self.max_size;
        let reason = format!("is too large: it has {size}, and `max_size` is {limit}");
        match Head::parse(start).filter(|head| !head.from.is_empty()) {
            Some(head) => self.refuse(&head, &format!("it {reason}")),
            None => Verdict::TurnAway(format!("a mail {reason}")),
        }
    }

    fn refuse(&self, head: &Head, reason: &str) -> Verdict {
        let (from, subject) = (excerpt(&head.from, 100), excerpt(&head.subject, 60));
        let record = format!("mail from <{from}>, \"{subject}\": {reason}");
        let is_expected = self.is_allowed(head) || request_of(head).is_some();
        match is_expected && !automatic::is_echo(head) && !self.is_own(head) {
            true => Verdict::TurnAway(record),
            false => Verdict::Reject(record),
        }
    }

    fn is_allowed(&self, head: &Head) -> bool {
        (self.allow.iter()).any(|pattern| allows(pattern, &head.from))
    }

    fn is_own(&self, head: &Head) -> bool {
        !head.from.is_empty() && head.from == self.own_address
    }

    /// Looks at the body only once the head has passed.
    fn admit(
        &self,
        head: &Head,
        uid: Option<(u32, u32)>,
        received: Timestamp,
    ) -> Result<Verdict, String> {
        let automatic = automatic::sign(head).or(self.is_own(head).then_some("our own address"));
        if let Some(sign) = automatic.filter(|_| !self.takes_automatic) {
            return Err(format!("it is automatic mail ({sign})"));
        }
        if head.has_several_senders {
            return Err("it has more than one From address".to_owned());
        }
        if automatic.is_none() && !head.from.contains('@') {
            return Err("it has no From address".to_owned());
        }
        if let Some(request) = request_of(head).filter(|_| automatic.is_none()) {
            return self.respond(head, request);
        }
        if !self.is_allowed(head) {
            return Err("the sender is not in `allow`".to_owned());
        }
        if let Proof::From(server) = &self.proof {
            head.authenticate(server)?;
        }
        let submission = self.submission(head, head.content()?, automatic.is_some(), uid, received);
        Ok(Verdict::Run(Box::new(submission)))
    }

    fn respond(&self, head: &Head, request: String) -> Result<Verdict, String> {
        let Proof::From(server) = &self.proof else {
            return Err(format!(
                "it answers the request {request}, which takes an authenticated mail from a trigger with `authserv_id`"
            ));
        };
        head.authenticate(server)?;
        Ok(Verdict::Respond(Response {
            request,
            sender: format!("mail:{}", head.from),
            text: quotes::own_words(&head.content()?.text),
            origin: origin(head, false, None),
        }))
    }

    fn submission(
        &self,
        head: &Head,
        content: Content,
        automatic: bool,
        uid: Option<(u32, u32)>,
        received: Timestamp,
    ) -> Submission {
        let with_forwarded = |own: &str| format!("{own}{}", content.forwarded).trim().to_owned();
        let text = with_forwarded(&content.text);
        let split = quotes::split(&content.text, head.is_reply()).filter(|_| !head.is_forward());
        let quote = split.map(|split| Quote {
            rest: with_forwarded(&split.own),
            quoted: split.quoted,
        });
        let attachments: Vec<_> = (content.attachments.iter())
            .map(|file| {
                json!({"name": file.name, "media_type": file.media_type, "size": file.content.len()})
            })
            .collect();
        let payload = json!({
            "from": head.from,
            "from_name": head.from_name,
            "to": head.to,
            "cc": head.cc,
            "subject": head.subject,
            "text": text,
            "full_text": text,
            "automatic": automatic,
            "attachments": attachments,
        });

        let (identity, origin) = (head.identity(), origin(head, automatic, uid));
        let id = head.message_id.clone().unwrap_or_else(|| identity.clone());
        let mut event = Event::new(id, &self.trigger, "mail", received, payload);
        event.sender = Some(format!("mail:{}", head.from));
        // With the sender in the key, quoting another person's ids leads to a thread of one's own.
        event.conversation = Some(format!("mail:{}:{}", head.from, origin.thread_token));
        event.origin = Some(Origin::Mail(origin));
        Submission {
            dedupe: Some(Dedupe::by_id(format!("mail:{identity}"))),
            quote,
            attachments: content.attachments,
            ..event.into()
        }
    }
}

/// The approval or question that the mail says it answers.
fn request_of(head: &Head) -> Option<String> {
    OwnId::parse(head.references.last()?)?.request
}

fn origin(head: &Head, automatic: bool, uid: Option<(u32, u32)>) -> MailOrigin {
    let ours = head.references.iter().rev().find_map(|id| OwnId::parse(id));
    let token_of_root = || {
        let root = head.references.first().or(head.message_id.as_ref());
        fingerprint(&[root.cloned().unwrap_or_else(|| head.identity()).as_bytes()])
    };
    MailOrigin {
        from: head.from.clone(),
        subject: head.subject.clone(),
        message_id: head.message_id.clone(),
        references: head.references.clone(),
        thread_token: ours.map_or_else(token_of_root, |id| id.thread),
        automatic: automatic || automatic::is_unread(&head.from),
        uid,
    }
}

fn allows(pattern: &str, address: &str) -> bool {
    let pattern = pattern.trim().to_ascii_lowercase();
    let domain = address.rsplit_once('@').map_or("", |(_, domain)| domain);
    match pattern.strip_prefix("*@") {
        Some(wanted) => match wanted.strip_prefix('*') {
            Some(ending) => domain.ends_with(ending),
            None => domain == wanted,
        },
        None => pattern == "*" || pattern == address,
    }
}

pub fn check_pattern(pattern: &str, problems: &mut Problems) {
    let is_plain = |part: &str| !part.is_empty() && !part.contains(['*', '@', ' ', '<', '>', ',']);
    let is_valid = match pattern.trim().split_once('@') {
        Some(("*", domain)) => is_plain(domain.strip_prefix("*.").unwrap_or(domain)),
        Some((local, domain)) => is_plain(local) && is_plain(domain),
        None => pattern.trim() == "*",
    };
    if !is_valid {
        problems.error(format!(
            "`{pattern}` matches nobody; write \"ann@example.com\", \"*@example.com\", \"*@*.example.com\" or \"*\""
        ));
    }
}
