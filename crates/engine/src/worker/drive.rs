//! One run, from its claim until it waits or ends.

use std::path::PathBuf;
use std::sync::Arc;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use jiff::Timestamp;
use nightdesk_core::env::Env;
use nightdesk_core::facts::{Decided, Facts, Need};
use nightdesk_core::policy::Policy;
use nightdesk_core::step::{self, Effect, EffectResult, Run, Step, Then};
use nightdesk_core::store::StoreError;
use tokio_util::sync::CancellationToken;

use super::committer::{Committer, Observer};
use super::interrupts::{BRIEF, Interrupts};
use super::locks::{IsolationLock, ModelSlots};
use super::{effects::Performer, jobs::JobRunner, spending::Spending};
use crate::{Components, Decider, Reloads};

/// What all of a node's workers share.
#[derive(Clone)]
pub struct Workplace {
    pub decider: Arc<Decider>,
    pub reloads: Reloads,
    pub models: Arc<ModelSlots>,
    pub observer: Observer,
    /// Where hooks and prechecks run.
    pub config_dir: PathBuf,
}

/// Why a worker has let go of a run.
#[derive(Clone, Debug, PartialEq)]
pub enum Halt {
    Parked(Option<Timestamp>),
    Ended,
    Released,
    Store(StoreError),
}

/// Whether a cancel or a shutdown may break a decision off.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Urgency {
    CanWait,
    /// It records something that has happened.
    MustFinish,
}

pub(super) struct Worker {
    pub run: Run,
    workplace: Workplace,
    components: Arc<Components>,
    facts: Facts,
    committer: Committer,
    interrupts: Interrupts,
    jobs: JobRunner,
    spending: Spending,
}

impl Worker {
    pub fn new(
        run: Run,
        workplace: Workplace,
        isolation: IsolationLock,
        interrupts: Interrupts,
        stop: CancellationToken,
    ) -> Self {
        let Workplace {
            decider,
            reloads,
            models,
            observer,
            config_dir,
        } = workplace.clone();
        let spending = Spending::new(decider.clone(), reloads.clone());
        Self {
            jobs: JobRunner::new(
                run.row.agent.clone(),
                decider.clone(),
                models,
                isolation,
                config_dir,
                spending.clone(),
            ),
            committer: Committer {
                decider,
                observer,
                stop,
            },
            components: reloads.latest(),
            facts: Facts::default(),
            run,
            workplace,
            interrupts,
            spending,
        }
    }

    pub async fn work(&mut self) -> Result<Halt, StoreError> {
        loop {
            self.catch_up().await?;
            match self.decide(Urgency::CanWait, step::next).await? {
                Then::Continue | Then::Save => {}
                Then::Do(effects) => self.perform(effects).await?,
                Then::Release => return Ok(Halt::Released),
                Then::Park(wait) => {
                    let has_reloaded =
                        !Arc::ptr_eq(&self.components, &self.workplace.reloads.latest());
                    let missed = wait.missed_signal(has_reloaded, &self.workplace.models.health());
                    self.workplace.decider.write(missed).await?;
                    return Ok(Halt::Parked(wait.until()));
                }
                Then::End(tidying) => {
                    for job in tidying {
                        let _ = self.jobs.run(&job, &self.components).await;
                    }
                    return Ok(Halt::Ended);
                }
            }
        }
    }

    /// Takes in what has happened since the last step.
    async fn catch_up(&mut self) -> Result<(), StoreError> {
        let latest = self.workplace.reloads.latest();
        if !Arc::ptr_eq(&self.components, &latest) {
            (self.components, self.facts) = (latest, Facts::default());
        }
        self.run.has_posts |= self.interrupts.take_notification();
        self.run.must_stop = self.committer.stop.is_cancelled();
        self.jobs.give_back(self.run.is_cleared());
        match self.spending.take() {
            Some(usage) => self.settle(EffectResult::Spent(usage)).await,
            None => Ok(()),
        }
    }

    /// Meets the decision's needs and commits its step. If the store refuses, it decides again.
    pub async fn decide(
        &mut self,
        urgency: Urgency,
        decision: impl Fn(&Run, &Policy, &Facts, &Env) -> Decided<Step>,
    ) -> Result<Then, StoreError> {
        let decider = self.workplace.decider.clone();
        let mut env = decider.env();
        loop {
            let need = match decision(&self.run, &self.components.policy, &self.facts, &env) {
                Err(need) => need,
                Ok(step) => match self
                    .committer
                    .commit(&mut self.run, step, env.now, &mut self.facts)
                    .await?
                {
                    Some(then) => return Ok(then),
                    None => {
                        env = decider.env();
                        continue;
                    }
                },
            };
            if self.run.must_save_before(&need) {
                self.committer.save(&mut self.run).await?;
            }
            match need {
                Need::Repair(error) => return Err(error),
                Need::Load(queries) => self.committer.load(queries, &mut self.facts).await?,
                Need::Do(job) => {
                    let work = self.jobs.run(&job, &self.components);
                    let result = match urgency == Urgency::CanWait && job.can_be_interrupted() {
                        true => self.interrupts.race(BRIEF, work).await,
                        false => Some(work.await),
                    };
                    match result {
                        Some(result) => self.facts.learn_job(*job, result),
                        None if self.committer.stop.is_cancelled() => return self.release().await,
                        None => return Ok(Then::Continue),
                    }
                }
            }
        }
    }

    /// Each result is safe before the next is awaited. An effect that is broken off has none.
    async fn perform(&mut self, effects: Vec<Effect>) -> Result<(), StoreError> {
        let patience = effects
            .iter()
            .filter_map(Effect::grace)
            .max()
            .unwrap_or(BRIEF);
        let performer = Performer {
            agent: self.run.row.agent.clone(),
            components: self.components.clone(),
            models: self.workplace.models.clone(),
            clock: self.workplace.decider.clock.clone(),
            spending: self.spending.clone(),
        };
        let mut running = FuturesUnordered::from_iter(
            effects.into_iter().map(|effect| performer.perform(effect)),
        );
        while let Some(Some(result)) = self.interrupts.race(patience, running.next()).await {
            self.jobs.give_back(false);
            self.settle(result).await?;
            if !running.is_empty() {
                self.committer.save(&mut self.run).await?;
                // What was read before the next result came, such as a taint, may be out of date.
                self.facts = Facts::default();
            }
        }
        Ok(())
    }

    async fn settle(&mut self, result: EffectResult) -> Result<(), StoreError> {
        let settle = |run: &Run, policy: &Policy, facts: &Facts, env: &Env| {
            step::settle(run, &result, policy, facts, env)
        };
        self.decide(Urgency::MustFinish, settle).await.map(drop)
    }

    pub async fn release(&mut self) -> Result<Then, StoreError> {
        let now = self.workplace.decider.clock.now();
        let released = self
            .committer
            .commit(&mut self.run, Step::release(), now, &mut self.facts)
            .await?;
        Ok(released.unwrap_or(Then::Continue))
    }
}
