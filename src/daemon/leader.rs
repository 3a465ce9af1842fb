//! Of the daemons that share a store, one at a time watches each schedule, mailbox and chat.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use nightdesk_control::app::App;
use nightdesk_core::keys;
use nightdesk_core::store::{Json, Key, Op, StoreError};
use nightdesk_core::submission::Health;
use nightdesk_host::intake::Intake;
use nightdesk_host::source::Source;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

const TERM: Duration = Duration::from_secs(10);
const RENEWAL: Duration = Duration::from_secs(2);
const AFTER_PANIC: Duration = Duration::from_secs(30);

pub async fn watch(app: Arc<App>, name: String, source: Arc<dyn Source>, stop: CancellationToken) {
    let released = until_released(&app);
    if stop.run_until_cancelled(released).await.is_none() {
        return;
    }
    let intake = app.intake(&name);
    if !app.store.is_shared() {
        return watch_source(&*source, intake, stop).await;
    }
    let leadership = Leadership {
        key: keys::leader(&name),
        holder: Json::of(&app.decider.env().new_id()),
        app,
    };
    while !stop.is_cancelled() {
        if leadership.claim().await {
            let term = stop.child_token();
            let keep = async {
                while term.run_until_cancelled(sleep(RENEWAL)).await.is_some()
                    && leadership.claim().await
                {}
                term.cancel();
            };
            tokio::join!(watch_source(&*source, intake.clone(), term.clone()), keep);
            let _ = timeout(RENEWAL, leadership.resign()).await;
        }
        stop.run_until_cancelled(sleep(RENEWAL)).await;
    }
}

/// A restore needs an empty store, so once this returns it holds for as long as the daemon runs.
pub async fn until_released(app: &App) {
    // Any node may end the hold, so the others have to look.
    while app.is_held().await != Ok(false) {
        sleep(Duration::from_millis(500)).await;
    }
}

async fn watch_source(source: &dyn Source, intake: Arc<dyn Intake>, stop: CancellationToken) {
    while AssertUnwindSafe(source.watch(intake.clone(), stop.clone()))
        .catch_unwind()
        .await
        .is_err()
    {
        intake
            .report(Health::Broken("it panicked; the log says where".to_owned()))
            .await;
        if stop.run_until_cancelled(sleep(AFTER_PANIC)).await.is_none() {
            return;
        }
    }
}

struct Leadership {
    app: Arc<App>,
    key: Key,
    holder: Json,
}

impl Leadership {
    /// Takes or renews it. An answer that comes too late counts as a no.
    async fn claim(&self) -> bool {
        let attempt = async {
            let value = self.app.store.raw_document(&self.key).await?;
            if value.as_ref().is_some_and(|holder| *holder != self.holder) {
                return Ok::<_, StoreError>(false);
            }
            let put = Op::put(self.key.clone(), &self.holder, Some(self.app.now() + TERM));
            self.app
                .decider
                .write([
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
        self.app
            .decider
            .write([ours, Op::Delete(self.key.clone())])
            .await
    }
}
