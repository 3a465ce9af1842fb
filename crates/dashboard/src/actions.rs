//! What the buttons do. Each calls the control API, and leads to a page that shows the effect.

use std::time::{Duration, Instant};

use axum::extract::{Path, Query};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Redirect, Response};
use axum::{Form, Json};
use minijinja::context;
use minijinja::value::Serde;
use nightdesk_control::admin::{
    Access, Caller, FireOptions, PauseOrder, Resend, RetryOptions, Shared, Words, conversation,
    outbox, people, runs, triggers,
};
use nightdesk_control::api_error::ApiError;
use nightdesk_core::id::RunId;
use serde::{Deserialize, Serialize};

use super::forms::{as_typed, page_before};
use super::render::{Page, render};
use super::request::{Filled, Outcome, submit};

const ENDING: Duration = Duration::from_secs(5);

#[derive(Default, Serialize, Deserialize)]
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
    Redirect::to(page_before(headers).as_deref().unwrap_or("/")).into_response()
}

pub async fn decide(
    app: Shared,
    id: Path<String>,
    by: Caller,
    headers: HeaderMap,
    Form(filled): Form<Filled>,
) -> Page {
    match submit(&app, &id, by, filled).await? {
        Outcome::Decided(run, _) if page_before(&headers).is_none() => Ok(to_run(run)),
        Outcome::Decided(..) => Ok(back(&headers)),
        Outcome::Closed(why, _) => Err(ApiError::new(StatusCode::NOT_FOUND, why).into()),
        Outcome::Refused(status, card) => {
            let page = render("again.html", context! { request => Serde(card) });
            Ok((status, page).into_response())
        }
    }
}

pub async fn reply(
    app: Shared,
    Path(id): Path<RunId>,
    by: Caller,
    Form(words): Form<Words>,
) -> Page {
    let text = as_typed(&words.text);
    let _ = conversation::reply(app, Path(id), by, Json(Words { text })).await?;
    Ok(Redirect::to(&format!("/runs/{id}#reply")).into_response())
}

pub async fn steer(app: Shared, id: Path<RunId>, by: Caller, Form(words): Form<Words>) -> Page {
    let text = as_typed(&words.text);
    let run = runs::steer(app, id, by, Json(Words { text })).await?;
    Ok(Redirect::to(&format!("/runs/{}#steered", run.id)).into_response())
}

pub async fn cancel(app: Shared, id: Path<RunId>, by: Caller) -> Page {
    let id = runs::cancel(app.clone(), id, by).await?.id;
    // A run at work takes a moment to end, and a page without JavaScript would still call it running.
    let began = Instant::now();
    while began.elapsed() < ENDING && !app.row(id).await?.status.has_ended() {
        tokio::time::sleep(ENDING / 100).await;
    }
    Ok(to_run(id))
}

pub async fn retry(
    app: Shared,
    id: Path<RunId>,
    by: Caller,
    Form(mut options): Form<RetryOptions>,
) -> Page {
    options.result = options.result.as_deref().map(as_typed);
    Ok(to_run(runs::retry(app, id, by, Query(options)).await?.id))
}

pub async fn dismiss(app: Shared, id: Path<RunId>, by: Caller, headers: HeaderMap) -> Page {
    let _ = runs::dismiss(app, id, by).await?;
    Ok(back(&headers))
}

pub async fn fire(
    app: Shared,
    Path(name): Path<String>,
    by: Caller,
    Form(firing): Form<Firing>,
) -> Page {
    let options = FireOptions {
        kind: Some(firing.kind.trim().to_owned()).filter(|kind| !kind.is_empty()),
        dry_run: firing.dry_run,
        live: false,
    };
    let kind = app
        .wiring()
        .config
        .triggers
        .get(&name)
        .map(|it| it.kind.name());
    let event = firing.event.trim().to_owned();
    let outcome = match kind {
        Some("webhook") if event.is_empty() => Err(ApiError::usage(
            "give the event's body, or {} if it needs none",
        )),
        _ => triggers::fire(app, Path(name.clone()), Query(options), by, event.into()).await,
    };
    let fired = match outcome {
        Ok(Json(fired)) => fired,
        Err(error) if kind.is_none() => return Err(error.into()),
        Err(ApiError { status, message }) => {
            let values = context! { name, kind, typed => Serde(firing), problem => message };
            return Ok((status, render("again.html", values)).into_response());
        }
    };
    Ok(match fired.runs[..] {
        [] => {
            let heading = "No run was started";
            render(
                "notice.html",
                context! { heading, lines => fired.unwanted, back => "/triggers" },
            )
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
