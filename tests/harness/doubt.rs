//! A commit that is reported as failed may have been made. Either way, no step is lost or made twice.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use futures_util::future::BoxFuture;
use jiff::Timestamp;
use nightdesk_control::app::{self, App, Need};
use nightdesk_core::store::{
    Claim, Claims, Commit, Counts, Delivery, DeliveryFilter, DeliveryState, DueDeliveries, Json,
    Key, RunFilter, RunRow, StoreError, Turn,
};
use nightdesk_core::{event::Event, id::RunId, run::Mode, secrets::Secrets, submission::Receipt};
use nightdesk_engine::worker::Halt;
use nightdesk_host::{
    clock::Clock,
    store::{Item, Store, Wakeups},
};
use serde_json::json;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use super::{Rig, call};
use crate::support::model::Answer;

type Result<T> = std::result::Result<T, StoreError>;

#[tokio::test]
async fn every_commit_of_a_run_may_fail_before_or_after_it_is_made() {
    for is_made in [false, true] {
        let rig = Rig::script([call("pay", 1), Answer::text("Paid.")]).await;
        let project = rig.project("trusted = true", "tools = ['pay']");
        let config = nightdesk_config::load(&project.path("agent.toml"))
            .unwrap()
            .config;
        let environment =
            app::environment(&config, Secrets::default(), Arc::new(Impatient)).unwrap();
        let location = app::location(&config, &environment).unwrap();
        let real = nightdesk_store::open(&location, environment.clock.clone())
            .await
            .unwrap();
        let store = Arc::new(Unreliable {
            real,
            is_made,
            is_on: false.into(),
            has_just_failed: false.into(),
        });
        let app = App::on(store.clone(), config, Need::Everything, environment).unwrap();
        let event = Event::new(
            "1".to_owned(),
            "hook",
            "test",
            app.now(),
            json!({ "text": "go" }),
        );
        let Ok(Receipt::Stored { run }) = app
            .intake("hook")
            .fire(event.into(), Mode::Live, None)
            .await
        else {
            panic!("no run was stored")
        };
        let id = run.parse().unwrap();

        store.is_on.store(true, Ordering::SeqCst);
        let halt = app
            .workers(CancellationToken::new())
            .work_on_one(id, Turn::Respect)
            .await
            .unwrap();
        // The commit that ends a run also ends its lease.
        assert_eq!(
            halt,
            Some(if is_made {
                Halt::Store(StoreError::LeaseLost)
            } else {
                Halt::Ended
            })
        );
        for delivery in store.claim_deliveries("ops", 9).await.unwrap().deliveries {
            app.sender().attempt(delivery).await;
        }

        let journal = store.journal(id, 0).await.unwrap();
        let kinds = Vec::from_iter(
            journal
                .iter()
                .map(|it| it.parse::<serde_json::Value>().unwrap()["type"].take()),
        );
        assert_eq!(
            kinds,
            [
                "arrived",
                "began",
                "asking",
                "replied",
                "call_started",
                "call_finished",
                "asking",
                "replied",
                "ended"
            ]
        );
        assert_eq!(
            (
                rig.model.requests().len(),
                rig.paths().len(),
                rig.ops.received().len()
            ),
            (2, 1, 1)
        );
        let all = DeliveryFilter {
            limit: 9,
            ..DeliveryFilter::default()
        };
        let [sent] = &store.deliveries(&all).await.unwrap()[..] else {
            panic!("it has not one delivery")
        };
        assert_eq!((sent.state, sent.attempts), (DeliveryState::Sent, 1));
    }
}

struct Impatient;

impl Clock for Impatient {
    fn now(&self) -> Timestamp {
        Timestamp::now()
    }

    fn sleep(&self, _: Duration) -> BoxFuture<'static, ()> {
        Box::pin(async {})
    }
}

/// Reports each commit as failed. One that is tried again without having been made then works.
struct Unreliable {
    real: Arc<dyn Store>,
    is_made: bool,
    is_on: AtomicBool,
    has_just_failed: AtomicBool,
}

#[async_trait]
impl Store for Unreliable {
    async fn commit(&self, commit: Commit) -> Result<()> {
        if commit.ops.is_empty() || !self.is_on.load(Ordering::SeqCst) {
            return self.real.commit(commit).await;
        }
        if self.is_made {
            self.real.commit(commit).await?;
        } else if self.has_just_failed.fetch_not(Ordering::SeqCst) {
            return self.real.commit(commit).await;
        }
        Err(StoreError::Failing("planted".to_owned()))
    }

    async fn claim(&self, agents: &[String], max: usize) -> Result<Claims> {
        self.real.claim(agents, max).await
    }

    async fn claim_one(&self, run: RunId, turn: Turn) -> Result<Option<Claim>> {
        self.real.claim_one(run, turn).await
    }

    async fn run(&self, id: RunId) -> Result<Option<RunRow>> {
        self.real.run(id).await
    }

    async fn runs(&self, filter: &RunFilter) -> Result<Vec<RunRow>> {
        self.real.runs(filter).await
    }

    async fn thread(&self, thread: &Key, limit: usize) -> Result<Vec<RunId>> {
        self.real.thread(thread, limit).await
    }

    async fn unfinished(&self, trigger: Option<&str>) -> Result<u64> {
        self.real.unfinished(trigger).await
    }

    async fn unfinished_agents(&self) -> Result<Vec<String>> {
        self.real.unfinished_agents().await
    }

    async fn counts(&self) -> Result<Counts> {
        self.real.counts().await
    }

    async fn journal(&self, run: RunId, from: u32) -> Result<Vec<Json>> {
        self.real.journal(run, from).await
    }

    async fn inbox(&self, run: RunId) -> Result<Vec<Json>> {
        self.real.inbox(run).await
    }

    async fn blob(&self, run: RunId, name: &str) -> Result<Option<Bytes>> {
        self.real.blob(run, name).await
    }

    async fn blobs(&self, owner: RunId) -> Result<Vec<(String, Bytes)>> {
        self.real.blobs(owner).await
    }

    async fn get(&self, keys: &[Key]) -> Result<Vec<Option<Json>>> {
        self.real.get(keys).await
    }

    async fn scan(&self, prefix: &Key, limit: usize) -> Result<Vec<(Key, Json)>> {
        self.real.scan(prefix, limit).await
    }

    async fn claim_deliveries(&self, channel: &str, max: usize) -> Result<DueDeliveries> {
        self.real.claim_deliveries(channel, max).await
    }

    async fn pending_channels(&self) -> Result<Vec<String>> {
        self.real.pending_channels().await
    }

    async fn deliveries(&self, filter: &DeliveryFilter) -> Result<Vec<Delivery>> {
        self.real.deliveries(filter).await
    }

    async fn prune(&self, before: Timestamp) -> Result<usize> {
        self.real.prune(before).await
    }

    async fn remove(&self, runs: &[RunId]) -> Result<usize> {
        self.real.remove(runs).await
    }

    async fn export(&self, items: mpsc::Sender<Item>) -> Result<()> {
        self.real.export(items).await
    }

    async fn import(&self, items: Vec<Item>) -> Result<()> {
        self.real.import(items).await
    }

    fn wakeups(&self) -> Arc<Wakeups> {
        self.real.wakeups()
    }

    fn is_shared(&self) -> bool {
        false
    }

    async fn close(&self) {
        self.real.close().await;
    }
}
