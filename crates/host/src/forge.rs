//! What the engine asks of a service that hosts repositories.

use async_trait::async_trait;
use nightdesk_core::{event::Event, job::JobError, permission::Permission};

#[async_trait]
pub trait Forge: Send + Sync {
    /// Whether the event's sender has at least this permission in the event's repository.
    async fn permits(&self, event: &Event, least: Permission) -> Result<bool, JobError>;
}
