//! Format 1 kept a thread's messages in its document. They become the first part of a log.

use nightdesk_core::env::Env;
use nightdesk_core::id::Ids;
use nightdesk_core::model::Message;
use nightdesk_core::run::{History, HistoryPart};
use nightdesk_core::secrets::Secrets;
use nightdesk_core::store::{Commit, Key, Op, StoreError};
use nightdesk_core::thread;
use nightdesk_host::store::{Item, Store};
use serde::Deserialize;
use tokio::sync::mpsc;

#[derive(Deserialize)]
struct OldHistory {
    messages: Vec<Message>,
    untrusted: bool,
}

pub(super) async fn upgrade(store: &dyn Store) -> Result<(), StoreError> {
    // Only an export says when a document expires.
    let (sender, mut items) = mpsc::channel(8);
    let moving = async move {
        let ids = Ids::seeded(fastrand::u64(..));
        let env = Env {
            now: jiff::Timestamp::now(),
            ids: &ids,
            secrets: &Secrets::default(),
        };
        while let Some(item) = items.recv().await {
            let Item::Document {
                key,
                value,
                expires,
            } = item
            else {
                continue;
            };
            let (Some(thread), Ok(old)) = (
                key.as_str().strip_prefix("history/"),
                value.parse::<OldHistory>(),
            ) else {
                continue;
            };
            let new_key = Key::from_stored(format!("thread-history/{thread}"));
            let mut history = History {
                untrusted: old.untrusted,
                until: expires,
                ..History::default()
            };
            let part = thread::append(
                &mut history.logs,
                &HistoryPart {
                    sender: None,
                    messages: old.messages,
                },
                &env,
            );
            let mut ops = vec![
                Op::Expect {
                    key: key.clone(),
                    value: Some(value),
                },
                Op::Delete(key),
                part,
            ];
            ops.extend(thread::save(new_key, &history));
            super::unless_beaten(store.commit(Commit::of(ops)).await)?;
        }
        Ok(())
    };
    let (exported, moved) = tokio::join!(store.export(sender), moving);
    exported.and(moved)
}
