//! Decides what a mail is: the start of a run, the answer to a request, or unwanted.

use std::sync::Arc;

use nightdesk_core::submission::{Response, Submission};
use nightdesk_core::text::excerpt;
use nightdesk_core::units::Size;
use nightdesk_host::task;

use super::allow::allows;
use super::event::{Admitted, Arrival};
use super::message::authentication::Receiver;
use super::message::route::{Relays, Route};
use super::message::{Content, Head, automatic, quotes};
use super::thread;

pub struct Admission {
    pub trigger: String,
    pub allow: Vec<String>,
    pub relays: Relays,
    pub takes_automatic: bool,
    pub max_size: Size,
    /// In lower case.
    pub own_address: String,
    /// What the replies are sent as, in lower case.
    pub reply_addresses: Vec<String>,
    /// Without one, every From address is believed.
    pub receiver: Option<Receiver>,
}

pub enum Verdict {
    Run(Box<Submission>),
    Respond(Box<Response>),
    /// It starts no run, and nobody needs an alert about that.
    Reject(Refusal),
    /// It starts no run, though it may be wanted, so the operator is alerted.
    TurnAway(Refusal),
}

pub struct Refusal {
    /// The writer and the subject, if they can be read.
    mail: Option<String>,
    pub reason: String,
}

impl Refusal {
    fn of_unknown_mail(reason: &str) -> Self {
        Self {
            mail: None,
            reason: reason.to_owned(),
        }
    }
}

impl std::fmt::Display for Refusal {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match &self.mail {
            Some(mail) => write!(f, "{mail}: {}", self.reason),
            None => f.write_str(&self.reason),
        }
    }
}

impl Admission {
    pub async fn judge(self: Arc<Self>, raw: Vec<u8>, arrival: Arrival) -> Verdict {
        let judged = task::spawn_blocking(move || {
            if Size(raw.len()) > self.max_size {
                return self.too_large(Size(raw.len()), &raw);
            }
            let Some(head) = Head::parse(&raw) else {
                return Verdict::Reject(Refusal::of_unknown_mail("unreadable: it is not a mail"));
            };
            let route = Route::of(&head, &self.relays);
            (self.admit(&head, &route, arrival))
                .unwrap_or_else(|why| self.refuse(&head, &route, &why))
        });
        let unreadable =
            |_| Verdict::TurnAway(Refusal::of_unknown_mail("unreadable: the log says why"));
        judged.await.unwrap_or_else(unreadable)
    }

    /// `start` is as much of the mail as has been fetched.
    pub fn too_large(&self, size: Size, start: &[u8]) -> Verdict {
        let limit = self.max_size;
        let reason = format!("is too large: it has {size}, and `max_size` is {limit}");
        match Head::parse(start).filter(|head| !head.from.is_empty()) {
            Some(head) => self.refuse(
                &head,
                &Route::of(&head, &self.relays),
                &format!("it {reason}"),
            ),
            None => Verdict::TurnAway(Refusal::of_unknown_mail(&format!("a mail {reason}"))),
        }
    }

    /// Looks at the body only once the head has passed.
    fn admit(&self, head: &Head, route: &Route, arrival: Arrival) -> Result<Verdict, String> {
        let automatic =
            automatic::sign(head, route).or(self.is_own(route).then_some("our own address"));
        if let Some(sign) = automatic.filter(|_| !self.takes_automatic) {
            return Err(format!("it is automatic mail ({sign})"));
        }
        if head.has_several_senders {
            return Err("it has more than one From address".to_owned());
        }
        if automatic.is_none() && !head.from.contains('@') {
            return Err("it has no From address".to_owned());
        }
        let mail = Admitted {
            head,
            route,
            is_automatic: automatic.is_some(),
            arrival,
        };
        if let Some(request) = thread::request(head).filter(|_| automatic.is_none()) {
            return self.respond(&mail, request);
        }
        if !self.is_allowed(route) {
            return Err("the sender is not in `allow`".to_owned());
        }
        self.authenticate(head, route)?;
        let submission = mail.submission(&self.trigger, Content::of(head)?);
        Ok(Verdict::Run(Box::new(submission)))
    }

    fn respond(&self, mail: &Admitted, request: String) -> Result<Verdict, String> {
        let unfit = |takes| {
            Err(format!(
                "it answers the request {request}, which takes {takes}"
            ))
        };
        if self.receiver.is_none() {
            return unfit("an authenticated mail from a trigger with `authserv_id`");
        }
        if !mail.route.is_first_hand() {
            return unfit("a mail to the mailbox itself, not one that a group or form passed on");
        }
        self.authenticate(mail.head, mail.route)?;
        let Content {
            text, attachments, ..
        } = Content::of(mail.head)?;
        let origin = mail.origin();
        Ok(Verdict::Respond(Box::new(Response {
            request,
            sender: origin.sender(),
            text: quotes::own_words(&text),
            quoted: quotes::answered_lines(&text),
            attachments,
            origin: Some(origin),
        })))
    }

    fn authenticate(&self, head: &Head, route: &Route) -> Result<(), String> {
        (self.receiver.iter())
            .try_for_each(|receiver| route.authenticate(head, receiver))
            .map_err(|reason| format!("the sender is not authenticated: {reason}"))
    }

    fn refuse(&self, head: &Head, route: &Route, reason: &str) -> Verdict {
        let (from, subject) = (
            excerpt(&route.writer.address, 100),
            excerpt(&head.subject, 60),
        );
        let refusal = Refusal {
            mail: Some(format!("mail from <{from}>, \"{subject}\"")),
            reason: reason.to_owned(),
        };
        let is_expected = self.is_allowed(route) || thread::request(head).is_some();
        // A form that is set up to give our address has a person's words in each mail.
        let is_echo = self.is_own(route) && route.form.is_none();
        match is_expected && !automatic::is_bounce_or_absence(head, route) && !is_echo {
            true => Verdict::TurnAway(refusal),
            false => Verdict::Reject(refusal),
        }
    }

    fn is_allowed(&self, route: &Route) -> bool {
        (self.allow.iter()).any(|pattern| allows(pattern, &route.writer.address))
    }

    /// Whether a reply would come back to this mailbox.
    fn is_own(&self, route: &Route) -> bool {
        let writer = &route.writer.address;
        // Somebody may really write from one of these, but typing it proves nothing.
        let is_typed = || {
            let mut own = self.reply_addresses.iter().chain([&self.own_address]);
            route.is_unverified
                && !route.is_anonymous()
                && own.any(|own| untagged(own) == untagged(writer))
        };
        !writer.is_empty() && (*writer == self.own_address || is_typed())
            || self.relays.contains(writer) && !route.is_anonymous()
    }
}

/// `desk+x@example.com` leads to the mailbox of `desk@example.com`.
fn untagged(address: &str) -> (&str, &str) {
    let (local, domain) = address.rsplit_once('@').unwrap_or((address, ""));
    (local.split('+').next().unwrap_or(local), domain)
}
