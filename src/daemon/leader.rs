//! Of the daemons that share a store, one at a time watches each schedule and mailbox.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use nightdesk_core::keys;
use nightdesk_core::store::{Json, Key, Op, StoreError};
use nightdesk_core::submission::Health;
use nightdesk_host::intake::Intake;
use nightdesk_host::source::Source;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use crate::desk::Desk;
use crate::intake::Door;
use crate::people;

const TERM: Duration = Duration::from_secs(10);
const RENEWAL: Duration = Duration::from_secs(2);
const AFTER_PANIC: Duration = Duration::from_secs(30);

pub async fn watch(
    desk: Arc<Desk>,
    name: String,
    source: Arc<dyn Source>,
    stop: CancellationToken,
) {
    let released = people::until_released(&*desk.store);
    if stop.run_until_cancelled(released).await.is_none() {
        return;
    }
    let door = Door::new(desk.clone(), &name);
    if !desk.store.is_shared() {
        return watch_source(&*source, door, stop).await;
    }
    let office = Office {
        key: keys::leader(&name),
        holder: Json::of(&desk.new_id()),
        desk,
    };
    while !stop.is_cancelled() {
        if office.claim().await {
            let term = stop.child_token();
            let keep = async {
                while term.run_until_cancelled(sleep(RENEWAL)).await.is_some()
                    && office.claim().await
                {}
                term.cancel();
            };
            tokio::join!(watch_source(&*source, door.clone(), term.clone()), keep);
            let _ = timeout(RENEWAL, office.resign()).await;
        }
        stop.run_until_cancelled(sleep(RENEWAL)).await;
    }
}

async fn watch_source(source: &dyn Source, door: Arc<Door>, stop: CancellationToken) {
    while AssertUnwindSafe(source.watch(door.clone(), stop.clone()))
        .catch_unwind()
        .await
        .is_err()
    {
        door.report(Health::Broken("it panicked; the log says where".to_owned()))
            .await;
        if stop.run_until_cancelled(sleep(AFTER_PANIC)).await.is_none() {
            return;
        }
    }
}

struct Office {
    desk: Arc<Desk>,
    key: Key,
    holder: Json,
}

impl Office {
    /// Takes or renews it. An answer that comes too late counts as a no.
    async fn claim(&self) -> bool {
        let attempt = async {
            let value = self.desk.store.raw_document(&self.key).await?;
            if value.as_ref().is_some_and(|holder| *holder != self.holder) {
                return Ok::<_, StoreError>(false);
            }
            let put = Op::put(self.key.clone(), &self.holder, Some(self.desk.now() + TERM));
            self.desk
                .commit([
                    Op::Expect {
                        key: self.key.clone(),
                        value,
                    },
                    put,
                ])
                .await
                .map(|()| true)
        };
        timeout(TERM / 2, attempt).await == Ok(Ok(true))
    }

    async fn resign(&self) -> Result<(), StoreError> {
        let ours = Op::Expect {
            key: self.key.clone(),
            value: Some(self.holder.clone()),
        };
        self.desk.commit([ours, Op::Delete(self.key.clone())]).await
    }
}
