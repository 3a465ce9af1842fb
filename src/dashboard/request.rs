//! A request as its card shows it, and what the card's form sends. A link's page has the same card.

use nightdesk_core::people::{Request, RequestKind, answer_given};
use nightdesk_core::run::{Answer, Decision};
use nightdesk_core::store::StoreError;
use serde::{Deserialize, Serialize};

use super::forms::as_typed;
use crate::admin::Choice;
use crate::app::App;

/// A request, with its arguments as a person must see them to decide.
#[derive(Serialize)]
pub struct Card {
    exact_arguments: String,
    file_names: Vec<String>,
    /// What was sent, and why that was refused.
    typed: Option<Filled>,
    problem: Option<String>,
    #[serde(flatten)]
    request: Request,
}

impl From<Request> for Card {
    fn from(request: Request) -> Self {
        Self {
            exact_arguments: request.exact_arguments(),
            file_names: request.file_names(),
            typed: None,
            problem: None,
            request,
        }
    }
}

impl Card {
    pub fn refused(request: Request, typed: Filled, problem: String) -> Self {
        Self {
            typed: Some(typed),
            problem: Some(problem),
            ..request.into()
        }
    }
}

#[derive(Serialize, Deserialize)]
pub struct Filled {
    decision: Decision,
    text: Option<String>,
}

impl Filled {
    pub fn choice(&self, request: &Request) -> Choice {
        let text = self.text.as_deref().map(as_typed);
        let is_unedited = text == request.text.as_deref().map(as_typed);
        let (decision, text) = match (request.kind, self.decision) {
            // A draft that nobody has edited goes out as it was written, line ends included.
            (RequestKind::Draft, Decision::Answered) if is_unedited => (Decision::Approved, None),
            (RequestKind::Draft, Decision::Denied) => (Decision::Denied, None),
            _ => (self.decision, text),
        };
        Choice {
            decision,
            text,
            arguments: None,
        }
    }

    /// Whether this form would have given that answer, as the second of two clicks would.
    pub fn repeats(&self, answer: &Answer) -> bool {
        let typed = as_typed(self.text.as_deref().unwrap_or_default());
        match (self.decision, answer.decision, &answer.text) {
            (Decision::Answered, Decision::Approved, _) => true,
            (own, given, text) => {
                own == given && text.as_ref().is_none_or(|it| it.trim() == typed.trim())
            }
        }
    }

    pub fn text(&self) -> Option<&str> {
        self.text.as_deref().filter(|text| !text.is_empty())
    }
}

pub enum Standing {
    Open(Box<Request>),
    /// With its answer, if it has had one.
    Closed(Option<Answer>),
}

impl Standing {
    pub async fn of(app: &App, id: &str) -> Result<Self, StoreError> {
        let read = app.decider.read(|facts, env| {
            Ok(match Request::find(id, facts)? {
                Some(request) if env.now < request.expires => Self::Open(Box::new(request)),
                _ => Self::Closed(answer_given(id, facts)?),
            })
        });
        read.await
    }
}

/// Why a request can no longer be decided.
pub fn why_closed(answer: Option<&Answer>) -> String {
    let Some(Answer {
        decision, by, text, ..
    }) = answer
    else {
        return "This request has expired, or its run has ended.".to_owned();
    };
    let decided = match decision {
        Decision::Denied if by == "nightdesk" => {
            return format!(
                "This request is closed: {}",
                text.as_deref().unwrap_or_default()
            );
        }
        Decision::Approved => "approved",
        Decision::Denied => "denied",
        Decision::Answered => "answered",
    };
    match &**by {
        "link" => format!("This request was {decided} through its link."),
        _ => format!("This request was {decided} by {by}."),
    }
}
