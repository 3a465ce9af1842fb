//! An alert about the store cannot go through the store, so it is sent from memory.

use std::time::Duration;

use nightdesk_core::outbox::alerts::Alert;
use nightdesk_host::channel::Outgoing;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use super::Sender;

/// How long a store must work before it counts as mended.
const STEADY: Duration = Duration::from_secs(5);
/// A database that is back within this time, as after a restart, is not worth an alert from each node.
const BRIEF_OUTAGE: Duration = Duration::from_secs(10);

/// `node` tells this daemon from others. It never returns.
pub async fn watch_store(sender: Sender, node: String) {
    let mut trouble = sender.decider.trouble.subscribe();
    while let Ok(Some(why)) = trouble
        .wait_for(Option::is_some)
        .await
        .map(|why| why.clone())
    {
        if sender.decider.store.is_shared()
            && (timeout(BRIEF_OUTAGE + STEADY, until_mended(&mut trouble)).await).is_ok()
        {
            tracing::warn!("the store failed for a moment: {why}");
            continue;
        }
        send(&sender, Some(&why), &node).await;
        until_mended(&mut trouble).await;
        send(&sender, None, &node).await;
    }
}

async fn until_mended(trouble: &mut watch::Receiver<Option<String>>) {
    loop {
        let _ = trouble.wait_for(Option::is_none).await;
        if (timeout(STEADY, trouble.wait_for(Option::is_some)).await).is_err() {
            return;
        }
    }
}

async fn send(sender: &Sender, trouble: Option<&str>, node: &str) {
    let (components, env) = (sender.reloads.latest(), sender.decider.env());
    let (message, id) = (
        Alert::of_store(trouble, node, &env),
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
