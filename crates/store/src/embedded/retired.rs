//! The tree that a compaction has replaced.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;

use nightdesk_host::store::Condition;

use super::sweep::Sweep;
use super::tree::{self, Tree};

pub struct Retired {
    tree: Tree,
    files: Files,
}

/// Removed on drop. What is left goes at the next start.
struct Files(PathBuf);

impl Drop for Files {
    fn drop(&mut self) {
        tree::remove(&self.0);
    }
}

impl Retired {
    pub fn new(tree: Tree, folder: PathBuf) -> Self {
        let files = Files(folder);
        Self { tree, files }
    }

    /// Opens it anew, so that nothing comes from sled's cache, and reads all of it.
    pub fn condition(self) -> sled::Result<Condition> {
        let Self { tree, files } = self;
        let written = tree.digest;
        drop(tree);
        tree::wait_until_closed(&files.0);
        let read = || Sweep::digest_of(&Tree::open(&files.0)?);
        match catch_unwind(AssertUnwindSafe(read)) {
            Ok(Ok(found)) if found == written => Ok(Condition::Whole),
            Ok(Err(error)) if !tree::is_damage(&error) => Err(error),
            _ => Ok(Condition::Damaged),
        }
    }
}
