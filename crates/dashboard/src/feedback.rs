//! The pages of corrections and examples, and their buttons.

use axum::extract::{Path, Query};
use axum::http::header;
use axum::response::{IntoResponse, Redirect};
use axum::{Form, Json};
use minijinja::context;
use minijinja::value::Serde;
use nightdesk_control::admin::feedback::{self, FeedbackQuery};
use nightdesk_control::admin::forget::{self, ForgetOrder};
use nightdesk_control::admin::{Access, Caller, Shared};
use nightdesk_control::eval::cases;
use nightdesk_core::corrections::examples::{Wording, proposal};
use nightdesk_core::corrections::{CorrectionId, Rating};
use nightdesk_core::erasure::Erased;
use nightdesk_core::id::RunId;

use super::forms::as_typed;
use super::render::{Page, render};

const SHOWN: usize = 200;

pub async fn list(app: Shared, access: Access, Query(mut query): Query<FeedbackQuery>) -> Page {
    let limit = *query.limit.get_or_insert(SHOWN);
    let all = feedback::list(app, access, Query(query.clone())).await?.0;
    let values = context! { limit, query => Serde(query), corrections => Serde(all) };
    Ok(render("corrections.html", values))
}

pub async fn show(app: Shared, id: Path<CorrectionId>) -> Page {
    let it = feedback::show(app.clone(), id).await?.0;
    let wording =
        (it.example.as_ref()).map_or_else(|| proposal(&it.correction), |it| it.example.clone());
    let agents = &app.wiring().config.agents;
    let values = context! {
        has_readers => agents.get(&it.correction.agent).is_some_and(|it| it.examples > 0),
        has_run => app.store.run(it.correction.run).await?.is_some(),
        changed => it.correction.call.as_ref().and_then(|call| Some(call.changed.as_ref()?.to_string())),
        wording => Serde(wording),
        it => Serde(it),
    };
    Ok(render("correction.html", values))
}

pub async fn download(app: Shared, access: Access, query: Query<FeedbackQuery>) -> Page {
    let exported = feedback::export(app, access, query).await?.0;
    let headers = [
        (header::CONTENT_TYPE, "application/jsonl"),
        (
            header::CONTENT_DISPOSITION,
            "attachment; filename=\"corrections.jsonl\"",
        ),
    ];
    Ok((headers, cases::lines(&exported.cases)).into_response())
}

pub async fn rate(
    app: Shared,
    access: Access,
    run: Path<RunId>,
    by: Caller,
    Form(mut rating): Form<Rating>,
) -> Page {
    [&mut rating.answer, &mut rating.note]
        .into_iter()
        .flatten()
        .for_each(|text| *text = as_typed(text));
    let rated = feedback::rate(app, access, run, by, Json(rating)).await?;
    Ok(to_correction(&rated.correction.id))
}

pub async fn mark(
    app: Shared,
    id: Path<CorrectionId>,
    by: Caller,
    Form(mut wording): Form<Wording>,
) -> Page {
    let texts = [&mut wording.task, &mut wording.answer, &mut wording.note];
    texts
        .into_iter()
        .flatten()
        .for_each(|text| *text = as_typed(text));
    Ok(to_correction(
        &feedback::mark(app, id, by, Json(wording))
            .await?
            .correction
            .id,
    ))
}

pub async fn unmark(app: Shared, id: Path<CorrectionId>) -> Page {
    Ok(to_correction(
        &feedback::unmark(app, id).await?.correction.id,
    ))
}

pub async fn erase(app: Shared, id: Path<CorrectionId>) -> Page {
    let _ = feedback::forget(app, id).await?;
    Ok(Redirect::to("/feedback").into_response())
}

pub async fn forget_sender(app: Shared, by: Caller, Form(order): Form<ForgetOrder>) -> Page {
    let forgotten = forget::sender(app, by, Json(order.clone())).await?.0;
    let values = context! {
        counts => Serde(forgotten.erased.counts()),
        about_kept_runs => Erased::ABOUT_KEPT_RUNS,
        it => Serde(forgotten),
        order => Serde(order),
    };
    Ok(render("forget.html", values))
}

fn to_correction(id: &CorrectionId) -> axum::response::Response {
    Redirect::to(&format!("/feedback/{id}")).into_response()
}
