//! Reads the store for one caller, leaving out what belongs to agents that are not theirs.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::ops::Deref;

use axum::extract::FromRequestParts;
use axum::http::StatusCode;
use axum::http::request::Parts;
use futures_util::future::try_join_all;
use nightdesk_core::id::RunId;
use nightdesk_core::keys;
use nightdesk_core::people::{Request, Rights, Role};
use nightdesk_core::store::{
    Counts, Delivery, DeliveryFilter, DeliveryState, RunFilter, RunRow, Status, StoreError,
};
use strum::VariantArray;

use crate::api_error::ApiError;
use crate::app::App;

const MOST: usize = 100_000;
/// The store cannot list by agent, so a limited caller gets their share of this many at a time.
const PAGE: usize = 1_000;
/// The statuses that are counted for a limited caller. Counting the others would mean reading every ended run.
const COUNTED: [Status; 3] = [Status::Queued, Status::Running, Status::Waiting];

/// The rights of whoever made the request.
#[derive(Clone, Debug)]
pub struct Access(pub Rights);

impl Deref for Access {
    type Target = Rights;

    fn deref(&self) -> &Rights {
        &self.0
    }
}

impl<S: Sync> FromRequestParts<S> for Access {
    type Rejection = ApiError;

    async fn from_request_parts(request: &mut Parts, _: &S) -> Result<Self, ApiError> {
        let known = request.extensions.get::<Self>().cloned();
        known.ok_or_else(|| ApiError::new(StatusCode::UNAUTHORIZED, "nobody is logged in"))
    }
}

impl Access {
    pub const ALL: Self = Self(Rights::ALL);

    pub fn require_role(&self, role: Role) -> Result<(), ApiError> {
        let why = || format!("this needs the role `{role}`, and yours is `{}`", self.role);
        (self.role >= role)
            .then_some(())
            .ok_or_else(|| ApiError::new(StatusCode::FORBIDDEN, why()))
    }

    /// Refuses what is not the caller's own, and says nothing of whose it is.
    pub fn require(&self, is_own: bool) -> Result<(), ApiError> {
        is_own.then_some(()).ok_or_else(|| self.refusal())
    }

    pub fn refusal(&self) -> ApiError {
        let agents = Vec::from_iter(self.agents.iter().flatten().map(String::as_str));
        let why = format!("your role is only for `{}`", agents.join("`, `"));
        ApiError::new(StatusCode::FORBIDDEN, why)
    }

    pub async fn has_run(&self, app: &App, run: RunId) -> Result<bool, StoreError> {
        (app.decider.read(|facts, _| self.covers_run(run, facts))).await
    }

    /// Those of `runs` that are the caller's.
    async fn own_runs(
        &self,
        app: &App,
        runs: BTreeSet<RunId>,
    ) -> Result<BTreeSet<RunId>, StoreError> {
        let mut own = BTreeSet::new();
        for some in Vec::from_iter(runs).chunks(64) {
            let answers = try_join_all(some.iter().map(|run| self.has_run(app, *run))).await?;
            let answered = some.iter().zip(answers);
            own.extend(answered.filter_map(|(run, is_own)| is_own.then_some(*run)));
        }
        Ok(own)
    }

    /// Newest first.
    pub async fn runs(&self, app: &App, filter: &RunFilter) -> Result<Vec<RunRow>, StoreError> {
        if !self.is_limited() {
            return app.store.runs(filter).await;
        }
        let triggers = match &filter.trigger {
            Some(name) => vec![name.clone()],
            None => self.reached_by(&app.wiring().components.policy),
        };
        let of_each = triggers.into_iter().map(|trigger| {
            let filter = RunFilter {
                trigger: Some(trigger),
                ..filter.clone()
            };
            self.runs_of_trigger(app, filter)
        });
        let mut rows = try_join_all(of_each).await?.concat();
        rows.sort_by_key(|row| Reverse(row.id));
        rows.truncate(filter.limit);
        Ok(rows)
    }

    async fn runs_of_trigger(
        &self,
        app: &App,
        mut filter: RunFilter,
    ) -> Result<Vec<RunRow>, StoreError> {
        let (wanted, mut found, mut passed_over) = (filter.limit, Vec::new(), 0);
        while found.len() < wanted && passed_over < RunFilter::MOST {
            let page = app.store.runs(&filter).await?;
            let is_last = page.len() < filter.limit;
            (filter.before, filter.limit) = (page.last().map(|row| row.id), PAGE);
            let others = page.iter().filter(|row| !self.covers(&row.agent));
            let parents = others.filter_map(|row| row.parent).collect();
            let parents = self.own_runs(app, parents).await?;
            for row in page {
                match self.covers(&row.agent) || row.parent.is_some_and(|it| parents.contains(&it))
                {
                    true => found.push(row),
                    false => passed_over += 1,
                }
            }
            if is_last {
                break;
            }
        }
        Ok(found)
    }

    /// In no order.
    pub async fn requests(&self, app: &App) -> Result<Vec<Request>, StoreError> {
        let mut requests: Vec<Request> = app.store.documents(&keys::requests(), MOST).await?;
        let policy = &app.wiring().components.policy;
        let reaching = self.reached_by(policy);
        let may_be_below = |it: &&Request| {
            !self.covers(&it.agent)
                && (reaching.contains(&it.trigger) || !policy.triggers.contains_key(&it.trigger))
        };
        let unsure = requests.iter().filter(may_be_below).map(|it| it.run);
        let below = self.own_runs(app, unsure.collect()).await?;
        requests.retain(|it| self.covers(&it.agent) || below.contains(&it.run));
        Ok(requests)
    }

    pub async fn count_requests(&self, app: &App) -> Result<usize, StoreError> {
        Ok(match self.is_limited() {
            true => self.requests(app).await?.len(),
            false => app.store.scan(&keys::requests(), MOST).await?.len(),
        })
    }

    /// Newest first.
    pub async fn deliveries(
        &self,
        app: &App,
        filter: &DeliveryFilter,
    ) -> Result<Vec<Delivery>, StoreError> {
        if !self.is_limited() {
            return app.store.deliveries(filter).await;
        }
        let states = (filter.state.as_ref()).map_or(DeliveryState::VARIANTS, std::slice::from_ref);
        let mut found = Vec::new();
        for state in states {
            let of_state = DeliveryFilter {
                state: Some(*state),
                limit: match state {
                    DeliveryState::Pending | DeliveryState::Dead => MOST,
                    _ => filter.limit.max(PAGE),
                },
                ..filter.clone()
            };
            found.extend(app.store.deliveries(&of_state).await?);
        }
        Ok(filter.select(self.own_deliveries(app, found).await?))
    }

    /// An alert is of no run, and may tell of any agent.
    pub async fn own_deliveries(
        &self,
        app: &App,
        mut deliveries: Vec<Delivery>,
    ) -> Result<Vec<Delivery>, StoreError> {
        if self.is_limited() {
            let runs = deliveries.iter().filter_map(|it| it.run).collect();
            let own = self.own_runs(app, runs).await?;
            deliveries.retain(|it| it.run.is_some_and(|run| own.contains(&run)));
        }
        Ok(deliveries)
    }

    /// `runs` has each status that was counted, and no other.
    pub async fn counts(&self, app: &App) -> Result<Counts, StoreError> {
        if !self.is_limited() {
            let mut counts = app.store.counts().await?;
            for status in Status::VARIANTS {
                counts.runs.entry(*status).or_default();
            }
            return Ok(counts);
        }
        let mut counts = Counts::default();
        for status in COUNTED {
            let filter = RunFilter {
                status: Some(status),
                limit: RunFilter::MOST,
                ..RunFilter::default()
            };
            let rows = self.runs(app, &filter).await?;
            counts.runs.insert(status, rows.len() as u64);
            if status == Status::Queued {
                counts.oldest_queued = rows.last().map(|row| row.created);
            }
        }
        for (state, count) in [
            (DeliveryState::Pending, &mut counts.pending_deliveries),
            (DeliveryState::Dead, &mut counts.dead_deliveries),
        ] {
            let filter = DeliveryFilter {
                state: Some(state),
                limit: MOST,
                ..DeliveryFilter::default()
            };
            *count = self.deliveries(app, &filter).await?.len() as u64;
        }
        Ok(counts)
    }
}
