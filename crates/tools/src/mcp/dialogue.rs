//! Takes one call through the server's questions. Between them it is a value in the run's journal.

use std::collections::BTreeMap;
use std::mem::take;
use std::sync::Arc;
use std::time::Duration;

use nightdesk_core::tool::Input;
use rmcp::model::{CallToolRequestParams, CallToolResult, InputRequest};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::failure::CallError;
use super::form::{Form, yes_or_no};
use super::server::{Answered, Reply, Server};

const MAX_QUESTIONS: usize = 20;
/// Requests in a row, without a person between them.
const MAX_ROUNDS: u32 = 40;
const FORGOTTEN: &str = "The server no longer waits for your answer, and may have done a part of the call. \
    Answer `ok` to make the call again from its start, with the same answers, or `no` to give it up.";

/// This is a stored format: add to it, and never change it.
#[derive(Default, Serialize, Deserialize)]
pub struct Progress {
    stage: Stage,
    given: Vec<Exchange>,
    /// Given before the call was started again. Each answers the same question once more.
    spare: Vec<Exchange>,
}

#[derive(Serialize, Deserialize)]
struct Exchange {
    question: Value,
    response: Value,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Stage {
    #[default]
    New,
    /// A stateless server wants the request again, with responses to these questions.
    Round {
        open: BTreeMap<String, Value>,
        responses: BTreeMap<String, Value>,
        state: Option<String>,
    },
    /// An older server keeps the request open.
    Held {
        number: u64,
        question: Value,
        response: Option<Value>,
    },
    /// A person decides whether to start again.
    Forgotten,
}

pub enum Pause {
    End(Result<CallToolResult, CallError>),
    Ask(String),
}

pub struct Dialogue<'a> {
    pub server: &'a Arc<Server>,
    pub request: CallToolRequestParams,
    /// Whether a second call would do no harm.
    pub may_repeat: bool,
    pub progress: Progress,
}

impl Dialogue<'_> {
    pub async fn resume(&mut self, input: &Input) -> Pause {
        let Some(question) = self.progress.open_question() else {
            let agrees = match input {
                Input::Given(answer) => yes_or_no(answer),
                Input::Declined | Input::Missing => Some(false),
            };
            return match agrees {
                Some(true) => {
                    self.progress.start_again();
                    self.go_on().await
                }
                Some(false) => {
                    given_up("the server had stopped waiting when a person answered its question")
                }
                None => Pause::Ask(FORGOTTEN.to_owned()),
            };
        };
        let form = Form(question);
        let response = match input {
            Input::Declined => json!({ "action": "decline" }),
            Input::Missing => json!({ "action": "cancel" }),
            Input::Given(answer) => match form.read(answer) {
                Ok(response) => response,
                Err(why) => {
                    return Pause::Ask(format!(
                        "Your answer does not fit: {why}.\n\n{}",
                        form.describe()
                    ));
                }
            },
        };
        self.progress.respond(response);
        self.go_on().await
    }

    /// Until the call ends, or needs a person.
    pub async fn go_on(&mut self) -> Pause {
        for round in 0..MAX_ROUNDS {
            if let Some(pause) = self.progress.respond_from_memory() {
                return pause;
            }
            let reply = match self.send().await {
                Some(Err(CallError::Unreachable(error))) if round > 0 => {
                    return given_up(&format!("the call broke off: {error:#}"));
                }
                Some(reply) => reply,
                None if round > 0 => {
                    return given_up("the server did not take the answer to its question");
                }
                None if self.progress.has_refusal() => {
                    return given_up("the server's question got no answer");
                }
                None if self.may_repeat => {
                    self.progress.start_again();
                    continue;
                }
                None => {
                    self.progress.stage = Stage::Forgotten;
                    return Pause::Ask(FORGOTTEN.to_owned());
                }
            };
            self.progress.stage = match reply {
                Err(error) => return Pause::End(Err(error)),
                Ok(Reply::Done(result)) => return Pause::End(Ok(result)),
                Ok(Reply::Question(number, question)) => Stage::Held {
                    number,
                    question,
                    response: None,
                },
                Ok(Reply::Again(wanted)) => {
                    let Some(open) = questions(wanted.input_requests.unwrap_or_default()) else {
                        return given_up(
                            "the server asked for sampling or roots, which are not offered",
                        );
                    };
                    if open.is_empty() {
                        tokio::time::sleep(Duration::from_millis(50) * round).await;
                    }
                    Stage::Round {
                        open,
                        responses: BTreeMap::new(),
                        state: wanted.request_state,
                    }
                }
            };
        }
        given_up("the server asked for the same request again and again")
    }

    /// `None` if the server no longer knows of the call.
    async fn send(&mut self) -> Option<Result<Reply, CallError>> {
        let mut request = self.request.clone();
        match &self.progress.stage {
            Stage::New | Stage::Forgotten => Some(self.server.call(request).await),
            Stage::Round {
                responses, state, ..
            } => {
                request.input_responses = Some(responses.clone()).filter(|it| !it.is_empty());
                request.request_state = state.clone();
                let reply = self.server.call(request).await;
                // Servers let their state expire, the official Python SDK's after ten minutes.
                Some(reply).filter(|reply| !matches!(reply, Err(CallError::Refused(_))))
            }
            Stage::Held {
                number, response, ..
            } => match self.server.answer(*number, response.clone()?).await {
                Answered::Taken(reply) => Some(reply),
                Answered::TooLate(result) => {
                    self.progress.given.pop();
                    Some(Ok(Reply::Done(result)))
                }
                Answered::Gone => None,
            },
        }
    }
}

impl Progress {
    /// For the model, which has seen none of it.
    pub fn account(&self) -> impl Iterator<Item = String> {
        self.given.iter().map(|Exchange { question, response }| {
            let reaction = match (response["action"].as_str(), response.get("content")) {
                (Some("accept"), Some(content)) => format!("They answered {content}"),
                (Some("accept"), None) => "They agreed".to_owned(),
                (Some("decline"), _) => "They declined".to_owned(),
                _ => "No answer came".to_owned(),
            };
            format!(
                "[The server asked a person {}. {reaction}.]",
                question["message"]
            )
        })
    }

    fn open_question(&self) -> Option<&Value> {
        match &self.stage {
            Stage::Round { open, .. } => open.values().next(),
            Stage::Held {
                question,
                response: None,
                ..
            } => Some(question),
            _ => None,
        }
    }

    fn respond(&mut self, response: Value) {
        let question = match &mut self.stage {
            Stage::Round {
                open, responses, ..
            } => open.pop_first().map(|(key, question)| {
                responses.insert(key, response.clone());
                question
            }),
            Stage::Held {
                question,
                response: own,
                ..
            } => {
                *own = Some(response.clone());
                Some(question.clone())
            }
            Stage::New | Stage::Forgotten => None,
        };
        self.given
            .extend(question.map(|question| Exchange { question, response }));
    }

    /// `None` once no question is open.
    fn respond_from_memory(&mut self) -> Option<Pause> {
        loop {
            let question = self.open_question()?;
            let is_same = |earlier: &Exchange| is_same(&earlier.question, question);
            let was_refused = (self.given.iter()).any(|it| is_same(it) && it.is_refusal());
            match self.spare.iter().position(is_same) {
                _ if was_refused => {
                    return Some(given_up(
                        "the server insists on a question that got no answer",
                    ));
                }
                _ if self.given.len() >= MAX_QUESTIONS => {
                    return Some(given_up(&format!(
                        "the server asked more than {MAX_QUESTIONS} questions"
                    )));
                }
                Some(index) => {
                    let earlier = self.spare.remove(index);
                    self.respond(earlier.response);
                }
                None => return Some(Pause::Ask(Form(question).describe())),
            }
        }
    }

    fn has_refusal(&self) -> bool {
        self.given.last().is_some_and(Exchange::is_refusal)
    }

    fn start_again(&mut self) {
        (self.stage, self.spare) = (Stage::New, take(&mut self.given));
    }
}

impl Exchange {
    fn is_refusal(&self) -> bool {
        self.response["action"] != "accept"
    }
}

fn is_same(one: &Value, other: &Value) -> bool {
    ["message", "requestedSchema", "url"]
        .iter()
        .all(|key| one[key] == other[key])
}

/// `None` if the server wants something else than a person's word.
fn questions(requests: BTreeMap<String, InputRequest>) -> Option<BTreeMap<String, Value>> {
    let question = |(key, request)| match request {
        InputRequest::Elicitation(request) => Some((key, json!(request.params))),
        _ => None,
    };
    requests.into_iter().map(question).collect()
}

/// The tool may have done a part of its work.
fn given_up(why: &str) -> Pause {
    Pause::End(Err(CallError::Failed(why.to_owned())))
}
