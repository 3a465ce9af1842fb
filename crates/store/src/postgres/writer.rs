//! Makes one transaction of all the tasks that are waiting on this node.

use std::sync::Arc;

use nightdesk_core::store::{Claim, StoreError, Turn};
use nightdesk_host::clock::Clock;
use nightdesk_host::task;
use tokio::sync::{mpsc, oneshot};

use super::database::{Database, Failure};
use super::load::Loaded;
use super::save;
use super::task::{Needs, Task, Wanted};
use crate::edit::Edit;
use crate::fairness::Rotation;
use crate::stored::Result;

const MAX_GROUP: usize = 128;

/// The leases that a task gave.
type Answer = Result<Vec<Claim>>;
type Job = (Task, oneshot::Sender<Answer>);

#[derive(Clone)]
pub struct Writer(mpsc::UnboundedSender<Job>);

impl Writer {
    pub fn start(database: Arc<Database>, clock: Arc<dyn Clock>) -> Self {
        let (jobs, mut waiting) = mpsc::unbounded_channel();
        task::spawn(async move {
            let (mut group, mut rotation) = (Vec::new(), Rotation::default());
            while waiting.recv_many(&mut group, MAX_GROUP).await > 0 {
                let (tasks, replies): (Vec<_>, Vec<oneshot::Sender<_>>) = group.drain(..).unzip();
                let answers = answer(&database, clock.as_ref(), &mut rotation, &tasks).await;
                for (reply, answer) in replies.into_iter().zip(answers) {
                    drop(reply.send(answer));
                }
            }
        });
        Self(jobs)
    }

    pub async fn submit(&self, task: Task) -> Answer {
        let (reply, answer) = oneshot::channel();
        drop(self.0.send((task, reply)));
        let crashed = || StoreError::Failing("the store has crashed; restart nightdesk".to_owned());
        answer.await.unwrap_or_else(|_| Err(crashed()))
    }
}

async fn answer(
    database: &Database,
    clock: &dyn Clock,
    rotation: &mut Rotation,
    tasks: &[Task],
) -> Vec<Answer> {
    match transact(database, clock, rotation, tasks).await {
        Ok(answers) => answers,
        Err(failure) if failure.is_worth_splitting => {
            let mut answers = Vec::new();
            for task in tasks.chunks(1) {
                let alone = transact(database, clock, rotation, task).await;
                answers.extend(alone.unwrap_or_else(|failure| vec![Err(failure.error)]));
            }
            answers
        }
        Err(failure) => vec![Err(failure.error); tasks.len()],
    }
}

async fn transact(
    database: &Database,
    clock: &dyn Clock,
    rotation: &mut Rotation,
    tasks: &[Task],
) -> Result<Vec<Answer>, Failure> {
    let mut needs = Needs::default();
    tasks.iter().for_each(|task| needs.add(task));
    let session = database.session().await?;
    let mut loaded = Loaded::begin(&session, tasks, &needs).await?;
    let answers = Vec::from_iter(
        tasks
            .iter()
            .map(|task| perform(&mut loaded, clock, rotation, task.clone())),
    );
    session
        .send(&save::queries(loaded, needs.imported_number.is_some()))
        .await?;
    session.finish();
    Ok(answers)
}

fn perform(loaded: &mut Loaded, clock: &dyn Clock, rotation: &mut Rotation, task: Task) -> Answer {
    let (mut claims, mut claimer) = (Vec::new(), None);
    let offers = match &task {
        Task::Claim(Wanted::Fairest { max, .. }, _) => {
            Vec::from_iter(std::iter::from_fn(|| loaded.offers.take(rotation)).take(*max))
        }
        _ => Vec::new(),
    };
    let mut edit = Edit::new(loaded, clock.now());
    match task {
        Task::Commit(commit) => edit.commit(commit)?,
        Task::Import(items) => items.into_iter().try_for_each(|item| edit.import(item))?,
        Task::Wake(runs) => runs.into_iter().try_for_each(|run| edit.wake_if_due(run))?,
        Task::Revoke(leases, end) => leases
            .into_iter()
            .try_for_each(|lease| edit.revoke(lease, end))?,
        Task::Claim(wanted, holder) => {
            let (runs, turn) = match wanted {
                Wanted::Fairest { .. } => (offers, Turn::Respect),
                Wanted::One(run, turn) => (vec![run], turn),
            };
            for run in runs {
                claims.extend(edit.claim(run, turn)?);
            }
            claimer = Some(holder);
        }
    }
    let changes = edit.into_changes();
    loaded.absorb(changes, claimer);
    Ok(claims)
}
