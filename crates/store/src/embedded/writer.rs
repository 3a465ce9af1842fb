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

enum Job {
    Read(Box<dyn FnOnce(&mut State) + Send>),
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
        let (reply, answer) = oneshot::channel();
        let job = Job::Read(Box::new(|state| drop(reply.send(work(state)))));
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
            let mut writes = Vec::new();
            for job in std::iter::once(first).chain(self.waiting.try_iter().take(MAX_GROUP)) {
                match job {
                    Job::Read(read) => read(&mut self.state),
                    Job::Write(write) => writes.push(write),
                    Job::Close(done) => closers.push(done),
                }
            }
            let answers: Vec<_> = writes
                .into_iter()
                .map(|write| write(&mut self.state))
                .collect();
            if let Err(error) = self.finish_group(!closers.is_empty()) {
                // What a failed write or sync has left on the disk is known only after recovery.
                let reason = format!(
                    "cannot write to the store: {error}; mend that, then restart nightdesk"
                );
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
        for notification in group.notifications {
            notification.send(&self.wakeups);
        }
        Ok(())
    }
}
