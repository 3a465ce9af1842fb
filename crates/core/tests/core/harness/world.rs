//! What all of the daemon's tasks share. Each trip to the store lets another task go first.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::rc::Rc;
use std::task::Poll;

use fastrand::Rng;
use jiff::Timestamp;
use nightdesk_core::env::{Change, Env};
use nightdesk_core::facts::{Decided, Facts, Need, Query};
use nightdesk_core::id::{Ids, RunId};
use nightdesk_core::model_health::ModelHealth;
use nightdesk_core::policy::Policy;
use nightdesk_core::secrets::Secrets;
use nightdesk_core::store::{Commit, Op, StoreError};

use super::audit::Audit;
use super::config;
use super::outside::Outside;
use super::store::Store;
use super::text::SECRET;

pub struct World {
    pub policy: RefCell<Rc<Policy>>,
    pub store: RefCell<Store>,
    pub models: RefCell<ModelHealth>,
    pub outside: RefCell<Outside>,
    pub audit: RefCell<Audit>,
    pub dice: RefCell<Rng>,
    /// The runs whose next worker finds that the one before it panicked.
    pub panicked: RefCell<BTreeSet<RunId>>,
    ids: Ids,
    secrets: Secrets,
}

/// Lets the scheduler choose who goes on.
pub async fn pause() {
    let mut has_paused = false;
    let poll = |_: &mut std::task::Context| match std::mem::replace(&mut has_paused, true) {
        true => Poll::Ready(()),
        false => Poll::Pending,
    };
    std::future::poll_fn(poll).await;
}

impl World {
    pub fn new(seed: u64) -> Self {
        let (mut dice, secrets, mut store) =
            (Rng::with_seed(seed), Secrets::default(), Store::default());
        secrets.add(SECRET);
        store.now = "2030-01-01T09:00:00Z".parse().unwrap();
        Self {
            policy: Rc::new(config::policy()).into(),
            store: store.into(),
            models: RefCell::default(),
            outside: Outside::new(dice.fork()).into(),
            audit: RefCell::default(),
            dice: dice.into(),
            panicked: RefCell::default(),
            ids: Ids::seeded(seed),
            secrets,
        }
    }

    pub fn now(&self) -> Timestamp {
        self.store.borrow().now
    }

    pub fn policy(&self) -> Rc<Policy> {
        self.policy.borrow().clone()
    }

    pub fn env(&self) -> Env<'_> {
        Env {
            now: self.now(),
            ids: &self.ids,
            secrets: &self.secrets,
        }
    }

    pub fn one_in(&self, count: usize) -> bool {
        self.dice.borrow_mut().usize(..count) == 0
    }

    pub fn any<T>(&self, items: Vec<T>) -> Option<T> {
        self.dice.borrow_mut().choice(items)
    }

    pub fn reach(&self, path: &'static str) {
        self.audit.borrow_mut().paths.insert(path);
    }

    /// Commits at once.
    pub fn write(&self, ops: Vec<Op>) -> Result<(), StoreError> {
        self.apply(Commit::of(ops))
    }

    fn apply(&self, commit: Commit) -> Result<(), StoreError> {
        let (ops, mut store) = (commit.ops.clone(), self.store.borrow_mut());
        store.commit(commit)?;
        self.audit
            .borrow_mut()
            .committed(&ops, &store, &self.policy());
        Ok(())
    }

    pub async fn commit(&self, commit: Commit) -> Result<(), StoreError> {
        pause().await;
        self.apply(commit)
    }

    pub async fn load(&self, queries: Vec<Query>, facts: &mut Facts) {
        pause().await;
        self.store.borrow().load(queries, facts);
    }

    pub async fn resolve<T>(
        &self,
        facts: &mut Facts,
        decide: impl Fn(&Facts, &Env) -> Decided<T>,
    ) -> Result<T, StoreError> {
        let env = self.env();
        loop {
            match decide(facts, &env) {
                Ok(value) => return Ok(value),
                Err(Need::Load(queries)) => self.load(queries, facts).await,
                Err(Need::Repair(error)) => return Err(error),
                Err(Need::Do(job)) => unreachable!("only a worker can do {job:?}"),
            }
        }
    }

    /// Commits what the decision gives. If another came between, it decides again.
    pub async fn transact<T>(&self, decide: impl Fn(&Facts, &Env) -> Decided<Change<T>>) -> T {
        let mut facts = Facts::default();
        loop {
            let Change { ops, value } = self.resolve(&mut facts, &decide).await.unwrap();
            match self.commit(Commit::of(ops)).await {
                Ok(()) => return value,
                Err(error) => assert!(facts.refused(&error), "{error}"),
            }
        }
    }
}
