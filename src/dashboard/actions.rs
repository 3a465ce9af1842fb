//! What the buttons do. Each calls the control API, and leads to a page that shows the effect.

use axum::extract::{Path, Query};
use axum::http::{HeaderMap, header};
use axum::response::{IntoResponse, Redirect, Response};
use axum::{Form, Json};
use minijinja::context;
use nightdesk_core::id::RunId;
use serde::Deserialize;
use url::{Position, Url};

use super::render::{Page, render};
use crate::admin::{
    Access, Caller, Choice, FireOptions, PauseOrder, Resend, Shared, Words, outbox, people, runs,
    triggers,
};

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Firing {
    event: String,
    #[serde(rename = "type")]
    kind: String,
    dry_run: bool,
}

pub fn to_run(id: RunId) -> Response {
    Redirect::to(&format!("/runs/{id}")).into_response()
}

/// To the page that the form was on.
fn back(headers: &HeaderMap) -> Response {
    let referrer = headers.get(header::REFERER);
    let url = referrer.and_then(|url| Url::parse(url.to_str().ok()?).ok());
    let path = url.as_ref().map_or("", |url| &url[Position::BeforePath..]);
    Redirect::to(&format!("/{}", path.trim_start_matches('/'))).into_response()
}

/// A browser ends a text area's lines with CR LF.
fn as_typed(text: &str) -> String {
    text.replace("\r\n", "\n")
}

pub async fn decide(
    app: Shared,
    id: Path<String>,
    by: Caller,
    headers: HeaderMap,
    Form(mut choice): Form<Choice>,
) -> Page {
    choice.text = choice.text.as_deref().map(as_typed);
    let _ = people::decide(app, id, by, Json(choice)).await?;
    Ok(back(&headers))
}

pub async fn steer(app: Shared, id: Path<RunId>, by: Caller, Form(words): Form<Words>) -> Page {
    let text = as_typed(&words.text);
    let run = runs::steer(app, id, by, Json(Words { text })).await?;
    Ok(Redirect::to(&format!("/runs/{}#steered", run.id)).into_response())
}

pub async fn cancel(app: Shared, id: Path<RunId>, by: Caller) -> Page {
    Ok(to_run(runs::cancel(app, id, by).await?.id))
}

pub async fn retry(app: Shared, id: Path<RunId>, by: Caller) -> Page {
    Ok(to_run(runs::retry(app, id, by).await?.id))
}

pub async fn fire(app: Shared, name: Path<String>, by: Caller, Form(firing): Form<Firing>) -> Page {
    let options = FireOptions {
        kind: Some(firing.kind.trim().to_owned()).filter(|kind| !kind.is_empty()),
        dry_run: firing.dry_run,
        live: false,
    };
    let event = firing.event.trim().to_owned();
    let fired = triggers::fire(app, name, Query(options), by, event.into())
        .await?
        .0;
    Ok(match fired.runs[..] {
        [] => {
            let heading = "No run was started";
            render("notice.html", context! { heading, lines => fired.unwanted })
        }
        [run] => to_run(run),
        _ => Redirect::to("/runs").into_response(),
    })
}

pub async fn pause(
    app: Shared,
    access: Access,
    by: Caller,
    headers: HeaderMap,
    order: Form<PauseOrder>,
) -> Page {
    let _ = people::pause(app, access, by, Json(order.0)).await?;
    Ok(back(&headers))
}

pub async fn resume(
    app: Shared,
    access: Access,
    headers: HeaderMap,
    order: Form<PauseOrder>,
) -> Page {
    let _ = people::resume(app, access, Json(order.0)).await?;
    Ok(back(&headers))
}

pub async fn resend(app: Shared, access: Access, headers: HeaderMap, which: Form<Resend>) -> Page {
    let _ = outbox::retry(app, access, Json(which.0)).await?;
    Ok(back(&headers))
}

pub async fn give_up(app: Shared, id: Path<String>, by: Caller, headers: HeaderMap) -> Page {
    let _ = outbox::give_up(app, id, by).await?;
    Ok(back(&headers))
}
