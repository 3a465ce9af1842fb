//! Takes things out of a workspace without losing them: a person may have made them meanwhile.

use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use cap_std::ambient_authority;
use cap_std::fs::{Dir, MetadataExt, Permissions, PermissionsExt};
use nightdesk_host::workspace::{OWNER, Workspace, entries, open_file, remove_tree};

/// Each rollback gets a numbered folder of its own inside `folder`, so that one which runs again
/// after a crash replaces nothing that the first one kept.
pub struct Aside {
    folder: PathBuf,
    opened: Option<Dir>,
}

impl Aside {
    /// The folder is made when there is something to keep.
    pub fn new(folder: &Path) -> Self {
        Self {
            folder: folder.to_owned(),
            opened: None,
        }
    }

    /// Moves a file, link or folder out of the workspace, to the same path here.
    pub fn take(&mut self, root: &Dir, path: &Path) -> io::Result<()> {
        // The daemon's own files are deleted instead, as they must not outlast their run.
        if path.starts_with(Workspace::OWN) {
            return remove_tree(root, path);
        }
        let kept = match &mut self.opened {
            Some(kept) => kept,
            unopened => unopened.insert(numbered_folder(&self.folder)?),
        };
        kept.create_dir_all(Path::new(".").join(path.parent().unwrap_or(path)))?;
        unlock(root, path)?;
        let is_copied = match root.rename(path, kept, path) {
            Err(error) if error.kind() == io::ErrorKind::CrossesDevices => {
                copy_tree(root, path, kept).map(|()| true)
            }
            moved => moved.map(|()| false),
        }?;
        for folder in path.ancestors().skip(1) {
            sync(kept, folder)?;
        }
        if is_copied {
            remove_tree(root, path)?;
        }
        Ok(())
    }
}

fn numbered_folder(parent: &Path) -> io::Result<Dir> {
    let mut private = std::fs::DirBuilder::new();
    private.mode(OWNER).recursive(true).create(parent)?;
    let mut number = 1;
    while parent.join(number.to_string()).exists() {
        number += 1;
    }
    let folder = parent.join(number.to_string());
    private.create(&folder)?;
    for made_in in parent.ancestors().take(3) {
        std::fs::File::open(made_in)?.sync_all()?;
    }
    Dir::open_ambient_dir(folder, ambient_authority())
}

fn copy_tree(root: &Dir, top: &Path, kept: &Dir) -> io::Result<()> {
    let (mut pending, mut folders) = (vec![top.to_owned()], Vec::new());
    while let Some(path) = pending.pop() {
        unlock(root, &path)?;
        let metadata = root.symlink_metadata(&path)?;
        if metadata.is_dir() {
            kept.create_dir(&path)?;
            pending.extend(entries(root, &path)?.into_iter().map(|(inner, _)| inner));
            folders.push(path);
        } else if metadata.is_symlink() {
            kept.symlink_contents(root.read_link_contents(&path)?, &path)?;
        } else if metadata.is_file() {
            let mut copy = kept.create(&path)?;
            io::copy(&mut open_file(root, &path)?, &mut copy)?;
            copy.set_permissions(Permissions::from_mode(metadata.mode() & 0o777))?;
            copy.sync_all()?;
        }
    }
    folders.iter().try_for_each(|folder| sync(kept, folder))
}

/// Gives back the rights that moving or reading it takes, which a command may have removed.
fn unlock(root: &Dir, path: &Path) -> io::Result<()> {
    let metadata = root.symlink_metadata(path)?;
    let needed = match metadata.file_type() {
        kind if kind.is_dir() => OWNER,
        kind if kind.is_file() => 0o400,
        _ => 0,
    };
    if metadata.mode() & needed != needed {
        root.set_permissions(path, Permissions::from_mode(metadata.mode() | needed))?;
    }
    Ok(())
}

fn sync(root: &Dir, folder: &Path) -> io::Result<()> {
    root.open(Path::new(".").join(folder))?.sync_all()
}
