//! Trades a link's code, or the token, for a cookie.

use axum::extract::{DefaultBodyLimit, Query, State};
use axum::http::{HeaderMap, header};
use axum::response::{IntoResponse, Redirect};
use axum::routing::{get, post};
use axum::{Extension, Form, Router};
use serde::Deserialize;

use super::guard::Guard;
use super::render::{Page, login_page};
use crate::admin::Caller;
use crate::admin::access::Pass;

#[derive(Deserialize)]
struct Link {
    code: Option<String>,
}

#[derive(Deserialize)]
struct Typed {
    token: String,
}

pub fn routes() -> Router<Guard> {
    Router::new()
        .route("/login", get(by_link).post(by_token))
        .route("/logout", post(log_out))
        .layer(DefaultBodyLimit::max(16 << 10))
}

async fn by_link(
    State(guard): State<Guard>,
    known: Option<Extension<Caller>>,
    Query(Link { code }): Query<Link>,
) -> Page {
    let offered = code.as_deref().unwrap_or_default();
    match guard.keyring()?.withdraw(Pass::Link, offered).await? {
        Some(holder) => begin_session(&guard, &holder).await,
        None if known.is_some() => Ok(Redirect::to("/").into_response()),
        None => Ok(login_page(
            code.map(|_| "This link is used up or has expired."),
        )),
    }
}

async fn by_token(State(guard): State<Guard>, Form(Typed { token }): Form<Typed>) -> Page {
    match guard.keyring()?.is_token(&token) {
        true => begin_session(&guard, "dashboard").await,
        false => Ok(login_page(Some("That is not the token."))),
    }
}

async fn begin_session(guard: &Guard, holder: &str) -> Page {
    let session = guard.keyring()?.issue(Pass::Session, holder).await?;
    set_cookie(guard, &session, Pass::Session.lifetime().as_secs())
}

async fn log_out(State(guard): State<Guard>, headers: HeaderMap) -> Page {
    let session = guard.session(&headers).unwrap_or_default();
    guard.keyring()?.withdraw(Pass::Session, session).await?;
    set_cookie(&guard, "", 0)
}

fn set_cookie(guard: &Guard, session: &str, seconds: u64) -> Page {
    let is_https = guard.admin_url()?.is_some_and(|it| it.scheme() == "https");
    let (name, secure) = (guard.cookie_name(), if is_https { "; Secure" } else { "" });
    let cookie =
        format!("{name}={session}; Max-Age={seconds}; Path=/; HttpOnly; SameSite=Lax{secure}");
    Ok(([(header::SET_COOKIE, cookie)], Redirect::to("/")).into_response())
}
