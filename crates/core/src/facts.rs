//! What a decision knows of the store and the machine.
//!
//! A decision that asks for something unknown stops with a [`Need`]. The engine finds that out and
//! runs the decision again from its start, so the code reads as if it did its own I/O.

use std::collections::HashMap;

use bytes::Bytes;
use serde::de::DeserializeOwned;

use crate::id::RunId;
use crate::job::{Job, JobError, JobOutput, JobResult};
use crate::store::{Delivery, Json, Key, Op, RunRow, Status, StoreError};

#[derive(Clone, Debug)]
pub enum Need {
    Load(Vec<Query>),
    Do(Box<Job>),
    /// No fact would help: something that is stored cannot be read.
    Repair(StoreError),
}

impl From<StoreError> for Need {
    fn from(error: StoreError) -> Self {
        Self::Repair(error)
    }
}

pub type Decided<T> = Result<T, Need>;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Query {
    Document(Key),
    /// The first so many documents under a prefix.
    Scan(Key, usize),
    Run(RunId),
    Children(RunId),
    /// The newest so many runs of a trigger, with this status or with any.
    Runs(String, Option<Status>, usize),
    /// The first so many unfinished runs of a thread.
    Thread(Key, usize),
    /// How many runs of a trigger have not ended.
    Unfinished(String),
    UnfinishedAgents,
    Journal(RunId),
    Inbox(RunId),
    Blob(RunId, String),
    Blobs(RunId),
    Deliveries(RunId),
}

#[derive(Clone, Debug)]
pub enum Loaded {
    Document(Option<Json>),
    Documents(Vec<(Key, Json)>),
    Rows(Vec<RunRow>),
    Ids(Vec<RunId>),
    Count(u64),
    Names(Vec<String>),
    Texts(Vec<Json>),
    Blob(Option<Bytes>),
    Blobs(HashMap<String, Bytes>),
    Deliveries(Vec<Delivery>),
}

impl Query {
    /// Whether its answer is another once `op` is committed.
    pub fn is_changed_by(&self, op: &Op) -> bool {
        match (self, op) {
            (
                Self::Document(own),
                Op::Put { key, .. } | Op::Delete(key) | Op::Count { key, .. },
            ) => own == key,
            (Self::Blob(owner, own), Op::PutBlob { run, name, .. }) => owner == run && own == name,
            (Self::Run(_) | Self::Children(_), Op::Enqueue(_))
            | (Self::Inbox(_), Op::Consume(_)) => true,
            _ => false,
        }
    }
}

#[derive(Default)]
pub struct Facts {
    loaded: HashMap<Query, Loaded>,
    jobs: Vec<(Job, JobResult)>,
    refusal: Option<StoreError>,
}

/// The answer to a query or a job, in the variant that it must have.
macro_rules! variant {
    ($value:expr, $variant:path) => {
        match $value {
            $variant(inner) => inner,
            other => return Err($crate::facts::mismatch(other)),
        }
    };
}

/// The output of a job, or its error.
macro_rules! output {
    ($facts:expr, $job:expr, $variant:ident) => {
        match $facts.job($job)? {
            Ok(output) => Ok($crate::facts::variant!(
                output,
                $crate::job::JobOutput::$variant
            )),
            Err(error) => Err(error),
        }
    };
}

pub(crate) use {output, variant};

pub(crate) fn mismatch(answer: &dyn std::fmt::Debug) -> Need {
    Need::Repair(StoreError::Unreadable(format!(
        "the engine gave the wrong kind of answer: {answer:?}"
    )))
}

impl Facts {
    pub fn learn(&mut self, query: Query, answer: Loaded) {
        self.loaded.insert(query, answer);
    }

    pub fn learn_job(&mut self, job: Job, result: JobResult) {
        self.jobs.push((job, result));
    }

    /// Takes in why the store refused a commit. True if deciding again may help.
    pub fn refused(&mut self, error: &StoreError) -> bool {
        self.loaded.clear();
        self.refusal = Some(error.clone());
        use StoreError::{Conflict, Ended, InboxNotEmpty, NoSuchRun, OverLimit};
        matches!(
            error,
            Conflict(_) | OverLimit(_) | InboxNotEmpty | Ended(_) | NoSuchRun(_)
        )
    }

    /// Keeps what still holds after a step that took no time and made these writes.
    pub fn outlast(&mut self, ops: &[Op]) {
        self.loaded.retain(|query, _| {
            matches!(query, Query::Document(_)) && !ops.iter().any(|op| query.is_changed_by(op))
        });
        if self.jobs.iter().any(|(job, _)| job.is_slow()) {
            self.loaded.clear();
        }
        self.jobs.retain(|(job, _)| matches!(job, Job::Tools(_)));
        self.refusal = None;
    }

    /// Why the last try at this decision was refused. Some decisions write first, and only look
    /// if that fails.
    pub fn refusal(&self) -> Option<&StoreError> {
        self.refusal.as_ref()
    }

    /// Asks for many things in one trip.
    pub fn require(&self, queries: impl IntoIterator<Item = Query>) -> Decided<()> {
        let missing = Vec::from_iter(
            queries
                .into_iter()
                .filter(|it| !self.loaded.contains_key(it)),
        );
        if missing.is_empty() {
            Ok(())
        } else {
            Err(Need::Load(missing))
        }
    }

    fn get(&self, query: Query) -> Decided<&Loaded> {
        self.loaded
            .get(&query)
            .ok_or_else(|| Need::Load(vec![query]))
    }

    pub fn job(&self, job: Job) -> Decided<Result<&JobOutput, &JobError>> {
        let known = self.jobs.iter().find(|(done, _)| *done == job);
        known
            .map(|(_, result)| result.as_ref())
            .ok_or_else(|| Need::Do(Box::new(job)))
    }

    pub fn raw(&self, key: &Key) -> Decided<Option<&Json>> {
        Ok(variant!(self.get(Query::Document(key.clone()))?, Loaded::Document).as_ref())
    }

    pub fn all_raw(&self, keys: &[Key]) -> Decided<Vec<Option<&Json>>> {
        self.require(keys.iter().cloned().map(Query::Document))?;
        keys.iter().map(|key| self.raw(key)).collect()
    }

    pub fn document<T: DeserializeOwned>(&self, key: &Key) -> Decided<Option<T>> {
        Ok(self.raw(key)?.map(Json::parse).transpose()?)
    }

    /// Has a commit refused unless the document is still as the decision found it.
    pub fn unchanged(&self, key: &Key) -> Decided<Op> {
        Ok(Op::Expect {
            key: key.clone(),
            value: self.raw(key)?.cloned(),
        })
    }

    pub fn scan(&self, prefix: Key, limit: usize) -> Decided<&[(Key, Json)]> {
        Ok(variant!(
            self.get(Query::Scan(prefix, limit))?,
            Loaded::Documents
        ))
    }

    pub fn rows(&self, query: Query) -> Decided<&[RunRow]> {
        Ok(variant!(self.get(query)?, Loaded::Rows))
    }

    pub fn run(&self, id: RunId) -> Decided<Option<&RunRow>> {
        Ok(self.rows(Query::Run(id))?.first())
    }

    pub fn is_unfinished(&self, id: RunId) -> Decided<bool> {
        Ok(self.run(id)?.is_some_and(|row| !row.status.has_ended()))
    }

    pub fn thread(&self, thread: &Key, limit: usize) -> Decided<&[RunId]> {
        Ok(variant!(
            self.get(Query::Thread(thread.clone(), limit))?,
            Loaded::Ids
        ))
    }

    pub fn unfinished(&self, trigger: &str) -> Decided<u64> {
        Ok(*variant!(
            self.get(Query::Unfinished(trigger.to_owned()))?,
            Loaded::Count
        ))
    }

    pub fn unfinished_agents(&self) -> Decided<&[String]> {
        Ok(variant!(self.get(Query::UnfinishedAgents)?, Loaded::Names))
    }

    pub fn journal(&self, run: RunId) -> Decided<&[Json]> {
        Ok(variant!(self.get(Query::Journal(run))?, Loaded::Texts))
    }

    pub fn inbox(&self, run: RunId) -> Decided<&[Json]> {
        Ok(variant!(self.get(Query::Inbox(run))?, Loaded::Texts))
    }

    pub fn blob(&self, owner: RunId, name: &str) -> Decided<Option<&Bytes>> {
        Ok(variant!(self.get(Query::Blob(owner, name.to_owned()))?, Loaded::Blob).as_ref())
    }

    pub fn blobs(&self, owner: RunId) -> Decided<&HashMap<String, Bytes>> {
        Ok(variant!(self.get(Query::Blobs(owner))?, Loaded::Blobs))
    }

    pub fn deliveries(&self, run: RunId) -> Decided<&[Delivery]> {
        Ok(variant!(
            self.get(Query::Deliveries(run))?,
            Loaded::Deliveries
        ))
    }
}
