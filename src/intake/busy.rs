//! Whether a schedule's earlier work is still under way.

use nightdesk_core::run::State;
use nightdesk_core::store::{RunFilter, Status, StoreError};

use super::renames::former_names;
use crate::desk::Desk;

const MAX_FOLLOW_UPS: usize = 100_000;

pub(super) async fn schedule_is_busy(desk: &Desk, trigger: &str) -> Result<bool, StoreError> {
    let (parts, former) = (desk.parts(), former_names(desk, trigger).await?);
    let former = former.iter().map(|former| &*former.name);
    let mut names: Vec<&str> =
        (former.filter(|name| !parts.config.triggers.contains_key(*name))).collect();
    names.push(trigger);
    for name in names {
        if desk.store.unfinished(Some(name)).await? == 0 {
            continue;
        }
        // Counted first: a follow-up that is set meanwhile must not hide the run that sets it.
        let not_due = follow_ups_not_due(desk, name).await?;
        if desk.store.unfinished(Some(name)).await? > not_due {
            return Ok(true);
        }
    }
    Ok(false)
}

async fn follow_ups_not_due(desk: &Desk, trigger: &str) -> Result<u64, StoreError> {
    let filter = RunFilter {
        status: Some(Status::Waiting),
        trigger: Some(trigger.to_owned()),
        limit: MAX_FOLLOW_UPS,
        ..RunFilter::default()
    };
    let mut count = 0;
    for row in desk.store.runs(&filter).await? {
        let state = State::read(row.id, &desk.store.journal(row.id, 0).await?)?;
        let is_to_come = state.setup.is_none() && state.arrival.not_before > Some(desk.now());
        count += u64::from(is_to_come && state.lineage.follow_ups > 0);
    }
    Ok(count)
}
