//! The part of a disk that is kept for the store, whatever runs write.

use std::io;
use std::path::Path;

const MOST_RESERVED: u64 = 512 << 20;

/// In bytes.
#[derive(Clone, Copy, Debug)]
pub struct Space {
    pub size: u64,
    pub free: u64,
}

impl Space {
    pub fn at(path: &Path) -> io::Result<Self> {
        let disk = rustix::fs::statvfs(path)?;
        Ok(Self {
            size: disk.f_blocks.saturating_mul(disk.f_frsize),
            free: disk.f_bavail.saturating_mul(disk.f_frsize),
        })
    }

    pub fn reserve(self) -> u64 {
        MOST_RESERVED.min(self.size / 10)
    }

    /// A file system that has no size, as some in memory do, is never full.
    pub fn has_room_for(self, bytes: u64) -> bool {
        self.size == 0 || self.free >= self.reserve().saturating_add(bytes)
    }
}
