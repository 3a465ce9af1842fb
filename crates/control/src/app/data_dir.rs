//! Sets `data_dir` up, and keeps what the daemon writes there from other users.

use std::fs::{self, DirBuilder, Permissions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::Path;

use anyhow::{Context, Result};
use nightdesk_config::Config;

use std::path::PathBuf;

/// Every folder that the daemon keeps in `data_dir`, but for the store.
pub const FOLDERS: &[&str] = &["forges", "rolled-back", "snapshots", "workspaces"];
/// An empty file. The store has the real label, but cannot be opened while an older daemon runs.
const UPGRADED: &str = "format-2";
const GROUP_AND_OTHERS: u32 = 0o077;
const STICKY: u32 = 0o1000;

/// Makes `data_dir` private or, where it has other uses, each of the daemon's folders in it.
pub fn prepare(config: &Config) -> Result<()> {
    let data_dir = config.data_dir();
    let cannot_make = || format!("cannot make {}", data_dir.display());
    create(&data_dir).with_context(cannot_make)?;
    if is_ours_alone(&data_dir, config).with_context(cannot_make)? {
        return make_private(&data_dir);
    }
    // The store makes its own folder, and a database needs none.
    let store = Some(store_folder(&data_dir)).filter(|store| store.exists());
    let others = FOLDERS.iter().map(|name| data_dir.join(name));
    others
        .chain(store)
        .try_for_each(|folder| make_private(&folder))
}

/// Whether a daemon has worked here, but none of this release.
pub fn is_from_last_release(data_dir: &Path) -> bool {
    let is_used = store_folder(data_dir).exists() || data_dir.join("workspaces").exists();
    is_used && !data_dir.join(UPGRADED).exists()
}

pub fn mark_upgraded(data_dir: &Path) -> Result<()> {
    let mark = data_dir.join(UPGRADED);
    let mut options = fs::File::options();
    let made = options.create(true).append(true).mode(0o600).open(&mark);
    made.map(drop)
        .with_context(|| format!("cannot write {}", mark.display()))
}

/// A sticky folder, such as `/tmp`, is meant for many users.
fn is_ours_alone(data_dir: &Path, config: &Config) -> io::Result<bool> {
    let found = data_dir.metadata()?;
    Ok(found.uid() == rustix::process::geteuid().as_raw()
        && found.mode() & STICKY == 0
        && !config.file.starts_with(data_dir.canonicalize()?))
}

fn create(folder: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder)
}

fn make_private(folder: &Path) -> Result<()> {
    let tighten = || {
        create(folder)?;
        match folder.metadata()?.mode() {
            mode if mode & GROUP_AND_OTHERS == 0 => Ok(()),
            mode => fs::set_permissions(folder, Permissions::from_mode(mode & !GROUP_AND_OTHERS)),
        }
    };
    tighten().with_context(|| {
        format!(
            "cannot make {} private; check who owns it",
            folder.display()
        )
    })
}

/// Where the store is, unless it is a database.
pub fn store_folder(data_dir: &Path) -> PathBuf {
    data_dir.join("store")
}
