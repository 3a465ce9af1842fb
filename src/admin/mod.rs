//! The one control API. The CLI and the dashboard are its clients.

mod doctor;
mod error;
mod keep;
mod outbox;
mod people;
mod runs;
pub mod socket;
mod status;
mod triggers;

use std::convert::Infallible;
use std::sync::Arc;

use axum::Router;
use axum::extract::{DefaultBodyLimit, FromRequestParts};
use axum::http::request::Parts;
use axum::routing::{delete, get, post};

pub use doctor::Examination;
pub use error::ApiError;
pub use outbox::{DeliveryQuery, DeliveryView, Resend};
pub use people::{Choice, MemoryQuery, PauseOrder, TargetKind};
pub use runs::{RunDetail, RunQuery, Words};
pub use status::{AgentSpend, ModelStatus, Overview, TriggerStatus};
pub use triggers::{FireOptions, Fired};

use crate::desk::Desk;

/// Room for a saved mail with its attachments.
const MAX_BODY_BYTES: usize = 64 << 20;

type Shared = axum::extract::State<Arc<Desk>>;
type Reply<T> = Result<axum::Json<T>, ApiError>;

/// It trusts its caller, so whoever serves it must check who that is.
pub fn router(desk: Arc<Desk>) -> Router {
    Router::new()
        .route("/api/status", get(status::overview))
        .route("/api/doctor", post(doctor::examine))
        .route("/api/runs", get(runs::list))
        .route("/api/runs/{id}", get(runs::show))
        .route("/api/runs/{id}/steer", post(runs::steer))
        .route("/api/runs/{id}/cancel", post(runs::cancel))
        .route("/api/runs/{id}/retry", post(runs::retry))
        .route("/api/triggers/{name}/fire", post(triggers::fire))
        .route("/api/approvals", get(people::requests))
        .route("/api/approvals/{id}", post(people::decide))
        .route("/api/pause", post(people::pause))
        .route("/api/resume", post(people::resume))
        .route(
            "/api/agents/{name}/trust-workspace",
            post(people::trust_workspace),
        )
        .route("/api/memory", get(people::memories))
        .route("/api/memory/{id}", delete(people::forget))
        .route("/api/outbox", get(outbox::list))
        .route("/api/outbox/retry", post(outbox::retry))
        .merge(keep::routes())
        .merge(crate::eval::routes())
        .layer(DefaultBodyLimit::max(MAX_BODY_BYTES))
        .with_state(desk)
}

/// Who acts, for the journal.
pub struct Caller(pub String);

impl Caller {
    pub const HEADER: &str = "nightdesk-caller";
}

impl<S: Sync> FromRequestParts<S> for Caller {
    type Rejection = Infallible;

    async fn from_request_parts(request: &mut Parts, _: &S) -> Result<Self, Infallible> {
        let named = request
            .headers
            .get(Self::HEADER)
            .and_then(|name| name.to_str().ok());
        Ok(Self(named.unwrap_or("api").to_owned()))
    }
}
