//! Looking at deliveries, and sending them again.

use axum::Json;
use axum::extract::{Path, Query};
use axum::http::StatusCode;
use jiff::Timestamp;
use nightdesk_core::env::Change;
use nightdesk_core::id::RunId;
use nightdesk_core::message::Message;
use nightdesk_core::operator;
use nightdesk_core::outbox::alerts;
use nightdesk_core::store::{Delivery, DeliveryFilter, DeliveryId, DeliveryState};
use nightdesk_core::text::excerpt;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::choices::one_of;
use super::{Access, Caller, Reply, Shared};
use crate::api_error::ApiError;

const MOST: usize = 100_000;

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct DeliveryView {
    pub id: String,
    pub run: Option<RunId>,
    pub channel: String,
    pub kind: Option<String>,
    pub state: DeliveryState,
    pub attempts: u32,
    /// When it is tried next; once it is sent or dead, when it became so.
    #[schemars(with = "String")]
    pub due: Timestamp,
    pub error: Option<String>,
    /// The start of its text.
    pub text: String,
}

impl DeliveryView {
    pub fn of(delivery: &Delivery) -> Self {
        let message = delivery.message.parse::<Message>().ok();
        Self {
            id: delivery.id.to_string(),
            run: delivery.run,
            channel: delivery.channel.clone(),
            kind: message.as_ref().map(|message| message.kind.to_string()),
            state: delivery.state,
            attempts: delivery.attempts,
            due: delivery.due,
            error: delivery.last_error.clone(),
            text: message
                .map(|message| excerpt(&message.text, 200))
                .unwrap_or_default(),
        }
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema, clap::Args)]
pub struct DeliveryQuery {
    /// Only deliveries in this state
    #[arg(long, value_parser = one_of::<DeliveryState>())]
    pub state: Option<DeliveryState>,
    /// At most this many, newest first; 50 if not given
    #[arg(long)]
    pub limit: Option<usize>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema, clap::Args)]
pub struct Resend {
    /// A delivery's id; every dead delivery if not given
    pub id: Option<String>,
}

pub async fn list(
    app: Shared,
    access: Access,
    Query(query): Query<DeliveryQuery>,
) -> Reply<Vec<DeliveryView>> {
    let limit = query.limit.unwrap_or(50).min(MOST);
    let filter = DeliveryFilter {
        state: query.state,
        limit,
        ..DeliveryFilter::default()
    };
    let found = access.deliveries(&app, &filter).await?;
    let outgoing = found
        .iter()
        .filter(|delivery| delivery.channel != alerts::QUEUE);
    Ok(Json(outgoing.map(DeliveryView::of).collect()))
}

pub async fn retry(
    app: Shared,
    access: Access,
    Json(Resend { id }): Json<Resend>,
) -> Reply<Vec<DeliveryView>> {
    let filter = DeliveryFilter {
        state: id.is_none().then_some(DeliveryState::Dead),
        id: id.clone().map(DeliveryId),
        run: None,
        limit: MOST,
    };
    let deliveries = app.store.deliveries(&filter).await?;
    if let Some(id) = id.as_ref().filter(|_| deliveries.is_empty()) {
        return Err(ApiError::new(
            StatusCode::NOT_FOUND,
            format!("there is no delivery {id}"),
        ));
    }
    let deliveries = access.own_deliveries(&app, deliveries).await?;
    access.require(id.is_none() || !deliveries.is_empty())?;
    let Change { ops, value } = operator::resend(deliveries, &app.decider.env());
    app.decider.write(ops).await?;
    Ok(Json(value.iter().map(DeliveryView::of).collect()))
}

pub async fn give_up(
    app: Shared,
    Path(id): Path<String>,
    Caller(by): Caller,
) -> Reply<DeliveryView> {
    let filter = DeliveryFilter {
        id: Some(DeliveryId(id.clone())),
        limit: 1,
        ..DeliveryFilter::default()
    };
    let missing = || ApiError::new(StatusCode::NOT_FOUND, format!("there is no delivery {id}"));
    let delivery = app
        .store
        .deliveries(&filter)
        .await?
        .pop()
        .ok_or_else(missing)?;
    let is_not_dead = ApiError::new(
        StatusCode::CONFLICT,
        format!(
            "delivery {id} is {}, and only a dead one can be dropped",
            delivery.state
        ),
    );
    let Change { ops, value } =
        operator::give_up(delivery, &by, &app.decider.env()).ok_or(is_not_dead)?;
    app.decider.write(ops).await?;
    Ok(Json(DeliveryView::of(&value)))
}
