//! What the engine asks of a service that hosts repositories.

use async_trait::async_trait;
use nightdesk_core::{event::Event, job::JobError, permission::Permission};

/// Begins the hidden comment in all that nightdesk writes on a forge. With a personal token, it is
/// the only thing that tells the daemon's words from its owner's.
pub const MARKER: &str = "<!-- nightdesk";

#[async_trait]
pub trait Forge: Send + Sync {
    /// Whether the event's sender has at least this permission in the event's repository.
    async fn permits(&self, event: &Event, least: Permission) -> Result<bool, JobError>;
}
