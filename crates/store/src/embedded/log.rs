//! The writes since the last checkpoint. One append costs far less than the same writes in sled,
//! and a row that changes at every step reaches sled only once.
//!
//! Each checkpoint starts the file over, in place. A frame's checksum goes on from that of the frame
//! before, and the first from the tree's serial number, so leftovers and torn frames never match.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::FileExt;
use std::path::Path;

use bytes::{Buf, BufMut, Bytes};

/// A key and its new value; `None` removes it.
pub type Write = (Vec<u8>, Option<Bytes>);

/// This bounds the file, the memory for its writes, and the pause at a checkpoint.
const CAPACITY: usize = 512 << 10;
/// A frame is its checksum, its length, and then its writes.
const HEAD: usize = 2 * size_of::<u32>();
/// In place of a value's length.
const REMOVAL: u32 = u32::MAX;

pub struct Log {
    file: File,
    length: usize,
    checksum: u32,
    /// The writes of the next frame; `None` once they no longer fit.
    staged: Option<Vec<u8>>,
}

impl Log {
    pub fn open(path: &Path) -> io::Result<Self> {
        let mut options = File::options();
        options.read(true).write(true).create(true);
        Ok(Self {
            file: options.open(path)?,
            length: 0,
            checksum: 0,
            staged: Some(Vec::new()),
        })
    }

    /// The writes that followed the checkpoint with this serial number, oldest first.
    pub fn replay(&mut self, serial: u64) -> io::Result<Vec<Write>> {
        self.start_over(serial);
        if serial == 0 {
            // A new tree must not inherit the log of one that was deleted.
            self.file.set_len(0)?;
            self.sync()?;
        }
        let mut content = Vec::new();
        (&self.file)
            .take(CAPACITY as u64)
            .read_to_end(&mut content)?;
        let (mut rest, mut writes) = (Bytes::from(content), Vec::new());
        while let Ok(checksum) = rest.try_get_u32_le()
            && let Some(Some(mut frame)) = take_part(&mut rest)
            && self.checksum_of(&frame) == checksum
        {
            (self.checksum, self.length) = (checksum, self.length + HEAD + frame.len());
            while let Some(Some(key)) = take_part(&mut frame)
                && let Some(value) = take_part(&mut frame)
            {
                writes.push((key.into(), value));
            }
        }
        Ok(writes)
    }

    /// The tree now has every write, staged ones too.
    pub fn start_over(&mut self, serial: u64) {
        self.checksum = crc32fast::hash(&serial.to_le_bytes());
        (self.length, self.staged) = (0, Some(Vec::new()));
    }

    pub fn stage(&mut self, key: &[u8], value: Option<&[u8]>) {
        let size = 2 * size_of::<u32>() + key.len() + value.map_or(0, <[u8]>::len);
        let fits = |staged: &Vec<u8>| self.length + HEAD + staged.len() + size <= CAPACITY;
        self.staged = self.staged.take().filter(fits);
        if let Some(staged) = &mut self.staged {
            put_part(staged, Some(key));
            put_part(staged, value);
        }
    }

    pub fn length(&self) -> usize {
        self.length
    }

    /// If so, only a checkpoint can store what is staged.
    pub fn is_full(&self) -> bool {
        self.staged.is_none()
    }

    /// Writes all that is staged, whole or not at all. It then outlasts the process.
    pub fn append(&mut self) -> io::Result<()> {
        let writes = self.staged.as_ref().ok_or(io::ErrorKind::FileTooLarge)?;
        if writes.is_empty() {
            return Ok(());
        }
        let (checksum, mut frame) = (self.checksum_of(writes), Vec::new());
        frame.put_u32_le(checksum);
        put_part(&mut frame, Some(writes));
        self.file.write_all_at(&frame, self.length as u64)?;
        (self.checksum, self.length) = (checksum, self.length + frame.len());
        self.staged.iter_mut().for_each(Vec::clear);
        Ok(())
    }

    /// Makes what is appended outlast a power cut.
    pub fn sync(&self) -> io::Result<()> {
        self.file.sync_data()
    }

    fn checksum_of(&self, writes: &[u8]) -> u32 {
        let mut hasher = crc32fast::Hasher::new_with_initial(self.checksum);
        hasher.update(writes);
        hasher.finalize()
    }
}

fn put_part(into: &mut Vec<u8>, part: Option<&[u8]>) {
    into.put_u32_le(part.map_or(REMOVAL, |part| part.len() as u32));
    into.put_slice(part.unwrap_or_default());
}

/// What [`put_part`] was given, unless it is cut short.
fn take_part(from: &mut Bytes) -> Option<Option<Bytes>> {
    match from.try_get_u32_le().ok()? {
        REMOVAL => Some(None),
        length => (length as usize <= from.len()).then(|| Some(from.split_to(length as usize))),
    }
}
