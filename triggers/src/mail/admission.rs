//! Decides what a mail is: the start of a run, the answer to a request, or unwanted.

use std::sync::Arc;

use jiff::Timestamp;
use serde_json::json;

use super::message::{Content, Head, quotes};
use super::{MailConfig, OwnId, fingerprint};
use crate::support::text::{cut_middle, excerpt};
use crate::support::{Problems, Size};
use crate::{Dedupe, Event, MailOrigin, Origin, Response, Submission};

/// Longer text is cut in the payload, and attached whole.
const MAX_TEXT: usize = 256 << 10;

pub struct Admission {
    trigger: String,
    config: MailConfig,
    own_address: String,
    proof: Proof,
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
    Reject(String),
}

impl Admission {
    pub fn new(trigger: &str, config: &MailConfig, user: &str, proof: Proof) -> Arc<Self> {
        Arc::new(Self {
            trigger: trigger.to_owned(),
            config: config.clone(),
            own_address: user.to_ascii_lowercase(),
            proof,
        })
    }

    /// `uid` is the mail's UIDVALIDITY and UID.
    pub async fn judge(
        self: Arc<Self>,
        raw: Vec<u8>,
        uid: Option<(u32, u32)>,
        now: Timestamp,
    ) -> Verdict {
        if Size(raw.len()) > self.config.max_size {
            return Verdict::Reject(self.too_large(Size(raw.len())));
        }
        let judged = tokio::task::spawn_blocking(move || {
            let head = Head::parse(&raw)?;
            Some(self.admit(&head, uid, now).unwrap_or_else(|reason| {
                let (from, subject) = (excerpt(&head.from, 100), excerpt(&head.subject, 60));
                Verdict::Reject(format!("mail from <{from}>, \"{subject}\": {reason}"))
            }))
        });
        let unreadable = || Verdict::Reject("unreadable: it is not a mail".to_owned());
        judged.await.ok().flatten().unwrap_or_else(unreadable)
    }

    pub fn too_large(&self, size: Size) -> String {
        let limit = self.config.max_size;
        format!("a mail is too large: it has {size}, and `max_size` is {limit}")
    }

    /// Looks at the body only once the head has passed.
    fn admit(
        &self,
        head: &Head,
        uid: Option<(u32, u32)>,
        now: Timestamp,
    ) -> Result<Verdict, String> {
        let is_own = !head.from.is_empty() && head.from == self.own_address;
        let automatic = (head.automatic()).or(is_own.then_some("our own address"));
        if let Some(sign) = automatic.filter(|_| !self.config.automatic) {
            return Err(format!("it is automatic mail ({sign})"));
        }
        if head.has_several_senders {
            return Err("it has more than one From address".to_owned());
        }
        if automatic.is_none() && !head.from.contains('@') {
            return Err("it has no From address".to_owned());
        }
        let parent = head.references.last().and_then(|id| OwnId::parse(id));
        if let Some(request) = parent.and_then(|id| id.request.filter(|_| automatic.is_none())) {
            return self.respond(head, request);
        }
        if !(self.config.allow.iter()).any(|pattern| allows(pattern, &head.from)) {
            return Err("the sender is not in `allow`".to_owned());
        }
        if let Proof::From(server) = &self.proof {
            head.authenticate(server)?;
        }
        let submission = self.submission(head, head.content()?, automatic.is_some(), uid, now);
        Ok(Verdict::Run(Box::new(submission)))
    }

    fn respond(&self, head: &Head, request: String) -> Result<Verdict, String> {
        let Proof::From(server) = &self.proof else {
            return Err(format!(
                "it answers the request {request}, which takes an authenticated mail from a trigger with `authserv_id`"
            ));
        };
        head.authenticate(server)?;
        let words = quotes::own_words(&head.content()?.text);
        Ok(Verdict::Respond(Response {
            request,
            sender: format!("mail:{}", head.from),
            text: cut_middle(&words, MAX_TEXT).into_owned(),
        }))
    }

    fn submission(
        &self,
        head: &Head,
        mut content: Content,
        automatic: bool,
        uid: Option<(u32, u32)>,
        now: Timestamp,
    ) -> Submission {
        let trimmed = match head.is_forward() {
            true => content.text.clone(),
            false => quotes::trim(&content.text, head.is_reply()),
        };
        let [text, full_text] = [&trimmed, &content.text]
            .map(|own| format!("{own}{}", content.forwarded).trim().to_owned());
        if full_text.len() > MAX_TEXT {
            content.attach("mail.txt", "text/plain", full_text.clone().into());
        }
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
            "text": cut_middle(&text, MAX_TEXT),
            "full_text": cut_middle(&full_text, MAX_TEXT),
            "automatic": automatic,
            "attachments": attachments,
        });

        let identity = head.identity();
        let id = head.message_id.clone().unwrap_or_else(|| identity.clone());
        let ours = head.references.iter().rev().find_map(|id| OwnId::parse(id));
        let root = head.references.first().unwrap_or(&id);
        let thread_token = ours.map_or_else(|| fingerprint(&[root.as_bytes()]), |id| id.thread);
        let mut event = Event::new(id, &self.trigger, "mail", now, payload);
        event.sender = Some(format!("mail:{}", head.from));
        // With the sender in the key, quoting another person's ids leads to a thread of one's own.
        event.conversation = Some(format!("mail:{}:{thread_token}", head.from));
        event.origin = Some(Origin::Mail(MailOrigin {
            from: head.from.clone(),
            subject: head.subject.clone(),
            message_id: head.message_id.clone(),
            references: head.references.clone(),
            thread_token,
            automatic: automatic || head.wants_no_reply(),
            uid,
        }));
        Submission {
            event,
            dedupe: Some(Dedupe::by_id(format!("mail:{identity}"))),
            attachments: content.attachments,
            cursor: None,
        }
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
