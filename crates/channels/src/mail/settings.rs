use std::sync::Arc;

use anyhow::{Result, anyhow};
use lettre::message::Mailbox;
use nightdesk_core::event::Origin;
use nightdesk_core::problems::Problems;
use nightdesk_core::template::Template;
use nightdesk_host::channel::{Channel, ChannelSettings};
use nightdesk_host::environment::Environment;
use nightdesk_host::login::SignIn;
use nightdesk_triggers::mail::{AccountConfig, Imap, Protocol};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Composer, MailChannel, Smtp};

/// Stands for the channel in advice. A channel is not told its name, but its errors are shown under it.
const PART: &str = "channels.NAME";

/// A channel that sends mail.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
pub struct MailSettings {
    /// The server and the account.
    smtp: AccountConfig,
    /// The sender, as "desk@example.com" or "Help desk <desk@example.com>".
    from: String,
    /// One address or a list; without it, the channel answers the mail that started the run.
    to: Option<Recipients>,
    /// A template over `run` and `event` for a result's subject; by default a reply keeps its thread's.
    subject: Option<Template>,
    /// Markdown to put below each mail, such as the company's name and address; by default nothing.
    signature: Option<String>,
    /// Where to file a copy of each mail; by default nowhere.
    sent: Option<SentCopy>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(untagged)]
#[schemars(rename = "MailRecipients")]
enum Recipients {
    One(String),
    Several(Vec<String>),
}

/// A mailbox for copies of what was sent.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
struct SentCopy {
    /// The server and the account.
    imap: AccountConfig,
    /// The mailbox, which is made if it is missing; by default "Sent".
    #[serde(default = "default_sent_mailbox")]
    mailbox: String,
}

fn default_sent_mailbox() -> String {
    "Sent".to_owned()
}

impl MailSettings {
    /// The bare address that its replies come from, if it sends replies.
    pub fn reply_address(&self) -> Option<String> {
        let from = mailbox(&self.from).ok().filter(|_| self.to.is_none())?;
        Some(from.email.to_string())
    }

    fn recipients(&self) -> impl Iterator<Item = Result<Mailbox>> {
        let written = match &self.to {
            None => &[],
            Some(Recipients::One(address)) => std::slice::from_ref(address),
            Some(Recipients::Several(addresses)) => addresses.as_slice(),
        };
        written.iter().map(|address| mailbox(address))
    }
}

impl ChannelSettings for MailSettings {
    fn check(&self, problems: &mut Problems) {
        self.smtp.check(Protocol::Smtp, &mut problems.at("smtp"));
        if let Some(sent) = &self.sent {
            (sent.imap).check(Protocol::Imap, &mut problems.at("sent").at("imap"));
        }
        if let Err(error) = mailbox(&self.from) {
            problems.at("from").error(error);
        }
        for error in self.recipients().filter_map(Result::err) {
            problems.at("to").error(error);
        }
        if self.to.is_some() && self.recipients().next().is_none() {
            let mut at = problems.at("to");
            at.error("name an address, or leave `to` out to answer the sender");
        }
    }

    fn connect(&self, environment: &Environment) -> Result<Arc<dyn Channel>> {
        let sent = match &self.sent {
            Some(sent) => Some((
                Imap::new(&sent.imap, PART, environment)?,
                sent.mailbox.clone(),
            )),
            None => None,
        };
        Ok(Arc::new(MailChannel {
            composer: Composer {
                from: mailbox(&self.from)?,
                to: self.recipients().collect::<Result<_>>()?,
                has_own_subject: self.subject.is_some(),
                signature: self.signature().map(str::to_owned),
            },
            smtp: Smtp::new(self.smtp.connect(Protocol::Smtp, PART, environment)?)?,
            sent,
        }))
    }

    fn answers_sender(&self) -> bool {
        self.to.is_none()
    }

    fn reaches(&self, origin: Option<&Origin>) -> bool {
        self.to.is_some() || matches!(origin, Some(Origin::Mail(mail)) if !mail.automatic)
    }

    fn responders(&self) -> Vec<String> {
        let recipients = self.recipients().flatten();
        (recipients.map(|to| format!("mail:{}", to.email).to_ascii_lowercase())).collect()
    }

    fn signature(&self) -> Option<&str> {
        (self.signature.as_deref().map(str::trim)).filter(|text| !text.is_empty())
    }

    fn sign_in(&self, environment: &Environment) -> Result<Option<Box<dyn SignIn>>> {
        match (self.smtp.sign_in(PART, environment)?, &self.sent) {
            (None, Some(sent)) => sent.imap.sign_in(PART, environment),
            (of_smtp, _) => Ok(of_smtp),
        }
    }

    fn subject(&self) -> Option<&Template> {
        self.subject.as_ref()
    }
}

fn mailbox(written: &str) -> Result<Mailbox> {
    written.trim().parse().map_err(|_| {
        anyhow!("`{written}` is not one mail address; write \"desk@example.com\" or \"Help desk <desk@example.com>\"")
    })
}
