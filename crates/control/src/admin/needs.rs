//! What a route asks of its caller. No route reaches the network without saying so.

use std::sync::Arc;

use axum::extract::{RawPathParams, Request};
use axum::http::StatusCode;
use axum::middleware::{self, Next};
use axum::response::IntoResponse;
use axum::routing::MethodRouter;
use nightdesk_core::corrections::Correction;
use nightdesk_core::people::{self, AnswerError, Role};
use nightdesk_core::store::{DeliveryFilter, DeliveryId};
use nightdesk_tools::recall::memory;

use super::Caller;
use super::scope::Access;
use crate::api_error::ApiError;
use crate::app::App;

/// The least role, and what the caller must have it for.
#[derive(Clone, Copy, Debug)]
pub struct Needs(pub Role, pub About);

/// All but the first two are named by the first parameter in the route's path.
#[derive(Clone, Copy, Debug)]
pub enum About {
    /// Every agent, so it is not for a person who is limited to some.
    Everything,
    /// The handler keeps to the agents of its [`Access`].
    OwnAgents,
    Run,
    /// That of a run with its sender.
    Conversation,
    Request,
    Delivery,
    Memory,
    Correction,
    Trigger,
    Agent,
}

impl Needs {
    /// `E` is the form that a refusal takes. Whatever changes something is logged with its caller.
    pub fn guard<E>(self, handler: MethodRouter<Arc<App>>, app: &Arc<App>) -> MethodRouter<Arc<App>>
    where
        E: From<ApiError> + IntoResponse + 'static,
    {
        let app = app.clone();
        let check = move |access: Access,
                          Caller(by): Caller,
                          path: RawPathParams,
                          request: Request,
                          next: Next| {
            let app = app.clone();
            async move {
                let name = path.iter().next().map_or("", |(_, value)| value);
                if let Err(refusal) = self.check(&app, &access, name).await {
                    return E::from(refusal).into_response();
                }
                let (method, uri) = (request.method().clone(), request.uri().clone());
                let response = next.run(request).await;
                if !method.is_safe() && response.status().as_u16() < 400 {
                    tracing::info!(by, "{method} {}", uri.path());
                }
                response
            }
        };
        handler.route_layer(middleware::from_fn(check))
    }

    async fn check(self, app: &App, access: &Access, name: &str) -> Result<(), ApiError> {
        let Self(role, about) = self;
        access.require_role(role)?;
        if !access.is_limited() {
            return Ok(());
        }
        let missing =
            |what| ApiError::new(StatusCode::NOT_FOUND, format!("there is no {what} {name}"));
        access.require(match about {
            About::Everything => false,
            About::OwnAgents => true,
            About::Agent => access.covers(name),
            About::Trigger => access.covers_trigger(name, &app.wiring().components.policy),
            About::Run => {
                let row = app.row(name.parse().map_err(ApiError::usage)?).await?;
                access.has_run(app, row.id).await?
            }
            About::Conversation => {
                let row = app.row(name.parse().map_err(ApiError::usage)?).await?;
                (app.decider
                    .read(|facts, _| access.covers_conversation(row.id, facts)))
                .await?
            }
            About::Request => {
                let request = app
                    .decider
                    .read(|facts, _| people::Request::find(name, facts))
                    .await?;
                let request = request.ok_or_else(|| AnswerError::NotOpen(name.to_owned()))?;
                access.has_run(app, request.run).await?
            }
            About::Delivery => {
                let filter = DeliveryFilter {
                    id: Some(DeliveryId(name.to_owned())),
                    limit: 1,
                    ..DeliveryFilter::default()
                };
                match app.store.deliveries(&filter).await?.pop() {
                    None => return Err(missing("delivery")),
                    Some(delivery) => !access.own_deliveries(app, vec![delivery]).await?.is_empty(),
                }
            }
            About::Correction => {
                let id = name.parse().map_err(ApiError::usage)?;
                let found = app.decider.read(|facts, _| Correction::find(&id, facts));
                access.covers(&found.await?.ok_or_else(|| missing("correction"))?.agent)
            }
            About::Memory => {
                let memory = memory::find(&*app.store, name).await?;
                access.covers(&memory.ok_or_else(|| missing("memory"))?.agent)
            }
        })
    }
}
