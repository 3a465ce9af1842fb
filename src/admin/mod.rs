//! The one control API. The CLI and the dashboard are its clients.

pub mod access;
mod choices;
pub mod config_files;
pub mod days;
mod doctor;
mod eval;
mod keep;
mod logins;
mod mail_trial;
mod openapi;
pub(crate) mod outbox;
pub(crate) mod people;
pub(crate) mod prompt;
pub(crate) mod runs;
pub mod socket;
mod status;
pub(crate) mod triggers;

use std::convert::Infallible;
use std::sync::Arc;

use axum::Router;
use axum::extract::{DefaultBodyLimit, FromRequestParts};
use axum::http::request::Parts;
use axum::routing::{get, post};

use self::openapi::{Route, Verb, route};
use crate::api_error::ApiError;
use crate::app::App;

pub use doctor::Examination;

pub use mail_trial::{MAX_TRIED_MAILS, TriedMail};
pub use outbox::{DeliveryQuery, DeliveryView, Resend};
pub use people::{Choice, MemoryQuery, PauseOrder, TargetKind};
pub use runs::{RunDetail, RunQuery, Words};
pub use status::{AgentSpend, ModelStatus, Overview, TriggerStatus};
pub use triggers::{FireOptions, Fired};

/// Room for a saved mail with its attachments.
pub(crate) const MAX_BODY_BYTES: usize = 64 << 20;

pub(crate) type Shared = axum::extract::State<Arc<App>>;
pub(crate) type Reply<T> = Result<axum::Json<T>, ApiError>;

/// For the control socket. It trusts its caller, and has routes that the network must not reach.
pub fn router(app: Arc<App>) -> Router {
    shared_routes()
        .merge(keep::routes())
        .merge(eval::routes())
        .route(
            "/api/triggers/{name}/try",
            post(mail_trial::try_saved).layer(DefaultBodyLimit::max(MAX_BODY_BYTES)),
        )
        .route(
            "/api/triggers/{name}/try-newest",
            post(mail_trial::try_newest),
        )
        .route("/api/logins/{part}/address", post(logins::address))
        .route("/api/logins/{part}/grant", post(logins::redeem))
        .route("/api/login-link", post(access::login_link))
        .route("/api/token", get(access::show_token))
        .with_state(app)
}

/// They trust their caller, so whoever serves them must check who that is.
pub fn shared_routes() -> Router<Arc<App>> {
    let add = |router: Router<_>, route: Route| router.route(route.path, route.handler);
    routes()
        .into_iter()
        .fold(Router::new(), add)
        .route("/api/openapi.json", get(async || axum::Json(openapi())))
        .layer(DefaultBodyLimit::max(MAX_BODY_BYTES))
}

pub fn openapi() -> serde_json::Value {
    openapi::document(&routes())
}

#[rustfmt::skip]
fn routes() -> Vec<Route> {
    use Verb::{Delete, Get, Post};
    vec![
        route(Get, "/api/status", status::overview, "Show health, backlog and today's spend"),
        route(Get, "/api/days", status::days, "List each day's runs and spend, oldest first"),
        route(Post, "/api/doctor", doctor::examine, "Try each model, source, channel and tool"),
        route(Get, "/api/runs", runs::list, "List runs, newest first"),
        route(Get, "/api/runs/{id}", runs::show, "Show a run with its journal, children and deliveries"),
        route(Get, "/api/runs/{id}/prompts/{index}", prompt::show, "Show what the model was sent at an `asking` record"),
        route(Post, "/api/runs/{id}/steer", runs::steer, "Give a run an instruction for its next turn"),
        route(Post, "/api/runs/{id}/cancel", runs::cancel, "Cancel a run and its children"),
        route(Post, "/api/runs/{id}/retry", runs::retry, "Resume an ended run with fresh limits"),
        route(Post, "/api/triggers/{name}/fire", triggers::fire, "Fire a trigger now"),
        route(Get, "/api/approvals", people::requests, "List what waits for a person"),
        route(Post, "/api/approvals/{id}", people::decide, "Approve, deny or answer"),
        route(Post, "/api/pause", people::pause, "Hold the runs of a trigger, an agent or a thread"),
        route(Post, "/api/resume", people::resume, "Let held runs go"),
        route(Post, "/api/agents/{name}/trust-workspace", people::trust_workspace, "Vouch for an agent's lasting workspace"),
        route(Get, "/api/memory", people::memories, "List what agents remember"),
        route(Delete, "/api/memory/{id}", people::forget, "Erase a memory"),
        route(Get, "/api/outbox", outbox::list, "List deliveries, newest first"),
        route(Post, "/api/outbox/retry", outbox::retry, "Send a delivery again, or all dead ones"),
        route(Post, "/api/outbox/{id}/drop", outbox::give_up, "Give a dead delivery up"),
    ]
}

/// Who acts, for the journal.
#[derive(Clone)]
pub struct Caller(pub String);

impl Caller {
    pub const HEADER: &str = "nightdesk-caller";
}

impl<S: Sync> FromRequestParts<S> for Caller {
    type Rejection = Infallible;

    async fn from_request_parts(request: &mut Parts, _: &S) -> Result<Self, Infallible> {
        // On the network, the guard has found out who it is, and the header counts for nothing.
        if let Some(known) = request.extensions.get::<Self>() {
            return Ok(known.clone());
        }
        let named = request
            .headers
            .get(Self::HEADER)
            .and_then(|name| name.to_str().ok());
        Ok(Self(named.unwrap_or("api").to_owned()))
    }
}
