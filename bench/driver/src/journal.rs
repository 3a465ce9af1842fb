//! The durable floor's store: lines in one file, and one sync for all that are waiting.

use std::collections::HashSet;
use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::sync::{Mutex, mpsc};

use anyhow::Result;
use tokio::sync::oneshot;

type Entry = (Vec<u8>, oneshot::Sender<()>);

pub struct Journal {
    keys: Mutex<HashSet<String>>,
    writer: mpsc::Sender<Entry>,
}

impl Journal {
    pub fn open(path: &str) -> Result<Self> {
        let file = File::options()
            .create(true)
            .read(true)
            .append(true)
            .open(path)?;
        let mut keys = HashSet::new();
        for line in BufReader::new(&file).lines() {
            keys.extend(line?.split(' ').next().map(str::to_owned));
        }
        let (writer, entries) = mpsc::channel();
        std::thread::spawn(move || write(file, &entries).expect("the journal is writable"));
        Ok(Self {
            keys: Mutex::new(keys),
            writer,
        })
    }

    /// False if a run has that key already.
    pub fn claim(&self, key: &str) -> bool {
        self.keys.lock().unwrap().insert(key.to_owned())
    }

    /// Returns once the step, which is one line, is on the disk.
    pub async fn append(&self, key: &str, step: &[u8]) -> Result<()> {
        let (done, synced) = oneshot::channel();
        let line = [key.as_bytes(), b" ", step, b"\n"].concat();
        self.writer.send((line, done))?;
        Ok(synced.await?)
    }
}

fn write(mut file: File, entries: &mpsc::Receiver<Entry>) -> std::io::Result<()> {
    for first in entries {
        let group = [first].into_iter().chain(entries.try_iter());
        let (lines, waiting): (Vec<_>, Vec<_>) = group.unzip();
        file.write_all(&lines.concat())?;
        file.sync_data()?;
        for done in waiting {
            let _ = done.send(());
        }
    }
    Ok(())
}
