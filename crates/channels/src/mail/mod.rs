//! Mail over SMTP: replies in the sender's thread, or reports to fixed addresses.

mod compose;
mod settings;
mod smtp;

use async_trait::async_trait;
use nightdesk_core::message::SendError;
use nightdesk_host::channel::{Channel, Outgoing, Sent};
use nightdesk_triggers::mail::{Fault, Imap};

use compose::Composer;
use smtp::Smtp;

pub use settings::MailSettings;

/// Microsoft 365 allows an account no more connections than this.
const CONNECTIONS: usize = 3;

struct MailChannel {
    composer: Composer,
    smtp: Smtp,
    /// The account and the mailbox that get a copy.
    sent: Option<(Imap, String)>,
}

#[async_trait]
impl Channel for MailChannel {
    /// The copy is a part of its own, so that trying it again does not send the mail again.
    async fn send(&self, outgoing: &Outgoing<'_>, part: usize) -> Result<Sent, SendError> {
        let mail = self.composer.compose(outgoing)?;
        if part == 0 {
            self.smtp
                .send(&mail)
                .await
                .map_err(|fault| failure(&fault, ""))?;
        }
        match &self.sent {
            Some(_) if part == 0 => return Ok(Sent::MoreParts),
            Some((imap, mailbox)) => (imap.file(mailbox, &mail.formatted()).await)
                .map_err(|fault| failure(&fault, "the mail was sent, but no copy was filed: "))?,
            None => {}
        }
        Ok(Sent::Whole)
    }

    async fn probe(&self) -> anyhow::Result<()> {
        self.smtp.probe().await?;
        if let Some((imap, _)) = &self.sent {
            imap.probe().await?;
        }
        Ok(())
    }

    fn concurrency(&self) -> usize {
        CONNECTIONS
    }
}

fn failure(fault: &Fault, preface: &str) -> SendError {
    let reason = format!("{preface}{fault}");
    match fault {
        Fault::Passing(_) => SendError::temporary(reason),
        Fault::Refused(_) | Fault::Lasting(_) => SendError::Permanent(reason),
    }
}
