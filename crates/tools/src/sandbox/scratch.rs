//! The folders that a run's commands have beside its workspace.

use std::fs::{self, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use nightdesk_host::workspace::OWNER;
use serde::{Deserialize, Serialize};

/// Git takes it as the system's settings, so those of a repository or a test come before it.
const GIT_CONFIG: &str = "[user]\n\tname = nightdesk\n\temail = nightdesk@localhost\n";

/// Real paths. No command can replace one, as none may write to the folder that holds them.
#[derive(Clone, Serialize, Deserialize)]
pub struct Scratch {
    pub tmp: PathBuf,
    pub shm: PathBuf,
    pub home: PathBuf,
    pub git_config: PathBuf,
}

impl Scratch {
    pub fn make(root: &Path) -> io::Result<Self> {
        fs::create_dir_all(root)?;
        let root = root.canonicalize()?;
        let [tmp, shm, home, git_config] =
            ["tmp", "shm", "home", "gitconfig"].map(|name| root.join(name));
        for folder in [&tmp, &shm, &home] {
            fs::create_dir_all(folder)?;
            fs::set_permissions(folder, Permissions::from_mode(OWNER))?;
        }
        if !git_config.exists() {
            let mut draft = tempfile::NamedTempFile::new_in(&root)?;
            draft.write_all(GIT_CONFIG.as_bytes())?;
            draft.persist(&git_config)?;
        }
        Ok(Self {
            tmp,
            shm,
            home,
            git_config,
        })
    }
}
