use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use bytes::Bytes;
use nightdesk_core::problems::Problems;
use nightdesk_core::text;
use nightdesk_core::units::{Period, Size};
use nightdesk_host::environment::Environment;
use nightdesk_host::source::{Sample, Source};
use schemars::JsonSchema;
use serde::Deserialize;

use super::admission::{Admission, Proof, Verdict, check_pattern};
use super::filing::Filing;
use super::watcher::Watcher;
use super::{AccountConfig, Imap, Protocol};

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
    /// The server whose Authentication-Results header is believed, or "microsoft-365", which gives no name.
    pub authserv_id: Option<String>,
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
    pub fn check(&self, problems: &mut Problems) {
        self.imap.check(Protocol::Imap, &mut problems.at("imap"));
        self.filing.check(&self.mailbox, &mut problems.at("filing"));
        for (index, pattern) in self.allow.iter().enumerate() {
            check_pattern(pattern, &mut problems.at("allow").at(index));
        }
        let server = self.authserv_id.as_deref().unwrap_or_default();
        match (self.authenticate, server.trim().is_empty()) {
            (true, true) => problems.error(
                "anyone can forge a From address: set `authserv_id` to the first word of the Authentication-Results header that your server adds, or write `authenticate = false`",
            ),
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
        let imap = Imap::new(&self.imap, environment)?;
        let proof = match self.authenticate {
            true => Proof::From(self.authserv_id.clone().unwrap_or_default()),
            false => Proof::Waived,
        };
        Ok(Arc::new(Watcher {
            admission: self.admission(name, imap.account.user(), proof),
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
        let user = self.imap.user.as_ref();
        let user = user.and_then(|user| environment.text(user).ok());
        let admission = self.admission(name, &user.unwrap_or_default(), Proof::Waived);
        // An editor may have saved it anew; if not, its parts can be in any charset.
        let raw = text::decode(&eml).map_or_else(|| eml.to_vec(), |text| text.into_owned().into());
        let verdict = admission.judge(raw, None, environment.clock.now()).await;
        Ok(match verdict {
            Verdict::Run(mut submission) => {
                submission.dedupe = None;
                Sample::Events(vec![*submission])
            }
            Verdict::Reject(reason) | Verdict::TurnAway(reason) => Sample::Unwanted(reason),
            Verdict::Respond(_) => Sample::Unwanted("it answers a request".to_owned()),
        })
    }

    /// Whether it wants to hear how each of its runs ended.
    pub fn files_by_outcome(&self) -> bool {
        self.filing.is_wanted()
    }

    fn admission(&self, name: &str, user: &str, proof: Proof) -> Arc<Admission> {
        Arc::new(Admission {
            trigger: name.to_owned(),
            allow: self.allow.clone(),
            takes_automatic: self.automatic,
            max_size: self.max_size,
            own_address: user.to_ascii_lowercase(),
            proof,
        })
    }
}
