use std::sync::Arc;

use async_trait::async_trait;
use nightdesk_core::submission::Submission;
use tokio_util::sync::CancellationToken;

use crate::intake::Intake;

/// A trigger that goes looking for its events, as a schedule or a mailbox does.
#[async_trait]
pub trait Source: Send + Sync {
    /// Runs until `stop`. It outlasts every failure, and reports each through the intake.
    /// Of several daemons, only one watches a source at a time.
    async fn watch(&self, intake: Arc<dyn Intake>, stop: CancellationToken);

    /// Tries the source without changing it, and says how to mend what is wrong.
    async fn probe(&self) -> anyhow::Result<()>;
}

/// What firing a trigger by hand gives.
#[derive(Clone, Debug)]
pub enum Sample {
    Events(Vec<Submission>),
    /// What `discover` listed, and what was wrong with the lines that gave no item.
    Listing {
        items: Vec<Submission>,
        faults: Option<String>,
    },
    /// The trigger's own filters turned it away, for this reason.
    Unwanted(String),
}
