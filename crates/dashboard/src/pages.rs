//! The pages that list things, and those of one run.

use axum::extract::{Path, Query};
use minijinja::context;
use minijinja::value::Serde;
use nightdesk_control::admin::feedback::FeedbackQuery;
use nightdesk_control::admin::{self, Access, DeliveryQuery, Overview, RunQuery, Shared};
use nightdesk_control::api_error::ApiError;
use nightdesk_core::id::RunId;
use nightdesk_core::model::Message;
use nightdesk_core::people::Request;
use nightdesk_core::store::{DeliveryState, Status};
use serde::{Deserialize, Serialize};
use strum::VariantArray;

use super::render::{Page, render};
use super::request::Card;
use super::thread::Conversation;
use super::timeline::Timeline;

const PAGE: usize = 50;
const DELIVERIES_SHOWN: usize = 200;

/// As a form sends it, with "any" as an empty text.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Filter {
    search: String,
    status: String,
    trigger: String,
    before: Option<RunId>,
}

pub async fn runs(app: Shared, access: Access, Query(filter): Query<Filter>) -> Page {
    let given = |text: &str| Some(text.trim().to_owned()).filter(|text| !text.is_empty());
    let unknown = |_| ApiError::usage(format!("`{}` is not a run's status", filter.status));
    let status = given(&filter.status).map(|name| name.parse::<Status>());
    let query = RunQuery {
        status: status.transpose().map_err(unknown)?,
        trigger: given(&filter.trigger),
        search: given(&filter.search),
        sender: None,
        before: filter.before,
        limit: Some(PAGE + 1),
    };
    if let Ok(id) = filter.search.parse::<RunId>()
        && app.store.run(id).await?.is_some()
    {
        return Ok(super::actions::to_run(id));
    }
    let mut runs = admin::runs::list(app.clone(), access.clone(), Query(query))
        .await?
        .0;
    let has_more = runs.len() > PAGE;
    runs.truncate(PAGE);
    let policy = &app.wiring().components.policy;
    let triggers = policy
        .triggers
        .keys()
        .filter(|name| access.covers_trigger(name, policy));
    let values = context! {
        has_more,
        runs => Serde(runs),
        filter => Serde(filter),
        statuses => Serde(Status::VARIANTS),
        triggers => Serde(triggers.collect::<Vec<_>>()),
    };
    Ok(render("runs.html", values))
}

pub async fn run(app: Shared, access: Access, Path(id): Path<String>) -> Page {
    let id = id.parse().map_err(ApiError::usage)?;
    let detail = admin::runs::show(app.clone(), Path(id), Query(Default::default()))
        .await?
        .0;
    let timeline = Timeline::of(id, detail.journal)?;
    let state = &timeline.state;
    let open = &state.attempt.questions;
    let find = |facts: &_| {
        let found = open.iter().map(|it| Request::find(&it.pending.id, facts));
        found.collect::<Result<Vec<_>, _>>()
    };
    let requests = app.decider.read(|facts, _| find(facts)).await?;
    let is_sending = detail
        .deliveries
        .iter()
        .any(|it| it.state == DeliveryState::Pending);
    let parent = match detail.run.parent {
        Some(parent) if access.has_run(&app, parent).await? => app.store.run(parent).await?,
        _ => None,
    };
    let own = FeedbackQuery {
        run: Some(id),
        ..FeedbackQuery::default()
    };
    let corrections = admin::feedback::list(app.clone(), access.clone(), Query(own))
        .await?
        .0;
    let run = &detail.run;
    let values = context! {
        corrections => Serde(corrections),
        can_rate => run.status.has_ended() && run.continued_in.is_none() && access.covers(&run.agent),
        parent => Serde(parent),
        talk => Serde(Conversation::of(&app, state).await?),
        expired => Serde(&state.attempt.expired),
        dismissed_by => detail.dismissed_by,
        output => detail.run.output.as_ref().map(|output| format!("{output:#}")),
        is_live => is_sending || !detail.run.status.has_ended(),
        is_workflow => state.is_workflow(),
        untrusted => state.untrusted,
        steps => state.attempt.steps,
        limits => Serde(state.setup.as_ref().map(|_| state.attempt.limits)),
        plan => Serde(&state.plan),
        moments => Serde(&timeline.moments),
        requests => Serde(Vec::from_iter(requests.into_iter().flatten().map(Card::from))),
        outline => Serde(detail.steps),
        run => Serde(detail.run),
        children => Serde(detail.children),
        deliveries => Serde(detail.deliveries),
    };
    Ok(render("run.html", values))
}

pub async fn prompt(app: Shared, Path((id, index)): Path<(RunId, usize)>) -> Page {
    let mut prompt = admin::prompt::show(app, Path((id, index))).await?.0;
    // As text, since a template's maps do not keep the order of their keys.
    let mut values: Vec<_> = prompt.output.iter_mut().collect();
    values.extend(prompt.tools.iter_mut().map(|tool| &mut tool.parameters));
    for message in &mut prompt.messages {
        if let Message::Assistant(turn) = message {
            values.extend(turn.calls.iter_mut().map(|call| &mut call.arguments));
            values.extend(turn.native.iter_mut().map(|native| &mut native.message));
        }
    }
    for value in values {
        *value = format!("{value:#}").into();
    }
    let values = context! { id => id.to_string(), index, prompt => Serde(prompt) };
    Ok(render("prompt.html", values))
}

pub async fn triggers(app: Shared, access: Access) -> Page {
    let status = Overview::read(&app, &access).await?;
    Ok(render(
        "triggers.html",
        context! { status => Serde(status) },
    ))
}

pub async fn outbox(app: Shared, access: Access, Query(mut query): Query<DeliveryQuery>) -> Page {
    let (state, limit) = (query.state, *query.limit.get_or_insert(DELIVERIES_SHOWN));
    let deliveries = admin::outbox::list(app, access, Query(query)).await?.0;
    let values = context! { limit, state => Serde(state), deliveries => Serde(deliveries) };
    Ok(render("outbox.html", values))
}
