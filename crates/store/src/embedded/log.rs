//! The writes since the last checkpoint. One append costs far less than the same writes in sled,
//! and a row that changes at every step reaches sled only once.
//!
//! Each checkpoint starts the file over, in place. A frame's checksum goes on from that of the frame
//! before, and the first from the checkpoint's serial number, so leftovers and torn frames never
//! match. The header names that checkpoint, and says how much has been synced. So a tree that has
//! fallen back is noticed, and damage to a frame is not taken for a write that was cut short.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;

use bytes::{Buf, BufMut, Bytes};

/// A key and its new value; `None` removes it.
pub type Write = (Vec<u8>, Option<Bytes>);

pub const LOST_COMMITS: &str = "it has lost commits that were once on the disk";

/// This bounds the file, the memory for its writes, and the pause at a checkpoint. sled reuses no
/// space during a batch, so a larger one also makes its file larger.
const CAPACITY: usize = 1 << 20;
/// More than this goes straight into the tree, and is not written twice.
const MAX_FRAME: usize = 512 << 10;
/// A frame is its checksum, its length, and then its writes.
const HEAD: usize = 2 * size_of::<u32>();
/// In place of a value's length.
const REMOVAL: u32 = u32::MAX;

#[derive(Clone, Copy, Default)]
struct Header {
    serial: u64,
    /// The frames up to this offset are on the disk.
    synced: u32,
}

impl Header {
    /// With its checksum.
    const SIZE: usize = 16;

    fn bytes(self) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(Self::SIZE);
        bytes.put_u64_le(self.serial);
        bytes.put_u32_le(self.synced);
        bytes.put_u32_le(crc32fast::hash(&bytes));
        bytes
    }

    fn parse(content: &[u8]) -> Option<Self> {
        let mut rest = content;
        let (serial, synced) = (rest.try_get_u64_le().ok()?, rest.try_get_u32_le().ok()?);
        Some(Self { serial, synced }).filter(|header| content.starts_with(&header.bytes()))
    }
}

pub enum ReplayError {
    Io(io::Error),
    Damaged(&'static str),
}

impl From<io::Error> for ReplayError {
    fn from(error: io::Error) -> Self {
        Self::Io(error)
    }
}

pub struct Log {
    file: File,
    header: Header,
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
            header: Header::default(),
            length: Header::SIZE,
            checksum: first_checksum(0),
            staged: Some(Vec::new()),
        })
    }

    /// The writes that followed the checkpoint with this serial number, oldest first.
    pub fn replay(&mut self, serial: u64) -> Result<Vec<Write>, ReplayError> {
        let content = self.content()?;
        let found = Header::parse(&content);
        let found = found.ok_or(ReplayError::Damaged("the file `log` has lost its start"))?;
        if found.serial > serial {
            return Err(ReplayError::Damaged(LOST_COMMITS));
        }
        self.length = Header::SIZE;
        let writes = self.take_frames(content.slice(Header::SIZE..), serial);
        if found.serial == serial && self.length < found.synced as usize {
            return Err(ReplayError::Damaged("the file `log` has lost commits"));
        }
        self.header = found;
        if found.serial < serial {
            self.write_header(Header { serial, synced: 0 })?;
        }
        Ok(writes)
    }

    /// The same for a log that has no header. A checkpoint must come before any append.
    pub fn replay_format_1(&mut self, serial: u64) -> io::Result<Vec<Write>> {
        Ok(self.take_frames(self.content()?, serial))
    }

    fn content(&self) -> io::Result<Bytes> {
        let mut content = Vec::new();
        (&self.file)
            .take(CAPACITY as u64)
            .read_to_end(&mut content)?;
        Ok(content.into())
    }

    fn take_frames(&mut self, mut rest: Bytes, serial: u64) -> Vec<Write> {
        self.checksum = first_checksum(serial);
        let mut writes = Vec::new();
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
        writes
    }

    /// The tree now has every write, staged ones too, and is synced.
    pub fn start_over(&mut self, serial: u64) -> io::Result<()> {
        self.checksum = first_checksum(serial);
        (self.length, self.staged) = (Header::SIZE, Some(Vec::new()));
        self.write_header(Header { serial, synced: 0 })
    }

    /// Removes what earlier rounds have left behind the frames.
    pub fn trim(&mut self) -> io::Result<()> {
        self.file.set_len(self.length as u64)?;
        self.file.sync_data()
    }

    fn write_header(&mut self, header: Header) -> io::Result<()> {
        self.header = header;
        self.file.write_all_at(&header.bytes(), 0)
    }

    pub fn stage(&mut self, key: &[u8], value: Option<&[u8]>) {
        let size = 2 * size_of::<u32>() + key.len() + value.map_or(0, <[u8]>::len);
        let room = MAX_FRAME.min(CAPACITY.saturating_sub(self.length));
        let fits = |staged: &Vec<u8>| HEAD + staged.len() + size <= room;
        self.staged = self.staged.take().filter(fits);
        if let Some(staged) = &mut self.staged {
            put_part(staged, Some(key));
            put_part(staged, value);
        }
    }

    pub fn is_deleted(&self) -> io::Result<bool> {
        Ok(self.file.metadata()?.nlink() == 0)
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
        let checksum = self.checksum_of(writes);
        let mut frame = Vec::with_capacity(HEAD + writes.len());
        frame.put_u32_le(checksum);
        put_part(&mut frame, Some(writes));
        self.file.write_all_at(&frame, self.length as u64)?;
        (self.checksum, self.length) = (checksum, self.length + frame.len());
        self.staged.iter_mut().for_each(Vec::clear);
        Ok(())
    }

    /// Makes what is appended outlast a power cut.
    pub fn sync(&mut self) -> io::Result<()> {
        self.file.sync_data()?;
        // It reaches the disk with the next sync, and is true whenever it does.
        let synced = self.length as u32;
        self.write_header(Header {
            synced,
            ..self.header
        })
    }

    fn checksum_of(&self, writes: &[u8]) -> u32 {
        let mut hasher = crc32fast::Hasher::new_with_initial(self.checksum);
        hasher.update(writes);
        hasher.finalize()
    }
}

fn first_checksum(serial: u64) -> u32 {
    crc32fast::hash(&serial.to_le_bytes())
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
