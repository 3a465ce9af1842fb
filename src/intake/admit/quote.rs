//! Leaves a mail's quote out if the model will find it in the thread's history.

use std::sync::Arc;

use nightdesk_core::keys;
use nightdesk_core::model::Message;
use nightdesk_core::run::{History, State};
use nightdesk_core::store::StoreError;
use nightdesk_core::template::Scope;
use nightdesk_triggers::mail::message::history;

use super::Admission;
use crate::people::Request;

impl Admission<'_> {
    pub(super) async fn drop_known_quote(&mut self) -> Result<(), StoreError> {
        let Some(quote) = self.quote.take() else {
            return Ok(());
        };
        let messages = match self.conversation_of_asker().await? {
            Some(messages) => messages,
            None => self.thread_history().await?,
        };
        let secrets = &self.desk.environment.secrets;
        let quoted = secrets.mask(&quote.quoted).into_owned();
        let compare = move || history::holds(&texts(messages), &quoted);
        if tokio::task::spawn_blocking(compare)
            .await
            .is_ok_and(|is_known| is_known)
        {
            Arc::make_mut(&mut self.event).payload["text"] = secrets.mask(&quote.rest).into();
        }
        Ok(())
    }

    async fn thread_history(&self) -> Result<Vec<Message>, StoreError> {
        let thread = self.thread(|| Scope::default().with("event", &self.event));
        let is_workflow = (self.desk.parts().config.workflows).contains_key(self.trigger.agent());
        let Some(thread) = thread.ok().flatten().filter(|_| !is_workflow) else {
            return Ok(Vec::new());
        };
        let history: Option<History> = self.desk.store.document(&keys::history(&thread)).await?;
        Ok(history
            .unwrap_or_default()
            .joined_by(self.event.sender.as_ref())
            .messages)
    }

    /// Of the run that waits for this sender's answer. It begins with its thread's history.
    async fn conversation_of_asker(&self) -> Result<Option<Vec<Message>>, StoreError> {
        let (store, event) = (&self.desk.store, &self.event);
        let Some((conversation, sender)) = event.conversation.as_ref().zip(event.sender.as_ref())
        else {
            return Ok(None);
        };
        let Some(id) = store
            .document::<String>(&keys::question(conversation, sender))
            .await?
        else {
            return Ok(None);
        };
        let Some(request) = Request::find(self.desk, &id).await? else {
            return Ok(None);
        };
        let state = State::read(request.run, &store.journal(request.run, 0).await?)?;
        Ok(Some(match state.is_workflow() {
            true => Vec::new(),
            false => state.history(),
        }))
    }
}

fn texts(messages: Vec<Message>) -> Vec<String> {
    let mut texts = Vec::new();
    for message in messages {
        match message {
            Message::User(content) => texts.push(content.text),
            Message::Assistant(turn) => {
                texts.push(turn.text);
                texts.extend(turn.calls.iter().map(|call| call.arguments.to_string()));
            }
            Message::Results(results) => {
                texts.extend(results.into_iter().map(|result| result.content.text));
            }
        }
    }
    texts
}
