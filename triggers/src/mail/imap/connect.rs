//! From an account to a session that is signed in.

use std::sync::Arc;

use async_imap::error::Error;
use async_imap::imap_proto::{Response, Status};
use async_imap::{Authenticator, Client};
use nightdesk_core::text::excerpt;
use nightdesk_host::environment::Environment;
use rustls_platform_verifier::Verifier;
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_rustls::rustls::pki_types::ServerName;
use tokio_rustls::rustls::{ClientConfig, crypto};

use super::Session;
use super::transport::{Stream, words};
use crate::mail::{Account, AccountConfig, Fault, Login, Protocol, Tls};

/// With these codes (RFC 5530) a refused sign-in says nothing about the password.
const PASSING_REFUSALS: [&str; 4] = ["[UNAVAILABLE]", "[INUSE]", "[LIMIT]", "[SERVERBUG]"];

/// An account on an IMAP server.
pub struct Imap {
    pub(in crate::mail) account: Account,
    connector: Option<TlsConnector>,
}

impl Imap {
    /// `part` is the account's table in the config, such as `triggers.inbox`.
    pub fn new(
        config: &AccountConfig,
        part: &str,
        environment: &Environment,
    ) -> anyhow::Result<Self> {
        let account = config.connect(Protocol::Imap, part, environment)?;
        let connector = (account.tls != Tls::None).then(|| connector(&account));
        Ok(Self {
            connector: connector.transpose()?,
            account,
        })
    }

    /// Signs in and out again.
    pub async fn probe(&self) -> Result<(), Fault> {
        self.open().await?.close().await;
        Ok(())
    }

    /// Puts a mail into `mailbox` as read, and makes the mailbox if it is missing.
    pub async fn file(&self, mailbox: &str, mail: &[u8]) -> Result<(), Fault> {
        let mut session = self.open().await?;
        session.append(mailbox, mail).await?;
        session.close().await;
        Ok(())
    }

    pub(in crate::mail) async fn open(&self) -> Result<Session<'_>, Fault> {
        let account = &self.account;
        let client = account.in_time("connecting", 0, self.dial()).await??;
        let signed_in = match &account.login {
            Login::Password { user, password } => {
                let login = client.login(user, password);
                account.in_time("LOGIN", 0, login).await?
            }
            Login::OAuth { user, tokens } => {
                let token = tokens.fresh().await?;
                let bearer = Bearer(format!("user={user}\x01auth=Bearer {token}\x01\x01"));
                let login = client.authenticate("XOAUTH2", bearer);
                account.in_time("AUTHENTICATE", 0, login).await?
            }
            Login::Anonymous => return Err(Fault::Lasting("IMAP needs a `user`".to_owned())),
        };
        let session = signed_in.map_err(|(error, _)| self.sign_in_fault(&error))?;
        Session::begin(session, account).await
    }

    async fn dial(&self) -> Result<Client<Stream>, Fault> {
        let account = &self.account;
        let socket = TcpStream::connect((account.host.as_str(), account.port))
            .await
            .map_err(|error| self.passing("cannot connect", error, "`host` and `port`"))?;
        // A command is written in several pieces.
        let _ = socket.set_nodelay(true);
        let mut stream: Stream = Box::new(socket);
        if account.tls == Tls::Implicit {
            stream = self.encrypt(stream).await?;
        }
        let mut client = Client::new(stream);
        let no_greeting = |said| self.passing("no IMAP greeting", said, "`port` and `tls`");
        let greeting = client.read_response().await;
        let greeting = greeting.map_err(|error| no_greeting(error.to_string()))?;
        match greeting.as_ref().map(|greeting| greeting.parsed()) {
            Some(Response::Data { status, .. }) if *status == Status::Ok => {}
            Some(Response::Data { outcome, .. }) => {
                let said = outcome.information.as_deref().unwrap_or_default();
                return Err(no_greeting(said.to_owned()));
            }
            _ => return Err(no_greeting("the connection closed".to_owned())),
        }
        if account.tls == Tls::Starttls {
            let asked = client.run_command_and_check_ok("STARTTLS", None).await;
            asked.map_err(|error| self.passing("STARTTLS failed", words(&error), "`tls`"))?;
            client = Client::new(self.encrypt(client.into_inner()).await?);
        }
        Ok(client)
    }

    async fn encrypt(&self, stream: Stream) -> Result<Stream, Fault> {
        let name = ServerName::try_from(self.account.host.clone());
        let (Some(connector), Ok(name)) = (&self.connector, name) else {
            return Err(Fault::Lasting("`host` is not a host name".to_owned()));
        };
        match connector.connect(name, stream).await {
            Ok(encrypted) => Ok(Box::new(encrypted)),
            Err(error) => Err(self.passing("TLS failed", error, "`port`, `tls` and `ca_file`")),
        }
    }

    fn passing(&self, what: &str, cause: impl ToString, keys: &str) -> Fault {
        let cause = excerpt(&cause.to_string(), 300);
        Fault::Passing(format!("{}: {what}: {cause}; check {keys}", self.account))
    }

    fn sign_in_fault(&self, error: &Error) -> Fault {
        let (account, said) = (&self.account, words(error));
        let reason = format!("{account}: cannot sign in as {}: {said}", account.user());
        let is_refusal = matches!(error, Error::No(_) | Error::Bad(_) | Error::Validate(_));
        if is_refusal && !PASSING_REFUSALS.iter().any(|code| said.contains(code)) {
            return Fault::Lasting(format!("{reason}; check `user`, and `password` or `oauth`"));
        }
        Fault::Passing(reason)
    }
}

fn connector(account: &Account) -> anyhow::Result<TlsConnector> {
    let provider = Arc::new(crypto::aws_lc_rs::default_provider());
    let verifier = Verifier::new_with_extra_roots(account.extra_roots.clone(), provider.clone())?;
    let config = ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(verifier))
        .with_no_client_auth();
    Ok(Arc::new(config).into())
}

/// Answers the first challenge. A second one carries an error, and wants an empty line.
struct Bearer(String);

impl Authenticator for Bearer {
    type Response = String;

    fn process(&mut self, _challenge: &[u8]) -> String {
        std::mem::take(&mut self.0)
    }
}
