//! Holds stored runs against a search.

use futures_util::future::try_join_all;
use nightdesk_core::search::Search;
use nightdesk_core::store::{RunRow, StoreError};
use nightdesk_engine::Decider;

/// Journals, each with its event.
const READ_AT_ONCE: usize = 8;

/// Those of `rows` that it finds, in their order.
pub async fn sift(
    decider: &Decider,
    search: &Search,
    mut rows: Vec<RunRow>,
) -> Result<Vec<RunRow>, StoreError> {
    rows.retain(|row| search.finds_row(row) != Some(false));
    let mut found = Vec::new();
    for some in rows.chunks(READ_AT_ONCE) {
        let answers = try_join_all(some.iter().map(|row| finds(decider, search, row))).await?;
        let answered = some.iter().zip(answers);
        found.extend(
            answered
                .filter(|(_, is_found)| *is_found)
                .map(|(row, _)| row.clone()),
        );
    }
    Ok(found)
}

async fn finds(decider: &Decider, search: &Search, row: &RunRow) -> Result<bool, StoreError> {
    if let Some(is_found) = search.finds_row(row) {
        return Ok(is_found);
    }
    match decider.read(|facts, _| search.finds(row, facts)).await {
        // One damaged journal must not hide all other runs.
        Err(StoreError::Unreadable(_)) => Ok(false),
        outcome => outcome,
    }
}
