//! Looking at deliveries, and sending them again.

use axum::Json;
use axum::extract::{Path, Query};
use axum::http::StatusCode;
use futures_util::future::try_join_all;
use jiff::Timestamp;
use nightdesk_core::env::Change;
use nightdesk_core::id::RunId;
use nightdesk_core::message::Message;
use nightdesk_core::operator;
use nightdesk_core::outbox::alerts;
use nightdesk_core::store::{Delivery, DeliveryFilter, DeliveryId, DeliveryState, StoreError};
use nightdesk_core::text::excerpt;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::choices::one_of;
use super::{Access, Caller, Reply, Shared};
use crate::api_error::ApiError;
use crate::app::App;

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
    /// All of its text, but for a link with which its reader could decide a request.
    pub whole_text: String,
    /// The names of its attachments.
    pub files: Vec<String>,
    /// The title of its run.
    pub title: Option<String>,
    /// It asks about a request that is closed, so it is not sent again.
    pub is_obsolete: bool,
}

impl DeliveryView {
    pub async fn of(app: &App, delivery: &Delivery) -> Result<Self, StoreError> {
        let message = delivery.message.parse::<Message>().ok();
        let row = match delivery.run {
            Some(run) => app.store.run(run).await?,
            None => None,
        };
        let whole_text = message.as_ref().map(text_without_link).unwrap_or_default();
        let files = message.iter().flat_map(|message| &message.files);
        Ok(Self {
            id: delivery.id.to_string(),
            run: delivery.run,
            channel: delivery.channel.clone(),
            kind: message.as_ref().map(|message| message.kind.to_string()),
            state: delivery.state,
            attempts: delivery.attempts,
            due: delivery.due,
            error: delivery.last_error.clone(),
            text: excerpt(&whole_text, 200),
            whole_text,
            files: files.map(|file| file.name.clone()).collect(),
            title: row.map(|row| row.title),
            is_obsolete: is_obsolete(app, delivery).await?,
        })
    }

    pub async fn of_all(app: &App, deliveries: &[Delivery]) -> Result<Vec<Self>, StoreError> {
        let mut views = Vec::new();
        for page in deliveries.chunks(64) {
            views.extend(try_join_all(page.iter().map(|it| Self::of(app, it))).await?);
        }
        Ok(views)
    }
}

fn text_without_link(message: &Message) -> String {
    match message.request.as_ref().and_then(|it| it.link.as_ref()) {
        Some(link) => message.text.replace(link, "its link"),
        None => message.text.clone(),
    }
}

async fn is_obsolete(app: &App, delivery: &Delivery) -> Result<bool, StoreError> {
    match delivery.message.parse::<Message>() {
        Ok(message) => {
            app.decider
                .read(|facts, _| operator::asks_in_vain(&message, facts))
                .await
        }
        Err(_) => Ok(false),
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
#[serde(deny_unknown_fields)]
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
    // Queued alerts are not listed, and must not crowd out what is.
    let queued_alerts = app.store.counts().await?.queued_alerts as usize;
    let filter = DeliveryFilter {
        state: query.state,
        limit: limit + queued_alerts,
        ..DeliveryFilter::default()
    };
    let mut found = access.deliveries(&app, &filter).await?;
    found.retain(|delivery| delivery.channel != alerts::QUEUE);
    found.truncate(limit);
    Ok(Json(DeliveryView::of_all(&app, &found).await?))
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
    let mut wanted = Vec::new();
    for delivery in deliveries {
        if !is_obsolete(&app, &delivery).await? {
            wanted.push(delivery);
        }
    }
    if let Some(id) = id.filter(|_| wanted.is_empty()) {
        let why =
            format!("delivery {id} asks about a request that is closed, so it is not sent again");
        return Err(ApiError::new(StatusCode::CONFLICT, why));
    }
    let Change { ops, value } = operator::resend(wanted, &app.decider.env());
    app.decider.write(ops).await?;
    Ok(Json(DeliveryView::of_all(&app, &value).await?))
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
    Ok(Json(DeliveryView::of(&app, &value).await?))
}
