//! A run's conversation with its sender, and a person's replies in it.

use axum::Json;
use axum::extract::Path;
use nightdesk_core::id::RunId;
use nightdesk_core::journal;
use nightdesk_core::people::{self, Said};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Caller, Reply, Shared, Words};

/// How many of a thread's events are shown, each with its answers.
const MOST_EVENTS: usize = 100;

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Replied {
    /// Those through which the reply goes out. A reply of just `resume` has none, and gives the thread back.
    pub channels: Vec<String>,
}

pub async fn show(app: Shared, Path(id): Path<RunId>) -> Reply<Vec<Said>> {
    app.row(id).await?;
    let policy = &app.wiring().components.policy;
    let read =
        app.decider.read(
            |facts, _| match journal::arrivals(&[id], facts)?.pop().flatten() {
                Some(arrival) => people::conversation(id, &arrival, MOST_EVENTS, policy, facts),
                None => Ok(Vec::new()),
            },
        );
    Ok(Json(read.await?))
}

pub async fn reply(
    app: Shared,
    Path(run): Path<RunId>,
    Caller(by): Caller,
    Json(Words { text }): Json<Words>,
) -> Reply<Replied> {
    let reply = people::Reply {
        run,
        by: &by,
        text: &text,
        files: &[],
    };
    let policy = &app.wiring().components.policy;
    let sent = (app.decider).transact(|facts, env| people::reply(&reply, policy, facts, env));
    Ok(Json(Replied {
        channels: sent.await??,
    }))
}
