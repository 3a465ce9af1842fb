//! The one control API. The CLI and the dashboard are its clients.

pub mod access;
pub mod choices;
pub mod config_files;
pub mod conversation;
pub mod days;
mod doctor;
mod eval;
pub mod feedback;
pub mod forget;
mod keep;
mod logins;
mod mail_trial;
mod needs;
mod openapi;
pub mod outbox;
pub mod people;
pub mod prompt;
pub mod report;
pub mod runs;
mod sandbox_trial;
mod scope;
pub mod socket;
mod status;
pub mod triggers;

use std::convert::Infallible;
use std::sync::Arc;

use axum::extract::{DefaultBodyLimit, FromRequestParts};
use axum::http::StatusCode;
use axum::http::request::Parts;
use axum::middleware::map_response;
use axum::response::Response;
use axum::{Extension, Router};
use nightdesk_core::people::Role;
use nightdesk_core::units::Size;

use self::openapi::route;
use crate::api_error::ApiError;
use crate::app::App;
use crate::routing::{Verb, get, post};

pub use conversation::Replied;
pub use doctor::Examination;
pub use keep::Verified;

pub use mail_trial::{MAX_TRIED_MAILS, TriedMail};
pub use needs::{About, Needs};
pub use openapi::Route;
pub use outbox::{DeliveryQuery, DeliveryView, Resend};
pub use people::{Choice, MemoryQuery, PauseOrder, TargetKind};
pub use runs::{RetryOptions, RunDetail, RunQuery, Words};
pub use scope::Access;
pub use status::{AgentSpend, ModelStatus, Overview, TriggerStatus};
pub use triggers::{FireOptions, Fired};

/// Room for a saved mail with its attachments.
pub const MAX_BODY_BYTES: usize = 64 << 20;

pub type Shared = axum::extract::State<Arc<App>>;
pub type Reply<T> = Result<axum::Json<T>, ApiError>;

/// For the control socket. It trusts its caller, and has routes that the network must not reach.
pub fn router(app: Arc<App>) -> Router {
    let routes = guarded_routes(&app)
        .merge(keep::routes())
        .merge(eval::routes())
        .route("/api/triggers/{name}/try", post(mail_trial::try_saved))
        .route(
            "/api/triggers/{name}/try-newest",
            post(mail_trial::try_newest),
        )
        .route("/api/logins/{part}/address", post(logins::address))
        .route("/api/logins/{part}/grant", post(logins::redeem))
        .route("/api/login-link", post(access::login_link))
        .route("/api/token", get(access::show_token))
        .route("/api/people/{name}/login-link", post(access::login_link_of))
        .route("/api/people/{name}/token", get(access::show_token_of))
        .layer(Extension(Access::ALL));
    with_body_limit(routes).with_state(app)
}

/// Whoever serves them finds out who is calling, and leaves an [`Access`] in the request.
pub fn shared_routes(app: &Arc<App>) -> Router<Arc<App>> {
    with_body_limit(guarded_routes(app))
}

fn guarded_routes(app: &Arc<App>) -> Router<Arc<App>> {
    let add = |router: Router<_>, route: Route| {
        router.route(
            route.path,
            route.needs.guard::<ApiError>(route.handler, app),
        )
    };
    routes().into_iter().fold(Router::new(), add)
}

/// axum's own refusal is not JSON, and names no limit.
fn with_body_limit(routes: Router<Arc<App>>) -> Router<Arc<App>> {
    let name_it = async |response: Response| match response.status() {
        status @ StatusCode::PAYLOAD_TOO_LARGE => {
            let why = format!("the body is larger than {}", Size(MAX_BODY_BYTES));
            Err(ApiError::new(status, why))
        }
        _ => Ok(response),
    };
    routes
        .layer(DefaultBodyLimit::max(MAX_BODY_BYTES))
        .layer(map_response(name_it))
}

pub fn openapi() -> serde_json::Value {
    openapi::document(&routes())
}

async fn describe(_: Shared) -> Reply<serde_json::Map<String, serde_json::Value>> {
    Ok(axum::Json(
        openapi().as_object().cloned().unwrap_or_default(),
    ))
}

#[rustfmt::skip]
pub fn routes() -> Vec<Route> {
    use About::{Agent, Conversation, Correction, Delivery, Everything, Memory, OwnAgents, Request, Run, Trigger};
    use Role::{Approver, Operator, Viewer};
    use Verb::{Delete, Get, Post};
    vec![
        route(Get, "/api/status", Needs(Viewer, OwnAgents), status::overview, "Show health, backlog and today's spend"),
        route(Get, "/api/days", Needs(Viewer, OwnAgents), status::days, "List each day's runs and spend, oldest first"),
        route(Post, "/api/doctor", Needs(Operator, Everything), doctor::examine, "Try each model, source, channel and tool"),
        route(Get, "/api/runs", Needs(Viewer, OwnAgents), runs::list, "List runs, newest first"),
        route(Get, "/api/runs/{id}", Needs(Viewer, Run), runs::show, "Show a run with its journal, children and deliveries"),
        route(Get, "/api/runs/{id}/prompts/{index}", Needs(Viewer, Run), prompt::show, "Show what the model was sent at an `asking` record"),
        route(Get, "/api/runs/{id}/conversation", Needs(Viewer, Conversation), conversation::show, "Show what the sender, the agent and people have said, oldest first"),
        route(Post, "/api/runs/{id}/reply", Needs(Approver, Conversation), conversation::reply, "Send a person's words to the run's sender"),
        route(Post, "/api/runs/{id}/steer", Needs(Operator, Run), runs::steer, "Give a run an instruction for its next turn"),
        route(Post, "/api/runs/{id}/cancel", Needs(Operator, Run), runs::cancel, "Cancel a run and its children"),
        route(Post, "/api/runs/{id}/retry", Needs(Operator, Run), runs::retry, "Resume an ended run with fresh limits"),
        route(Post, "/api/runs/{id}/dismiss", Needs(Operator, Run), runs::dismiss, "Take a failed run off the list of what needs a person"),
        route(Post, "/api/triggers/{name}/fire", Needs(Operator, Trigger), triggers::fire, "Fire a trigger now"),
        route(Get, "/api/approvals", Needs(Viewer, OwnAgents), people::requests, "List what waits for a person"),
        route(Post, "/api/approvals/{id}", Needs(Approver, Request), people::decide, "Approve, deny or answer"),
        route(Post, "/api/pause", Needs(Approver, OwnAgents), people::pause, "Hold the runs of a trigger, an agent or a thread"),
        route(Post, "/api/resume", Needs(Approver, OwnAgents), people::resume, "Let held runs go"),
        route(Post, "/api/agents/{name}/trust-workspace", Needs(Operator, Agent), people::trust_workspace, "Vouch for an agent's lasting workspace"),
        route(Get, "/api/memory", Needs(Viewer, OwnAgents), people::memories, "List what agents remember"),
        route(Delete, "/api/memory/{id}", Needs(Operator, Memory), people::forget, "Erase a memory"),
        route(Post, "/api/runs/{id}/feedback", Needs(Approver, Run), feedback::rate, "Rate a run that has ended"),
        route(Get, "/api/feedback", Needs(Viewer, OwnAgents), feedback::list, "List corrections, newest first"),
        route(Get, "/api/feedback/cases", Needs(Viewer, OwnAgents), feedback::export, "Give corrections as eval cases"),
        route(Get, "/api/feedback/{id}", Needs(Viewer, Correction), feedback::show, "Show a correction"),
        route(Post, "/api/feedback/{id}/example", Needs(Approver, Correction), feedback::mark, "Mark a correction as an example, which other senders' runs will read"),
        route(Delete, "/api/feedback/{id}/example", Needs(Approver, Correction), feedback::unmark, "Stop showing a correction as an example"),
        route(Delete, "/api/feedback/{id}", Needs(Operator, Correction), feedback::forget, "Erase a correction"),
        route(Post, "/api/forget", Needs(Operator, Everything), forget::sender, "Erase all that is stored about a sender"),
        route(Get, "/api/report", Needs(Viewer, OwnAgents), report::show, "Show each agent's runs, cost and reviews, by the week"),
        route(Get, "/api/outbox", Needs(Viewer, OwnAgents), outbox::list, "List deliveries, newest first"),
        route(Post, "/api/outbox/retry", Needs(Operator, OwnAgents), outbox::retry, "Send a delivery again, or all dead ones"),
        route(Post, "/api/outbox/{id}/drop", Needs(Operator, Delivery), outbox::give_up, "Give a dead delivery up"),
        route(Get, "/api/openapi.json", Needs(Viewer, OwnAgents), describe, "Describe this API"),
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
