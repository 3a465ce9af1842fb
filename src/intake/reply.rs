//! An approver's reply by mail: a decision, or words that are answered with how to decide.

use nightdesk_core::event::Origin;
use nightdesk_core::keys;
use nightdesk_core::message::Message;
use nightdesk_core::run::Answer;
use nightdesk_core::store::{DeliveryFilter, DeliveryId, Op, StoreError};
use nightdesk_core::submission::Response;

use crate::desk::Desk;
use crate::outbox::post;
use crate::people::{self, AnswerError, Request};

/// To one person about one request. It ends a loop with a responder that has no marker.
const MAX_EXPLANATIONS: i64 = 3;
const DELIVERIES_SEARCHED: usize = 1_000;

pub(super) enum Reply {
    /// With the writes that take it as the answer.
    Decides(Vec<Op>),
    /// With the writes that tell its sender how to decide, if they are to be told.
    Refused(AnswerError, Vec<Op>),
}

pub(super) async fn read(desk: &Desk, response: &Response) -> Result<Reply, StoreError> {
    let refused = |why| Ok(Reply::Refused(why, Vec::new()));
    let Some(request) = Request::find(desk, &response.request).await? else {
        return refused(AnswerError::NotOpen(response.request.clone()));
    };
    if !has(&request.asked, &response.sender) {
        return refused(AnswerError::Unfit("this sender was not asked"));
    }
    let taken = match people::read_reply(request.kind, &response.text) {
        Some((decision, text)) => {
            let answer = Answer::new(request.id.clone(), decision, Some(text), &response.sender);
            people::answer_ops(desk, answer).await
        }
        None => Err(AnswerError::Unfit(
            "its first line is not just `approve` or `deny`",
        )),
    };
    match taken {
        Ok((_, ops)) => Ok(Reply::Decides(ops)),
        Err(AnswerError::Store(error)) => Err(error),
        Err(why @ AnswerError::NotOpen(_)) => refused(why),
        Err(why) => Ok(Reply::Refused(
            why,
            explain(desk, &request, response).await?,
        )),
    }
}

async fn explain(desk: &Desk, request: &Request, to: &Response) -> Result<Vec<Op>, StoreError> {
    let key = keys::explained(&request.id, &to.sender);
    let so_far: i64 = desk.store.document(&key).await?.unwrap_or_default();
    let channel = channel_that_asked(desk, request, &to.sender).await?;
    let Some(channel) = channel.filter(|_| so_far < MAX_EXPLANATIONS && !to.origin.automatic)
    else {
        return Ok(Vec::new());
    };
    let message = Message {
        origin: Some(Origin::Mail(to.origin.clone())),
        ..request.how_to_reply()
    };
    let id = DeliveryId(format!("reply-{}", desk.new_id()));
    Ok(vec![
        Op::put(key, &(so_far + 1), Some(request.expires)),
        post(desk, id, Some(request.run), &channel, message),
    ])
}

/// Its `from` is known to lead back to a mailbox that is watched.
async fn channel_that_asked(
    desk: &Desk,
    request: &Request,
    sender: &str,
) -> Result<Option<String>, StoreError> {
    let filter = DeliveryFilter {
        run: Some(request.run),
        limit: DELIVERIES_SEARCHED,
        ..DeliveryFilter::default()
    };
    let (parts, deliveries) = (desk.parts(), desk.store.deliveries(&filter).await?);
    let found = deliveries.into_iter().find(|delivery| {
        let about = delivery
            .message
            .parse()
            .ok()
            .and_then(|it: Message| it.request);
        about.is_some_and(|about| about.id == request.id)
            && (parts.config.channel(&delivery.channel))
                .is_some_and(|channel| has(&channel.responders(), sender))
    });
    Ok(found.map(|delivery| delivery.channel))
}

fn has(people: &[String], sender: &str) -> bool {
    people.iter().any(|one| one.eq_ignore_ascii_case(sender))
}
