//! An event that answers a question.

use std::time::Duration;

use nightdesk_core::keys;
use nightdesk_core::run::{Answer, Decision};
use nightdesk_core::store::{Json, Op, StoreError};
use nightdesk_core::submission::Receipt;
use nightdesk_core::template::Scope;

use super::Admission;
use crate::intake::task;
use crate::people::{self, AnswerError, Request};

impl Admission<'_> {
    /// A run that asked this sender something gets their next words in the conversation.
    pub(super) async fn as_answer(&self) -> Result<Option<Receipt>, StoreError> {
        let event = &*self.event;
        let (Some(conversation), Some(sender), Some(words)) =
            (&event.conversation, &event.sender, task::words(event))
        else {
            return Ok(None);
        };
        let taken = keys::answer(conversation, &event.id);
        let found = self
            .desk
            .store
            .get(&[taken.clone(), keys::question(conversation, sender)])
            .await?;
        if let Some(run) = &found[0] {
            return self
                .pass(Receipt::SeenBefore { run: run.parse()? })
                .await
                .map(Some);
        }
        let Some(id) = found[1].as_ref().map(Json::parse::<String>).transpose()? else {
            return Ok(None);
        };
        let Some(request) = Request::find(self.desk, &id).await? else {
            return Ok(None);
        };
        let (files, blobs) = self.files(request.run);
        let answer = Answer {
            untrusted: self
                .trigger
                .trusted()
                .known(&Scope::default().with("event", event))
                != Some(true),
            files,
            ..Answer::new(id, Decision::Answered, Some(words.to_owned()), sender)
        };
        let ops = match people::answer_ops(self.desk, answer).await {
            Ok((_, ops)) => ops,
            Err(AnswerError::Store(error)) => return Err(error),
            Err(_) => return Ok(None),
        };
        let mark = Op::put(
            taken,
            &request.run,
            Some(self.desk.now() + Duration::from_hours(24)),
        );
        self.commit(request.run, [blobs, ops, vec![mark]].concat())
            .await
            .map(Some)
    }
}
