//! What a trigger would make of mail, without a change to the mailbox or to the trigger's place in it.

use std::sync::Arc;

use jiff::Timestamp;
use nightdesk_core::submission::Submission;
use nightdesk_core::units::Size;

use super::admission::{Admission, Verdict};
use super::event::Arrival;
use super::imap::Session;
use super::message::Head;
use super::message::route::Route;
use super::{Fault, Imap};

pub struct Preview {
    /// The real writer's address.
    pub from: String,
    pub subject: String,
    /// The event, or why there is none.
    pub outcome: Result<Submission, String>,
    /// The mail, or as much of it as was fetched.
    pub(super) raw: Vec<u8>,
}

impl Preview {
    pub(super) async fn of(admission: &Arc<Admission>, raw: Vec<u8>, time: Timestamp) -> Self {
        let arrival = Arrival { time, uid: None };
        let verdict = admission.clone().judge(raw.clone(), arrival).await;
        Self::new(admission, raw, verdict)
    }

    fn new(admission: &Admission, raw: Vec<u8>, verdict: Verdict) -> Self {
        let (from, subject) = Head::parse(&raw)
            .map(|head| {
                (
                    Route::of(&head, &admission.relays).writer.address,
                    head.subject,
                )
            })
            .unwrap_or_default();
        let outcome = match verdict {
            Verdict::Run(submission) => Ok(Submission {
                dedupe: None,
                ..*submission
            }),
            Verdict::Reject(refusal) | Verdict::TurnAway(refusal) => Err(refusal.reason),
            Verdict::Respond(response) => {
                Err(format!("it answers the request {}", response.request))
            }
        };
        Self {
            from,
            subject,
            outcome,
            raw,
        }
    }
}

/// A trigger's mailbox, to be read only.
pub struct Mailbox {
    pub(super) imap: Imap,
    pub(super) name: String,
    pub(super) admission: Arc<Admission>,
    pub(super) now: Timestamp,
}

impl Mailbox {
    pub async fn newest(&self, count: usize) -> Result<Newest<'_>, Fault> {
        let mut session = self.imap.open().await?;
        session.examine(&self.name).await?;
        let mut uids = session.uids_after(0).await?;
        Ok(Newest {
            mailbox: self,
            session,
            uids: uids.split_off(uids.len().saturating_sub(count)).into_iter(),
        })
    }
}

/// Fetches one mail at a time, the oldest first.
pub struct Newest<'a> {
    mailbox: &'a Mailbox,
    session: Session<'a>,
    uids: std::vec::IntoIter<u32>,
}

impl Newest<'_> {
    pub async fn next(&mut self) -> Result<Option<Preview>, Fault> {
        let Some(uid) = self.uids.next() else {
            return Ok(None);
        };
        match self.fetch(uid).await {
            Err(Fault::Refused(said)) => Ok(Some(Preview {
                from: String::new(),
                subject: String::new(),
                outcome: Err(format!("it cannot be fetched: {said}")),
                raw: Vec::new(),
            })),
            fetched => fetched.map(Some),
        }
    }

    pub async fn close(self) {
        self.session.close().await;
    }

    async fn fetch(&mut self, uid: u32) -> Result<Preview, Fault> {
        let Mailbox { admission, now, .. } = self.mailbox;
        let summary = self.session.summary(uid).await?;
        let size = Size(summary.size.unwrap_or(0) as usize);
        if size > admission.max_size {
            let headers = self.session.headers(uid).await?;
            let verdict = admission.too_large(size, &headers);
            return Ok(Preview::new(admission, headers, verdict));
        }
        let raw = self.session.body(uid, size.0).await?;
        Ok(Preview::of(admission, raw, summary.received.unwrap_or(*now)).await)
    }
}
