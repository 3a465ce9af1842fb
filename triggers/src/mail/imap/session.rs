//! The commands that nightdesk uses. They read each tagged status themselves, because async-imap's
//! own FETCH and SEARCH drop it.

use std::collections::BTreeMap;

use async_imap::error::Error;
use async_imap::imap_proto::{
    AttributeValue, Capability, MailboxDatum, RequestId, Response, ResponseCode, Status,
};
use jiff::Timestamp;

use super::connect::{Stream, words};
use super::names::{encoded, quoted};
use crate::mail::{Account, Fault};
use crate::support::text::excerpt;

pub struct Session<'a> {
    inner: async_imap::Session<Stream>,
    account: &'a Account,
    capabilities: Vec<String>,
    /// Whether the server has announced mail since the last search.
    has_news: bool,
}

/// What can be known of a mail without fetching it.
#[derive(Clone, Copy, Debug, Default)]
pub struct Summary {
    pub size: Option<u32>,
    pub received: Option<Timestamp>,
}

impl<'a> Session<'a> {
    pub(super) async fn begin(
        inner: async_imap::Session<Stream>,
        account: &'a Account,
    ) -> Result<Self, Fault> {
        let mut session = Self {
            inner,
            account,
            capabilities: Vec::new(),
            has_news: false,
        };
        let mut capabilities = Vec::new();
        let collect = |response: &Response| {
            if let Response::Capabilities(all) = response {
                capabilities.extend(all.iter().filter_map(|capability| match capability {
                    Capability::Atom(name) => Some(name.to_ascii_uppercase()),
                    _ => None,
                }));
            }
        };
        session.ask("CAPABILITY", 0, collect).await?;
        session.capabilities = capabilities;
        Ok(session)
    }

    /// Opens a mailbox, and gives its UIDVALIDITY.
    pub async fn select(&mut self, mailbox: &str) -> Result<u32, Fault> {
        let mut validity = None;
        let collect = |response: &Response| {
            if let Response::Data { outcome, .. } = response
                && let Some(ResponseCode::UidValidity(number)) = outcome.code
            {
                validity = Some(number);
            }
        };
        let command = format!("SELECT {}", quoted(mailbox));
        match self.ask(&command, 0, collect).await {
            Err(Fault::Refused(said)) => Err(Fault::Refused(format!("{said}; check `mailbox`"))),
            asked => asked.and(validity.ok_or_else(|| self.lost("SELECT gave no UIDVALIDITY"))),
        }
    }

    /// In ascending order.
    pub async fn uids_after(&mut self, last: u32) -> Result<Vec<u32>, Fault> {
        self.has_news = false;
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
        summary.ok_or_else(|| self.withheld(uid))
    }

    /// Leaves the mail unread.
    pub async fn body(&mut self, uid: u32, size: usize) -> Result<Vec<u8>, Fault> {
        let mut body = None;
        let collect = |of, attribute: &AttributeValue| match attribute {
            AttributeValue::BodySection { data, .. } if of == uid => {
                body = data.as_deref().map(<[u8]>::to_vec);
            }
            _ => {}
        };
        let uids = uid.to_string();
        self.fetch(&uids, "BODY.PEEK[]", size, collect).await?;
        body.ok_or_else(|| self.withheld(uid))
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

    /// Returns when there may be new mail, or when `enough` does.
    pub async fn wait(&mut self, enough: impl Future<Output = ()>) -> Result<(), Fault> {
        let account = self.account;
        if self.has_news {
            return Ok(());
        }
        let idling = match self.offers("IDLE") {
            true => account.in_time("IDLE", 0, self.start_idle()).await??,
            false => None,
        };
        let Some(tag) = idling else {
            enough.await;
            return self.tell("NOOP").await;
        };
        let mut enough = std::pin::pin!(enough);
        while !self.has_news {
            tokio::select! {
                read = self.read(|_| ()) => read?,
                () = &mut enough => break,
            }
        }
        let done = async {
            let sent = self.inner.run_command_untagged("DONE").await;
            sent.map_err(|error| self.lost(words(&error)))?;
            self.finish("IDLE", &tag, |_| ()).await
        };
        account.in_time("DONE", 0, done).await?
    }

    pub async fn close(mut self) {
        // The server's BYE reads as a lost connection.
        let _ = self.tell("LOGOUT").await;
    }

    /// Gives nothing if the server turns IDLE down.
    async fn start_idle(&mut self) -> Result<Option<RequestId>, Fault> {
        let tag = self.send("IDLE").await?;
        let verdict = |response: &Response| match response {
            Response::Continue(_) => Some(true),
            Response::Done { .. } => Some(false),
            _ => None,
        };
        loop {
            if let Some(accepted) = self.read(verdict).await? {
                return Ok(accepted.then_some(tag));
            }
        }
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

    async fn tell(&mut self, command: &str) -> Result<(), Fault> {
        self.ask(command, 0, |_| ()).await
    }

    async fn ask(
        &mut self,
        command: &str,
        bytes: usize,
        each: impl FnMut(&Response),
    ) -> Result<(), Fault> {
        let account = self.account;
        let exchange = async {
            let tag = self.send(command).await?;
            self.finish(command, &tag, each).await
        };
        account.in_time(command, bytes, exchange).await?
    }

    async fn send(&mut self, command: &str) -> Result<RequestId, Fault> {
        let sent = self.inner.run_command(command).await;
        sent.map_err(|error| self.lost(words(&error)))
    }

    async fn finish(
        &mut self,
        command: &str,
        sent: &RequestId,
        mut each: impl FnMut(&Response),
    ) -> Result<(), Fault> {
        let mut verdict = |response: &Response| match response {
            Response::Done {
                tag,
                status,
                outcome,
            } if tag == sent => Some(match status {
                Status::Ok => Ok(()),
                _ => Err(outcome.information.as_deref().unwrap_or("").to_owned()),
            }),
            _ => {
                each(response);
                None
            }
        };
        loop {
            if let Some(verdict) = self.read(&mut verdict).await? {
                return verdict.map_err(|said| self.refused(command, &said));
            }
        }
    }

    /// Reads one response. Nothing is lost if the future is dropped.
    async fn read<T>(&mut self, look: impl FnOnce(&Response) -> T) -> Result<T, Fault> {
        let read = self.inner.read_response().await;
        let data = (read.map_err(|error| self.lost(error))?)
            .ok_or_else(|| self.lost("the server closed the connection"))?;
        match data.parsed() {
            Response::MailboxData(MailboxDatum::Exists(_)) => self.has_news = true,
            Response::Data {
                status: Status::Bye,
                outcome,
            } => {
                let said = outcome.information.as_deref().unwrap_or_default();
                return Err(self.lost(format!("the server ended the session: {said}")));
            }
            _ => {}
        }
        Ok(look(data.parsed()))
    }

    fn offers(&self, capability: &str) -> bool {
        self.capabilities.iter().any(|name| name == capability)
    }

    fn lost(&self, cause: impl ToString) -> Fault {
        let cause = excerpt(&cause.to_string(), 300);
        Fault::Passing(format!("{}: {cause}", self.account))
    }

    fn refused(&self, command: &str, said: &str) -> Fault {
        let said = excerpt(said, 300);
        Fault::Refused(format!("{} refused {command}: {said}", self.account))
    }

    fn withheld(&self, uid: u32) -> Fault {
        Fault::Refused(format!("{} sent nothing for UID {uid}", self.account))
    }
}
