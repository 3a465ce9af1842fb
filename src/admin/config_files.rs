//! Which config a daemon runs on, so that a command never acts on another than it was given.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use aws_lc_rs::digest::{SHA256, digest};
use axum::routing::get;
use axum::{Json, Router};
use nightdesk_host::setting::Setting;
use serde::{Deserialize, Serialize};
use tokio::sync::watch;

use crate::config::{self, Findings, Loaded};

/// The files that a daemon reads only at a start or reload, as they were then.
#[derive(Clone)]
pub struct ConfigFiles {
    config: PathBuf,
    hashes: Vec<(PathBuf, Option<Vec<u8>>)>,
}

/// How those files stand now.
#[derive(Debug, Serialize, Deserialize)]
pub struct ConfigInUse {
    /// As text, for messages.
    pub file: String,
    /// Absent if the file is gone.
    pub id: Option<FileId>,
    pub changed: Vec<String>,
}

/// The same through every spelling, link and bind mount.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct FileId {
    device: u64,
    inode: u64,
}

impl FileId {
    pub fn of(file: &Path) -> Option<Self> {
        let found = file.metadata().ok()?;
        Some(Self {
            device: found.dev(),
            inode: found.ino(),
        })
    }
}

impl ConfigFiles {
    /// Each file is hashed before it is read for use, so an edit between the two counts as a change.
    pub fn load(file: &Path) -> Result<(Loaded, Self), Findings> {
        let before = hash(file);
        let loaded = config::load(file)?;
        let config = &loaded.config;
        let mut hashes = vec![(config.file.clone(), before)];
        for agent in config.agents.values() {
            if let Some(Setting::File { file }) = &agent.instructions {
                let file = config.dir().join(file);
                hashes.push((file.clone(), hash(&file)));
            }
        }
        let config = config.file.clone();
        Ok((loaded, Self { config, hashes }))
    }

    fn now(&self) -> ConfigInUse {
        let changed = self
            .hashes
            .iter()
            .filter(|(file, before)| hash(file) != *before);
        ConfigInUse {
            file: self.config.display().to_string(),
            id: FileId::of(&self.config),
            changed: changed
                .map(|(file, _)| file.display().to_string())
                .collect(),
        }
    }
}

/// `None` for a pipe, which can be read only once.
fn hash(file: &Path) -> Option<Vec<u8>> {
    let bytes = file.is_file().then(|| fs::read(file).ok())??;
    Some(digest(&SHA256, &bytes).as_ref().to_vec())
}

pub fn routes(files: watch::Receiver<ConfigFiles>) -> Router {
    Router::new().route("/api/config", get(async move || Json(files.borrow().now())))
}
