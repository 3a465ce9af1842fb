//! One SMTP exchange at a time, within a deadline.

use lettre::transport::smtp::authentication::{Credentials, Mechanism};
use lettre::transport::smtp::client::{self, Certificate, TlsParameters};
use lettre::transport::smtp::{AsyncSmtpTransportBuilder, Error};
use lettre::{AsyncSmtpTransport, AsyncTransport, Message, Tokio1Executor};
use nightdesk_core::text::excerpt;
use nightdesk_triggers::mail::{Account, Fault, Login, Tls};

/// The replies of RFC 4954 that turn a sign-in down.
const SIGN_IN_REFUSALS: [u16; 3] = [530, 534, 535];

type Transport = AsyncSmtpTransport<Tokio1Executor>;

pub struct Smtp {
    account: Account,
    anonymous: AsyncSmtpTransportBuilder,
}

impl Smtp {
    pub fn new(account: Account) -> anyhow::Result<Self> {
        let tls = match account.tls {
            Tls::Implicit => client::Tls::Wrapper(tls_parameters(&account)?),
            Tls::Starttls => client::Tls::Required(tls_parameters(&account)?),
            Tls::None => client::Tls::None,
        };
        let anonymous = Transport::builder_dangerous(&account.host)
            .port(account.port)
            .tls(tls);
        Ok(Self { account, anonymous })
    }

    pub async fn send(&self, mail: &Message) -> Result<(), Fault> {
        let bytes = mail.formatted();
        let send = async |token| {
            let transport = self.transport(token);
            let sending = transport.send_raw(mail.envelope(), &bytes);
            let sent = self
                .account
                .in_time("sending", bytes.len(), sending)
                .await?;
            sent.map(drop).map_err(|error| self.fault(&error))
        };
        if let Login::OAuth { tokens, .. } = &self.account.login
            && let Some(token) = tokens.cached().await
        {
            match send(Some(token)).await {
                // The token may have been revoked before its time.
                Err(Fault::Lasting(_)) => {}
                sent => return sent,
            }
        }
        send(self.fresh_token().await?).await
    }

    pub async fn probe(&self) -> Result<(), Fault> {
        let transport = self.transport(self.fresh_token().await?);
        let signing_in = transport.test_connection();
        match self.account.in_time("signing in", 0, signing_in).await? {
            Ok(true) => Ok(()),
            Ok(false) => Err(Fault::Passing(format!("{} hung up", self.account))),
            Err(error) => Err(self.fault(&error)),
        }
    }

    async fn fresh_token(&self) -> Result<Option<String>, Fault> {
        match &self.account.login {
            Login::OAuth { tokens, .. } => tokens.fresh().await.map(Some),
            _ => Ok(None),
        }
    }

    fn transport(&self, token: Option<String>) -> Transport {
        let builder = self.anonymous.clone();
        let signed = match (&self.account.login, token) {
            (Login::Password { user, password }, _) => {
                builder.credentials(Credentials::new(user.clone(), password.clone()))
            }
            (Login::OAuth { user, .. }, Some(token)) => builder
                .credentials(Credentials::new(user.clone(), token))
                .authentication(vec![Mechanism::Xoauth2]),
            _ => builder,
        };
        signed.build()
    }

    fn fault(&self, error: &Error) -> Fault {
        let said = format!("{}: {}", self.account, excerpt(&error.to_string(), 400));
        match error.status().map(u16::from) {
            Some(code) if SIGN_IN_REFUSALS.contains(&code) => {
                Fault::Lasting(format!("{said}; check `user`, and `password` or `oauth`"))
            }
            Some(500..) => Fault::Refused(said),
            Some(_) => Fault::Passing(said),
            // The server lacks something, such as STARTTLS or a way to sign in.
            None if error.is_client() => Fault::Lasting(format!("{said}; check `tls` and `user`")),
            None => Fault::Passing(format!("{said}; check `host`, `port`, `tls` and `ca_file`")),
        }
    }
}

fn tls_parameters(account: &Account) -> Result<TlsParameters, Error> {
    let mut parameters = TlsParameters::builder(account.host.clone());
    for root in &account.extra_roots {
        parameters = parameters.add_root_certificate(Certificate::from_der(root.to_vec())?);
    }
    parameters.build_rustls()
}
