//! What holds for every form: a double click acts once, and a refusal keeps what was typed.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use axum::body::{Body, to_bytes};
use axum::extract::{Request, State};
use axum::http::{HeaderMap, Method, StatusCode, header, response};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared};
use nightdesk_control::admin::{Caller, MAX_BODY_BYTES};
use nightdesk_host::task;
use url::{Position, Url, form_urlencoded};

use super::render::{Refused, refusal_page};
use super::visitor::VISITOR;

/// For how long after its answer a form that comes again counts as the same press.
const SAME_PRESS: Duration = Duration::from_secs(2);
/// Stands before an argument's name, in the name of its field.
pub const ARGUMENT: &str = "argument.";

pub fn too_long(limit: usize) -> String {
    format!(
        "What you sent is too long: the limit is {} MiB. Go back in your browser, and shorten it.",
        limit >> 20
    )
}

/// Each caller's latest form.
#[derive(Clone, Default)]
pub struct Presses(Arc<Mutex<HashMap<String, Press>>>);

struct Press {
    /// Its address and its fields.
    form: (String, Bytes),
    answer: Answer,
}

type Answer = Shared<BoxFuture<'static, Option<(response::Parts, Bytes)>>>;

impl Presses {
    /// Does `act`, unless the same caller has only just sent the same form.
    pub async fn once(
        &self,
        by: String,
        form: (String, Bytes),
        act: BoxFuture<'static, Response>,
    ) -> Response {
        match self.answer(by, form, act).await {
            Some((head, body)) => Response::from_parts(head, Body::from(body)),
            None => StatusCode::INTERNAL_SERVER_ERROR.into_response(),
        }
    }

    fn answer(
        &self,
        by: String,
        form: (String, Bytes),
        act: BoxFuture<'static, Response>,
    ) -> Answer {
        let mut latest = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(press) = latest.get(&by).filter(|press| press.form == form) {
            return press.answer.clone();
        }
        // In a task, since the browser hangs up on the first of two clicks.
        let acting = task::spawn_for_result(async {
            let (head, body) = act.await.into_parts();
            Some((head, to_bytes(body, usize::MAX).await.ok()?))
        });
        let answer = acting.map(|done| done.ok().flatten()).boxed().shared();
        task::spawn(self.clone().forget(by.clone(), answer.clone()));
        latest.insert(
            by,
            Press {
                form,
                answer: answer.clone(),
            },
        );
        answer
    }

    async fn forget(self, by: String, answer: Answer) {
        answer.clone().await;
        tokio::time::sleep(SAME_PRESS).await;
        let mut latest = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if latest
            .get(&by)
            .is_some_and(|press| press.answer.ptr_eq(&answer))
        {
            latest.remove(&by);
        }
    }
}

/// Wraps the pages, for callers who have been let in.
pub async fn serve(
    State(presses): State<Presses>,
    Caller(by): Caller,
    request: Request,
    next: Next,
) -> Response {
    if request.method() != Method::POST {
        return explained(next.run(request).await, None, "/");
    }
    let (head, body) = request.into_parts();
    let back = page_before(&head.headers).unwrap_or_else(|| "/".to_owned());
    let Ok(fields) = to_bytes(body, MAX_BODY_BYTES).await else {
        return refusal_page(
            StatusCode::PAYLOAD_TOO_LARGE,
            &too_long(MAX_BODY_BYTES),
            &[],
            &back,
        );
    };
    let form = (head.uri.to_string(), fields.clone());
    let act = next.run(Request::from_parts(head, fields.clone().into()));
    let act = VISITOR.scope(VISITOR.get(), act);
    let response = presses.once(by, form, act.boxed()).await;
    explained(response, Some(&fields), &back)
}

/// Gives a refusal a way back, and a parser's complaint words for a person.
fn explained(response: Response, form: Option<&[u8]>, back: &str) -> Response {
    let media_type = response.headers().get(header::CONTENT_TYPE);
    let is_bare = media_type.is_none_or(|it| it.as_bytes().starts_with(b"text/plain"));
    let why = match (response.extensions().get(), form) {
        (Some(Refused(why)), _) => why,
        _ if !is_bare || !response.status().is_client_error() => return response,
        (None, Some(_)) => "The form was not complete, so nothing was done.",
        (None, None) => "No page has this address. A part of it may be missing or mistyped.",
    };
    let typed = form_urlencoded::parse(form.unwrap_or_default())
        .filter(|(name, text)| is_typed(name, text))
        .map(|(_, text)| text.into_owned());
    refusal_page(response.status(), why, &Vec::from_iter(typed), back)
}

/// Whether a person may have written this field's text.
pub fn is_typed(name: &str, text: &str) -> bool {
    !text.is_empty()
        && (matches!(
            name,
            "text" | "event" | "result" | "task" | "answer" | "note"
        ) || name.starts_with(ARGUMENT))
}

/// The page that a form was on, unless that was itself the answer to a form.
pub fn page_before(headers: &HeaderMap) -> Option<String> {
    let url = Url::parse(headers.get(header::REFERER)?.to_str().ok()?).ok()?;
    let steps = Vec::from_iter(url.path_segments()?);
    matches!(steps[..], [_] | ["runs" | "feedback", _])
        .then(|| url[Position::BeforePath..].to_owned())
}

/// A browser ends a text area's lines with CR LF, whatever they ended with before.
pub fn as_typed(text: &str) -> String {
    text.replace("\r\n", "\n").replace('\r', "\n")
}
