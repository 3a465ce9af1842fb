//! Where a mail server is and how to sign in, for IMAP and SMTP alike.

use std::net::IpAddr;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use nightdesk_core::problems::Problems;
use nightdesk_core::units::Period;
use nightdesk_host::environment::Environment;
use nightdesk_host::login::SignIn;
use nightdesk_host::setting::Setting;
use schemars::JsonSchema;
use serde::Deserialize;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, ServerName};

use super::Fault;
use super::oauth::{OAuth, OAuthConfig};

/// A transfer gets this long for each byte on top of the time-out: 50 kB a second.
const TIME_PER_BYTE: Duration = Duration::from_micros(20);

/// A mail server, and an account on it.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[schemars(rename = "MailAccount")]
pub struct AccountConfig {
    /// The server's name or address.
    pub host: String,
    /// The port; by default the usual one for `tls`.
    pub port: Option<u16>,
    /// How the connection is encrypted; by default "starttls" on ports 25, 143 and 587, else "implicit".
    pub tls: Option<Tls>,
    /// A PEM file of certificates to trust beside the system's.
    pub ca_file: Option<PathBuf>,
    /// The name to sign in with; SMTP can do without.
    pub user: Option<Setting>,
    /// The user's password.
    pub password: Option<Setting>,
    /// Signs in with XOAUTH2 instead of a password.
    pub oauth: Option<OAuthConfig>,
    /// How long the server may take to answer; by default "1m".
    #[serde(default = "default_timeout")]
    pub timeout: Period,
}

fn default_timeout() -> Period {
    Period::seconds(60)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[schemars(rename = "MailTls")]
pub enum Tls {
    /// TLS from the first byte.
    Implicit,
    /// A plain connection that must turn to TLS before anything is sent.
    Starttls,
    /// No encryption.
    None,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Protocol {
    Imap,
    Smtp,
}

impl AccountConfig {
    pub fn check(&self, protocol: Protocol, problems: &mut Problems) {
        if ServerName::try_from(self.host.as_str()).is_err() {
            let mut at = problems.at("host");
            at.error("write a bare host name or address, with no scheme or port");
        }
        if self.timeout.0.is_zero() {
            problems.at("timeout").error("it must be more than zero");
        }
        match (&self.user, &self.password, &self.oauth) {
            (_, Some(_), Some(_)) => problems.error("give `password` or `oauth`, not both"),
            (Some(_), None, None) => problems.error("`user` needs a `password` or `oauth`"),
            (None, None, None) if protocol == Protocol::Smtp => {}
            (None, ..) => problems.error("`user` is missing"),
            _ => {}
        }
        let is_local = self.host == "localhost"
            || (self.host.parse::<IpAddr>()).is_ok_and(|address| address.is_loopback());
        if self.tls() == Tls::None && self.user.is_some() && !is_local {
            let mut at = problems.at("tls");
            at.warning("the password will cross the network unencrypted");
        }
    }

    /// What `nightdesk login` needs, if the account uses OAuth.
    pub fn sign_in(
        &self,
        part: &str,
        environment: &Environment,
    ) -> Result<Option<Box<dyn SignIn>>> {
        let (Some(user), Some(oauth)) = (&self.user, &self.oauth) else {
            return Ok(None);
        };
        let user = environment.text(user)?;
        Ok(Some(Box::new(oauth.connect(
            part,
            &user,
            self.timeout.0,
            environment,
        )?)))
    }

    /// `part` is the account's table in the config, such as `triggers.inbox`.
    pub fn connect(
        &self,
        protocol: Protocol,
        part: &str,
        environment: &Environment,
    ) -> Result<Account> {
        let user = self
            .user
            .as_ref()
            .map(|user| environment.text(user))
            .transpose()?;
        let login = match (user, &self.password, &self.oauth) {
            (Some(user), Some(password), _) => Login::Password {
                user,
                password: environment.secret(password)?,
            },
            (Some(user), None, Some(oauth)) => Login::OAuth {
                tokens: Box::new(oauth.connect(part, &user, self.timeout.0, environment)?),
                user,
            },
            _ => Login::Anonymous,
        };
        let usual_port = match (protocol, self.tls()) {
            (Protocol::Imap, Tls::Implicit) => 993,
            (Protocol::Imap, _) => 143,
            (Protocol::Smtp, Tls::Implicit) => 465,
            (Protocol::Smtp, Tls::Starttls) => 587,
            (Protocol::Smtp, Tls::None) => 25,
        };
        Ok(Account {
            host: self.host.clone(),
            port: self.port.unwrap_or(usual_port),
            tls: self.tls(),
            extra_roots: self.extra_roots(environment)?,
            login,
            timeout: self.timeout.0,
        })
    }

    fn tls(&self) -> Tls {
        self.tls.unwrap_or(match self.port {
            Some(25 | 143 | 587) => Tls::Starttls,
            _ => Tls::Implicit,
        })
    }

    fn extra_roots(&self, environment: &Environment) -> Result<Vec<CertificateDer<'static>>> {
        let Some(file) = self.ca_file.as_ref().map(|file| environment.path(file)) else {
            return Ok(Vec::new());
        };
        let roots: Vec<_> = CertificateDer::pem_file_iter(&file)
            .and_then(Iterator::collect)
            .with_context(|| format!("cannot read certificates from {}", file.display()))?;
        ensure!(
            !roots.is_empty(),
            "{} holds no PEM certificate",
            file.display()
        );
        Ok(roots)
    }
}

pub struct Account {
    pub host: String,
    pub port: u16,
    pub tls: Tls,
    pub extra_roots: Vec<CertificateDer<'static>>,
    pub login: Login,
    pub timeout: Duration,
}

pub enum Login {
    Anonymous,
    Password { user: String, password: String },
    OAuth { user: String, tokens: Box<OAuth> },
}

impl Account {
    pub fn user(&self) -> &str {
        match &self.login {
            Login::Anonymous => "",
            Login::Password { user, .. } | Login::OAuth { user, .. } => user,
        }
    }

    /// Gives `work` the time-out, and more if it moves many `bytes`.
    pub async fn in_time<T>(
        &self,
        what: &str,
        bytes: usize,
        work: impl Future<Output = T>,
    ) -> Result<T, Fault> {
        let transfer = TIME_PER_BYTE * u32::try_from(bytes).unwrap_or(u32::MAX);
        let limit = self.timeout + Duration::from_secs(transfer.as_secs());
        tokio::time::timeout(limit, work).await.map_err(|_| {
            Fault::Passing(format!("{self}: {what} timed out after {}", Period(limit)))
        })
    }
}

impl std::fmt::Display for Account {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}:{}", self.host, self.port)
    }
}
