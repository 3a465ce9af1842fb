//! A person's answer to a request. It takes the request out of the store, so it is given once.

use super::{Request, RequestKind, arguments, later};
use crate::env::{Change, Env};
use crate::facts::{Decided, Facts};
use crate::policy::Policy;
use crate::quote::{is_line_break, visible};
use crate::run::{Answer, Decision, Post};

#[derive(Debug, thiserror::Error)]
pub enum AnswerError {
    #[error("nothing waits under the id `{0}`: it is answered, expired or mistyped")]
    NotOpen(String),
    #[error("{0}")]
    Unfit(String),
    /// With the request as it is now.
    #[error(
        "nothing was decided, as a further message has come. To go on all the same, use the id {}. It says: {}",
        .0.id,
        .0.context.later.last().map(|said| visible(&said.whole())).unwrap_or_default()
    )]
    Outdated(Box<Request>),
}

impl AnswerError {
    pub fn unfit(why: impl Into<String>) -> Self {
        Self::Unfit(why.into())
    }
}

/// Posts the answer to the request's run. Only a denial is taken from someone who has not been
/// shown the latest message.
pub fn answer(
    answer: &Answer,
    policy: &Policy,
    facts: &Facts,
    env: &Env,
) -> Decided<Change<Result<Request, AnswerError>>> {
    let refuse = |why| Ok(Change::none(Err(why)));
    let open = Request::find(&answer.request, facts)?.filter(|it| env.now < it.expires);
    let request = match open {
        Some(request) if facts.is_unfinished(request.run)? => request,
        _ => return refuse(AnswerError::NotOpen(answer.request.clone())),
    };
    let fitted = match fitted(answer.clone(), &request, env) {
        Ok(fitted) => fitted,
        Err(why) => return refuse(why),
    };
    if answer.decision != Decision::Denied && request.kind != RequestKind::Question {
        // An event and a request that are stored at the same moment can miss each other.
        let missed = later::missed(&request, policy, facts)?;
        let Change { ops, value: now } = later::add(request.clone(), missed, facts, env)?;
        if !now.id.eq_ignore_ascii_case(answer.request.trim()) {
            return Ok(Change::new(ops, Err(AnswerError::Outdated(Box::new(now)))));
        }
    }
    let mut ops = vec![facts.unchanged(&Request::key(&request.id))?];
    ops.extend(Request::close(
        &request.id,
        request.awaits_reply.clone(),
        &request.watches,
    ));
    ops.push(Post::Answer(fitted).to(request.run));
    Ok(Change::new(ops, Ok(request)))
}

fn fitted(mut answer: Answer, request: &Request, env: &Env) -> Result<Answer, AnswerError> {
    let is_edit = request.kind == RequestKind::Draft && answer.decision == Decision::Answered;
    answer.request = Request::base_id(&request.id);
    answer.text = (answer.text)
        .filter(|text| !text.trim().is_empty())
        .map(|text| env.mask(if is_edit { &text } else { text.trim() }));
    answer.arguments = (answer.arguments)
        .filter(|it| answer.decision != Decision::Denied && request.arguments.as_ref() != Some(it));
    if let Some(changed) = &mut answer.arguments {
        if let Some(why) = arguments::objection(request, changed) {
            return Err(AnswerError::Unfit(why));
        }
        env.secrets.mask_json(changed);
    }
    match (request.kind, answer.decision) {
        (RequestKind::Approval, Decision::Answered) if !request.takes_result => Err(
            AnswerError::unfit("this is an approval: approve or deny it"),
        ),
        (RequestKind::Question, Decision::Approved) => {
            Err(AnswerError::unfit("this is a question: answer or deny it"))
        }
        (_, Decision::Answered) if answer.text.is_none() && answer.files.is_empty() => {
            Err(AnswerError::unfit("the answer is blank"))
        }
        // Only an answer replaces a draft's text.
        (RequestKind::Draft, Decision::Approved) => Ok(Answer {
            text: None,
            ..answer
        }),
        _ => Ok(answer),
    }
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
