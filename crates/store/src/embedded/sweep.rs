//! One pass over all of a tree's rows, a slice at a time between other work. It works out their
//! digest, and may copy them into a new tree.

use std::ops::Bound::{Excluded, Unbounded};

use super::digest::Digest;
use super::keys;
use super::tree::{Replacement, Tree};

/// These bound how long a commit waits for a slice.
const SLICE_ROWS: usize = 256;
const SLICE_BYTES: usize = 256 << 10;
/// sled's cache evicts from each of its 256 shards only at every 64th visit. A scan visits a page
/// once, and so would keep 16,000 pages in memory. Large rows are therefore visited more often.
const BYTES_PER_VISIT: usize = 1024;

#[derive(Default)]
pub struct Sweep {
    /// The last key that it has passed.
    reached: Vec<u8>,
    /// Of the rows up to there, as they are now.
    pub digest: Digest,
    /// An error here must not fail the commit that met it, so it waits for the next slice.
    pub copy: Option<sled::Result<Tree>>,
}

impl Sweep {
    pub fn copying_to(copy: Tree) -> Self {
        Self {
            copy: Some(Ok(copy)),
            ..Self::default()
        }
    }

    /// All in one go, for a tree that is not in use.
    pub fn digest_of(tree: &Tree) -> sled::Result<Digest> {
        let mut sweep = Self::default();
        while !sweep.advance(tree)? {}
        Ok(sweep.digest)
    }

    /// Says whether it has come to the end. That holds only until the tree's next write.
    pub fn advance(&mut self, tree: &Tree) -> sled::Result<bool> {
        let (mut slice, mut bytes) = (Vec::new(), 0);
        let mut rest = (tree.db).range((Excluded(self.reached.clone()), Unbounded::<Vec<u8>>));
        let is_at_end = loop {
            let Some((key, value)) = rest.next().transpose()? else {
                break true;
            };
            for _ in 0..=value.len() / BYTES_PER_VISIT {
                tree.db.get(&key)?;
            }
            bytes += value.len();
            slice.extend((key != [keys::DIGEST]).then(|| Replacement {
                key: key.to_vec(),
                old: None,
                new: Some(value),
            }));
            if slice.len() >= SLICE_ROWS || bytes >= SLICE_BYTES {
                break false;
            }
        };
        if let Some(last) = slice.last() {
            self.reached.clone_from(&last.key);
        }
        self.follow(&slice);
        Ok(is_at_end)
    }

    /// Takes in changes to the rows that it has passed. It will come to the others.
    pub fn follow(&mut self, rows: &[Replacement]) {
        let passed = || rows.iter().filter(|row| row.key <= self.reached);
        for Replacement { key, old, new } in passed() {
            self.digest.replace(key, old.as_deref(), new.as_deref());
        }
        if let Some(Ok(copy)) = &mut self.copy
            && let Err(error) = copy.write(passed())
        {
            self.copy = Some(Err(error));
        }
    }
}
