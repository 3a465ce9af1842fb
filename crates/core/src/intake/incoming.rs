//! An event on its way in: masked, and with its trigger's templates worked out.

use std::sync::{Arc, OnceLock};

use sha2::{Digest, Sha256};

use super::task;
use crate::env::Env;
use crate::event::{Attachment, Event};
use crate::id::RunId;
use crate::layout::Layout;
use crate::model::Media;
use crate::policy::{Policy, Source, TriggerPolicy};
use crate::run::{Audience, Ending, EventRef, Owner};
use crate::secrets::Secrets;
use crate::store::{Key, Op};
use crate::submission::{Addressed, Dedupe, Quote, Submission, Twin};
use crate::{journal, keys};

pub struct Incoming {
    /// Who fired the trigger by hand.
    pub by: Option<String>,
    pub(super) event: Arc<Event>,
    pub(super) layout: Layout,
    pub(super) dedupe: Option<Dedupe>,
    pub(super) twin: Option<Twin>,
    pub(super) addressed: Addressed,
    pub(super) cursor: Option<Op>,
    attachments: Vec<Attachment>,
    quote: Option<Quote>,
    /// A decision may be run several times, and templates can be slow.
    rendered: OnceLock<Option<Rendered>>,
}

pub(super) struct Rendered {
    pub task: Option<String>,
    pub thread: Option<Key>,
    pub untrusted: bool,
    /// A template failed, so its run is stored, and ends so without beginning.
    pub failure: Option<Ending>,
}

impl Incoming {
    pub fn new(
        submission: Submission,
        trigger: &TriggerPolicy,
        policy: &Policy,
        secrets: &Secrets,
    ) -> Self {
        let Submission {
            mut event,
            mut dedupe,
            twin,
            addressed,
            quote,
            attachments,
            cursor,
        } = submission;
        secrets.mask_json(&mut event.payload);
        if let Ok(Some(sender)) = named_sender(trigger, &event) {
            // Two senders may choose the same id, and a caller that waits is given its run's result.
            if let (Source::Webhook, Some(dedupe), None) = (&trigger.source, &mut dedupe, &twin) {
                dedupe.key = hex::encode(Sha256::digest(format!("{sender:?}{}", dedupe.key)));
            }
            event.sender = Some(sender);
        }
        Self {
            by: None,
            layout: (policy.layout)(&event),
            cursor: cursor.map(|cursor| Op::put(keys::cursor(&event.trigger), &cursor, None)),
            event: Arc::new(event),
            dedupe,
            twin,
            addressed,
            attachments,
            quote,
            rendered: OnceLock::new(),
        }
    }

    pub(super) fn file_bytes(&self) -> usize {
        self.attachments.iter().map(|it| it.content.len()).sum()
    }

    pub fn has_quote(&self) -> bool {
        self.quote.is_some()
    }

    /// Leaves a mail's quote out if the model will find it among the `earlier` texts.
    pub fn drop_known_quote(&mut self, earlier: &[String], policy: &Policy, secrets: &Secrets) {
        let is_known =
            |quote: &mut Quote| (policy.holds_quote)(earlier, &secrets.mask(&quote.quoted));
        if let Some(quote) = self.quote.take_if(is_known) {
            Arc::make_mut(&mut self.event).payload["text"] = secrets.mask(&quote.rest).into();
        }
    }

    /// `None` if the trigger's `when` is false.
    pub(super) fn rendered(&self, trigger: &TriggerPolicy) -> Option<&Rendered> {
        let render = || {
            let wanted = task::is_wanted(trigger, &self.event);
            if wanted == Ok(false) {
                return None;
            }
            let (task, thread) = (
                task::render(trigger, &self.event, &self.layout),
                self.thread(trigger),
            );
            let sender = self
                .event
                .sender
                .is_none()
                .then(|| named_sender(trigger, &self.event).err())
                .flatten();
            let failures = [
                wanted.err(),
                sender,
                task.as_ref().err().cloned(),
                thread.as_ref().err().cloned(),
            ];
            Some(Rendered {
                failure: failures.into_iter().flatten().next().map(|ending| *ending),
                task: task.ok(),
                thread: thread.ok().flatten(),
                untrusted: !trigger.trusts(&self.event),
            })
        };
        self.rendered.get_or_init(render).as_ref()
    }

    pub(super) fn thread(&self, trigger: &TriggerPolicy) -> Result<Option<Key>, Box<Ending>> {
        let (agent, conversation) = (&trigger.agent, self.event.conversation.as_ref());
        // An unverified writer could type whatever names another person's thread.
        let named = trigger
            .thread
            .as_ref()
            .filter(|_| !self.event.is_unverified());
        match named.map(|template| template.render_name(&self.event.scope())) {
            None => Ok(conversation.map(|id| keys::conversation_thread(agent, id))),
            Some(Ok(name)) => Ok(name.map(|name| keys::named_thread(agent, name.trim()))),
            Some(Err(error)) => Err(task::failure(format!(
                "the `thread` template failed: {error}"
            ))),
        }
    }

    /// The one copy of the event and of each of its files, as blobs of `owner`.
    pub(super) fn store(&self, owner: RunId, env: &Env) -> (EventRef, Vec<Media>, Vec<Op>) {
        let at = EventRef {
            owner,
            blob: env.new_id().to_string(),
            noise: self.layout.noise.clone(),
        };
        let (mut files, mut ops) = (Vec::new(), vec![journal::store_event(&self.event, &at)]);
        for Attachment {
            name,
            media_type,
            content,
        } in self.attachments.iter().cloned()
        {
            let blob = format!("event/{}", env.new_id());
            ops.push(Op::PutBlob {
                run: owner,
                name: blob.clone(),
                content,
            });
            files.push(Media {
                name,
                media_type,
                blob,
                owner: None,
            });
        }
        (at, files, ops)
    }
}

/// Who an event's run works for.
pub fn audience(event: &Event, layout: &Layout, thread: Option<&Key>) -> Audience {
    Audience {
        owner: Owner {
            sender: event.sender.clone(),
            thread: thread.filter(|_| !layout.is_from_nobody).cloned(),
        },
        is_shared: layout.is_from_a_group,
        ..Audience::default()
    }
}

/// The prefix keeps a name from an event's body apart from every verified sender.
fn named_sender(trigger: &TriggerPolicy, event: &Event) -> Result<Option<String>, Box<Ending>> {
    let named = trigger.sender.as_ref().filter(|_| !event.is_unverified());
    match named.map(|template| template.render_name(&event.scope())) {
        None => Ok(None),
        Some(Ok(None)) => Err(task::failure("the `sender` template gave nobody")),
        Some(Ok(Some(name))) => Ok(Some(format!("user:{}", name.trim()))),
        Some(Err(error)) => Err(task::failure(format!(
            "the `sender` template failed: {error}"
        ))),
    }
}
