use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use nightdesk_core::problems::Problems;

use nightdesk_core::units::{Period, Size};
use nightdesk_host::environment::Environment;
use nightdesk_host::source::{Sample, Source};
use schemars::JsonSchema;
use serde::Deserialize;

use super::admission::Admission;
use super::allow::{check_pattern, is_plain};
use super::filing::Filing;
use super::message::authentication::{MICROSOFT_365, Receiver};
use super::message::route::Relays;
use super::watcher::Watcher;
use super::{AccountConfig, Imap, Mailbox, Preview, Protocol, saved};

/// Servers may drop a session that has been silent for 30 minutes.
const LONGEST_POLL: Duration = Duration::from_mins(29);

/// A trigger that reads an IMAP mailbox.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
pub struct MailConfig {
    /// The server and the account.
    pub imap: AccountConfig,
    /// The mailbox to watch; by default "INBOX".
    #[serde(default = "default_mailbox")]
    pub mailbox: String,
    /// Who may start a run: addresses, "*@example.com", "*@*.example.com", or "*" for anyone.
    pub allow: Vec<String>,
    /// The groups that pass mail on to this mailbox, and are believed about who wrote it; by default none.
    #[serde(default)]
    pub via: Vec<String>,
    /// The addresses that web forms send from, whose Reply-To is answered as an unverified writer; by default none.
    #[serde(default)]
    pub forms: Vec<String>,
    /// The server whose Authentication-Results header is believed: its name, its domain, or "microsoft-365".
    pub authserv_id: Option<String>,
    /// With "microsoft-365", the tenant's domains, whose internal mail counts as authenticated; by default none.
    #[serde(default)]
    pub own_domains: Vec<String>,
    /// Whether a sender must pass DMARC, or aligned DKIM or SPF; by default true.
    #[serde(default = "yes")]
    pub authenticate: bool,
    /// Whether bounces, auto-replies and list mail start runs, which never reply; by default false.
    #[serde(default)]
    pub automatic: bool,
    /// Whether the first start also takes the mail that is already there; by default false.
    #[serde(default)]
    pub backlog: bool,
    /// A larger mail starts no run, and raises an alert; by default "25MiB".
    #[serde(default = "default_max_size")]
    pub max_size: Size,
    /// How often to look for mail, and to test a connection that waits in IDLE; by default "1m".
    #[serde(default = "default_poll")]
    pub poll: Period,
    /// How to flag or move a mail by its run's outcome; by default it is left as it is.
    #[serde(default)]
    pub filing: Filing,
    /// The `from` of each channel that replies by mail, which the whole config knows.
    #[serde(skip)]
    pub reply_addresses: Vec<String>,
}

fn default_mailbox() -> String {
    "INBOX".to_owned()
}

fn yes() -> bool {
    true
}

fn default_max_size() -> Size {
    Size(25 << 20)
}

fn default_poll() -> Period {
    Period::seconds(60)
}

impl MailConfig {
    /// The one mistake in a config that `doctor` goes past, since it can say how to mend it.
    pub const LACKS_AUTHSERV_ID: &str = "anyone can forge a From address: set `authserv_id` to the first word of the Authentication-Results header that your server adds, which `nightdesk doctor` finds, or write `authenticate = false`";

    pub fn check(&self, problems: &mut Problems) {
        self.imap.check(Protocol::Imap, &mut problems.at("imap"));
        self.filing.check(&self.mailbox, &mut problems.at("filing"));
        for (index, pattern) in self.allow.iter().enumerate() {
            check_pattern(pattern, &mut problems.at("allow").at(index));
        }
        self.check_relays(problems);
        self.check_own_domains(problems);
        let server = self.authserv_id.as_deref().unwrap_or_default();
        match (self.authenticate, server.trim().is_empty()) {
            (true, true) => problems.error(Self::LACKS_AUTHSERV_ID),
            (false, false) => {
                let mut at = problems.at("authserv_id");
                at.warning("it has no effect with `authenticate = false`");
            }
            _ => {}
        }
        if self.poll.0.is_zero() || self.poll.0 > LONGEST_POLL {
            let mut at = problems.at("poll");
            at.error("it must be more than zero and at most \"29m\"");
        }
    }

    pub fn connect(&self, name: &str, environment: &Environment) -> Result<Arc<dyn Source>> {
        let is_unnamed = |receiver: Receiver| receiver.authserv_id.trim().is_empty();
        ensure!(
            !self.receiver().is_some_and(is_unnamed),
            Self::LACKS_AUTHSERV_ID
        );
        let imap = Imap::new(&self.imap, &format!("triggers.{name}"), environment)?;
        Ok(Arc::new(Watcher {
            admission: self.admission(name, imap.account.user(), self.receiver()),
            mailbox: self.mailbox.clone(),
            backlog: self.backlog,
            poll: self.poll.0,
            filing: self.filing.clone(),
            imap,
            clock: environment.clock.clone(),
        }))
    }

    /// Takes a saved mail through every filter but authentication, for which the caller vouches.
    pub async fn sample(
        &self,
        name: &str,
        environment: &Environment,
        eml: Option<Bytes>,
    ) -> Result<Sample> {
        let eml = eml.context("a mail trigger needs a saved mail: add `--event FILE.eml`")?;
        Ok(match self.preview(name, environment, &eml).await.outcome {
            Ok(submission) => Sample::Events(vec![submission]),
            Err(reason) => Sample::Unwanted(reason),
        })
    }

    /// Like [`Self::sample`], with who wrote the mail and its subject.
    pub async fn preview(&self, name: &str, environment: &Environment, eml: &Bytes) -> Preview {
        let user = self.imap.user.as_ref();
        let user = user.and_then(|user| environment.text(user).ok());
        let admission = self.admission(name, &user.unwrap_or_default(), None);
        Preview::of(
            &admission,
            saved::normalised(eml).into(),
            environment.clock.now(),
        )
        .await
    }

    /// Reads its secrets, and does not use the network.
    pub fn mailbox(&self, name: &str, environment: &Environment) -> Result<Mailbox> {
        let imap = Imap::new(&self.imap, &format!("triggers.{name}"), environment)?;
        Ok(Mailbox {
            admission: self.admission(name, imap.account.user(), self.receiver()),
            imap,
            name: self.mailbox.clone(),
            now: environment.clock.now(),
        })
    }

    /// Whether it wants to hear how each of its runs ended.
    pub fn files_by_outcome(&self) -> bool {
        self.filing.is_wanted()
    }

    fn check_relays(&self, problems: &mut Problems) {
        for (key, addresses) in [("via", &self.via), ("forms", &self.forms)] {
            for (index, address) in addresses.iter().enumerate() {
                let halves = address.trim().split_once('@');
                if !halves.is_some_and(|(local, domain)| is_plain(local) && is_plain(domain)) {
                    problems.at(key).at(index).error(format!(
                        "`{address}` is not one bare address, such as \"support@example.com\""
                    ));
                }
            }
        }
    }

    fn check_own_domains(&self, problems: &mut Problems) {
        let mut problems = problems.at("own_domains");
        let is_microsoft = self.receiver().is_some_and(|it| it.is_named(MICROSOFT_365));
        if !self.own_domains.is_empty() && !is_microsoft {
            problems.error("it needs `authserv_id = \"microsoft-365\"`: at any other server, anyone can claim to write from inside");
        }
        for domain in self.own_domains.iter().filter(|it| !is_plain(it.trim())) {
            problems.error(format!(
                "`{domain}` is not a domain, such as \"example.com\""
            ));
        }
    }

    fn receiver(&self) -> Option<Receiver> {
        self.authenticate.then(|| Receiver {
            authserv_id: self.authserv_id.clone().unwrap_or_default(),
            own_domains: self.own_domains.clone(),
        })
    }

    fn admission(&self, name: &str, user: &str, receiver: Option<Receiver>) -> Arc<Admission> {
        let lowered = |all: &[String]| {
            all.iter()
                .map(|it| it.trim().to_ascii_lowercase())
                .collect()
        };
        Arc::new(Admission {
            trigger: name.to_owned(),
            allow: self.allow.clone(),
            relays: Relays {
                groups: lowered(&self.via),
                forms: lowered(&self.forms),
            },
            takes_automatic: self.automatic,
            max_size: self.max_size,
            own_address: user.to_ascii_lowercase(),
            reply_addresses: lowered(&self.reply_addresses),
            receiver,
        })
    }
}
