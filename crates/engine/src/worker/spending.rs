//! Lets a run's tools spend on models, as a search does on embeddings.

use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::{Context, Result, bail};
use async_trait::async_trait;
use nightdesk_core::{budget::ToolSpending, job::ToolScope, store::StoreError, usage::Usage};
use nightdesk_host::tool::{Budget, RunContext};

use crate::{Components, Decider, Reloads};

#[derive(Clone)]
pub(super) struct Spending {
    decider: Arc<Decider>,
    reloads: Reloads,
    unrecorded: Arc<Mutex<ToolSpending>>,
}

impl Spending {
    pub fn new(decider: Arc<Decider>, reloads: Reloads) -> Self {
        Self {
            decider,
            reloads,
            unrecorded: Arc::default(),
        }
    }

    /// What a tool is handed with each call.
    pub fn context(&self, scope: Arc<ToolScope>, components: &Components) -> RunContext {
        RunContext {
            id: scope.run,
            agent: scope.agent.clone(),
            event: scope.event.clone(),
            workspace: components.files.workspace(&scope.folder),
            untrusted: scope.untrusted,
            audience: scope.audience.clone(),
            reader: scope.reader,
            budget: Arc::new(ToolBudget {
                spending: self.clone(),
                scope,
            }),
        }
    }

    /// What has been spent since the last call.
    pub fn take(&self) -> Option<Usage> {
        Some(std::mem::take(&mut *self.unrecorded()).0).filter(|usage| *usage != Usage::default())
    }

    fn unrecorded(&self) -> MutexGuard<'_, ToolSpending> {
        self.unrecorded
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
    }
}

struct ToolBudget {
    spending: Spending,
    scope: Arc<ToolScope>,
}

#[async_trait]
impl Budget for ToolBudget {
    async fn reserve(&self, estimate: Usage) -> Result<()> {
        let Spending {
            decider, reloads, ..
        } = &self.spending;
        let ops = self.spending.unrecorded().reserve(
            estimate,
            &self.scope,
            &reloads.latest().policy,
            decider.clock.now(),
        );
        match decider
            .write(ops.context("the run's limits leave no room for it")?)
            .await
        {
            Err(StoreError::OverLimit(_)) => bail!("the day's budget leaves no room for it"),
            committed => committed?,
        }
        self.spending.unrecorded().0 += estimate;
        Ok(())
    }

    async fn correct(&self, estimate: Usage, used: Usage) -> Result<()> {
        let decider = &self.spending.decider;
        let ops =
            self.spending
                .unrecorded()
                .correct(estimate, used, &self.scope, decider.clock.now());
        Ok(decider.write(ops).await?)
    }
}

impl fmt::Debug for ToolBudget {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.scope.allowance.fmt(f)
    }
}
