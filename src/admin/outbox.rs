//! Looking at deliveries, and sending them again.

use axum::Json;
use axum::extract::Query;
use axum::http::StatusCode;
use jiff::Timestamp;
use nightdesk_core::id::RunId;
use nightdesk_core::message::Message;
use nightdesk_core::store::{Delivery, DeliveryFilter, DeliveryId, DeliveryState, Op};
use nightdesk_core::text::excerpt;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::choices::one_of;
use super::{ApiError, Reply, Shared};
use crate::outbox::alerts;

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

pub async fn list(desk: Shared, Query(query): Query<DeliveryQuery>) -> Reply<Vec<DeliveryView>> {
    let limit = query.limit.unwrap_or(50).min(MOST);
    let filter = DeliveryFilter {
        state: query.state,
        limit,
        ..DeliveryFilter::default()
    };
    let found = desk.store.deliveries(&filter).await?;
    let outgoing = found
        .iter()
        .filter(|delivery| delivery.channel != alerts::QUEUE);
    Ok(Json(outgoing.map(DeliveryView::of).collect()))
}

pub async fn retry(desk: Shared, Json(Resend { id }): Json<Resend>) -> Reply<Vec<DeliveryView>> {
    let filter = DeliveryFilter {
        state: id.is_none().then_some(DeliveryState::Dead),
        id: id.clone().map(DeliveryId),
        run: None,
        limit: MOST,
    };
    let mut deliveries = desk.store.deliveries(&filter).await?;
    if let Some(id) = id.filter(|_| deliveries.is_empty()) {
        return Err(ApiError::new(
            StatusCode::NOT_FOUND,
            format!("there is no delivery {id}"),
        ));
    }
    // One that is due may be on its way at this moment.
    let now = desk.now();
    deliveries.retain(|delivery| delivery.state != DeliveryState::Pending || delivery.due > now);
    for delivery in &mut deliveries {
        if delivery.state == DeliveryState::Sent {
            delivery.parts_sent = 0;
        }
        (delivery.state, delivery.due, delivery.attempts) = (DeliveryState::Pending, now, 0);
    }
    desk.commit(
        deliveries
            .iter()
            .cloned()
            .map(Op::PutDelivery)
            .collect::<Vec<_>>(),
    )
    .await?;
    Ok(Json(deliveries.iter().map(DeliveryView::of).collect()))
}
