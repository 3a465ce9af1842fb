//! The signed link below a result, with which its readers rate it. They cannot mark an example.

use axum::Form;
use axum::extract::{FromRequest, Path, Request};
use axum::http::StatusCode;
use axum::response::Response;
use minijinja::context;
use minijinja::value::Serde;
use nightdesk_control::admin::Shared;
use nightdesk_control::api_error::ApiError;
use nightdesk_core::corrections::{self, Rating, link_subject};

use super::page::{Reply, page, store_is_away, unless_signed, wrong_link};
use crate::forms::as_typed;

const HEADING: &str = "Was this result right?";

type Link = Path<(String, String)>;

pub async fn show(app: Shared, Path((run, signature)): Link) -> Response {
    let Ok(run) = run.parse() else {
        return page(&app, None, wrong_link());
    };
    let form = || {
        page(
            &app,
            None,
            (
                StatusCode::OK,
                context! { heading => HEADING, rating => context! {} },
            ),
        )
    };
    unless_signed(&app, &link_subject(run), &signature)
        .await
        .unwrap_or_else(form)
}

pub async fn take_form(app: Shared, Path((run, signature)): Link, request: Request) -> Response {
    let Ok(run) = run.parse() else {
        return page(&app, None, wrong_link());
    };
    if let Some(refusal) = unless_signed(&app, &link_subject(run), &signature).await {
        return refusal;
    }
    let Ok(Form(given)) = Form::<Rating>::from_request(request, &()).await else {
        let why = ApiError::usage("The form was not complete, or too long.");
        return page(&app, None, again(why, None));
    };
    let rating = Rating {
        answer: given.answer.as_deref().map(as_typed),
        note: given.note.as_deref().map(as_typed),
        example: false,
        ..given
    };
    let policy = &app.wiring().components.policy;
    let rated = (app.decider)
        .transact(|facts, env| corrections::rate(run, &rating, "link", policy, facts, env));
    let text = "It is kept with the run. You can close this page.";
    let reply = match rated.await {
        Ok(Ok(_)) => (
            StatusCode::OK,
            context! { heading => "Thank you", text, rating => () },
        ),
        Ok(Err(why)) => again(why.into(), Some(&rating)),
        Err(_) => store_is_away(),
    };
    page(&app, None, reply)
}

fn again(why: ApiError, typed: Option<&Rating>) -> Reply {
    let rating = typed.map_or_else(|| context! {}, |it| Serde(it).into());
    (
        why.status,
        context! { heading => HEADING, rating, problem => why.message },
    )
}
