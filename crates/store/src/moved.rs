//! The file that `migrate` leaves in a folder, so that its work is not done there a second time.

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;

use anyhow::Context;

use crate::{OpenError, postgres};

const MOVED: &str = "moved";

pub fn mark(folder: &Path, database_url: &str) -> anyhow::Result<()> {
    let (path, place) = (folder.join(MOVED), postgres::place(database_url)?);
    let write = || {
        let mut file = File::create(&path)?;
        writeln!(file, "{place}")?;
        file.sync_all()?;
        File::open(folder)?.sync_all()
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}

pub(super) fn refuse_if_marked(folder: &Path) -> Result<(), OpenError> {
    let mark = folder.join(MOVED);
    if !mark.exists() {
        return Ok(());
    }
    let place = fs::read_to_string(&mark).unwrap_or_default();
    Err(OpenError::Moved {
        place: place.trim().to_owned(),
        mark,
    })
}
