//! A request as its card shows it, and what the card's form does. A link's page has the same card.

use std::collections::BTreeMap;

use axum::Json;
use axum::extract::Path;
use axum::http::StatusCode;
use nightdesk_control::admin::{Caller, Choice, Shared, people};
use nightdesk_control::api_error::ApiError;
use nightdesk_control::app::App;
use nightdesk_core::id::RunId;
use nightdesk_core::people::{Request, RequestKind, answer_given};
use nightdesk_core::run::{Answer, Decision};
use nightdesk_core::store::StoreError;
use serde::{Deserialize, Serialize};

use super::arguments::{self, Field};
use super::forms::{as_typed, is_typed};

/// A request, with its arguments as a person must see them to decide.
#[derive(Serialize)]
pub struct Card {
    /// The same for all the request's versions.
    base_id: String,
    exact_arguments: String,
    exact_bound: Option<String>,
    fields: Vec<Field>,
    file_names: Vec<String>,
    /// What was sent, and why that was refused.
    typed: Option<Filled>,
    problem: Option<String>,
    is_changed: bool,
    #[serde(flatten)]
    request: Request,
}

impl From<Request> for Card {
    fn from(request: Request) -> Self {
        Self {
            base_id: Request::base_id(&request.id),
            exact_arguments: request.exact_arguments(),
            exact_bound: request.context.exact_bound(),
            fields: arguments::fields(&request),
            file_names: request.file_names(),
            typed: None,
            problem: None,
            is_changed: false,
            request,
        }
    }
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Button {
    Approved,
    /// Approves with the form's arguments.
    Changed,
    Denied,
    Answered,
}

#[derive(Serialize, Deserialize)]
pub struct Filled {
    decision: Button,
    /// The id of the version that the card showed.
    shown: Option<String>,
    #[serde(flatten)]
    fields: BTreeMap<String, String>,
}

impl Filled {
    fn choice(&self, request: &Request) -> Result<Choice, ApiError> {
        let text = self.fields.get("text").map(|text| as_typed(text));
        let is_unedited = text == request.text.as_deref().map(as_typed);
        let arguments = arguments::changed(request, &self.fields);
        let (decision, text) = match (request.kind, self.decision) {
            // A draft that nobody has edited goes out as it was written, line ends included.
            (RequestKind::Draft, Button::Answered) if is_unedited => (Decision::Approved, None),
            (RequestKind::Draft, Button::Denied) => (Decision::Denied, None),
            (_, Button::Approved) if arguments.is_some() => {
                let why = "you have changed the arguments. Approve with the changes, or undo them.";
                return Err(ApiError::usage(why));
            }
            (_, Button::Approved | Button::Changed) => (Decision::Approved, text),
            (_, Button::Denied) => (Decision::Denied, text),
            (_, Button::Answered) => (Decision::Answered, text),
        };
        Ok(Choice {
            decision,
            text,
            arguments,
        })
    }

    pub fn typed(&self) -> Vec<&String> {
        let typed = self
            .fields
            .iter()
            .filter(|(name, text)| is_typed(name, text));
        typed.map(|(_, text)| text).collect()
    }
}

pub enum Standing {
    Open(Box<Request>),
    /// With the reason, for a person.
    Closed(String),
}

impl Standing {
    pub async fn of(app: &App, id: &str) -> Result<Self, StoreError> {
        let read = app.decider.read(|facts, env| {
            Ok(match Request::find(id, facts)? {
                Some(request) if env.now < request.expires => Self::Open(Box::new(request)),
                _ => Self::Closed(why_closed(answer_given(&Request::base_id(id), facts)?)),
            })
        });
        read.await
    }
}

fn why_closed(answer: Option<Answer>) -> String {
    let Some(Answer {
        decision, by, text, ..
    }) = answer
    else {
        return "This request has expired, or its run has ended.".to_owned();
    };
    let decided = match decision {
        Decision::Approved => "approved",
        Decision::Denied => "denied",
        Decision::Answered => "answered",
    };
    match &*by {
        Answer::DAEMON => format!("This request is closed: {}", text.unwrap_or_default()),
        "link" => format!("This request was {decided} through its link."),
        _ => format!("This request was {decided} by {by}."),
    }
}

pub enum Outcome {
    Decided(RunId, Decision),
    /// The card is as the request is now, and holds what was typed.
    Refused(StatusCode, Box<Card>),
    Closed(String, Filled),
}

/// The caller has the right to decide the request with this `id`, and the form can name no other.
pub async fn submit(
    app: &Shared,
    id: &str,
    by: Caller,
    filled: Filled,
) -> Result<Outcome, StoreError> {
    let request = match Standing::of(app, id).await? {
        Standing::Open(request) => request,
        Standing::Closed(why) => return Ok(Outcome::Closed(why, filled)),
    };
    let is_its_own = |shown: &&str| Request::key(shown) == Request::key(id);
    let shown = filled.shown.as_deref().filter(is_its_own).unwrap_or(id);
    let decide = async {
        let choice = filled.choice(&request)?;
        let decision = choice.decision;
        let _ = people::decide(app.clone(), Path(shown.to_owned()), by, Json(choice)).await?;
        Ok(decision)
    };
    let ApiError { status, message } = match decide.await {
        Ok(decision) => return Ok(Outcome::Decided(request.run, decision)),
        Err(error) => error,
    };
    let request = match Standing::of(app, id).await? {
        Standing::Open(request) => *request,
        Standing::Closed(why) => return Ok(Outcome::Closed(why, filled)),
    };
    let problem = match status == StatusCode::CONFLICT && request.id != shown {
        true => "A further message has come. Read it, and then decide again.".to_owned(),
        false => message,
    };
    let card = Card {
        is_changed: arguments::changed(&request, &filled.fields).is_some(),
        typed: Some(filled),
        problem: Some(problem),
        ..request.into()
    };
    Ok(Outcome::Refused(status, Box::new(card)))
}
