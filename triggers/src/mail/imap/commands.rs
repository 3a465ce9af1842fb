//! What nightdesk asks of a mailbox.

use std::collections::BTreeMap;

use async_imap::error::Error;
use async_imap::imap_proto::{AttributeValue, MailboxDatum, Response, ResponseCode};
use jiff::Timestamp;

use super::Session;
use super::names::{encoded, quoted};
use super::transport::words;
use crate::mail::Fault;

const MAX_HEADER_BYTES: usize = 256 << 10;

/// What can be known of a mail without fetching it.
#[derive(Clone, Copy, Debug, Default)]
pub struct Summary {
    pub size: Option<u32>,
    pub received: Option<Timestamp>,
}

impl Session<'_> {
    /// Opens a mailbox, and gives its UIDVALIDITY.
    pub async fn select(&mut self, mailbox: &str) -> Result<u32, Fault> {
        self.open_mailbox("SELECT", mailbox).await
    }

    /// Opens a mailbox so that nothing in it can change.
    pub async fn examine(&mut self, mailbox: &str) -> Result<(), Fault> {
        self.open_mailbox("EXAMINE", mailbox).await.map(drop)
    }

    async fn open_mailbox(&mut self, verb: &str, mailbox: &str) -> Result<u32, Fault> {
        let mut validity = None;
        let collect = |response: &Response| {
            if let Response::Data { outcome, .. } = response
                && let Some(ResponseCode::UidValidity(number)) = outcome.code
            {
                validity = Some(number);
            }
        };
        let command = format!("{verb} {}", quoted(mailbox));
        match self.ask(&command, 0, collect).await {
            Err(Fault::Refused(said)) => Err(Fault::Refused(format!("{said}; check `mailbox`"))),
            asked => {
                asked.and(validity.ok_or_else(|| self.lost(format!("{verb} gave no UIDVALIDITY"))))
            }
        }
    }

    /// In ascending order.
    pub async fn uids_after(&mut self, last: u32) -> Result<Vec<u32>, Fault> {
        self.has_new_mail = false;
        let mut uids = Vec::new();
        let collect = |response: &Response| {
            if let Response::MailboxData(MailboxDatum::Search(found)) = response {
                // "n:*" matches the highest UID even when that is below n.
                uids.extend(found.iter().filter(|uid| **uid > last));
            }
        };
        let command = format!("UID SEARCH UID {}:*", last.saturating_add(1));
        self.ask(&command, 0, collect).await?;
        uids.sort_unstable();
        uids.dedup();
        Ok(uids)
    }

    pub async fn summaries(&mut self, uids: &str) -> Result<BTreeMap<u32, Summary>, Fault> {
        let mut found = BTreeMap::<u32, Summary>::new();
        let collect = |uid, attribute: &AttributeValue| match attribute {
            AttributeValue::Rfc822Size(size) => found.entry(uid).or_default().size = Some(*size),
            AttributeValue::InternalDate(date) => {
                let time = Timestamp::strptime("%d-%b-%Y %H:%M:%S %z", date.trim());
                found.entry(uid).or_default().received = time.ok();
            }
            _ => {}
        };
        let items = "RFC822.SIZE INTERNALDATE";
        self.fetch(uids, items, 0, collect).await?;
        Ok(found)
    }

    pub async fn summary(&mut self, uid: u32) -> Result<Summary, Fault> {
        let summary = self.summaries(&uid.to_string()).await?.remove(&uid);
        summary.ok_or_else(|| self.not_sent(uid))
    }

    pub async fn body(&mut self, uid: u32, size: usize) -> Result<Vec<u8>, Fault> {
        self.peek(uid, "BODY.PEEK[]", size).await
    }

    pub async fn headers(&mut self, uid: u32) -> Result<Vec<u8>, Fault> {
        let item = format!("BODY.PEEK[HEADER]<0.{MAX_HEADER_BYTES}>");
        self.peek(uid, &item, MAX_HEADER_BYTES).await
    }

    /// Leaves the mail unread.
    async fn peek(&mut self, uid: u32, item: &str, size: usize) -> Result<Vec<u8>, Fault> {
        let mut body = None;
        let collect = |of, attribute: &AttributeValue| match attribute {
            AttributeValue::BodySection { data, .. } if of == uid => {
                body = data.as_deref().map(<[u8]>::to_vec);
            }
            _ => {}
        };
        let uids = uid.to_string();
        self.fetch(&uids, item, size, collect).await?;
        body.ok_or_else(|| self.not_sent(uid))
    }

    pub async fn flag(&mut self, uid: u32, flags: &str) -> Result<(), Fault> {
        let command = format!("UID STORE {uid} +FLAGS.SILENT ({flags})");
        self.tell(&command).await
    }

    /// Makes the mailbox if it is missing.
    pub async fn move_to(&mut self, uid: u32, mailbox: &str) -> Result<(), Fault> {
        let verb = if self.offers("MOVE") { "MOVE" } else { "COPY" };
        let command = format!("UID {verb} {uid} {}", quoted(mailbox));
        match self.tell(&command).await {
            Err(Fault::Refused(_)) => {
                self.create(mailbox).await?;
                self.tell(&command).await?;
            }
            moved => moved?,
        }
        if !self.offers("MOVE") {
            self.flag(uid, r"\Deleted").await?;
            // A plain EXPUNGE would also take what someone else has marked.
            if self.offers("UIDPLUS") {
                self.tell(&format!("UID EXPUNGE {uid}")).await?;
            }
        }
        Ok(())
    }

    pub(super) async fn append(&mut self, mailbox: &str, mail: &[u8]) -> Result<(), Fault> {
        self.create(mailbox).await?;
        let account = self.account;
        let append = (self.inner).append(encoded(mailbox), Some(r"(\Seen)"), None, mail);
        let appended = account.in_time("APPEND", mail.len(), append).await?;
        appended.map_err(|error| match error {
            Error::No(_) | Error::Bad(_) => self.refused("APPEND", &words(&error)),
            error => self.lost(words(&error)),
        })
    }

    /// A refusal mostly means that it exists; if not, the next command says what is wrong.
    async fn create(&mut self, mailbox: &str) -> Result<(), Fault> {
        match self.tell(&format!("CREATE {}", quoted(mailbox))).await {
            Err(Fault::Refused(_)) => Ok(()),
            Ok(()) => self.tell(&format!("SUBSCRIBE {}", quoted(mailbox))).await,
            lost => lost,
        }
    }

    async fn fetch(
        &mut self,
        uids: &str,
        items: &str,
        bytes: usize,
        mut each: impl FnMut(u32, &AttributeValue),
    ) -> Result<(), Fault> {
        let collect = |response: &Response| {
            let Response::Fetch(_, attributes) = response else {
                return;
            };
            for attribute in attributes {
                if let AttributeValue::Uid(uid) = attribute {
                    attributes.iter().for_each(|other| each(*uid, other));
                }
            }
        };
        let command = format!("UID FETCH {uids} (UID {items})");
        self.ask(&command, bytes, collect).await
    }

    fn not_sent(&self, uid: u32) -> Fault {
        Fault::Refused(format!("{} sent nothing for UID {uid}", self.account))
    }
}
