//! The one thread that touches sled. It takes all the calls that are waiting, answers the reads,
//! stages the writes, and answers those after one shared sync. So no call sees an unsynced commit.

use std::sync::{Arc, OnceLock, mpsc};

use nightdesk_core::store::StoreError;
use nightdesk_host::store::Wakeups;
use tokio::sync::oneshot;

use super::disk::Durability;
use super::folder::Folder;
use super::state::State;
use crate::edit::LeaseEnd;
use crate::stored::Result;

const MAX_GROUP: usize = 512;

type Answer = Box<dyn FnOnce()>;
type Look = dyn FnOnce(&mut Folder, &mut State) + Send;

enum Job {
    Read(Box<Look>),
    Write(Box<dyn FnOnce(&mut State) -> Answer + Send>),
    /// The sender is dropped once the folder is free.
    Close(oneshot::Sender<()>),
}

pub struct Writer {
    jobs: mpsc::Sender<Job>,
    /// Why the thread has stopped.
    stopped: Arc<OnceLock<String>>,
}

impl Writer {
    pub fn start(folder: Folder, state: State, wakeups: Arc<Wakeups>) -> std::io::Result<Self> {
        let (jobs, waiting) = mpsc::channel();
        let stopped = Arc::new(OnceLock::new());
        let thread = Thread {
            waiting,
            stopped: stopped.clone(),
            wakeups,
            state,
            folder,
        };
        let builder = std::thread::Builder::new().name("store".to_owned());
        builder.spawn(|| thread.serve())?;
        Ok(Self { jobs, stopped })
    }

    /// `work` sees only what is synced, and must stage nothing.
    pub async fn read<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut State) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.tend(|_, state| work(state)).await
    }

    /// Like [`Self::read`], for work on the files that leaves the values as they are.
    pub async fn tend<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Folder, &mut State) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (reply, answer) = oneshot::channel();
        let job = Job::Read(Box::new(|folder, state| {
            drop(reply.send(work(folder, state)));
        }));
        self.call(job, answer).await
    }

    /// Even a refusal waits for the sync, because it may be due to another write of the group.
    pub async fn write<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut State) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (reply, answer) = oneshot::channel();
        let job = Job::Write(Box::new(|state| {
            let result = work(state);
            Box::new(|| drop(reply.send(result)))
        }));
        self.call(job, answer).await
    }

    pub async fn close(&self) {
        let (done, closed) = oneshot::channel();
        drop(self.jobs.send(Job::Close(done)));
        let _ = closed.await;
    }

    async fn call<T>(&self, job: Job, answer: oneshot::Receiver<Result<T>>) -> Result<T> {
        drop(self.jobs.send(job));
        answer.await.unwrap_or_else(|_| {
            let crashed = || "the store has crashed; restart nightdesk".to_owned();
            Err(StoreError::Failing(
                self.stopped.get().cloned().unwrap_or_else(crashed),
            ))
        })
    }
}

struct Thread {
    /// First, so that callers are answered before sled is shut, which may be slow.
    waiting: mpsc::Receiver<Job>,
    stopped: Arc<OnceLock<String>>,
    wakeups: Arc<Wakeups>,
    state: State,
    folder: Folder,
}

impl Thread {
    fn serve(mut self) {
        let mut closers = Vec::new();
        while closers.is_empty()
            && let Ok(first) = self.waiting.recv()
        {
            let (mut reads, mut writes) = (Vec::new(), Vec::new());
            for job in std::iter::once(first).chain(self.waiting.try_iter().take(MAX_GROUP)) {
                match job {
                    Job::Read(read) => reads.push(read),
                    Job::Write(write) => writes.push(write),
                    Job::Close(done) => closers.push(done),
                }
            }
            let mut reads = reads.into_iter();
            while self.folder.failure.is_none()
                && let Some(read) = reads.next()
            {
                read(&mut self.folder, &mut self.state);
            }
            let mut answers = Vec::new();
            if self.folder.failure.is_none() {
                answers.extend(writes.drain(..).map(|write| write(&mut self.state)));
                if let Err(error) = self.finish_group(!closers.is_empty()) {
                    self.folder.fail_on_write(&error);
                }
            }
            // The reason must be there before a caller finds that no answer will come.
            if let Some(reason) = self.folder.failure.take() {
                tracing::error!("{reason}");
                self.stopped.get_or_init(|| reason);
                drop(self.waiting);
                return;
            }
            answers.into_iter().for_each(|answer| answer());
        }
        self.stopped
            .get_or_init(|| "the store is closed".to_owned());
        drop((self.waiting, self.state));
        self.folder.release();
    }

    fn finish_group(&mut self, is_last: bool) -> anyhow::Result<()> {
        if is_last {
            self.state.revoke_leases(LeaseEnd::Orderly)?;
            self.state.group.durability = Durability::Recorded;
        }
        let group = std::mem::take(&mut self.state.group);
        self.folder.write(&mut self.state.disk, group.durability)?;
        if is_last {
            self.state.disk.log.trim()?;
        }
        for notification in group.notifications {
            notification.send(&self.wakeups);
        }
        Ok(())
    }
}
