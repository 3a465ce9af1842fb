//! The folder that a run works in.

use std::borrow::Cow;
use std::ffi::OsString;
use std::fs::TryLockError;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, Read, Write};
use std::os::unix::fs::PermissionsExt as _;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use cap_std::ambient_authority;
use cap_std::fs::{Dir, File, Metadata, OpenOptions, OpenOptionsExt, Permissions, PermissionsExt};
use nightdesk_core::id::RunId;
use nightdesk_core::run::run_of_own_file;
use nightdesk_core::tool::Lifespan;

const WINDING_DOWN: Duration = Duration::from_secs(30);

/// Runs that share a workspace must not trip over each other's links.
static LINKING: Mutex<()> = Mutex::new(());

/// It is made on first use, so a run that touches no file costs no folder.
#[derive(Clone, Debug, PartialEq)]
pub struct Workspace {
    root: PathBuf,
    pub lifespan: Lifespan,
    /// By run, the workspace that holds that run's own files, for the runs whose files may be used.
    others: Vec<(RunId, PathBuf)>,
}

impl Workspace {
    /// Where the daemon keeps its own files in a workspace. Diffs leave it out.
    pub const OWN: &str = ".nightdesk";
    /// If this folder exists it is the home of commands, so that their caches outlast one call.
    pub const HOME: &str = ".nightdesk/home";
    /// The extension of a run's [`Self::scratch`] folder.
    const SCRATCH: &str = "tmp";

    /// `root` is absolute.
    pub fn new(root: PathBuf, lifespan: Lifespan) -> Self {
        Self {
            root,
            lifespan,
            others: Vec::new(),
        }
    }

    /// Lets paths below `.nightdesk/RUN` lead to these runs' own workspaces, which are in `parent`.
    /// So a lasting workspace holds no run's attachments, and they go when their run does.
    #[must_use]
    pub fn reaching(mut self, parent: &Path, runs: impl IntoIterator<Item = RunId>) -> Self {
        let folder = |run: RunId| (run, parent.join(run.to_string()));
        self.others = runs.into_iter().map(folder).collect();
        self.others.retain(|(_, folder)| *folder != self.root);
        self
    }

    /// The workspace that really holds `path`: this one, unless it is a run's own file.
    pub fn holding(&self, path: &Path) -> Cow<'_, Self> {
        let run = run_of_own_file(self.relative(path));
        match self.others.iter().find(|(other, _)| Some(*other) == run) {
            Some((run, folder))
                if self.lifespan == Lifespan::Lasting || folder.join(own_folder(*run)).is_dir() =>
            {
                Cow::Owned(Self::new(folder.clone(), Lifespan::PerRun))
            }
            _ => Cow::Borrowed(self),
        }
    }

    /// Links `.nightdesk/RUN` to each run's own files, for commands. Gives the folders that the
    /// links lead into: the sandbox lets a command follow no other run's link.
    pub fn link_own_files(&self) -> io::Result<Vec<PathBuf>> {
        let mut folders = Vec::new();
        for (run, folder) in self
            .others
            .iter()
            .filter(|_| self.lifespan == Lifespan::Lasting)
        {
            let (link, root) = (own_folder(*run), self.open()?);
            let target = folder.join(&link);
            if target.is_dir() {
                let _turn = LINKING.lock().unwrap_or_else(PoisonError::into_inner);
                if root.read_link_contents(&link).ok().as_ref() != Some(&target) {
                    self.hide_from_git()?;
                    let _ = root.remove_file(&link);
                    root.symlink_contents(target, link)?;
                }
                folders.push(folder.clone());
            }
        }
        Ok(folders)
    }

    /// Keeps the daemon's folder out of a repository's commits.
    pub fn hide_from_git(&self) -> io::Result<()> {
        let ignore = Path::new(Self::OWN).join(".gitignore");
        match self.open()?.exists(&ignore) {
            true => Ok(()),
            false => self.write(ignore, b"*\n"),
        }
    }

    /// Leaves nothing of any run in a lasting workspace but a live link. The files that an
    /// earlier version put there move to their runs' workspaces in `parent`.
    pub fn tidy_own_files(&self, parent: &Path) -> io::Result<()> {
        if !self.root.join(Self::OWN).is_dir() {
            return Ok(());
        }
        let (root, _turn) = (
            self.open()?,
            LINKING.lock().unwrap_or_else(PoisonError::into_inner),
        );
        for (path, metadata) in entries(&root, Path::new(Self::OWN))? {
            let Some(run) = run_of_own_file(&path) else {
                continue;
            };
            let home = Self::new(parent.join(run.to_string()), Lifespan::PerRun);
            if metadata.is_dir() {
                let mut pending = entries(&root, &path)?;
                while let Some((inner, metadata)) = pending.pop() {
                    if metadata.is_dir() {
                        pending.extend(entries(&root, &inner)?);
                    } else if metadata.is_file() {
                        home.write(&inner, &read_file(&root, &inner, u64::MAX)?)?;
                    }
                }
                remove_tree(&root, &path)?;
            } else if !home.exists() {
                root.remove_file(&path)?;
            }
        }
        Ok(())
    }

    pub fn exists(&self) -> bool {
        self.root.is_dir()
    }

    /// For a child process. The daemon itself goes through [`Self::open`], as links may lead out.
    pub fn path(&self) -> io::Result<&Path> {
        std::fs::create_dir_all(&self.root)?;
        Ok(&self.root)
    }

    /// Where the temporary files of its commands go. A run's own workspace has that folder beside
    /// it. In a lasting one each task has its own, inside that of the last run that it reaches.
    pub fn scratch(&self) -> io::Result<PathBuf> {
        match (self.lifespan, self.others.last()) {
            (Lifespan::PerRun, _) => Ok(self.root.with_extension(Self::SCRATCH)),
            (Lifespan::Lasting, Some((_, run))) => {
                let mut name = DefaultHasher::new();
                self.root.hash(&mut name);
                let name = format!("{:016x}", name.finish());
                Ok(run.with_extension(Self::SCRATCH).join(name))
            }
            (Lifespan::Lasting, None) => Err(io::Error::other("no run uses this workspace")),
        }
    }

    /// A handle through which no path leads outside.
    pub fn open(&self) -> io::Result<Dir> {
        Dir::open_ambient_dir(self.path()?, ambient_authority())
    }

    /// The content of a regular file of at most `limit` bytes.
    pub fn read(&self, path: impl AsRef<Path>, limit: u64) -> io::Result<Vec<u8>> {
        let path = path.as_ref();
        read_file(&self.holding(path).open()?, self.relative(path), limit)
    }

    /// Makes or replaces a file, and its folders, atomically and durably.
    pub fn write(&self, path: impl AsRef<Path>, content: &[u8]) -> io::Result<()> {
        let (holder, path) = (self.holding(path.as_ref()), self.relative(path.as_ref()));
        let (_busy, root) = (holder.occupy()?, holder.open()?);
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
    pub fn occupy(&self) -> io::Result<std::fs::File> {
        let folder = std::fs::File::open(self.path()?)?;
        // Not every file system has locks, and nothing but `await_quiet` depends on them.
        let _ = folder.try_lock_shared();
        Ok(folder)
    }

    /// Gives cancelled calls, which end in the background, the time to stop changing files.
    pub fn await_quiet(&self) -> io::Result<()> {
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
    pub fn open_unlocked(&self) -> io::Result<Dir> {
        let mode = self.path()?.metadata()?.permissions().mode();
        if mode & OWNER != OWNER {
            std::fs::set_permissions(&self.root, std::fs::Permissions::from_mode(mode | OWNER))?;
        }
        self.open()
    }

    /// Commands print absolute paths, so those that lie inside are taken too.
    pub fn relative<'a>(&self, path: &'a Path) -> &'a Path {
        path.strip_prefix(&self.root).unwrap_or(path)
    }
}

fn own_folder(run: RunId) -> PathBuf {
    Path::new(Workspace::OWN).join(run.to_string())
}

/// The mode bits that let a folder's owner do anything in it.
pub const OWNER: u32 = 0o700;

/// Refuses a pipe or a device, which could block for ever.
pub fn open_file(root: &Dir, path: &Path) -> io::Result<File> {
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

pub fn read_file(root: &Dir, path: &Path, limit: u64) -> io::Result<Vec<u8>> {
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
pub fn entries(root: &Dir, folder: &Path) -> io::Result<Vec<(PathBuf, Metadata)>> {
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
pub fn remove_tree(root: &Dir, path: &Path) -> io::Result<()> {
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
