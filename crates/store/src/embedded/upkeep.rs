//! Checks the tree against its digest, and writes it anew, while commits go on.
//!
//! sled reuses the space of removed rows, but seldom gives any back, and their bytes stay in its
//! file until it does. A copy has only the rows that are there.

use std::ops::ControlFlow::{Break, Continue};
use std::sync::{Arc, PoisonError};

use jiff::{SignedDuration, Timestamp};
use nightdesk_core::store::StoreError;
use nightdesk_host::store::{Compaction, Condition};
use nightdesk_host::task;

use super::digest::Digest;
use super::disk::SharedSweep;
use super::keys;
use super::retired::Retired;
use super::state::{RESERVE, State};
use super::sweep::Sweep;
use super::tree::Tree;
use super::writer::Writer;
use crate::stored::Result;

/// For so long at most, what was removed can be found in the files.
const MAX_AGE: SignedDuration = SignedDuration::from_hours(7 * 24);
/// After a compaction that has failed, or has not helped.
const RETRY_AFTER: SignedDuration = SignedDuration::from_hours(1);
/// sled frees a segment once half of it is dead, so a new tree takes about twice its rows' size.
const SPARSE_FROM: u64 = 3;
const BYTES_AROUND_ROW: u64 = 24;
const SLACK: u64 = 8 << 20;

/// A copy of these rows is smaller than this.
fn ample_size(rows: Digest) -> u64 {
    let around = rows.rows.saturating_mul(BYTES_AROUND_ROW);
    let size = rows.bytes.saturating_add(around);
    size.saturating_mul(SPARSE_FROM).saturating_add(SLACK)
}

fn is_sparse(tree: &Tree) -> bool {
    (tree.file_size()).is_ok_and(|size| size > ample_size(tree.digest))
}

fn is_due(state: &State, begun: Option<Timestamp>) -> bool {
    let now = state.now();
    let is_old = begun.is_none_or(|begun| now.duration_since(begun) >= MAX_AGE);
    let has_waited = |tried| now.duration_since(tried) >= RETRY_AFTER;
    (is_old || is_sparse(&state.disk.tree)) && state.compaction_tried.is_none_or(has_waited)
}

fn cannot_compact(cause: impl std::fmt::Display) -> StoreError {
    StoreError::Failing(format!("its copy cannot be made: {cause}"))
}

/// The copy must never take the room that commits need.
fn require_room(tree: &Tree, copied: Digest) -> Result<()> {
    let left = ample_size(tree.digest).saturating_sub(ample_size(copied));
    let needed = left.saturating_add(SLACK + RESERVE);
    match tree.free_space().map_err(cannot_compact)? >= needed {
        true => Ok(()),
        false => Err(cannot_compact(format_args!(
            "it needs {} MB of free disk",
            needed.div_ceil(1_000_000)
        ))),
    }
}

pub async fn verify(writer: &Writer) -> Result<()> {
    let start = writer.read(|state| Ok(state.disk.keep_up(Sweep::default())));
    let sweep = start.await?;
    loop {
        let sweep = sweep.clone();
        let slice = writer.tend(move |folder, state| {
            let mut sweep = sweep.lock().unwrap_or_else(PoisonError::into_inner);
            folder.advance(&mut sweep, &state.disk)
        });
        if slice.await? {
            return verify_large_values(writer).await;
        }
    }
}

async fn verify_large_values(writer: &Writer) -> Result<()> {
    let files = writer.read(|state| state.disk.view().all(&[keys::FILE]));
    for key in files.await? {
        let read = writer.tend(move |folder, state| match state.disk.view().get(&key) {
            Err(StoreError::Unreadable(cause)) => Err(folder.fail_on_damage(cause)),
            read => read.map(drop),
        });
        read.await?;
    }
    Ok(())
}

pub async fn inspect_files(writer: &Writer) -> Result<Condition> {
    let cannot_read = |cause| StoreError::Failing(format!("its old files cannot be read: {cause}"));
    let retired = compact(writer, Compaction::Now).await?;
    let read = task::spawn_blocking(|| retired.map_or(Ok(Condition::Whole), Retired::condition));
    let read = read.await.map_err(|panic| cannot_read(panic.to_string()))?;
    read.map_err(|error| cannot_read(error.to_string()))
}

/// `None` if none was due.
pub async fn compact(writer: &Writer, when: Compaction) -> Result<Option<Retired>> {
    let start = writer.tend(move |folder, state| {
        if when == Compaction::IfDue && !is_due(state, folder.tree_begun()) {
            return Ok(None);
        }
        let begun = state.now();
        state.compaction_tried = Some(begun);
        require_room(&state.disk.tree, Digest::default())?;
        if state.disk.log.is_deleted().map_err(cannot_compact)? {
            return Err(StoreError::Failing(
                "the store's file `log` has been deleted or replaced, so the store may not open again; make a backup now"
                    .to_owned(),
            ));
        }
        // What has been removed must reach neither the copy nor stay in the log.
        folder.empty_log(&mut state.disk)?;
        let place = folder.place_for_tree().map_err(cannot_compact)?;
        let copy = Tree::open(place.path()).map_err(cannot_compact)?;
        let sweep: SharedSweep = state.disk.keep_up(Sweep::copying_to(copy));
        Ok(Some((place, sweep, begun)))
    });
    let Some((mut place, sweep, begun)) = start.await? else {
        return Ok(None);
    };
    loop {
        let sweep = Arc::clone(&sweep);
        let slice = writer.tend(move |folder, state| {
            let mut sweep = sweep.lock().unwrap_or_else(PoisonError::into_inner);
            require_room(&state.disk.tree, sweep.digest)?;
            let is_at_end = folder.advance(&mut sweep, &state.disk)?;
            let Some(copy) = sweep.copy.take_if(|copy| is_at_end || copy.is_err()) else {
                return Ok(Continue(place));
            };
            let mut copy = copy.map_err(cannot_compact)?;
            copy.sync().map_err(cannot_compact)?;
            let moved = folder.move_to(place, copy, begun, &mut state.disk);
            let retired = moved.map_err(cannot_compact)?;
            state.compaction_tried = is_sparse(&state.disk.tree).then_some(begun);
            Ok(Break(retired))
        });
        match slice.await? {
            Continue(unfinished) => place = unfinished,
            Break(retired) => return Ok(Some(retired)),
        }
    }
}
