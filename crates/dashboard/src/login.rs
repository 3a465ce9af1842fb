//! Trades a link's code, or a token, for a cookie, and leads on to the page that was asked for.

use axum::extract::{DefaultBodyLimit, Query, Request, State};
use axum::http::{HeaderMap, Method, StatusCode, header};
use axum::middleware::Next;
use axum::response::{AppendHeaders, IntoResponse, Redirect, Response};
use axum::routing::{get, post};
use axum::{Extension, Form, Router};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use minijinja::context;
use nightdesk_control::admin::Caller;
use nightdesk_control::admin::access::{Holder, Pass};
use nightdesk_control::api_error::ApiError;
use serde::Deserialize;
use url::{Position, Url};

use super::guard::{Guard, text};
use super::render::{Page, render};

/// The ending of the cookie that holds the page that was asked for.
const ASKED_FOR: &str = "-next";
const LONGEST_PATH: usize = 2_000;
/// In the `User-Agent` of chat services that fetch a link to show a preview.
const PREVIEWERS: [&str; 4] = ["bot", "preview", "externalhit", "whatsapp"];

#[derive(Default, Deserialize)]
#[serde(default)]
struct Offer {
    code: Option<String>,
    token: String,
    next: Option<String>,
}

pub fn routes() -> Router<Guard> {
    Router::new()
        .route("/login", get(open).post(submit))
        .route("/logout", post(log_out))
        .layer(DefaultBodyLimit::max(16 << 10))
}

/// Shows the login page in place of the one that was asked for.
pub async fn require_caller(State(guard): State<Guard>, request: Request, next: Next) -> Page {
    if request.extensions().get::<Caller>().is_some() {
        return Ok(next.run(request).await);
    }
    let (headers, challenge) = (request.headers(), [(header::WWW_AUTHENTICATE, "Bearer")]);
    if !text(headers, "accept").is_some_and(|it| it.contains("text/html")) {
        let why = "this needs `Authorization: Bearer TOKEN`; `nightdesk dashboard --token` prints the token";
        return Ok((challenge, ApiError::new(StatusCode::UNAUTHORIZED, why)).into_response());
    }
    let asked_for = match request.method().is_safe() {
        true => own_path(&request.uri().to_string()),
        false => own_path(text(headers, "referer").unwrap_or_default()),
    };
    // A login link is opened by itself, so no form can carry the page to it.
    let value = BASE64_URL_SAFE_NO_PAD.encode(&asked_for);
    let cookie = cookie(&guard, ASKED_FOR, &value, Pass::Link.lifetime().as_secs())?;
    Ok((challenge, [cookie], login_page(None, &asked_for)).into_response())
}

async fn open(
    State(guard): State<Guard>,
    known: Option<Extension<Caller>>,
    method: Method,
    headers: HeaderMap,
    Query(offer): Query<Offer>,
) -> Page {
    let next = destination(&guard, &offer, &headers);
    match offer.code {
        Some(code) if is_preview(&method, &headers) => {
            Ok(render("login.html", context! { code, next }))
        }
        Some(code) => by_link(&guard, &code, known.is_some(), &next).await,
        None if known.is_some() => Ok(Redirect::to(&next).into_response()),
        None => Ok(login_page(None, &next)),
    }
}

async fn submit(
    State(guard): State<Guard>,
    known: Option<Extension<Caller>>,
    headers: HeaderMap,
    Form(offer): Form<Offer>,
) -> Page {
    let next = destination(&guard, &offer, &headers);
    if let Some(code) = &offer.code {
        return by_link(&guard, code, known.is_some(), &next).await;
    }
    let holder = guard
        .keyring()?
        .token_holder(&offer.token, "dashboard")
        .await?;
    match holder {
        Some(holder) => begin_session(&guard, &holder, &next).await,
        None => Ok(login_page(
            Some("That token is wrong, or has ended."),
            &next,
        )),
    }
}

async fn by_link(guard: &Guard, code: &str, is_logged_in: bool, next: &str) -> Page {
    let keyring = guard.keyring()?;
    match keyring.withdraw(Pass::Link, code).await? {
        Some(holder) if keyring.admit(&holder).await?.is_some() => {
            begin_session(guard, &holder, next).await
        }
        _ if is_logged_in => Ok(Redirect::to(next).into_response()),
        _ => Ok(login_page(
            Some("This link is used up or has expired."),
            next,
        )),
    }
}

/// A program that only looks must not use the link up. If it is a person after all, they get a button.
fn is_preview(method: &Method, headers: &HeaderMap) -> bool {
    let agent = text(headers, "user-agent").unwrap_or_default();
    let agent = agent.to_ascii_lowercase();
    method == Method::HEAD
        || (["sec-purpose", "purpose"].iter()).any(|name| headers.contains_key(*name))
        || PREVIEWERS.iter().any(|word| agent.contains(word))
}

fn destination(guard: &Guard, offer: &Offer, headers: &HeaderMap) -> String {
    let remembered = || {
        let bytes = BASE64_URL_SAFE_NO_PAD.decode(guard.cookie(ASKED_FOR, headers)?);
        String::from_utf8(bytes.ok()?).ok()
    };
    own_path(&offer.next.clone().or_else(remembered).unwrap_or_default())
}

/// The path and query of any address, in a form that no browser can take for another site.
pub fn own_path(address: &str) -> String {
    let url = Url::parse("http://dashboard/").and_then(|base| base.join(address));
    let url = url.ok().filter(|url| url.scheme().starts_with("http"));
    let path = url.as_ref().map_or("", |url| &url[Position::BeforePath..]);
    let path = path.trim_start_matches(['/', '\\']);
    match path.len() <= LONGEST_PATH && !path.starts_with("log") {
        true => format!("/{path}"),
        false => "/".to_owned(),
    }
}

fn login_page(problem: Option<&str>, next: &str) -> Response {
    let page = render("login.html", context! { problem, next });
    (StatusCode::UNAUTHORIZED, page).into_response()
}

async fn begin_session(guard: &Guard, holder: &Holder, next: &str) -> Page {
    let session = guard.keyring()?.issue(Pass::Session, holder).await?;
    let cookies = AppendHeaders([
        cookie(guard, "", &session, Pass::Session.lifetime().as_secs())?,
        cookie(guard, ASKED_FOR, "", 0)?,
    ]);
    Ok((cookies, Redirect::to(next)).into_response())
}

async fn log_out(State(guard): State<Guard>, headers: HeaderMap) -> Page {
    let session = guard.session(&headers).unwrap_or_default();
    guard.keyring()?.withdraw(Pass::Session, session).await?;
    Ok(([cookie(&guard, "", "", 0)?], Redirect::to("/")).into_response())
}

fn cookie(
    guard: &Guard,
    ending: &str,
    value: &str,
    seconds: u64,
) -> anyhow::Result<(header::HeaderName, String)> {
    let is_https = guard.admin_url()?.is_some_and(|it| it.scheme() == "https");
    let (name, secure) = (guard.cookie_name(), if is_https { "; Secure" } else { "" });
    let cookie = format!(
        "{name}{ending}={value}; Max-Age={seconds}; Path=/; HttpOnly; SameSite=Lax{secure}"
    );
    Ok((header::SET_COOKIE, cookie))
}
