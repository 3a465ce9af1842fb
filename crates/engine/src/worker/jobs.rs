//! Does the jobs that a decision needs.

use std::path::PathBuf;
use std::sync::Arc;

use nightdesk_core::job::{Command, Job, JobError, JobOutput, JobResult, ToolScope};
use nightdesk_core::model_health::Slot;
use nightdesk_host::process::{self, Limits};

use super::locks::{Isolation, IsolationLock, ModelSlots, TakenSlot};
use super::spending::Spending;
use crate::{Components, Decider, links};

pub(super) struct JobRunner {
    agent: String,
    decider: Arc<Decider>,
    models: Arc<ModelSlots>,
    isolation_lock: IsolationLock,
    config_dir: PathBuf,
    spending: Spending,
    slot: Option<TakenSlot>,
    isolation: Option<Isolation>,
}

impl JobRunner {
    pub fn new(
        agent: String,
        decider: Arc<Decider>,
        models: Arc<ModelSlots>,
        isolation_lock: IsolationLock,
        config_dir: PathBuf,
        spending: Spending,
    ) -> Self {
        Self {
            agent,
            decider,
            models,
            isolation_lock,
            config_dir,
            spending,
            slot: None,
            isolation: None,
        }
    }

    pub async fn run(&mut self, job: &Job, components: &Components) -> JobResult {
        match job {
            Job::Command(command) => self.command(command, components).await,
            Job::Files(folder, task) => components.files.perform(folder, task).await,
            Job::Sign(request) => links::sign(&self.decider, request)
                .await
                .map(JobOutput::Text)
                .map_err(JobError::of),
            Job::Permission(event, least) => {
                let permitted = components.forge.permits(event, *least).await;
                permitted.map(JobOutput::Answer)
            }
            Job::Prepare(scope, task) => self.prepare(scope, task, components).await,
            Job::AllTools => match components.tools(&self.agent).await {
                (_, Some(error)) => Err(toolset_error(&error)),
                (tools, None) => Ok(JobOutput::Tools(
                    tools.iter().map(Components::describe).collect(),
                )),
            },
            Job::Tools(names) => {
                let (mut tools, _) = components.tools(&self.agent).await;
                tools.retain(|tool| {
                    names
                        .as_ref()
                        .is_none_or(|names| names.contains(&tool.spec().name))
                });
                Ok(JobOutput::Tools(
                    tools.iter().map(Components::describe).collect(),
                ))
            }
            Job::TakeSlot(chain) => Ok(JobOutput::Slot(self.take_slot(chain, components))),
            Job::Isolate { is_alone } => {
                self.isolation = None;
                self.isolation = Some(match is_alone {
                    true => Isolation::Alone(self.isolation_lock.clone().write_owned().await),
                    false => Isolation::Shared {
                        _guard: self.isolation_lock.clone().read_owned().await,
                    },
                });
                Ok(JobOutput::Nothing)
            }
        }
    }

    /// Frees the model's slot, and lets other runs work again if this one `is_cleared`.
    pub fn give_back(&mut self, is_cleared: bool) {
        self.slot = None;
        self.isolation = match self.isolation.take() {
            Some(Isolation::Alone(guard)) if is_cleared => Some(Isolation::Shared {
                _guard: guard.downgrade(),
            }),
            other => other,
        };
    }

    fn take_slot(&mut self, chain: &[String], components: &Components) -> Slot {
        self.slot = None;
        let limit = |model: &str| components.policy.models.get(model)?.concurrency;
        let slot = self
            .models
            .health()
            .take_slot(chain, limit, self.decider.clock.now());
        if let Slot::Taken { model, .. } = &slot {
            self.slot = Some(TakenSlot {
                slots: self.models.clone(),
                model: model.clone(),
                is_scarce: limit(model).is_some(),
            });
        }
        slot
    }

    async fn command(&self, command: &Command, components: &Components) -> JobResult {
        let limits = Limits {
            time: command.time,
            output: command.output_bytes,
        };
        let cwd = (self.config_dir).join(command.cwd.clone().unwrap_or_default());
        let mut program = process::command(&command.arguments, &cwd);
        if let Some(variables) =
            (command.trigger.as_ref()).and_then(|it| components.variables.get(it))
        {
            program.envs(variables.read().await.map_err(JobError::of)?);
        }
        let finished = process::run(program, command.input().as_bytes(), limits).await;
        Ok(JobOutput::Exit(finished.map_err(JobError::of)?.into()))
    }

    async fn prepare(&self, scope: &ToolScope, task: &str, components: &Components) -> JobResult {
        let (context, mut briefings) = (
            self.spending.context(Arc::new(scope.clone()), components),
            Vec::new(),
        );
        for toolset in components
            .agents
            .get(&self.agent)
            .iter()
            .flat_map(|agent| &agent.toolsets)
        {
            let briefing = toolset.prepare(&context, task).await;
            briefings.push(briefing.map_err(|error| JobError {
                is_outage: toolset.is_outage(&error),
                ..toolset_error(&error)
            })?);
        }
        Ok(JobOutput::Briefings(briefings))
    }
}

fn toolset_error(error: &anyhow::Error) -> JobError {
    JobError {
        login: error.downcast_ref().cloned(),
        ..JobError::of(error)
    }
}
