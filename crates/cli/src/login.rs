//! `login`: a person signs in with OAuth in a browser, on this machine or another.

use std::io::BufRead;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use aws_lc_rs::digest::{SHA256, digest};
use axum::Router;
use axum::http::{StatusCode, Uri};
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use nightdesk_core::text::excerpt;
use nightdesk_host::login::{Authorization, Grant};
use nightdesk_host::task;
use serde_json::json;
use tokio::net::TcpListener;
use tokio::sync::mpsc::{self, Sender};
use tokio_util::sync::CancellationToken;

use super::Invocation;
use super::client::segment;

const PATIENCE: Duration = Duration::from_mins(15);
/// For the browser to get its page.
const LAST_ANSWER: Duration = Duration::from_secs(1);

/// What the provider sends the browser back with.
struct Redirect {
    code: String,
    issuer: Option<String>,
}

pub async fn run(cli: &Invocation, part: &str, port: Option<u16>) -> Result<()> {
    let client = cli.client().await?;
    let listener = TcpListener::bind(("127.0.0.1", port.unwrap_or(0)))
        .await
        .context("cannot listen for the redirect")?;
    let code_verifier = random()?;
    // A mail provider has the address registered without a path. The MCP Python SDK refuses such a one.
    let callback = if part.starts_with("mcp.") {
        "/callback"
    } else {
        ""
    };
    let authorization = Authorization {
        // Microsoft takes any port on this name, but does not take the address in its place.
        redirect_uri: format!(
            "http://localhost:{}{callback}",
            listener.local_addr()?.port()
        ),
        state: random()?,
        code_challenge: BASE64_URL_SAFE_NO_PAD.encode(digest(&SHA256, code_verifier.as_bytes())),
    };
    let path = format!("logins/{}", segment(part));
    let address: String = client
        .post(&format!("{path}/address"), &authorization)
        .await?;
    println!("{address}");
    eprintln!(
        "Open that address and sign in. If the browser is on another machine, paste the address that it ends on here."
    );
    let Redirect { code, issuer } = wait_for_redirect(listener, &authorization.state).await?;
    let grant = Grant {
        code,
        issuer,
        code_verifier,
        redirect_uri: authorization.redirect_uri,
    };
    client.post::<()>(&format!("{path}/grant"), &grant).await?;
    client.close().await;
    cli.out.either(&json!({ "signed_in": part }), || {
        format!("{part} is signed in.")
    });
    Ok(())
}

async fn wait_for_redirect(listener: TcpListener, state: &str) -> Result<Redirect> {
    let (answers, mut answered) = mpsc::channel(1);
    read_pasted(answers.clone(), state.to_owned());
    let state = state.to_owned();
    let redirect = async move |uri: Uri| match redirect_in(&uri.to_string(), &state) {
        Some(answer) => {
            let _ = answers.try_send(answer);
            (
                StatusCode::OK,
                "You can close this page, and go back to the terminal.",
            )
        }
        None => (
            StatusCode::BAD_REQUEST,
            "This is not the answer to the sign-in under way.",
        ),
    };
    let stop = CancellationToken::new();
    let server = axum::serve(listener, Router::new().fallback(redirect));
    let server = task::spawn_for_result(
        server
            .with_graceful_shutdown(stop.clone().cancelled_owned())
            .into_future(),
    );
    let answer = tokio::time::timeout(PATIENCE, answered.recv()).await;
    stop.cancel();
    let _ = tokio::time::timeout(LAST_ANSWER, server).await;
    answer
        .ok()
        .flatten()
        .context("nobody signed in within 15 minutes")?
}

/// On a thread of its own, since a read of stdin cannot be cancelled.
fn read_pasted(answers: Sender<Result<Redirect>>, state: String) {
    std::thread::spawn(move || {
        for line in std::io::stdin().lock().lines().map_while(Result::ok) {
            match redirect_in(line.trim(), &state) {
                Some(answer) => return drop(answers.try_send(answer)),
                None => eprintln!(
                    "That is not the answer to this sign-in. Paste the whole address, with its `code` and `state`."
                ),
            }
        }
    });
}

/// `None` if the address does not answer our request, which its `state` shows.
fn redirect_in(address: &str, state: &str) -> Option<Result<Redirect>> {
    let query = address.split('#').next()?.split_once('?')?.1;
    let field = |wanted| {
        let mut fields = url::form_urlencoded::parse(query.as_bytes());
        fields.find_map(|(name, value)| (name == wanted).then(|| value.into_owned()))
    };
    (field("state")? == state).then(|| {
        let issuer = field("iss");
        field("code")
            .map(|code| Redirect { code, issuer })
            .ok_or_else(|| {
                let said =
                    ["error", "error_description"].map(|name| field(name).unwrap_or_default());
                anyhow!(
                    "the provider refused the sign-in: {}",
                    excerpt(&said.join(" "), 300)
                )
            })
    })
}

fn random() -> Result<String> {
    let mut bytes = [0; 32];
    if aws_lc_rs::rand::fill(&mut bytes).is_err() {
        bail!("the system gave no random bytes");
    }
    Ok(BASE64_URL_SAFE_NO_PAD.encode(bytes))
}
