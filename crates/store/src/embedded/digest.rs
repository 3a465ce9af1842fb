//! A summary of a set of rows, which follows each change without a look at the other rows.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Digest {
    pub rows: u64,
    /// Of keys and values.
    pub bytes: u64,
    /// Of each row's CRC-32.
    sum: u64,
}

impl Digest {
    /// The figures wrap, as a damaged tree may give back a row that was never added.
    pub fn replace(&mut self, key: &[u8], old: Option<&[u8]>, new: Option<&[u8]>) {
        let of = |value: Option<&[u8]>| value.map(|it| Self::of_row(key, it)).unwrap_or_default();
        let (old, new) = (of(old), of(new));
        self.rows = self.rows.wrapping_sub(old.rows).wrapping_add(new.rows);
        self.bytes = self.bytes.wrapping_sub(old.bytes).wrapping_add(new.bytes);
        self.sum = self.sum.wrapping_sub(old.sum).wrapping_add(new.sum);
    }

    fn of_row(key: &[u8], value: &[u8]) -> Self {
        let mut hasher = crc32fast::Hasher::new_with_initial(key.len() as u32);
        hasher.update(key);
        hasher.update(value);
        Self {
            rows: 1,
            bytes: (key.len() + value.len()) as u64,
            sum: hasher.finalize().into(),
        }
    }
}
