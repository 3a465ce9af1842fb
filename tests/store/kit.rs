//! A store of either kind, and short ways to fill it.

use std::collections::BTreeMap;
use std::fs;
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use jiff::Timestamp;
use nightdesk_core::event::Outcome;
use nightdesk_core::id::RunId;
use nightdesk_core::store::{
    Commit, Delivery, DeliveryId, DeliveryState, Holder, Json, Key, Lease, NewRun, Op, RunRow,
    StoreError, Turn,
};
use nightdesk_host::clock::Clock;
use nightdesk_host::store::{Item, Store};
use nightdesk_store::backup::{self, Checked, Summary};
use nightdesk_store::{Location, OpenError};
use tempfile::TempDir;

use super::postgres::fresh_database;
use crate::support::{TestClock, eventually};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Sled,
    Postgres,
}

/// Makes a test for each back end out of each named `async fn(Kind)`.
macro_rules! on_both {
    ($($test:ident),* $(,)?) => {
        on_both!(@on sled, Sled, $($test)*);
        on_both!(@on postgres, Postgres, $($test)*);
    };
    (@on $module:ident, $kind:ident, $($test:ident)*) => {
        mod $module {
            $(
                #[tokio::test(flavor = "multi_thread", worker_threads = 2)]
                async fn $test() {
                    super::$test(crate::store::kit::Kind::$kind).await;
                }
            )*
        }
    };
}
pub(crate) use on_both;

pub struct Kit {
    pub store: Arc<dyn Store>,
    pub clock: Arc<TestClock>,
    pub location: Location,
    pub dir: Arc<TempDir>,
}

impl Deref for Kit {
    type Target = dyn Store;

    fn deref(&self) -> &Self::Target {
        self.store.as_ref()
    }
}

impl Kit {
    pub async fn new(kind: Kind) -> Self {
        match kind {
            Kind::Sled => Self::at(|dir| Location::Folder(dir.path().join("store"))).await,
            Kind::Postgres => Self::on(&fresh_database().await).await,
        }
    }

    pub async fn on(url: &str) -> Self {
        Self::at(|_| Location::Database(url.to_owned())).await
    }

    pub async fn at(locate: impl FnOnce(&TempDir) -> Location) -> Self {
        let dir = Arc::new(TempDir::new().unwrap());
        let location = locate(&dir);
        let clock = TestClock::at("2027-01-01T00:00:00.123456789Z");
        Self {
            store: nightdesk_store::open(&location, clock.clone())
                .await
                .unwrap(),
            clock,
            location,
            dir,
        }
    }

    pub async fn restart(self) -> Self {
        self.close().await;
        let store = self.reopen().await.unwrap();
        Self { store, ..self }
    }

    /// Goes on from what a killed process would leave: a copy of the files made while the store is
    /// open, or a database whose connections end without a word.
    pub async fn crash(self) -> Self {
        if let Location::Database(_) = &self.location {
            drop(self.store);
            let store = nightdesk_store::open(&self.location, self.clock.clone()).await;
            return Self {
                store: store.unwrap(),
                ..self
            };
        }
        self.put_back(&self.kill().await);
        self.restart().await
    }

    pub fn folder(&self) -> PathBuf {
        match &self.location {
            Location::Folder(folder) => folder.clone(),
            Location::Database(_) => panic!("a database has no folder"),
        }
    }

    /// Closes a folder, and gives the files that a kill would have left in its place.
    pub async fn kill(&self) -> Files {
        // sled's own threads may be writing, and a kill would stop them all at one instant.
        let files = eventually("the files to hold still", async || {
            Some(files_in(&self.folder())).filter(|files| *files == files_in(&self.folder()))
        })
        .await;
        self.close().await;
        files
    }

    pub fn put_back(&self, files: &Files) {
        fs::remove_dir_all(self.folder()).unwrap();
        write_files(files, &self.folder());
    }

    pub fn with(&self, store: Arc<dyn Store>) -> Self {
        Self {
            store,
            clock: self.clock.clone(),
            location: self.location.clone(),
            dir: self.dir.clone(),
        }
    }

    /// Opens a closed store. A child that another test forks can keep its lock for a moment.
    pub async fn reopen(&self) -> Result<Arc<dyn Store>, OpenError> {
        eventually("the folder's lock", async || {
            let opened = nightdesk_store::open(&self.location, self.clock.clone()).await;
            Some(opened).filter(|opened| !matches!(opened, Err(OpenError::InUse)))
        })
        .await
    }

    pub fn after(&self, seconds: u64) -> Timestamp {
        self.clock.now() + Duration::from_secs(seconds)
    }

    pub fn pass(&self, seconds: u64) {
        self.clock.advance(Duration::from_secs(seconds));
    }

    pub async fn attempt(&self, ops: impl Into<Vec<Op>>) -> Result<(), StoreError> {
        self.commit(Commit::of(ops)).await
    }

    pub async fn apply(&self, ops: impl Into<Vec<Op>>) {
        self.attempt(ops).await.unwrap();
    }

    pub async fn under(&self, lease: Lease, ops: impl Into<Vec<Op>>) {
        self.commit(Commit::under(lease, ops)).await.unwrap();
    }

    pub async fn enqueue(&self, runs: impl IntoIterator<Item = NewRun>) {
        self.apply(Vec::from_iter(runs.into_iter().map(Op::Enqueue)))
            .await;
    }

    /// Claims for the agents `a` and `b`.
    pub async fn leases(&self, max: usize) -> Vec<Lease> {
        let claims = self
            .claim(&["a".to_owned(), "b".to_owned()], max)
            .await
            .unwrap();
        claims.runs.iter().map(|claim| claim.lease).collect()
    }

    pub async fn claimed(&self, max: usize) -> Vec<u128> {
        self.leases(max)
            .await
            .iter()
            .map(|lease| lease.run.0)
            .collect()
    }

    pub async fn seize(&self, id: u128) -> Lease {
        let claim = self.claim_one(RunId(id), Turn::Ignore).await.unwrap();
        claim.unwrap().lease
    }

    pub async fn start(&self, run: NewRun) -> Lease {
        let id = run.id.0;
        self.enqueue([run]).await;
        self.seize(id).await
    }

    pub async fn complete(&self, run: NewRun, outcome: Outcome) {
        self.under(self.start(run).await, [finish(outcome)]).await;
    }

    pub async fn row(&self, id: u128) -> RunRow {
        self.run(RunId(id)).await.unwrap().unwrap()
    }

    pub async fn value(&self, name: &str) -> Option<Json> {
        self.raw_document(&key(name)).await.unwrap()
    }

    /// Prunes until nothing is left to prune, of what ended before now.
    pub async fn prune_all(&self) {
        while self.prune(self.after(0)).await.unwrap() > 0 {}
    }

    pub async fn restore(&self, file: &Path, extra: Vec<Op>) -> anyhow::Result<Summary> {
        backup::restore(&**self, Checked::open(file).await?, extra).await
    }

    pub async fn has_blobs(&self, owner: u128) -> bool {
        !self.blobs(RunId(owner)).await.unwrap().is_empty()
    }

    pub async fn items(&self) -> Vec<Item> {
        let (sender, mut receiver) = tokio::sync::mpsc::channel(4);
        let mut items = Vec::new();
        let receive = async { while receiver.recv_many(&mut items, 4).await > 0 {} };
        tokio::join!(self.export(sender), receive).0.unwrap();
        items
    }

    /// Pending on the channel `ops`, and due now.
    pub fn delivery(&self, id: &str) -> Delivery {
        Delivery {
            id: DeliveryId(id.to_owned()),
            run: None,
            channel: "ops".to_owned(),
            state: DeliveryState::Pending,
            due: self.after(0),
            created: self.after(0),
            attempts: 0,
            parts_sent: 0,
            last_error: None,
            message: json(id),
        }
    }

    pub async fn claimed_deliveries(&self, max: usize) -> Vec<String> {
        let due = self.claim_deliveries("ops", max).await.unwrap();
        due.deliveries
            .into_iter()
            .map(|delivery| delivery.id.0)
            .collect()
    }
}

/// Relative paths and their contents; a folder has none.
pub type Files = BTreeMap<PathBuf, Option<Bytes>>;

pub fn files_in(folder: &Path) -> Files {
    let entries = walkdir::WalkDir::new(folder).min_depth(1).into_iter();
    let paths = entries.map(|entry| entry.unwrap().into_path());
    let read = |path: PathBuf| {
        let content = fs::read(&path).ok().map(Bytes::from);
        (path.strip_prefix(folder).unwrap().to_owned(), content)
    };
    paths.map(read).collect()
}

pub fn write_files(files: &Files, folder: &Path) {
    fs::create_dir_all(folder).unwrap();
    for (name, content) in files {
        match content {
            Some(content) => fs::write(folder.join(name), content).unwrap(),
            None => fs::create_dir(folder.join(name)).unwrap(),
        }
    }
}

/// Of the agent `a` and the trigger `hook`.
pub fn run(id: u128) -> NewRun {
    NewRun {
        id: RunId(id),
        agent: "a".to_owned(),
        trigger: "hook".to_owned(),
        thread: None,
        parent: None,
        title: format!("Run {id}"),
        is_dry: false,
        not_before: None,
        records: vec![json("start")],
    }
}

pub fn threaded(id: u128, thread: &str) -> NewRun {
    NewRun {
        thread: Some(key(thread)),
        ..run(id)
    }
}

pub fn json(value: impl serde::Serialize) -> Json {
    Json::of(&value)
}

/// `key("a/b")` has two parts.
pub fn key(path: &str) -> Key {
    let mut parts = path.split('/');
    let kind = Key::new(parts.next().unwrap());
    parts.fold(kind, Key::and)
}

pub fn finish(outcome: Outcome) -> Op {
    Op::Finish {
        outcome,
        reason: "over".to_owned(),
    }
}

pub fn park(until: Option<Timestamp>, signal: Option<&str>) -> Op {
    Op::Park {
        until,
        signal: signal.map(key),
        reason: "resting".to_owned(),
    }
}

pub fn post(id: u128, message: &str) -> Op {
    Op::Post {
        run: RunId(id),
        message: json(message),
    }
}

pub fn put(name: &str, value: impl serde::Serialize) -> Op {
    Op::put(key(name), &value, None)
}

pub fn count(name: &str, by: i64, limit: Option<i64>) -> Op {
    Op::Count {
        key: key(name),
        by,
        limit,
        expires: None,
    }
}

pub fn blob(id: u128, name: &str, content: Vec<u8>) -> Op {
    Op::PutBlob {
        run: RunId(id),
        name: name.to_owned(),
        content: content.into(),
    }
}

pub fn hold(owner: u128, by: u128) -> Op {
    Op::Hold {
        owner: RunId(owner),
        by: Holder::Run(RunId(by)),
    }
}

pub fn hold_until(owner: u128, time: Timestamp) -> Op {
    Op::Hold {
        owner: RunId(owner),
        by: Holder::Until(time),
    }
}

pub fn noise(length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    fastrand::Rng::with_seed(length as u64).fill(&mut bytes);
    bytes
}
