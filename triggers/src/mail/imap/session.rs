//! A signed-in connection. It reads each tagged status itself, because async-imap's own FETCH and
//! SEARCH drop it.

use async_imap::imap_proto::{Capability, MailboxDatum, RequestId, Response, Status};
use nightdesk_core::text::excerpt;

use super::transport::{Stream, words};
use crate::mail::{Account, Fault};

pub struct Session<'a> {
    pub(super) inner: async_imap::Session<Stream>,
    pub(super) account: &'a Account,
    capabilities: Vec<String>,
    mails: u32,
    /// Whether the server has announced mail since the last search.
    pub(super) has_new_mail: bool,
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
            mails: 0,
            has_new_mail: false,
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
        // NetEase refuses SELECT until the client has named itself (RFC 2971).
        if session.offers("ID") {
            match session
                .tell(concat!(
                    r#"ID ("name" "nightdesk" "version" ""#,
                    env!("CARGO_PKG_VERSION"),
                    "\")"
                ))
                .await
            {
                Ok(()) | Err(Fault::Refused(_)) => {}
                Err(lost) => return Err(lost),
            }
        }
        Ok(session)
    }

    /// Returns when there may be new mail, or when `interrupt` completes.
    pub async fn wait(&mut self, interrupt: impl Future<Output = ()>) -> Result<(), Fault> {
        let account = self.account;
        if self.has_new_mail {
            return Ok(());
        }
        let idling = match self.offers("IDLE") {
            true => account.in_time("IDLE", 0, self.start_idle()).await??,
            false => None,
        };
        let Some(tag) = idling else {
            interrupt.await;
            return self.tell("NOOP").await;
        };
        let mut interrupt = std::pin::pin!(interrupt);
        while !self.has_new_mail {
            tokio::select! {
                read = self.read(|_| ()) => read?,
                () = &mut interrupt => break,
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

    pub(super) async fn tell(&mut self, command: &str) -> Result<(), Fault> {
        self.ask(command, 0, |_| ()).await
    }

    pub(super) async fn ask(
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
            // Some servers repeat the count with every answer.
            Response::MailboxData(MailboxDatum::Exists(count)) => {
                self.has_new_mail |= std::mem::replace(&mut self.mails, *count) != *count;
            }
            Response::Expunge(_) => self.mails = self.mails.saturating_sub(1),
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

    pub(super) fn offers(&self, capability: &str) -> bool {
        self.capabilities.iter().any(|name| name == capability)
    }

    pub(super) fn lost(&self, cause: impl ToString) -> Fault {
        let cause = excerpt(&cause.to_string(), 300);
        Fault::Passing(format!("{}: {cause}", self.account))
    }

    pub(super) fn refused(&self, command: &str, said: &str) -> Fault {
        let said = excerpt(said, 300);
        Fault::Refused(format!("{} refused {command}: {said}", self.account))
    }
}
