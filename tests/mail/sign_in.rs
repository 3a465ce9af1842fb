//! TLS, passwords and OAuth.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use axum::Json;
use axum::http::StatusCode;
use nightdesk_core::submission::Health;
use serde_json::{Value, json};

use super::inbox::{Inbox, account, changed};
use super::letter::{ANN, Letter};
use super::servers::{Dovecot, ScriptedImap};
use crate::support::{Server, eventually};

/// A token endpoint that takes each refresh token once.
pub struct Provider {
    pub server: Server,
    /// What it gives out; without one, the grant is revoked.
    access_token: Arc<Mutex<Option<&'static str>>>,
}

impl Provider {
    pub async fn start(first: &'static str) -> Self {
        let access_token = Arc::new(Mutex::new(Some(first)));
        let current = access_token.clone();
        let server = Server::start(move |request| {
            let form: HashMap<_, _> = url::form_urlencoded::parse(&request.body).collect();
            let is_valid = form["grant_type"] == "refresh_token"
                && form["client_id"] == "client"
                && form["refresh_token"] == format!("refresh-{}", request.index);
            let next = format!("refresh-{}", request.index + 1);
            let (status, body) = match current.lock().unwrap().filter(|_| is_valid) {
                Some(token) => (
                    StatusCode::OK,
                    json!({"access_token": token, "expires_in": 3600, "refresh_token": next}),
                ),
                None => (StatusCode::BAD_REQUEST, json!({"error": "invalid_grant"})),
            };
            async move { (status, Json(body)) }
        });
        Self {
            server: server.await,
            access_token,
        }
    }

    pub fn give(&self, token: Option<&'static str>) {
        *self.access_token.lock().unwrap() = token;
    }

    pub fn account(&self, port: u16) -> Value {
        let oauth = json!({"token_url": self.server.url, "client_id": "client", "refresh_token": "refresh-0"});
        changed(account(port), json!({"password": null, "oauth": oauth}))
    }
}

async fn probe(port: u16, imap: Value, keys: Value) -> Result<(), String> {
    let inbox = Inbox::new(changed(account(port), imap), keys);
    inbox
        .source
        .probe()
        .await
        .map_err(|error| error.to_string())
}

#[tokio::test]
async fn tls_is_verified_against_the_given_authority() {
    let dovecot = Dovecot::start().await;
    for (port, tls) in [(dovecot.tls_port, "implicit"), (dovecot.port, "starttls")] {
        let trusting = json!({"tls": tls, "ca_file": dovecot.ca_file()});
        assert_eq!(probe(port, trusting, json!({})).await, Ok(()));
        let said = probe(port, json!({"tls": tls}), json!({}))
            .await
            .unwrap_err();
        assert!(
            said.contains("invalid peer certificate") && said.contains("`ca_file`"),
            "{said}"
        );
    }
}

#[tokio::test]
async fn no_password_goes_to_a_server_that_refuses_starttls() {
    let server = ScriptedImap::start().await;
    let said = probe(server.port, json!({"tls": "starttls"}), json!({})).await;
    assert!(
        said.unwrap_err()
            .contains("STARTTLS failed: Unknown command")
    );
    assert_eq!(server.count("LOGIN"), 0);
}

#[tokio::test]
async fn a_wrong_password_or_mailbox_is_named() {
    let dovecot = Dovecot::start().await;
    let said = probe(dovecot.port, json!({}), json!({"mailbox": "Missing"})).await;
    assert!(said.unwrap_err().ends_with("check `mailbox`"));

    let imap = changed(account(dovecot.port), json!({"password": "not the one"}));
    let mut inbox = Inbox::new(imap, json!({}));
    inbox.start();
    let Health::Broken(said) = eventually("a refusal", async || inbox.troubles().pop()).await
    else {
        panic!("a wrong password does not mend itself");
    };
    assert!(
        said.contains("desk@example.test: [AUTHENTICATIONFAILED]"),
        "{said}"
    );
}

#[tokio::test]
async fn oauth_follows_a_rotating_refresh_token_until_it_is_revoked() {
    let (mut dovecot, provider) = (Dovecot::start().await, Provider::start("pass").await);
    let mut inbox = Inbox::open(provider.account(dovecot.port), json!({})).await;
    inbox.crash();
    dovecot.deliver(&Letter::from(ANN, "a")).await;
    inbox.start();
    inbox.runs_up_to("a").await;
    assert_eq!(provider.server.received().len(), 2);

    provider.give(None);
    dovecot.restart().await;
    let is_revoked =
        |health: &Health| matches!(health, Health::Broken(why) if why.contains("invalid_grant"));
    inbox
        .ledger
        .until("bad health", |seen| seen.health.iter().any(is_revoked))
        .await;
}

#[tokio::test]
async fn a_token_endpoints_answer_has_1_mib() {
    let (server, mut provider) = (ScriptedImap::start().await, Provider::start("token").await);
    provider.server = Server::start(async |_| " ".repeat((1 << 20) + 1)).await;
    let error = Inbox::new(provider.account(server.port), json!({}))
        .source
        .probe()
        .await;
    crate::harness::assert_has(&error.unwrap_err().to_string(), "larger than 1.0 MiB");
}
