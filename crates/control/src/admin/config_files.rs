//! Which config a daemon runs on, so that a command never acts on another than it was given.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::Context;
use aws_lc_rs::digest::{SHA256, digest};
use axum::routing::{get, post};
use axum::{Json, Router};
use nightdesk_config::{Difference, Findings, Loaded, Pattern};
use nightdesk_host::setting::Setting;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::sync::{mpsc, oneshot, watch};

use crate::api_error::ApiError;

/// The files that a daemon reads only at a start or reload, as they were then.
#[derive(Clone)]
pub struct ConfigFiles {
    config: PathBuf,
    hashes: Vec<(PathBuf, Option<Vec<u8>>)>,
    include: Vec<Pattern>,
    /// With the hash of each `instructions` file in place of its name.
    written: Value,
}

/// Asks the daemon to read its config again, and takes what has changed or why nothing has.
pub type ReloadOrder = oneshot::Sender<anyhow::Result<Vec<Difference>>>;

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
        let loaded = nightdesk_config::load(file)?;
        let config = &loaded.config;
        let mut hashes = vec![(config.file.clone(), before)];
        hashes.extend(
            config
                .included
                .iter()
                .map(|file| (file.clone(), hash(file))),
        );
        let mut written = loaded.written.clone();
        for (name, agent) in &config.agents {
            if let Some(Setting::File { file }) = &agent.instructions {
                let file = config.dir().join(file);
                let hash = hash(&file);
                written["agents"][name]["instructions"] = json!(hash);
                hashes.push((file, hash));
            }
        }
        let files = Self {
            config: config.file.clone(),
            include: config.include.clone(),
            hashes,
            written,
        };
        Ok((loaded, files))
    }

    pub fn differences_to(&self, new: &Self) -> Vec<Difference> {
        nightdesk_config::differences(&self.written, &new.written)
    }

    fn now(&self) -> ConfigInUse {
        let changed = self
            .hashes
            .iter()
            .filter(|(file, before)| hash(file) != *before)
            .map(|(file, _)| file.clone());
        let added = (self.include.iter())
            .flat_map(|pattern| pattern.files().unwrap_or_default())
            .filter(|file| self.hashes.iter().all(|(known, _)| known != file));
        ConfigInUse {
            file: self.config.display().to_string(),
            id: FileId::of(&self.config),
            changed: changed
                .chain(added)
                .map(|file| file.display().to_string())
                .collect(),
        }
    }
}

/// `None` for a pipe, which can be read only once.
fn hash(file: &Path) -> Option<Vec<u8>> {
    let bytes = file.is_file().then(|| fs::read(file).ok())??;
    Some(digest(&SHA256, &bytes).as_ref().to_vec())
}

pub fn routes(files: watch::Receiver<ConfigFiles>, orders: mpsc::Sender<ReloadOrder>) -> Router {
    let reload = async move || -> Result<_, ApiError> {
        let (order, outcome) = oneshot::channel();
        let _ = orders.send(order).await;
        let outcome = outcome.await.context("the daemon is stopping")?;
        outcome
            .map(Json)
            .map_err(|error| ApiError::usage(format!("the old config stays in use:\n{error:#}")))
    };
    Router::new()
        .route("/api/config", get(async move || Json(files.borrow().now())))
        .route("/api/reload", post(reload))
}
