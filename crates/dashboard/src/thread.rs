//! A run's conversation with its sender, and the threads that people have taken over.

use axum::extract::Path;
use nightdesk_control::admin::{Shared, conversation};
use nightdesk_control::api_error::ApiError;
use nightdesk_control::app::App;
use nightdesk_core::id::RunId;
use nightdesk_core::people::{self, Pause, Said, Target};
use nightdesk_core::run::State;
use nightdesk_core::store::{Key, RunRow, StoreError};
use serde::Serialize;

#[derive(Serialize)]
pub struct Conversation {
    messages: Vec<Said>,
    /// Whom a reply goes to, if the event names them.
    sender: Option<String>,
    can_reply: bool,
    thread: Option<Key>,
    /// Set while a person has the thread.
    pause: Option<Pause>,
}

impl Conversation {
    /// `None` if the run's event is not a message from someone, or if it is a sub-agent's.
    pub async fn of(app: &Shared, state: &State) -> Result<Option<Self>, ApiError> {
        let (row, arrival) = (app.row(state.id).await?, &state.arrival);
        let is_talk =
            row.thread.is_some() || arrival.event.origin.is_some() || state.has_handed_off;
        if !is_talk || row.parent.is_some() {
            return Ok(None);
        }
        let pause = match row.thread.clone() {
            Some(thread) => app.store.document(&Target::Thread(thread).key()).await?,
            None => None,
        };
        Ok(Some(Self {
            messages: conversation::show(app.clone(), Path(row.id)).await?.0,
            sender: arrival.event.answerer(),
            can_reply: people::can_reply(&row, arrival, &app.wiring().components.policy),
            thread: row.thread,
            pause,
        }))
    }
}

/// A pause, as the overview lists it.
#[derive(Serialize)]
pub struct Paused {
    #[serde(flatten)]
    pause: Pause,
    /// That of a thread's latest message.
    run: Option<RunRow>,
}

impl Paused {
    pub async fn of(app: &App, pause: Pause) -> Result<Self, StoreError> {
        let read = app.decider.read(|facts, _| {
            let latest: Option<RunId> = match &pause.target {
                Target::Thread(thread) => people::latest_run(thread, facts)?.or(pause.spares),
                _ => None,
            };
            Ok(latest
                .map(|run| facts.run(run))
                .transpose()?
                .flatten()
                .cloned())
        });
        let run = read.await?;
        Ok(Self { pause, run })
    }
}
