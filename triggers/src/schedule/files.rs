//! The files that an item of `discover` names.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use nightdesk_core::event::Attachment;
use nightdesk_core::submission::Submission;
use nightdesk_core::text::excerpt;
use nightdesk_core::units::Size;
use nightdesk_host::environment::Environment;
use nightdesk_host::intake::{Intake, IntakeError};
use nightdesk_host::task;
use serde_json::{Value, json};

use super::settings::Surroundings;

/// Of one item's files together.
const MAX_BYTES: usize = 64 << 20;
const MAX_FILES: usize = 100;
/// They hold the daemon's own environment and memory.
const SYSTEM_FOLDERS: [&str; 2] = ["/proc", "/sys"];

pub enum Prepared {
    Ready(Submission),
    /// It has been seen, so its files were not read.
    Settled(Submission),
    /// With the reason. The next slot that lists it tries again.
    Unusable(String),
}

/// A folder's old files are listed at every slot, and must not be read each time.
pub async fn attach_if_new(
    item: Submission,
    intake: Option<&dyn Intake>,
    surroundings: &Surroundings,
    environment: &Environment,
) -> Result<Prepared, IntakeError> {
    if let Some(intake) = intake.filter(|_| !paths(&item.event.payload).is_empty())
        && intake.is_settled(item.clone()).await?
    {
        return Ok(Prepared::Settled(item));
    }
    let id = excerpt(&item.event.id, 100);
    Ok(match attach(item, surroundings, environment).await {
        Ok(item) => Prepared::Ready(item),
        Err(error) => Prepared::Unusable(format!("the item `{id}` is left for later: {error:#}")),
    })
}

/// The payload also gets `attachments`, as a mail's has.
pub async fn attach(
    mut item: Submission,
    surroundings: &Surroundings,
    environment: &Environment,
) -> Result<Submission> {
    let folder = environment.path(&surroundings.cwd);
    let paths = Vec::from_iter(paths(&item.event.payload).iter().map(|it| folder.join(it)));
    if paths.is_empty() {
        return Ok(item);
    }
    let private = surroundings.private.clone();
    item.attachments = task::spawn_blocking(move || read_all(&paths, &private)).await??;
    let describe = |file: &Attachment| json!({ "name": file.name, "media_type": file.media_type, "size": file.content.len() });
    item.event.payload["attachments"] = item.attachments.iter().map(describe).collect();
    Ok(item)
}

/// Services have fields of this name too, so only texts count.
fn paths(payload: &Value) -> Vec<&str> {
    let files = &payload["files"];
    let list = files
        .as_array()
        .map_or(std::slice::from_ref(files), |list| list);
    (list.iter().map(Value::as_str).collect::<Option<_>>()).unwrap_or_default()
}

fn read_all(paths: &[PathBuf], private: &[PathBuf]) -> Result<Vec<Attachment>> {
    ensure!(
        paths.len() <= MAX_FILES,
        "it names more than {MAX_FILES} files"
    );
    let private = private.iter().filter_map(|path| path.canonicalize().ok());
    let private = Vec::from_iter(private.chain(SYSTEM_FOLDERS.map(PathBuf::from)));
    let (mut files, mut room) = (Vec::<Attachment>::new(), MAX_BYTES);
    for path in paths {
        let content = read(path, &private, room);
        let content = content.with_context(|| format!("cannot attach {}", path.display()))?;
        room -= content.len();
        let own_name = path.file_name().unwrap_or_default().to_string_lossy();
        let (mut name, mut number) = (own_name.to_string(), 1);
        while files.iter().any(|other| other.name == name) {
            number += 1;
            name = format!("{number}-{own_name}");
        }
        files.push(Attachment {
            name,
            media_type: (mime_guess::from_path(path).first_or_octet_stream()).to_string(),
            content: content.into(),
        });
    }
    Ok(files)
}

fn read(path: &Path, private: &[PathBuf], room: usize) -> Result<Vec<u8>> {
    let path = path.canonicalize()?;
    let is_private = private.iter().any(|private| path.starts_with(private));
    ensure!(
        !is_private,
        "it is part of the config, a secret or the daemon's data"
    );
    ensure!(path.is_file(), "it is not a regular file");
    let mut content = Vec::new();
    (File::open(path)?.take(room as u64 + 1)).read_to_end(&mut content)?;
    ensure!(
        content.len() <= room,
        "an item's files may have {} together",
        Size(MAX_BYTES)
    );
    Ok(content)
}
