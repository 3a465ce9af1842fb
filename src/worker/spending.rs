//! What a run's tools spend on models, as a search does on embeddings.

use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::{Result, bail, ensure};
use async_trait::async_trait;
use nightdesk_core::run::Allowance;
use nightdesk_core::store::StoreError;
use nightdesk_core::usage::{Usage, Usd};
use nightdesk_host::tool::Budget;

use super::budget::Purse;
use crate::desk::Desk;

/// What has been spent and is not yet in the journal.
#[derive(Clone, Default)]
pub(super) struct Tally(Arc<Mutex<Usage>>);

impl Tally {
    pub fn take(&self) -> Usage {
        std::mem::take(&mut *self.usage())
    }

    fn usage(&self) -> MutexGuard<'_, Usage> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub(super) struct ToolBudget {
    pub desk: Arc<Desk>,
    pub agent: String,
    /// The agents above it.
    pub payers: Vec<String>,
    pub allowance: Allowance,
    pub tally: Tally,
}

impl ToolBudget {
    fn purse(&self) -> Purse<'_> {
        Purse {
            agent: &self.agent,
            above: &self.payers,
            at: self.desk.now(),
        }
    }
}

#[async_trait]
impl Budget for ToolBudget {
    async fn reserve(&self, estimate: Usage) -> Result<()> {
        let left = self.allowance.less(*self.tally.usage());
        ensure!(
            estimate.tokens() <= left.tokens && left.usd.is_none_or(|usd| estimate.usd <= usd),
            "the run's limits leave no room for it"
        );
        let mut ops = self.purse().reserve(&self.desk.parts().config, estimate);
        ops.extend(self.purse().settle(estimate, estimate));
        match self.desk.commit(ops).await {
            Err(StoreError::OverLimit(_)) => bail!("the day's budget leaves no room for it"),
            committed => committed?,
        }
        *self.tally.usage() += estimate;
        Ok(())
    }

    async fn correct(&self, estimate: Usage, used: Usage) -> Result<()> {
        {
            let mut tally = self.tally.usage();
            *tally += used;
            tally.input_tokens = tally.input_tokens.saturating_sub(estimate.input_tokens);
            tally.usd = Usd(tally.usd.0 - estimate.usd.0);
        }
        let ops = self.purse().correct(estimate, estimate, used);
        Ok(self.desk.commit(ops).await?)
    }
}

impl fmt::Debug for ToolBudget {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.allowance.fmt(f)
    }
}
