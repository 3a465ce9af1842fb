//! Runs the core's decisions against the store.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::try_join_all;
use jiff::Timestamp;
use nightdesk_core::env::{Change, Env};
use nightdesk_core::facts::{Decided, Facts, Loaded, Need, Query};
use nightdesk_core::id::Ids;
use nightdesk_core::secrets::Secrets;
use nightdesk_core::store::{Commit, DeliveryFilter, Op, RunFilter, StoreError};
use nightdesk_host::{clock::Clock, store::Store};
use tokio::sync::watch;

const STORE_RETRY: Duration = Duration::from_secs(1);
const LOADED_AT_ONCE: usize = 64;

pub struct Decider {
    pub store: Arc<dyn Store>,
    pub clock: Arc<dyn Clock>,
    pub secrets: Secrets,
    pub ids: Ids,
    /// Why the store is failing, while it is.
    pub trouble: watch::Sender<Option<String>>,
}

impl Decider {
    pub fn new(store: Arc<dyn Store>, clock: Arc<dyn Clock>, secrets: Secrets, ids: Ids) -> Self {
        Self {
            store,
            clock,
            secrets,
            ids,
            trouble: watch::Sender::new(None),
        }
    }

    pub fn env(&self) -> Env<'_> {
        Env {
            now: self.clock.now(),
            ids: &self.ids,
            secrets: &self.secrets,
        }
    }

    /// For a decision that writes nothing.
    pub async fn read<T>(
        &self,
        decide: impl Fn(&Facts, &Env) -> Decided<T>,
    ) -> Result<T, StoreError> {
        self.resolve(&mut Facts::default(), &decide).await
    }

    /// Commits what the decision gives. If another came between, it decides again.
    pub async fn transact<T>(
        &self,
        decide: impl Fn(&Facts, &Env) -> Decided<Change<T>>,
    ) -> Result<T, StoreError> {
        let mut facts = Facts::default();
        loop {
            let Change { ops, value } = self.resolve(&mut facts, &decide).await?;
            match self.write(ops).await {
                Err(error) if facts.refused(&error) => {}
                written => return written.map(|()| value),
            }
        }
    }

    /// Like [`Self::transact`], for a decision that gives nothing but writes.
    pub async fn apply(
        &self,
        decide: impl Fn(&Facts, &Env) -> Decided<Vec<Op>>,
    ) -> Result<(), StoreError> {
        self.transact(|facts, env| decide(facts, env).map(Change::from))
            .await
    }

    pub async fn write(&self, ops: impl Into<Vec<Op>>) -> Result<(), StoreError> {
        let commit = Commit::of(ops);
        if commit.ops.is_empty() {
            Ok(())
        } else {
            self.commit(commit).await
        }
    }

    pub async fn commit(&self, commit: Commit) -> Result<(), StoreError> {
        let outcome = self.store.commit(commit).await;
        self.note_store(outcome.as_ref().err());
        outcome
    }

    pub(crate) async fn resolve<T>(
        &self,
        facts: &mut Facts,
        decide: &impl Fn(&Facts, &Env) -> Decided<T>,
    ) -> Result<T, StoreError> {
        let env = self.env();
        loop {
            let queries = match decide(facts, &env) {
                Ok(decided) => return Ok(decided),
                Err(Need::Load(queries)) => queries,
                Err(Need::Repair(error)) => return Err(error),
                Err(Need::Do(job)) => {
                    return Err(StoreError::Unreadable(format!(
                        "only a worker can do {job:?}"
                    )));
                }
            };
            self.load(queries, facts).await?;
        }
    }

    pub(crate) async fn load(
        &self,
        mut queries: Vec<Query>,
        facts: &mut Facts,
    ) -> Result<(), StoreError> {
        let mut keys = Vec::new();
        queries.retain(|query| match query {
            Query::Document(key) => {
                keys.push(key.clone());
                false
            }
            _ => true,
        });
        if !keys.is_empty() {
            let found = self.store.get(&keys).await?;
            keys.into_iter()
                .zip(found)
                .for_each(|(key, json)| facts.learn(Query::Document(key), Loaded::Document(json)));
        }
        for group in queries.chunks(LOADED_AT_ONCE) {
            let answers =
                try_join_all(group.iter().map(|query| answer(&*self.store, query))).await?;
            group
                .iter()
                .zip(answers)
                .for_each(|(query, answer)| facts.learn(query.clone(), answer));
        }
        Ok(())
    }

    /// Keeps `trouble` up to date, after a write that worked or any call that failed.
    pub fn note_store(&self, error: Option<&StoreError>) {
        let now = match error {
            Some(StoreError::Failing(why)) => Some(why.clone()),
            Some(_) => return,
            None => None,
        };
        self.trouble.send_if_modified(|before| {
            std::mem::replace(before, now).is_some() != before.is_some()
        });
    }

    pub(crate) async fn pause_for_store(&self) {
        self.clock.sleep(STORE_RETRY).await;
    }

    /// When to try again after this failure.
    pub(crate) fn retry_after(&self, error: &StoreError) -> Timestamp {
        self.note_store(Some(error));
        self.clock.now() + STORE_RETRY
    }

    /// Sleeps until `time`, but no more than a minute, as the wall clock may be set meanwhile.
    pub async fn sleep_until(&self, time: Option<Timestamp>) {
        let most = Duration::from_mins(1);
        let left = |time: Timestamp| {
            time.duration_since(self.clock.now())
                .try_into()
                .unwrap_or_default()
        };
        tokio::time::sleep(time.map_or(most, left).min(most)).await;
    }
}

async fn answer(store: &(dyn Store + 'static), query: &Query) -> Result<Loaded, StoreError> {
    let all = RunFilter {
        limit: RunFilter::MOST,
        ..RunFilter::default()
    };
    Ok(match query {
        Query::Document(key) => Loaded::Document(store.raw_document(key).await?),
        Query::Scan(prefix, limit) => Loaded::Documents(store.scan(prefix, *limit).await?),
        Query::Run(id) => Loaded::Rows(Vec::from_iter(store.run(*id).await?)),
        Query::Children(parent) => Loaded::Rows(
            store
                .runs(&RunFilter {
                    parent: Some(*parent),
                    ..all
                })
                .await?,
        ),
        Query::Runs(trigger, status, limit) => Loaded::Rows(
            store
                .runs(&RunFilter {
                    trigger: Some(trigger.clone()),
                    status: *status,
                    limit: *limit,
                    ..all
                })
                .await?,
        ),
        Query::Thread(thread, limit) => Loaded::Ids(store.thread(thread, *limit).await?),
        Query::Unfinished(trigger) => Loaded::Count(store.unfinished(Some(trigger)).await?),
        Query::UnfinishedAgents => Loaded::Names(store.unfinished_agents().await?),
        Query::Journal(run) => Loaded::Texts(store.journal(*run, 0).await?),
        Query::Inbox(run) => Loaded::Texts(store.inbox(*run).await?),
        Query::Blob(owner, name) => Loaded::Blob(store.blob(*owner, name).await?),
        Query::Blobs(owner) => Loaded::Blobs(store.blobs(*owner).await?.into_iter().collect()),
        Query::Deliveries(run) => Loaded::Deliveries(
            store
                .deliveries(&DeliveryFilter {
                    run: Some(*run),
                    limit: all.limit,
                    ..DeliveryFilter::default()
                })
                .await?,
        ),
    })
}
