//! An alert about the store cannot go through the store, so it is sent from memory.

use std::time::Duration;

use nightdesk_core::outbox::alerts::Alert;
use nightdesk_host::channel::Outgoing;
use tokio::time::{sleep, timeout};

use super::Sender;

/// How long a store must work before it counts as mended.
const STEADY: Duration = Duration::from_secs(5);

/// It never returns.
pub async fn watch_store(sender: Sender) {
    let mut trouble = sender.decider.trouble.subscribe();
    while let Ok(Some(why)) = trouble
        .wait_for(Option::is_some)
        .await
        .map(|why| why.clone())
    {
        send(&sender, Some(&why)).await;
        loop {
            let _ = trouble.wait_for(Option::is_none).await;
            if timeout(STEADY, trouble.wait_for(Option::is_some))
                .await
                .is_err()
            {
                break;
            }
        }
        send(&sender, None).await;
    }
}

async fn send(sender: &Sender, trouble: Option<&str>) {
    let (components, env) = (sender.reloads.latest(), sender.decider.env());
    let (message, id) = (
        Alert::of_store(trouble, &env),
        format!("alert-{}", env.new_id()),
    );
    tracing::error!("{}", message.text);
    let outgoing = Outgoing {
        id: &id,
        created: env.now,
        message: &message,
        files: &[],
        has_buttons: false,
    };
    for channel in components
        .policy
        .daemon
        .alerts
        .iter()
        .filter_map(|name| components.channels.get(name))
    {
        let (mut part, mut pauses) = (0, [1, 5, 15].map(Duration::from_secs).into_iter());
        loop {
            match (channel.send(&outgoing, part).await, pauses.next()) {
                (Ok(sent), _) if !sent.is_last() => part += 1,
                (Err(_), Some(pause)) => sleep(pause).await,
                (Ok(_), _) | (Err(_), None) => break,
            }
        }
    }
}
