//! An approval, question or draft. Answering takes it out of the store, so it is answered once.

use std::fmt::Write;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::quote::{SHOWN_BYTES, escaped, is_hidden, is_line_break, quote, visible};
use crate::env::{Change, Env};
use crate::facts::{Decided, Facts};
use crate::id::RunId;
use crate::keys;
use crate::message::{Kind, Message, RequestRef};
use crate::run::{Answer, Decision, Post};
use crate::store::{Key, Op};
use crate::text::cut_middle;

const HOW_TO_REPLY: &str = "reply with nothing but `approve` or `deny` on the first line";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Request {
    pub id: String,
    pub kind: RequestKind,
    pub run: RunId,
    pub agent: String,
    pub trigger: String,
    /// The run's title.
    pub title: String,
    pub tool: Option<String>,
    pub arguments: Option<Value>,
    /// Why a person is asked.
    pub why: Option<String>,
    /// The question or the draft.
    pub text: Option<String>,
    /// The names of the files that go out with a draft.
    #[serde(default)]
    pub files: Vec<String>,
    /// It came with a backup, so it may have been approved since, in the store that was lost.
    #[serde(default)]
    pub is_restored: bool,
    /// Who may answer by replying.
    pub asked: Vec<String>,
    /// Set if the event's sender was asked, whose next message is then the answer.
    #[schemars(with = "Option<String>")]
    pub awaits_reply: Option<Key>,
    #[schemars(with = "String")]
    pub created: Timestamp,
    #[schemars(with = "String")]
    pub expires: Timestamp,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum RequestKind {
    Approval,
    Question,
    Draft,
}

impl Request {
    pub fn key(id: &str) -> Key {
        keys::requests().and(id.trim().to_uppercase())
    }

    /// `None` once it is closed. It may have expired.
    pub fn find(id: &str, facts: &Facts) -> Decided<Option<Self>> {
        facts.document(&Self::key(id))
    }

    /// The writes that take a request out of the store.
    pub fn close(id: &str, awaits_reply: Option<Key>) -> Vec<Op> {
        [Self::key(id)]
            .into_iter()
            .chain(awaits_reply)
            .map(Op::Delete)
            .collect()
    }

    /// As JSON in which no character can hide or reorder another, or end a block of code.
    pub fn exact_arguments(&self) -> String {
        let json = format!("{:#}", json!(self.arguments));
        escaped(&json, |c| c != '\n' && is_hidden(c)).replace("```", &"\\u0060".repeat(3))
    }

    /// Each on one line, with nothing hidden.
    pub fn file_names(&self) -> Vec<String> {
        (self.files.iter().map(|name| escaped(name, is_hidden))).collect()
    }

    /// For the approvers.
    pub fn message(&self, link: Option<String>) -> Message {
        let Self {
            id,
            agent,
            run,
            expires,
            ..
        } = self;
        let tool = self.tool.as_deref().unwrap_or_default();
        let (shown, quoted) = match &self.text {
            Some(text) => (visible(text.trim()), quote(text)),
            None => (self.exact_arguments(), String::new()),
        };
        let (kind, subject, mut text, commands) = match self.kind {
            RequestKind::Approval => (
                Kind::Approval,
                format!("Approve {tool} for {agent}?"),
                format!(
                    "`{agent}` wants to call `{tool}` with:\n\n```json\n{}\n```",
                    cut_middle(&shown, SHOWN_BYTES)
                ),
                format!("`nightdesk approve {id}` or `nightdesk deny {id}`"),
            ),
            RequestKind::Draft => (
                Kind::Approval,
                format!("Approve a draft by {agent}?"),
                format!("`{agent}` has written this draft:\n\n{quoted}"),
                format!(
                    "`nightdesk approve {id}`, `nightdesk answer {id} NEW_TEXT` or `nightdesk deny {id}`"
                ),
            ),
            RequestKind::Question => (
                Kind::Question,
                format!("A question from {agent}"),
                format!("`{agent}` asks:\n\n{quoted}"),
                format!("`nightdesk answer {id} TEXT`"),
            ),
        };
        if !self.files.is_empty() {
            let names = quote(&self.file_names().join("\n"));
            let _ = write!(text, "\n\nThese files go out with it:\n\n{names}");
        }
        if let Some(why) = &self.why {
            let _ = write!(text, "\n\nYou are asked because:\n\n{}", quote(why));
        }
        let _ = write!(text, "\n\nRun {run} waits until {expires:.0}. To decide: ");
        if let Some(link) = &link {
            let _ = write!(text, "open <{link}>, or use ");
        }
        let _ = write!(text, "{commands}.");
        if shown.len() > SHOWN_BYTES {
            text += " **Only a part is shown here.** Read all of it first, at the link or with `nightdesk approvals list`.";
        }
        if !self.asked.is_empty() && self.kind != RequestKind::Question {
            let _ = write!(text, " By mail, {HOW_TO_REPLY}.");
        }
        let mut message = self.with_fields(Message::new(kind, subject, text));
        message.fields.insert("link".to_owned(), json!(link));
        if self.kind == RequestKind::Draft {
            message.fields.insert("files".to_owned(), json!(self.files));
        }
        message.request = Some(RequestRef {
            id: id.clone(),
            link,
        });
        message
    }

    /// For someone who was asked, and whose reply settled nothing.
    pub fn how_to_reply(&self) -> Message {
        let Self { id, expires, .. } = self;
        let how = match self.kind {
            RequestKind::Question => "To answer, reply with your words above the quote.".to_owned(),
            RequestKind::Approval => {
                format!("To decide, {HOW_TO_REPLY}. Further lines are a note for the agent.")
            }
            RequestKind::Draft => format!(
                "To decide, {HOW_TO_REPLY}. Approving sends the draft exactly as it was shown. To send another text, use `nightdesk answer {id} NEW_TEXT`."
            ),
        };
        let text = format!(
            "Your reply has decided nothing, and the run waits until {expires:.0}.\n\n{how}"
        );
        let mut message = Message::new(Kind::Notice, "How to decide", text);
        message.request = Some(RequestRef {
            id: id.clone(),
            link: None,
        });
        message
    }

    /// The bare question, for the conversation that the run came from.
    pub fn message_to_sender(&self) -> Message {
        self.with_fields(Message::new(
            Kind::Question,
            &self.title,
            self.text.clone().unwrap_or_default(),
        ))
    }

    fn with_fields(&self, mut message: Message) -> Message {
        let fields = [
            ("id", json!(self.id)),
            ("run", json!(self.run)),
            ("agent", json!(self.agent)),
            ("tool", json!(self.tool)),
            ("arguments", json!(self.arguments)),
            ("why", json!(self.why)),
            ("expires", json!(self.expires)),
        ];
        message
            .fields
            .extend(fields.map(|(name, value)| (name.to_owned(), value)));
        message
    }
}

#[derive(Debug, thiserror::Error)]
pub enum AnswerError {
    #[error("nothing waits under the id `{0}`: it is answered, expired or mistyped")]
    NotOpen(String),
    #[error("{0}")]
    Unfit(&'static str),
}

/// Takes the request out of the store, and posts the answer to its run.
pub fn answer(
    answer: &Answer,
    facts: &Facts,
    env: &Env,
) -> Decided<Change<Result<Request, AnswerError>>> {
    let not_open = || {
        Ok(Change::none(Err(AnswerError::NotOpen(
            answer.request.clone(),
        ))))
    };
    let Some(request) = Request::find(&answer.request, facts)?.filter(|it| env.now < it.expires)
    else {
        return not_open();
    };
    if !facts.is_unfinished(request.run)? {
        return not_open();
    }
    Ok(match fitted(answer.clone(), &request, env) {
        Err(why) => Change::none(Err(why)),
        Ok(answer) => {
            let mut ops = vec![facts.unchanged(&Request::key(&request.id))?];
            ops.extend(Request::close(&request.id, request.awaits_reply.clone()));
            ops.push(Post::Answer(answer).to(request.run));
            Change::new(ops, Ok(request))
        }
    })
}

fn fitted(mut answer: Answer, request: &Request, env: &Env) -> Result<Answer, AnswerError> {
    answer.request.clone_from(&request.id);
    answer.text = answer
        .text
        .map(|text| env.mask(text.trim()))
        .filter(|text| !text.is_empty());
    match (request.kind, answer.decision) {
        (RequestKind::Approval, Decision::Answered) => {
            return Err(AnswerError::Unfit(
                "this is an approval: approve or deny it",
            ));
        }
        (RequestKind::Question, Decision::Approved) => {
            return Err(AnswerError::Unfit("this is a question: answer or deny it"));
        }
        (_, Decision::Answered) if answer.text.is_none() && answer.files.is_empty() => {
            return Err(AnswerError::Unfit("the answer is blank"));
        }
        // Only an answer replaces a draft's text.
        (RequestKind::Draft, Decision::Approved) => answer.text = None,
        _ => {}
    }
    Ok(answer)
}

/// What a reply by mail means. A decision is a word alone on its first line, and the rest is a note.
pub fn read_reply(kind: RequestKind, reply: &str) -> Option<(Decision, String)> {
    let reply = reply.trim();
    if kind == RequestKind::Question {
        return Some((Decision::Answered, reply.to_owned()));
    }
    let (line, note) = reply.split_once(is_line_break).unwrap_or((reply, ""));
    let line = line.trim_end();
    let word = line.strip_suffix('.').unwrap_or(line.trim_end_matches('!'));
    let decision = match word.trim_end().to_lowercase().as_str() {
        "approve" | "approved" | "yes" => Decision::Approved,
        "deny" | "denied" | "no" => Decision::Denied,
        _ => return None,
    };
    Some((decision, note.trim().to_owned()))
}
