//! The folder that a run works in.

use std::ffi::OsString;
use std::fs::TryLockError;
use std::io::{self, Read, Write};
use std::os::unix::fs::PermissionsExt as _;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use cap_std::ambient_authority;
use cap_std::fs::{Dir, File, Metadata, OpenOptions, OpenOptionsExt, Permissions, PermissionsExt};

const WINDING_DOWN: Duration = Duration::from_secs(30);

/// It is made on first use, so a run that touches no file costs no folder.
#[derive(Clone, Debug, PartialEq)]
pub struct Workspace {
    root: PathBuf,
    pub tenure: Tenure,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tenure {
    PerRun,
    /// The agent's own `workspace`, which outlives its runs.
    Lasting,
}

impl Workspace {
    /// Where the daemon keeps its own files in a workspace. Diffs leave it out.
    pub const OWN: &str = ".nightdesk";
    /// If this folder exists it is the home of commands, so that their caches outlast one call.
    pub const HOME: &str = ".nightdesk/home";

    /// `root` is absolute.
    pub fn new(root: PathBuf, tenure: Tenure) -> Self {
        Self { root, tenure }
    }

    pub fn exists(&self) -> bool {
        self.root.is_dir()
    }

    /// For a child process. The daemon itself goes through [`Self::open`], as links may lead out.
    pub fn path(&self) -> io::Result<&Path> {
        std::fs::create_dir_all(&self.root)?;
        Ok(&self.root)
    }

    /// A handle through which no path leads outside.
    pub fn open(&self) -> io::Result<Dir> {
        Dir::open_ambient_dir(self.path()?, ambient_authority())
    }

    /// The content of a regular file of at most `limit` bytes.
    pub fn read(&self, path: impl AsRef<Path>, limit: u64) -> io::Result<Vec<u8>> {
        read_file(&self.open()?, self.relative(path.as_ref()), limit)
    }

    /// Makes or replaces a file, and its folders, atomically and durably.
    pub fn write(&self, path: impl AsRef<Path>, content: &[u8]) -> io::Result<()> {
        let _busy = self.occupy()?;
        let (root, path) = (self.open()?, self.relative(path.as_ref()));
        let path = match root.canonicalize(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => path.to_owned(),
            resolved => resolved?,
        };
        let name = path.file_name().ok_or(io::ErrorKind::IsADirectory)?;
        let folder = Path::new(".").join(&path);
        let folder = folder.parent().unwrap_or(&folder);
        root.create_dir_all(folder)?;
        let folder = root.open_dir(folder)?;

        let draft = spare_name();
        let mut file = folder.open_with(&draft, OpenOptions::new().write(true).create_new(true))?;
        let written = (|| {
            if let Ok(old) = folder.metadata(name) {
                file.set_permissions(old.permissions())?;
            }
            file.write_all(content)?;
            file.sync_all()?;
            folder.rename(&draft, &folder, name)?;
            folder.open(".")?.sync_all()
        })();
        if written.is_err() {
            let _ = folder.remove_file(&draft);
        }
        written
    }

    /// Deletes the folder, whatever modes and depth its content has.
    pub fn remove(&self) -> io::Result<()> {
        if !self.exists() {
            return Ok(());
        }
        let root = self.open_unlocked()?;
        for (name, _) in entries(&root, Path::new(""))? {
            remove_tree(&root, &name)?;
        }
        std::fs::remove_dir(&self.root)
    }

    /// Marks the workspace as being changed, until the handle is dropped.
    pub(super) fn occupy(&self) -> io::Result<std::fs::File> {
        let folder = std::fs::File::open(self.path()?)?;
        // Not every file system has locks, and nothing but `await_quiet` depends on them.
        let _ = folder.try_lock_shared();
        Ok(folder)
    }

    /// Gives cancelled calls, which end in the background, the time to stop changing files.
    pub(super) fn await_quiet(&self) -> io::Result<()> {
        self.open_unlocked()?;
        let (folder, began) = (std::fs::File::open(&self.root)?, Instant::now());
        while matches!(folder.try_lock(), Err(TryLockError::WouldBlock))
            && began.elapsed() < WINDING_DOWN
        {
            std::thread::sleep(Duration::from_millis(10));
        }
        Ok(())
    }

    /// Like [`Self::open`], after taking back the rights that a command may have removed.
    pub(super) fn open_unlocked(&self) -> io::Result<Dir> {
        let mode = self.path()?.metadata()?.permissions().mode();
        if mode & OWNER != OWNER {
            std::fs::set_permissions(&self.root, std::fs::Permissions::from_mode(mode | OWNER))?;
        }
        self.open()
    }

    /// Commands print absolute paths, so those that lie inside are taken too.
    pub(super) fn relative<'a>(&self, path: &'a Path) -> &'a Path {
        path.strip_prefix(&self.root).unwrap_or(path)
    }
}

/// The mode bits that let a folder's owner do anything in it.
pub(super) const OWNER: u32 = 0o700;

/// Refuses a pipe or a device, which could block for ever.
pub(super) fn open_file(root: &Dir, path: &Path) -> io::Result<File> {
    let file = root.open_with(
        path,
        OpenOptions::new().read(true).custom_flags(libc::O_NONBLOCK),
    )?;
    match file.metadata()? {
        found if found.is_file() => Ok(file),
        found if found.is_dir() => Err(io::ErrorKind::IsADirectory.into()),
        _ => Err(io::Error::other("not a regular file")),
    }
}

pub(super) fn read_file(root: &Dir, path: &Path, limit: u64) -> io::Result<Vec<u8>> {
    let file = open_file(root, path)?;
    let size = file.metadata()?.len();
    if size > limit {
        let message = format!("it has {size} bytes, and the limit is {limit}");
        return Err(io::Error::new(io::ErrorKind::FileTooLarge, message));
    }
    let mut content = Vec::new();
    file.take(limit).read_to_end(&mut content)?;
    Ok(content)
}

/// What is directly in `folder`, by name. Links are not followed.
pub(super) fn entries(root: &Dir, folder: &Path) -> io::Result<Vec<(PathBuf, Metadata)>> {
    let mut found = Vec::new();
    for entry in root.read_dir(Path::new(".").join(folder))? {
        let entry = entry?;
        match entry.metadata() {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            metadata => found.push((folder.join(entry.file_name()), metadata?)),
        }
    }
    found.sort_by(|(a, _), (b, _)| a.cmp(b));
    Ok(found)
}

/// Deletes a file, link or folder. Nested folders are moved up and not descended into, so that no
/// depth can exhaust the stack, the open files or the length of a path.
pub(super) fn remove_tree(root: &Dir, path: &Path) -> io::Result<()> {
    if !root.symlink_metadata(path)?.is_dir() {
        return root.remove_file(path);
    }
    let unlock = |folder: &Path| root.set_permissions(folder, Permissions::from_mode(OWNER));
    unlock(path)?;
    let mut pending = vec![path.to_owned()];
    while let Some(folder) = pending.pop() {
        for (inner, metadata) in entries(root, &folder)? {
            if metadata.is_dir() {
                let moved = path.with_file_name(spare_name());
                unlock(&inner)?;
                root.rename(&inner, root, &moved)?;
                pending.push(moved);
            } else {
                root.remove_file(&inner)?;
            }
        }
        root.remove_dir(&folder)?;
    }
    Ok(())
}

fn spare_name() -> OsString {
    format!(".nightdesk-{:016x}", fastrand::u64(..)).into()
}
