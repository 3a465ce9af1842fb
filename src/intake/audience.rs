//! Who an event's run works for.

use nightdesk_core::event::{Event, Origin};
use nightdesk_core::run::{Audience, Owner};
use nightdesk_core::store::Key;

pub fn audience(event: &Event, thread: Option<&Key>) -> Audience {
    // A schedule's slot comes from nobody, so its runs are the agent's own, in a thread or not.
    let is_slot = event.kind == "schedule" && event.payload["scheduled"].is_string();
    Audience {
        owner: Owner {
            sender: event.sender.clone(),
            thread: thread.filter(|_| !is_slot).cloned(),
        },
        is_shared: is_from_a_group(event),
        ..Audience::default()
    }
}

/// Whether others read along where the event was written.
fn is_from_a_group(event: &Event) -> bool {
    match &event.origin {
        None | Some(Origin::Mail(_)) => false,
        Some(Origin::GitHub { .. }) => true,
        Some(Origin::Slack { channel, .. }) => !channel.starts_with('D'),
        Some(Origin::Telegram { chat_id, .. }) => {
            let kind = event.payload["message"]["chat"]["type"].as_str();
            kind.map_or(*chat_id < 0, |kind| kind != "private")
        }
    }
}
